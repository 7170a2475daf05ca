"""The controller's cost at 100, 1,000 and 5,000 nodes, on a real API server and etcd.

The time runs from applying the policy until every node has its GPUNode and its labels. The API
server, etcd, the controller and the fake nodes share the machine.
"""

import asyncio
import json
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from benchmarks.scale import fake_nodes
from benchmarks.scale.fake_nodes import FakeNodes
from benchmarks.scale.process import CappedController
from stoker.api import names
from stoker.api.gpunode import Phase
from stoker.kube.client import Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import NODES, POLICIES
from stoker_lab.cluster import ControlPlane
from tests.support.cluster import KUBERNETES, WRITES, Cluster, make_policy
from tests.support.controller import install_chart_with_local_webhook

# Limits at 1,000 nodes, from one run of NVIDIA's operator, on a noisy machine.
SECONDS, CPU_SECONDS = 12.6, 5.5
GROWTH, PEAK_MIB, CHANGE_SECONDS = 5.5, 256, 2
_SPARE_WRITES = 30
_IDLE_CHECK_SECONDS = 2
_CHANGES, _IDLE_SECONDS, _POLL_SECONDS = 10, 10, 0.05


@dataclass
class Result:
    nodes: int
    seconds: float = 0
    cpu_seconds: float = 0
    """Until the controller is idle again."""
    writes: int = 0
    peak_mib: float = 0
    """The peak over all later steps too."""
    writes_until_ready: int = 0
    change_seconds: float = 0
    """The longest."""
    change_cpu_ms: float = 0
    """The median, in the kernel's steps of 10."""
    idle_writes: int = 0
    restart_writes: int = 0


async def _wait_until(check):
    async with asyncio.timeout(900):
        while not await check():
            await asyncio.sleep(_POLL_SECONDS)


class Run:
    def __init__(self, cluster, controller, client, size):
        self.result = Result(size)
        self._cluster, self._controller, self._client = cluster, controller, client
        self._nodes = FakeNodes(client, [f"gpu-{number:04}" for number in range(size)])
        self._log_offset = 0

    async def measure(self):
        nodes = self._nodes
        await nodes.add_nodes(self._controller.installation)
        await self._restart()
        async with asyncio.TaskGroup() as group:
            nodes_task = group.create_task(nodes.run())
            await self._measure_registration()
            await fake_nodes.run_for_each(nodes.advertise, nodes.names)
            await self._wait_for_policy_field("readyNodes", len(nodes.names))
            await self._wait_until_idle()
            self.result.writes_until_ready = self.result.writes + self._count_new_writes()
            await self._measure_changes()
            await self._measure_idle()
            nodes_task.cancel()
        return self.result

    async def _measure_registration(self):
        result, controller, unlabelled = self.result, self._controller, set(self._nodes.names)
        since = (await anext(self._client.iter_pages(NODES)))["metadata"]["resourceVersion"]
        labelled = self._client.watch(NODES, {"labelSelector": names.HEALTH_LABEL}, since, 900)
        self._count_new_writes()
        started, cpu = time.monotonic(), controller.cpu_seconds
        await self._client.create(POLICIES, make_policy())
        async for _, node in labelled:
            unlabelled.discard(node["metadata"].get("name"))
            if not unlabelled:
                break
        assert not unlabelled
        result.seconds = round(time.monotonic() - started, 2)
        await self._wait_until_idle()
        result.cpu_seconds = round(controller.cpu_seconds - cpu, 2)
        result.writes = self._count_new_writes()

    async def _measure_changes(self):
        times, costs = [], []
        for index in range(_CHANGES):
            started, cpu = time.monotonic(), self._controller.cpu_seconds
            await self._nodes.report(self._nodes.names[index], Phase.DEGRADED)
            await self._wait_for_policy_field("degradedNodes", index + 1)
            times.append(time.monotonic() - started)
            costs.append(self._controller.cpu_seconds - cpu)
        self.result.change_seconds = round(max(times), 2)
        self.result.change_cpu_ms = round(1000 * statistics.median(costs))

    async def _measure_idle(self):
        await self._wait_until_idle()
        self._count_new_writes()
        await asyncio.sleep(_IDLE_SECONDS)
        self.result.idle_writes, peak = self._count_new_writes(), self._controller.peak_mib
        await self._restart()
        self.result.restart_writes = self._count_new_writes()
        self.result.peak_mib = round(max(peak, self._controller.peak_mib), 1)

    async def _restart(self):
        self._controller.stop()
        self._controller.start()
        await self._wait_until_idle()

    async def _wait_until_idle(self):
        """The API server's calls of the webhook can go on for long after the writes."""
        controller = self._controller
        while True:
            assert controller.process.poll() is None, controller.log.read_text()
            cpu = controller.cpu_seconds
            await asyncio.sleep(_IDLE_CHECK_SECONDS)
            is_idle = controller.cpu_seconds - cpu < _IDLE_CHECK_SECONDS / 20
            if is_idle and await asyncio.to_thread(lambda: controller.is_idle):
                return

    async def _wait_for_policy_field(self, field, value):
        async def has_value():
            return (await self._client.get(POLICIES, "default"))["status"].get(field) == value

        await _wait_until(has_value)

    def _count_new_writes(self):
        """Count the controller's new writes, including rejected ones and excluding the Lease's."""
        with self._cluster.client.audit_log.open("rb") as log:
            log.seek(self._log_offset)
            lines = [line for line in log if line.endswith(b"\n")]
        self._log_offset += sum(map(len, lines))
        events = (event for event in map(json.loads, lines) if event["verb"] in WRITES)
        writes = Counter(
            f"{event['objectRef']['resource']} {event['responseStatus']['code']}"
            for event in events
            if event["objectRef"]["resource"] != "leases"
        )
        if writes:
            click.echo(f"  writes, by status: {dict(writes.most_common())}", err=True)
        return writes.total()


def _measure(size):
    async def measure(cluster, controller):
        async with Client(load_connection(str(cluster.client.kubeconfig))) as client:
            return await Run(cluster, controller, client, size).measure()

    with tempfile.TemporaryDirectory() as directory, ControlPlane(directory, KUBERNETES) as plane:
        cluster, settings = (
            Cluster(plane),
            {"STOKER_WEBHOOK_PORT": str(install_chart_with_local_webhook(plane))},
        )
        controller = CappedController(cluster, Path(directory) / "controller", settings)
        try:
            return asyncio.run(measure(cluster, controller))
        finally:
            controller.stop()


def _compute_growth(results):
    """Return each cost's growth factor from 1,000 nodes to 5,000, if both were measured."""
    baseline, largest = results.get(1000), results.get(5000)
    costs = ("seconds", "cpu_seconds", "peak_mib", "writes") if baseline and largest else ()
    return {field: getattr(largest, field) / getattr(baseline, field) for field in costs}


def _iter_exceeded_limits(results):
    baseline = results.get(1000)
    for result in results.values():
        if result.nodes <= 1000 and result.writes > 2 * result.nodes + _SPARE_WRITES:
            yield f"more than two writes a node at {result.nodes}"
        if result.idle_writes or result.restart_writes:
            yield f"writes at rest at {result.nodes}"
        if result.peak_mib >= PEAK_MIB:
            yield f"peak_mib reaches {PEAK_MIB} at {result.nodes}"
        if result.change_seconds >= CHANGE_SECONDS:
            yield f"a change takes {CHANGE_SECONDS} s at {result.nodes}"
    limits = {"seconds": SECONDS, "cpu_seconds": CPU_SECONDS}
    for field, limit in limits.items() if baseline else ():
        if getattr(baseline, field) >= limit:
            yield f"{field} reaches {limit} at 1000"
    for field, factor in _compute_growth(results).items():
        if factor > GROWTH:
            yield f"{field} grows more than {GROWTH} times from 1000 to 5000"


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=click.IntRange(_CHANGES))
@click.option("--json", "path", type=click.Path(path_type=Path), help="Also write the rows here.")
def main(sizes: tuple[int, ...], path: Path | None) -> None:
    results, header = {}, list(asdict(Result(0)))
    click.echo("  ".join(header))
    for size in sizes or (100, 1000, 5000):
        row = asdict(results.setdefault(size, _measure(size)))
        click.echo("  ".join(f"{row[name]:>{len(name)}}" for name in header))
    for field, factor in _compute_growth(results).items():
        click.echo(f"{field} grows {factor:.2f} times from 1000 to 5000, of {GROWTH} allowed")
    if path:
        path.write_text(
            json.dumps([asdict(result) for result in results.values()], indent=2) + "\n"
        )
    if exceeded := list(_iter_exceeded_limits(results)):
        raise click.ClickException("; ".join(exceeded))


if __name__ == "__main__":
    main()
