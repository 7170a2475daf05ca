"""Time from the leader's failure until another replica reconciles."""

import statistics
import time

import click

from benchmarks.cluster import start_ready_cluster
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

_NODE = "hgx"
_LABEL = "nvidia.com/gpu.count"


def measure_failover_seconds(cluster: LabCluster, *, frozen: bool) -> float:
    cluster.scale_controller(2)
    leader = cluster.wait_for_leader_pod()
    name = leader["metadata"]["name"]
    if frozen:
        cluster.send_signal(leader, "SIGSTOP")
    else:
        cluster.kubectl("delete", "pod", "-nstoker", name, "--wait=false")
    started = time.monotonic()
    wait_until(lambda: cluster.get_leader_name() != name, interval=0.05)
    cluster.kubectl("label", "node", _NODE, f"{_LABEL}-")
    wait_until(lambda: _LABEL in cluster.get_labels(_NODE), interval=0.05)
    seconds = time.monotonic() - started
    if frozen:
        cluster.send_signal(leader, "SIGCONT")
    return seconds


@click.command(help=__doc__)
@click.option("--rounds", default=5, show_default=True)
def main(rounds: int) -> None:
    with start_ready_cluster() as cluster:
        for label, frozen in (("Its pod is deleted", False), ("It freezes", True)):
            durations = [measure_failover_seconds(cluster, frozen=frozen) for _ in range(rounds)]
            click.echo(
                f"{label}: {statistics.median(durations):.1f} s, {max(durations):.1f} at worst"
            )


if __name__ == "__main__":
    main()
