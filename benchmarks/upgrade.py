"""Stoker's overhead in a driver installation and upgrade, and the idle cost afterwards."""

import statistics
import tempfile
import time
from pathlib import Path

import click

from benchmarks.idle import AGENT_LIMIT_MIB, ResourceSampler
from stoker_lab.cluster import NodeSpec
from tests.e2e.drivers.cluster import INITIAL_VERSION, DriverCluster, start_driver_cluster

NODES = [
    NodeSpec("cpu", "cpu"),
    NodeSpec("hgx", "h100:8", bare=True),
    NodeSpec("spark", "gb10", bare=True),
]
_IDLE_SECONDS = 60


def measure_upgrade(cluster: DriverCluster) -> tuple[float, float]:
    """Return the seconds and API writes for each node, one at a time and with no soak."""
    started, writes = time.monotonic(), len(cluster.list_writes())
    cluster.set_driver_version(cluster.list_other_versions()[0])
    cluster.wait_for_rollout()
    return (time.monotonic() - started) / 2, (len(cluster.list_writes()) - writes) / 2


@click.command(help=__doc__)
@click.option("--rounds", default=4, show_default=True)
def main(rounds: int) -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        start_driver_cluster(NODES, Path(directory) / "lab") as cluster,
    ):
        started = time.monotonic()
        cluster.set_driver_version(INITIAL_VERSION)
        cluster.wait_for_rollout()
        click.echo(f"\nFrom the policy to Ready: {time.monotonic() - started:.0f} s")

        seconds, writes = zip(*(measure_upgrade(cluster) for _ in range(rounds)), strict=True)
        click.echo(
            f"An upgrade, for each node: {statistics.median(seconds):.0f} s "
            f"({max(seconds):.0f} at worst), {statistics.median(writes):.0f} API writes"
        )

        time.sleep(10)  # For the pods that pulled the image to go.
        with ResourceSampler(cluster, "agent", "hgx") as agent:
            before, cpu = len(cluster.list_writes()), agent.measure_cpu_seconds()
            time.sleep(_IDLE_SECONDS)
            idle, share = (
                cluster.list_writes()[before:],
                (agent.measure_cpu_seconds() - cpu) / _IDLE_SECONDS,
            )
            peak_mib = agent.resident_peak_mib
        click.echo(
            f"At rest: {len(idle)} API writes in {_IDLE_SECONDS} s; the agent on 8 GPUs has "
            f"{peak_mib:.0f} MiB and {share:.1%} of a core"
        )
    if idle or peak_mib >= AGENT_LIMIT_MIB:
        raise click.ClickException(f"the limits are no writes, and {AGENT_LIMIT_MIB} MiB an agent")


if __name__ == "__main__":
    main()
