"""The agent's cost with 8 busy GPUs, its scrape latency, and its memory growth."""

import itertools
import math
import statistics
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import click

from benchmarks.cluster import start_ready_cluster
from benchmarks.growth import subtract_one_time_step
from benchmarks.idle import AGENT_LIMIT_MIB, ResourceSampler
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

NODE, GPU_COUNT = "hgx", 8
CPU_LIMIT_PERCENT, SCRAPE_LIMIT_MS, GROWTH_LIMIT_MIB = 1, 20, 1
SCRAPE_SECONDS = 15
WARM_UP_PODS = 100
BATCH_COUNT = 5  # A leak appears in several batches, and a one-time step in only one.
MONITORING = {"intervalSeconds": 5, "podLabels": ["job-name"]}


def measure_scrape_ms(cluster: LabCluster, address: str) -> float:
    with cluster.lab.network(), closing(HTTPConnection(address, 9400)) as connection:
        started = time.perf_counter()
        connection.request("GET", "/metrics")
        assert b"DCGM_FI_PROF_DRAM_ACTIVE" in connection.getresponse().read()
        return (time.perf_counter() - started) * 1000


def measure_under_load(
    cluster: LabCluster, sampler: ResourceSampler, seconds: int
) -> tuple[float, list[float]]:
    """Return the percentage of a core, and each scrape's milliseconds."""
    jobs = [cluster.start_allocating_pod(NODE, 1000, percent=90) for _ in range(GPU_COUNT)]
    wait_until(
        lambda: (
            len(cluster.scrape_metrics(NODE).list_series("stoker_pod_gpu_memory_bytes"))
            == GPU_COUNT
        )
    )
    address = cluster.wait_for_stoker_pod("agent", NODE)["status"]["podIP"]
    before, started, times = sampler.measure_cpu_seconds(), time.monotonic(), []
    while time.monotonic() - started < seconds:
        time.sleep(SCRAPE_SECONDS)
        times.append(measure_scrape_ms(cluster, address))
    share = 100 * (sampler.measure_cpu_seconds() - before) / (time.monotonic() - started)
    cluster.kubectl("delete", "pods", *jobs)
    return share, times


def run_short_pods(cluster: LabCluster, pod_count: int) -> int:
    """Run pods that each outlast a sensor poll, and return how many appeared in a scrape."""
    cluster.apply_policy_and_wait({"monitoring": MONITORING | {"intervalSeconds": 1}})
    container = {
        "name": "main",
        "image": "stoker.local/cuda-check",
        "command": ["sh", "-c", "cuda-check --hold & sleep 2"],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
    }
    pod = {
        "restartPolicy": "Never",
        "containers": [container],
        "automountServiceAccountToken": False,
    }
    pod["nodeSelector"] = {"kubernetes.io/hostname": NODE}
    spec = {
        "completions": pod_count,
        "parallelism": GPU_COUNT,
        "backoffLimit": pod_count,
        "template": {"spec": pod},
    }
    cluster.apply(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "churn"}, "spec": spec}
    )
    scraped_pods: set[str] = set()
    while not cluster.get("job", "churn")["status"].get("completionTime"):
        for _ in range(30):
            time.sleep(0.7)
            scraped_pods |= cluster.scrape_metrics(NODE).get_label_values(
                "stoker_gpu_allocated", "pod"
            )
        cluster.kubectl("delete", "pods", "--field-selector=status.phase=Succeeded", "--wait=false")
    cluster.kubectl("delete", "job", "churn", "--cascade=foreground")
    cluster.apply_policy_and_wait({"monitoring": MONITORING})
    wait_until(lambda: 'pod="' not in cluster.scrape_metrics(NODE).text)
    return len(scraped_pods)


def measure_idle_memory_mib(sampler: ResourceSampler) -> float:
    """Return a median, as a running CUDA check shares pages and lowers one sample."""
    sizes = []
    for _ in range(5):
        time.sleep(2)
        sizes.append(sampler.measure_memory_mib())
    return statistics.median(sizes)


@click.command(help=__doc__)
@click.option("--seconds", default=300, show_default=True, help="How long to watch.")
@click.option("--pods", default=1000, show_default=True, help="How many come and go.")
def main(seconds: int, pods: int) -> None:
    with start_ready_cluster() as cluster, ExitStack() as stack:
        # Another agent on this machine would share pages with the one that is measured.
        cluster.kubectl("label", "node", NODE, "measured=yes")
        cluster = LabCluster(cluster.lab, {"nodeSelector": {"measured": "yes"}})
        cluster.apply_policy_and_wait({"monitoring": {"intervalSeconds": 5}})
        wait_until(
            lambda: len(cluster.list_stoker_pods("agent")) == 1 and cluster.apply_policy_and_wait()
        )
        sampler = stack.enter_context(ResourceSampler(cluster, "agent", NODE))

        share, times = measure_under_load(cluster, sampler, seconds)
        click.echo(
            f"\n{share:.2f}% of a core, {sampler.resident_peak_mib:.1f} MiB resident at most, "
            f"and {sampler.worker_peak_mib:.1f} MiB in short-lived workers"
        )
        click.echo(f"A scrape: {statistics.median(times):.1f} ms, and {max(times):.1f} at worst")
        growth = 0.0
        if pods:
            run_short_pods(cluster, WARM_UP_PODS)
            sizes, scraped_count = [measure_idle_memory_mib(sampler)], 0
            for batch in itertools.batched(
                range(pods), math.ceil(pods / BATCH_COUNT), strict=False
            ):
                scraped_count += run_short_pods(cluster, len(batch))
                sizes.append(measure_idle_memory_mib(sampler))
            before, growth = sizes[0], subtract_one_time_step(sizes)[-1] - sizes[0]
            click.echo(
                f"{before:.1f} MiB after {WARM_UP_PODS} pods, and {growth:+.2f} after {pods} more"
            )
            click.echo(
                f"{scraped_count} of them showed in a scrape. The peak is "
                f"{sampler.peak_mib:.1f} MiB"
            )
        peak_mib = sampler.resident_peak_mib
    limits = {
        f"{CPU_LIMIT_PERCENT}% of a core": share < CPU_LIMIT_PERCENT,
        f"{AGENT_LIMIT_MIB} MiB": peak_mib < AGENT_LIMIT_MIB,
        f"{SCRAPE_LIMIT_MS} ms for a scrape": max(times) < SCRAPE_LIMIT_MS,
        f"{GROWTH_LIMIT_MIB} MiB of growth": growth < GROWTH_LIMIT_MIB,
    }
    if exceeded := [limit for limit, is_met in limits.items() if not is_met]:
        raise click.ClickException(f"over the limit of {', '.join(exceeded)}")


if __name__ == "__main__":
    main()
