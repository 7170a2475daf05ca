"""Time from an allocation that crosses a GB10's reserve to the exit of the pod's processes."""

import os
import random
import statistics
import time

import click

from benchmarks.cluster import start_ready_cluster
from stoker_lab.cluster import NodeSpec
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

NODE = "spark"
TARGET_SECONDS = 0.5
_NODES = (NodeSpec(NODE, "gb10", runtime="k3s"), NodeSpec("cpu", "cpu"))
# PID 1 is a shell that ignores SIGTERM, and outlives cuda-check.
_SCRIPT = "cuda-check --allocate 100 --grow 115400 & while :; do sleep 1000; done"
_RESOURCES = {"limits": {"nvidia.com/gpu": 1, "memory": "1Gi"}}


def measure_eviction(cluster: LabCluster) -> float:
    """Return the seconds, timed on the node.

    The pod allocates on an idle node in one call, so the guard is at its longest poll interval.
    """
    pod = cluster.start_pod(
        NODE, 1, _SCRIPT, container={"resources": _RESOURCES}, terminationGracePeriodSeconds=30
    )
    cluster.wait_for_pod_phase(pod, "Running")
    wait_until(lambda: "holding" in cluster.kubectl("logs", pod, check=False).stdout)
    pids = cluster.list_pids(cluster.get("pod", pod))
    time.sleep(random.random())  # A random phase of the guard's poll interval.
    seconds: float = cluster.measure_termination(NODE, pids)
    cluster.kubectl("delete", "pod", pod)
    return seconds


@click.command(help=__doc__)
@click.option("--times", default=20, show_default=True, type=click.IntRange(min=1))
def main(times: int) -> None:
    with start_ready_cluster(_NODES) as cluster:
        durations = [measure_eviction(cluster) for _ in range(times)]
        load_average = os.getloadavg()[0]
    click.echo("Seconds: " + " ".join(f"{seconds:.2f}" for seconds in durations))
    on_time_count = sum(seconds <= TARGET_SECONDS for seconds in durations)
    click.echo(
        f"\nThe pod's processes exited after {statistics.median(durations):.2f} s in the median, "
        f"{max(durations):.2f} s at worst; {on_time_count} of {times} within {TARGET_SECONDS} s. "
        f"Load average {load_average:.1f} on {os.process_cpu_count()} cores."
    )
    if on_time_count < times:
        raise click.ClickException(f"{times - on_time_count} runs exceeded {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
