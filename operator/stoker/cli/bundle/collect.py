"""Collects a bundle's files. A failure omits only the affected file."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from stoker.api import names
from stoker.api.base import Object
from stoker.cli.bundle import limits, redact, selection
from stoker.cli.bundle.archive import Archive
from stoker.cli.common.agent_exec import AgentPod, check_monitoring_enabled, is_running_agent
from stoker.cli.common.cluster import build_field_query, get_name
from stoker.cli.common.partial_results import MissingDataLog
from stoker.cli.on_node.logs import LOG_READERS
from stoker.core.views import GPUNodeView
from stoker.kube import resources
from stoker.kube.client import Client, Query, select_by_labels
from stoker.kube.informer import select_by_name
from stoker.kube.resources import EVENTS, PODS, Resource

_MAX_CONCURRENCY = 5
_DOCTOR_OPTIONS_BY_FILE = {"doctor.json": ("-o", "json"), "hardware.json": ("--record", "-")}


@dataclass(frozen=True)
class Collector:
    client: Client
    archive: Archive
    missing_data: MissingDataLog
    nodes: Sequence[str]
    gpu_nodes: Mapping[str, GPUNodeView]

    async def collect_cluster_objects(self) -> None:
        def is_selected(item: Object) -> bool:
            target = item.get("involvedObject") or item["metadata"]
            return target.get("name") in self.nodes

        for resource in (resources.POLICIES, resources.GPU_NODES, resources.NODES):
            await self._collect_objects(f"cluster/{resource.plural}.json", resource, is_selected)
            kind_query = build_field_query(f"involvedObject.kind={resource.kind}")
            await self._collect_objects(
                f"events/{resource.plural}.json", EVENTS, is_selected, kind_query
            )
        for name in (resources.POLICIES.crd_name, resources.GPU_NODES.crd_name):
            await self._collect_objects(
                f"cluster/crds/{name}.json", resources.CRDS, query=select_by_name(name)
            )
        statuses = [gpu_node.status for gpu_node in self.gpu_nodes.values()]
        if cliques := {status.clique for status in statuses if status.clique}:
            await self._collect_objects("cluster/computedomains.json", resources.DOMAINS)
            await self._collect_objects(
                "cluster/computedomainmembers.json", resources.MEMBERS, is_selected
            )
            await self._collect_objects(
                "cluster/nvlinkcliques.json",
                resources.CLIQUES,
                lambda item: item["metadata"]["name"] in cliques,
            )
        if any(status.dra or status.clique or status.accelerators for status in statuses):
            await self._collect_objects("cluster/deviceclasses.json", resources.DEVICE_CLASSES)
            await self._collect_objects(
                "cluster/resourceslices.json",
                resources.RESOURCE_SLICES,
                lambda item: item["spec"].get("nodeName") in self.nodes,
                select_by_labels(names.MANAGED),
            )

    async def collect_namespace(self, namespace: str) -> None:
        def is_selected(pod: Object) -> bool:
            return selection.is_pod_selected(pod, self.nodes)

        for resource in (resources.DEPLOYMENTS, resources.DAEMON_SETS, resources.LEASES):
            await self._collect_objects(
                f"workloads/{resource.plural}.json", resource.in_namespace(namespace)
            )
        pods = await self._collect_objects(
            "workloads/pods.json", PODS.in_namespace(namespace), is_selected
        )
        uids = {pod["metadata"]["uid"] for pod in pods}
        await self._collect_objects(
            "events/workloads.json",
            EVENTS.in_namespace(namespace),
            lambda event: event["involvedObject"].get("uid") in uids,
        )
        pods.sort(key=lambda pod: not get_name(pod).startswith("stoker-"))
        for pod in pods[limits.MAX_PODS :]:
            self.missing_data.record(
                f"logs/{get_name(pod)}", f"a bundle has the logs of {limits.MAX_PODS} pods"
            )
        agents = {pod["spec"]["nodeName"]: pod for pod in pods if is_running_agent(pod)}
        semaphore = asyncio.Semaphore(_MAX_CONCURRENCY)
        await asyncio.gather(
            *(self._collect_pod_logs(namespace, pod, semaphore) for pod in pods[: limits.MAX_PODS]),
            *(self._collect_node_files(node, agents.get(node), semaphore) for node in self.nodes),
        )

    async def _collect_objects(
        self,
        file: str,
        resource: Resource,
        is_selected: Callable[[Object], bool] = lambda _: False,
        query: Query | None = None,
    ) -> list[Object]:
        """Write the selected objects and a limited number of others, and return the selected."""
        selected: list[Object] = []
        others: list[Object] = []
        count = 0
        with self.missing_data.record_errors(file):
            async for item in self.client.iter_objects(resource, query):
                count += 1
                if (
                    len(destination := selected if is_selected(item) else others)
                    < limits.MAX_OBJECTS
                ):
                    destination.append(item)
            self.archive.add_json(file, [*selected, *others])
            if omitted_count := count - len(selected) - len(others):
                self.missing_data.record(file, f"{omitted_count} of {count} objects are omitted")
        return selected

    async def _collect_pod_logs(
        self, namespace: str, pod: Object, semaphore: asyncio.Semaphore
    ) -> None:
        status, secrets = pod.get("status", {}), redact.find_secrets(pod)
        containers = [
            *status.get("initContainerStatuses", ()),
            *status.get("containerStatuses", ()),
        ]
        if not containers:
            self.missing_data.record(f"logs/{get_name(pod)}", "the pod has not started")
        async with semaphore:
            for container in containers:
                target = PODS.in_namespace(namespace), get_name(pod), container["name"]
                await self._collect_container_log(*target, secrets, previous=False)
                if container.get("lastState"):
                    await self._collect_container_log(*target, secrets, previous=True)

    async def _collect_container_log(
        self, pods: Resource, pod: str, container: str, secrets: Collection[str], *, previous: bool
    ) -> None:
        file = f"logs/{pod}/{container}{'.previous' * previous}.log"
        query = {"container": container, "previous": str(previous).lower()}
        log = bytearray()
        with self.missing_data.record_errors(file):
            async for chunk in self.client.stream_log(
                pods, pod, query | {"tailLines": str(limits.MAX_LOG_LINES)}
            ):
                log += chunk
                del log[: -limits.MAX_LOG_BYTES - 1]
            self.archive.add_text(file, limits.truncate_log(bytes(log)), secrets)

    async def _collect_node_files(
        self, node: str, pod: Object | None, semaphore: asyncio.Semaphore
    ) -> None:
        if pod is None:
            remedy = "no agent runs there; on the node, run `stoker doctor --record hardware.json`"
            self.missing_data.record(f"nodes/{node}", remedy)
            return
        agent, gpu_node = AgentPod(self.client, pod), self.gpu_nodes.get(node)
        paths = gpu_node.spec.driver.search_paths if gpu_node and gpu_node.spec else []
        search_options = [f"--search-path={path}" for path in paths]
        async with semaphore:
            with self.missing_data.record_errors(file := f"nodes/{node}/metrics.txt"):
                check_monitoring_enabled(gpu_node)
                self.archive.add_text(file, await agent.fetch_metrics())
            for name in LOG_READERS:
                with self.missing_data.record_errors(file := f"nodes/{node}/{name}.log"):
                    self.archive.add_text(file, await agent.fetch_host_log(name))
            for name, options in _DOCTOR_OPTIONS_BY_FILE.items():
                with self.missing_data.record_errors(file := f"nodes/{node}/{name}"):
                    self.archive.add_json(file, await agent.run_doctor(*options, *search_options))
