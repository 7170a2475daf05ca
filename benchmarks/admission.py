"""How many GPU pods fail when they arrive twice a second during a change of their node."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from stoker_lab.cluster import Lab, NodeSpec
from tests.e2e.drivers.cluster import INITIAL_VERSION, DriverCluster
from tests.support.arrivals import PodStream
from tests.support.cluster import KUBERNETES, make_policy
from tests.support.waiting import wait_until

_NODE = "gpu"
NODES = [NodeSpec("cpu", "cpu"), NodeSpec(_NODE, "t4:2", bare=True)]
_TIME_SLICES = {"replicas": 4}
_MPS_CLIENTS = {"replicas": 2, "strategy": "MPS"}


def apply_policy(cluster: DriverCluster, version: str, sharing: dict[str, object]) -> None:
    cluster.apply(make_policy(cluster.make_spec(version) | {"sharing": sharing}))
    cluster.version = version
    cluster.wait_for_rollout()


def get_reporter(cluster: DriverCluster) -> object:
    return cluster.get("gpunode", _NODE)["status"]["agent"]


def upgrade_release(cluster: DriverCluster) -> None:
    old_reporter = get_reporter(cluster)
    cluster.install("--set=agent.resources.limits.memory=3Gi")
    wait_until(lambda: get_reporter(cluster) != old_reporter)


def restart_agent(cluster: DriverCluster) -> None:
    cluster.restart_agent(_NODE)


def roll_out_driver(cluster: DriverCluster) -> None:
    apply_policy(cluster, cluster.list_other_versions()[0], _TIME_SLICES)


def change_sharing(cluster: DriverCluster) -> None:
    apply_policy(cluster, cluster.version, _MPS_CLIENTS)


def kill_agent(cluster: DriverCluster) -> None:
    old_reporter = get_reporter(cluster)
    cluster.kill_pod(cluster.wait_for_stoker_pod("agent", _NODE))
    wait_until(lambda: get_reporter(cluster) != old_reporter)


PLANNED_CHANGES = {
    "helm upgrade": upgrade_release,
    "agent restart": restart_agent,
    "driver rollout": roll_out_driver,
    "sharing change": change_sharing,
}


def count_failures(
    cluster: DriverCluster, name: str, change: Callable[[DriverCluster], None], pod_count: int
) -> int:
    """Create pods throughout `change`, `pod_count` at least. Print and return how many fail."""
    stream = PodStream(cluster, _NODE)
    with stream.keep_creating():
        change(cluster)
        cluster.wait_for_rollout()
        wait_until(lambda: stream.created_count >= pod_count)
    failure_count = len(stream.collect_failures())
    click.echo(f"{name:16}{failure_count:>4} of {stream.created_count} failed")
    cluster.kubectl("delete", "--raw", "/api/v1/namespaces/default/pods")
    return failure_count


@click.command(help=__doc__)
@click.option(
    "--pods",
    "pod_count",
    type=click.IntRange(1, 500),
    default=125,
    show_default=True,
    help="The minimum for each of the four planned changes, and for the killed agent.",
)
def main(pod_count: int) -> None:
    # The kubelet keeps its default status interval of 10 s, which is the delay under test.
    with (
        tempfile.TemporaryDirectory() as directory,
        Lab.up(NODES, Path(directory) / "lab", KUBERNETES) as lab,
    ):
        cluster = DriverCluster(lab)
        cluster.install()
        apply_policy(cluster, INITIAL_VERSION, _TIME_SLICES)
        failure_count = sum(
            count_failures(cluster, name, change, pod_count)
            for name, change in PLANNED_CHANGES.items()
        )
        count_failures(cluster, "killed agent", kill_agent, pod_count)
    if failure_count:
        raise click.ClickException(f"{failure_count} pods failed in planned changes; expected 0")


if __name__ == "__main__":
    main()
