"""Time from a fault until Stoker works again, and until a new GPU pod has run."""

import statistics
import time

import click

from benchmarks.cluster import start_ready_cluster
from tests.support.lab import PLUGIN_FAULTS, LabCluster
from tests.support.waiting import wait_until

LIMIT_SECONDS = 30
_NODE = "hgx"
_LABEL = "nvidia.com/gpu.count"


def measure_recovery(cluster: LabCluster, fault: str) -> tuple[float, float]:
    if fault in ("agent", "controller"):
        # The kubelet delays each further restart of a container, so start from a new pod.
        pod = cluster.wait_for_stoker_pod(fault, _NODE if fault == "agent" else None)
        cluster.kubectl("delete", "pod", "-nstoker", pod["metadata"]["name"])
        cluster.kubectl("rollout", "status", "-nstoker", "deployment/stoker-controller")
        cluster.kubectl("rollout", "status", "-nstoker", "daemonset/stoker-agent")
    cluster.apply_policy_and_wait()
    sockets = cluster.list_plugin_sockets(_NODE)

    if fault == "controller":
        cluster.kill_pod(cluster.wait_for_stoker_pod("controller"))
        started = time.monotonic()
        cluster.kubectl("label", "node", _NODE, f"{_LABEL}-")
        wait_until(lambda: _LABEL in cluster.get_labels(_NODE), interval=0.05)
    else:
        PLUGIN_FAULTS[fault](cluster, _NODE)
        started = time.monotonic()
        wait_until(lambda: cluster.list_plugin_sockets(_NODE) - sockets, interval=0.05)
    recovery_seconds = time.monotonic() - started
    phase, output = cluster.run_pod(_NODE)
    assert phase == "Succeeded", output
    return recovery_seconds, time.monotonic() - started


@click.command(help=__doc__)
@click.option("--rounds", default=5, show_default=True, help="How often to repeat each fault.")
def main(rounds: int) -> None:
    slowest = 0.0
    with start_ready_cluster() as cluster:
        job = cluster.start_job(_NODE)
        click.echo(f"\n{'seconds, median (worst)':26}{'back at work':>14}{'pod has run':>14}")
        for fault in (*PLUGIN_FAULTS, "controller"):
            columns = list(
                zip(*(measure_recovery(cluster, fault) for _ in range(rounds)), strict=True)
            )
            cells = [f"{statistics.median(column):.1f} ({max(column):.1f})" for column in columns]
            click.echo(f"{fault:26}{cells[0]:>14}{cells[1]:>14}")
            slowest = max(slowest, *columns[1])
        cluster.assert_job_running(job)
    if slowest > LIMIT_SECONDS:
        raise click.ClickException(f"the limit is {LIMIT_SECONDS} s")


if __name__ == "__main__":
    main()
