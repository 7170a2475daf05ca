"""Stoker's cost while idle: API writes, memory and CPU."""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import click

from benchmarks.cluster import start_ready_cluster
from tests.support.cluster import POD_NAME
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

AGENT_LIMIT_MIB = 128  # For resident processes. Short-lived workers are reported separately.


class ResourceSampler:
    """Measures a container's processes, including short-lived children such as the CUDA check.

    sampler.py polls them on the node until the context exits.
    """

    def __init__(self, cluster: LabCluster, component: str, node: str) -> None:
        self.name = f"{component} on {node}"
        pids = map(str, cluster.list_pids(cluster.wait_for_stoker_pod(component, node)))
        script = Path(__file__).with_name("sampler.py").read_text()
        self._sampler = subprocess.Popen(
            cluster.lab.exec_command(node, sys.executable, "-c", script, *pids),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sampler.communicate()

    @property
    def peak_mib(self) -> float:
        return self._query("report")["peak_mib"]

    @property
    def resident_peak_mib(self) -> float:
        return self._query("report")["resident_peak_mib"]

    @property
    def worker_peak_mib(self) -> float:
        return self._query("report")["worker_peak_mib"]

    @property
    def peak_process_count(self) -> int:
        return int(self._query("report")["peak_process_count"])

    def measure_memory_mib(self) -> float:
        """Return the current PSS in MiB."""
        return self._query("sample")["mib"]

    def measure_cpu_seconds(self) -> float:
        return self._query("report")["cpu_seconds"]

    def _query(self, request: str) -> dict[str, float]:
        print(request, file=self._sampler.stdin, flush=True)
        return json.loads(self._sampler.stdout.readline())


def count_agent_requests(cluster: LabCluster, node: str) -> dict[str, int]:
    pod = cluster.wait_for_stoker_pod("agent", node)["metadata"]["name"]
    events = (
        event for event in cluster.list_requests() if event["user"]["extra"][POD_NAME] == [pod]
    )
    return dict(Counter(f"{event['verb']} {event['objectRef']['resource']}" for event in events))


@click.command(help=__doc__)
@click.option("--seconds", default=180, show_default=True, help="How long to watch.")
def main(seconds: int) -> None:
    with start_ready_cluster() as cluster, ExitStack() as stack:
        # This Event is the last write of the installation.
        wait_until(lambda: cluster.list_events("default", "Schedulable"))
        agents = [
            stack.enter_context(ResourceSampler(cluster, "agent", node))
            for node in ("hgx", "spark")
        ]
        samplers = [*agents, stack.enter_context(ResourceSampler(cluster, "controller", "cpu"))]
        click.echo(f"\nThe agent on hgx has made: {count_agent_requests(cluster, 'hgx')}")
        before, started = len(cluster.list_writes()), time.monotonic()
        cpu_before = [sampler.measure_cpu_seconds() for sampler in samplers]
        time.sleep(seconds)
        elapsed, writes = time.monotonic() - started, cluster.list_writes()[before:]

        click.echo(f"\n{len(writes)} API writes in {elapsed:.0f} s {' '.join(writes)}")
        click.echo(
            f"{'':20}{'processes':>10}{'PSS MiB':>9}{'peak':>7}{'workers':>9}{'% of a core':>13}"
        )
        for sampler, cpu in zip(samplers, cpu_before, strict=True):
            share = 100 * (sampler.measure_cpu_seconds() - cpu) / elapsed
            click.echo(
                f"{sampler.name:20}{sampler.peak_process_count:10}{sampler.measure_memory_mib():9.1f}"
                f"{sampler.resident_peak_mib:7.1f}{sampler.worker_peak_mib:9.1f}{share:13.2f}"
            )
        agent_peak_mib = max(agent.resident_peak_mib for agent in agents)
    if writes or agent_peak_mib >= AGENT_LIMIT_MIB:
        raise click.ClickException(f"the limits are no writes, and {AGENT_LIMIT_MIB} MiB an agent")


if __name__ == "__main__":
    main()
