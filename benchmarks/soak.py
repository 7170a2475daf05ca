"""Growth of memory, file descriptors or processes in an hour of churn.

Each round runs GPU pods, edits the policy, loses and recovers a GPU, crashes NVML, deletes the
plugin's socket, and adds and removes nodes. The agent and the controller are then measured idle.
"""

import itertools
import json
import statistics
import time
from typing import NamedTuple

import click

from benchmarks.cluster import start_ready_cluster
from benchmarks.growth import subtract_one_time_step
from benchmarks.scale.fake_nodes import make_node
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

NODE, GPU_COUNT, TRANSIENT_NODE_COUNT = "hgx", 8, 10
GROWTH_LIMIT_MIB = 2
BASE_SPEC = {"health": {"maxFaultsPerHour": 100, "quietSeconds": 10}}
_ROUND_SECONDS = 45


class Sample(NamedTuple):
    mib: float
    descriptors: int
    processes: int


def measure_component(cluster: LabCluster, component: str, node_name: str) -> Sample:
    """Measure private pages only, as shared ones depend on what else is running.

    Returns the minimum of three samples, since a CUDA check or a request may be in progress.
    """

    def take_sample() -> Sample:
        pids = cluster.list_pids(cluster.wait_for_stoker_pod(component, node_name))
        script = "for p; do ls /proc/$p/fd | wc -l; grep RssAnon /proc/$p/status; done"
        result = cluster.lab.exec(node_name, "sh", "-c", script, "-", *map(str, pids), check=False)
        rows = result.stdout.split()
        if len(rows) != 4 * len(pids):
            return take_sample()  # A process has just exited.
        return Sample(sum(map(int, rows[2::4])) / 1024, sum(map(int, rows[::4])), len(pids))

    samples = [(time.sleep(1), take_sample())[1] for _ in range(3)]
    return Sample(*map(min, zip(*samples, strict=True)))


def run_round(cluster: LabCluster, round_index: int) -> None:
    names = [f"passing-{round_index}-{index}" for index in range(TRANSIENT_NODE_COUNT)]
    for name in names:
        body = {"apiVersion": "v1", "kind": "Node"} | make_node(name)
        cluster.kubectl("create", "-f-", input=json.dumps(body))
    cluster.set_policy({"sharing": {"replicas": 1 + round_index % 3}})
    pods = [cluster.start_pod(NODE) for _ in range(4)]
    for pod in pods:
        cluster.wait_for_pod_exit(pod)
    cluster.kubectl("delete", "pods", *pods)
    wait_until(lambda: cluster.get("gpunode", names[-1]))
    cluster.kubectl("delete", "nodes", *names)

    cluster.inject_fault(NODE, "gpu-lost", round_index % GPU_COUNT)
    cluster.wait_for_gpu(NODE, round_index % GPU_COUNT, healthy=False)
    cluster.clear_faults()
    cluster.wait_for_gpu(NODE, round_index % GPU_COUNT, healthy=True)
    cluster.inject_fault(NODE, "nvml-crash")
    cluster.wait_for_condition("gpunode", NODE, "Degraded")
    cluster.clear_faults()
    cluster.wait_for_condition("gpunode", NODE, "Degraded", "False")
    cluster.lab.exec(NODE, "sh", "-c", "rm -f /var/lib/kubelet/device-plugins/stoker-*.sock")
    cluster.scrape_metrics(NODE)
    cluster.apply_policy_and_wait()


def has_grown(name: str, series: list[Sample]) -> bool:
    """Compare the medians of the second and the last quarter. The first is the warm-up."""
    quarter = max(len(series) // 4, 1)
    sizes = subtract_one_time_step([sample.mib for sample in series[quarter:]])
    measured = [
        sample._replace(mib=mib) for sample, mib in zip(series[quarter:], sizes, strict=True)
    ]
    early, late = (
        Sample(*map(statistics.median, zip(*part, strict=True)))
        for part in (measured[:quarter], measured[-quarter:])
    )
    click.echo(f"{name}, second quarter: {early}\n{name}, last quarter: {late}")
    return (
        late.mib - early.mib >= GROWTH_LIMIT_MIB
        or late.descriptors > early.descriptors + 1
        or late.processes > early.processes
    )


@click.command(help=__doc__)
@click.option("--minutes", default=60, show_default=True, help="How long to churn.")
def main(minutes: int) -> None:
    nodes = {"agent": NODE, "controller": "cpu"}
    samples: dict[str, list[Sample]] = {name: [] for name in nodes}
    with start_ready_cluster() as ready_cluster:
        cluster, started = LabCluster(ready_cluster.lab, BASE_SPEC), time.monotonic()
        cluster.apply_policy_and_wait()
        pods = {
            name: cluster.wait_for_stoker_pod(name, item)["status"] for name, item in nodes.items()
        }
        for round_index in itertools.count():
            round_end = time.monotonic() + _ROUND_SECONDS
            run_round(cluster, round_index)
            for name, node_name in nodes.items():
                samples[name].append(measure_component(cluster, name, node_name))
            summaries = (
                f"{name} {item[-1].mib:.1f} MiB {item[-1][1:]}" for name, item in samples.items()
            )
            click.echo(f"{(time.monotonic() - started) / 60:5.1f} min: {', '.join(summaries)}")
            if time.monotonic() - started > minutes * 60:
                break
            time.sleep(max(round_end - time.monotonic(), 0))
        for name, node_name in nodes.items():
            current = cluster.wait_for_stoker_pod(name, node_name)["status"]
            ids = (
                status["containerStatuses"][0]["containerID"] for status in (pods[name], current)
            )
            if len(set(ids)) > 1:
                raise click.ClickException(f"the {name} has restarted")

    grown = [name for name, series in samples.items() if has_grown(name, series)]
    if grown:
        raise click.ClickException(f"the {' and the '.join(grown)} grew")


if __name__ == "__main__":
    main()
