"""Reads the inputs of `explain` from the cluster. A denied request is listed as missing data."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from stoker.api.base import Object
from stoker.api.gpunode import GPUNodeStatus
from stoker.api.installer import InstallerSpec
from stoker.cli.common import pod_requests
from stoker.cli.common.agent_exec import is_agent, is_installer
from stoker.cli.common.cluster import (
    NON_TERMINAL_POD_FIELDS,
    build_field_query,
    find_node,
    get_name,
)
from stoker.cli.common.partial_results import MissingDataLog
from stoker.cli.explain import extended_resources, gpu_usage, predicates, resource_claims
from stoker.cli.explain.inputs import Event, InstallationState, NodeGPUUsage, NodeInput, PodInput
from stoker.cli.explain.node_resources import (
    CandidateNode,
    NodeCapacity,
    PodRequest,
    get_namespaced_name,
)
from stoker.cli.explain.resource_claims import PodClaim
from stoker.cli.explain.search import find_pod
from stoker.cli.status.render import get_installer_spec
from stoker.core.views import AgentPodView, GPUNodeView
from stoker.fleet import active_policy
from stoker.fleet.active_policy import PolicyView
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import (
    DEVICE_CLASSES,
    EVENTS,
    GPU_NODES,
    NODES,
    PODS,
    POLICIES,
    RESOURCE_CLAIMS,
    RUNTIME_CLASSES,
)

_MAX_EVENTS = 6
# Events of every healthy node or pod, and FailedScheduling, which the pod's status repeats.
_IGNORED_EVENT_REASONS = (
    *("NodeHasSufficient", "NodeHasNo", "NodeAllocatableEnforced", "RegisteredNode"),
    *("Scheduled", "Pulled", "Created", "Started", "FailedScheduling"),
)
_MAX_INSPECTED_NODES = 5


@dataclass(frozen=True)
class InputFetcher:
    client: Client
    missing_data: MissingDataLog = field(default_factory=MissingDataLog)

    async def fetch_node_input(self, name: str) -> NodeInput:
        node = await find_node(self.client, name)
        gpu_node, pods = await self._fetch_gpu_node(name), await self._list_node_pods(name)
        status, installer = (
            (gpu_node.status, get_installer_spec(gpu_node)) if gpu_node else (None, None)
        )
        requests = [request for request in map(PodRequest.from_pod, pods or ()) if request.gpus]
        return NodeInput(
            CandidateNode.from_object(
                node, NodeCapacity.from_status(status) if status else None, requests, installer
            ),
            await self._fetch_installation(),
            status,
            None
            if pods is None
            else [AgentPodView.from_object(pod) for pod in pods if is_agent(pod)],
            await self._fetch_usage(name, status, pods),
            await self._fetch_events("default", f"name={name}", "namespace="),
            [get_namespaced_name(pod) for pod in pods or () if is_installer(pod)],
        )

    async def fetch_pod_input(self, namespace: str, name: str) -> PodInput:
        pod = await find_pod(self.client, namespace, name)
        installation, candidates, usage_by_node = InstallationState(), [], {}
        with self.missing_data.record_errors("the nodes"):
            installation = await self._fetch_installation()
            candidates = await self._fetch_candidates(pod["spec"].get("nodeName"), installation)
            usage_by_node = await self._fetch_relevant_usage(pod, candidates)
        is_class_missing = False
        if runtime_class := pod["spec"].get("runtimeClassName"):
            with self.missing_data.record_errors(f"the RuntimeClass {runtime_class}"):
                is_class_missing = await self.client.get(RUNTIME_CLASSES, runtime_class) is None
        events = await self._fetch_events(namespace, f"uid={pod['metadata']['uid']}")
        inputs = PodInput(pod, installation, candidates, is_class_missing, usage_by_node, events)
        return inputs if pod["spec"].get("nodeName") else await self._add_dra_inputs(inputs)

    async def _add_dra_inputs(self, inputs: PodInput) -> PodInput:
        """Add the claims, classes and allocated devices that affect an unscheduled pod."""
        pod, candidates = inputs.pod, inputs.candidates
        has_claims = bool(pod["spec"].get("resourceClaims"))
        if has_claims:
            with self.missing_data.record_errors("the pod's ResourceClaims"):
                inputs = replace(inputs, claims=await self._fetch_claims(pod))
        has_dra_nodes = any(
            node.dra or (node.capacity and node.capacity.accelerators) for node in candidates
        )
        if has_claims or (has_dra_nodes and pod_requests.get_extended_requests(pod["spec"])):
            with self.missing_data.record_errors("the DeviceClasses"):
                inputs = _add_classes(inputs, await self.client.list_objects(DEVICE_CLASSES))
        if (has_claims or inputs.class_by_resource) and any(
            candidate.dra for candidate in candidates
        ):
            with self.missing_data.record_errors("the claims that hold GPUs"):
                inputs = replace(inputs, candidates=await self._add_allocated_devices(candidates))
        return inputs

    async def _fetch_claims(self, pod: Object) -> list[PodClaim]:
        await self.client.get_discovery_entry(
            RESOURCE_CLAIMS
        )  # Raises if the cluster has no DRA API.
        claims = RESOURCE_CLAIMS.in_namespace(pod["metadata"]["namespace"])
        return [
            PodClaim.from_object(name, await self.client.get(claims, name))
            if is_generated
            else PodClaim.from_pending_template(name)
            for name, is_generated in resource_claims.iter_claim_references(pod)
        ]

    async def _add_allocated_devices(
        self, candidates: Sequence[CandidateNode]
    ) -> list[CandidateNode]:
        devices_by_node: dict[str, dict[str, list[str]]] = {}
        async for claim in self.client.iter_objects(RESOURCE_CLAIMS):
            for node, device in resource_claims.iter_reserved_devices(claim):
                devices_by_node.setdefault(node, {}).setdefault(
                    get_namespaced_name(claim), []
                ).append(device)
        return [
            replace(candidate, devices=devices_by_node.get(candidate.node.name, {}))
            for candidate in candidates
        ]

    async def _fetch_installation(self) -> InstallationState:
        try:
            policies = [
                PolicyView.from_object(item) async for item in self.client.iter_objects(POLICIES)
            ]
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return InstallationState(is_installed=False)
        return InstallationState(policy=active_policy.select_active_policy(policies))

    async def _fetch_gpu_node(self, node: str) -> GPUNodeView | None:
        gpu_node = await self.client.get(GPU_NODES, node)
        return GPUNodeView.from_object(gpu_node) if gpu_node else None

    async def _list_node_pods(self, node: str) -> list[Object] | None:
        query = build_field_query(f"spec.nodeName={node}", *NON_TERMINAL_POD_FIELDS)
        with self.missing_data.record_errors(f"the pods on {node}"):
            return [pod async for pod in self.client.iter_objects(PODS, query)]
        return None

    async def _fetch_candidates(
        self, node_name: str | None, installation: InstallationState
    ) -> list[CandidateNode]:
        name_query = build_field_query(f"metadata.name={node_name}") if node_name else None
        capacities: dict[str, NodeCapacity] = {}
        installers: dict[str, InstallerSpec | None] = {}
        if installation.is_installed:
            async for item in self.client.iter_objects(GPU_NODES, name_query):
                name, gpu_node = get_name(item), GPUNodeView.from_object(item)
                capacities[name], installers[name] = (
                    NodeCapacity.from_status(gpu_node.status),
                    get_installer_spec(gpu_node),
                )
        requests: dict[str, list[PodRequest]] = {}
        pod_query = build_field_query(
            f"spec.nodeName={node_name}" if node_name else "spec.nodeName!=",
            *NON_TERMINAL_POD_FIELDS,
        )
        with self.missing_data.record_errors("the pods that hold GPUs"):
            async for pod in self.client.iter_objects(PODS, pod_query):
                if (request := PodRequest.from_pod(pod)).gpus:
                    requests.setdefault(pod["spec"]["nodeName"], []).append(request)
        return [
            CandidateNode.from_object(
                node,
                capacities.get(name := get_name(node)),
                requests.get(name, ()),
                installers.get(name),
            )
            async for node in self.client.iter_objects(NODES, name_query)
        ]

    async def _fetch_relevant_usage(
        self, pod: Object, candidates: Sequence[CandidateNode]
    ) -> dict[str, NodeGPUUsage]:
        """Return the GPU usage of the pod's node, or of a few nodes that could run the pod."""
        spec = pod["spec"]
        requested = pod_requests.get_gpu_requests(spec)

        def is_eligible(candidate: CandidateNode) -> bool:
            failure = predicates.check_node_selection(spec, candidate) or predicates.check_capacity(
                requested, candidate
            )
            return bool(requested) and not failure

        nodes = [
            node.node.name
            for node in candidates
            if node.capacity and (spec.get("nodeName") or is_eligible(node))
        ]
        if omitted := nodes[_MAX_INSPECTED_NODES:]:
            cause = (
                f"only {_MAX_INSPECTED_NODES} nodes are inspected; use `stoker "
                "explain NODE` for another"
            )
            self.missing_data.record(f"the processes on {len(omitted)} more nodes", cause)

        async def inspect_node(node: str) -> tuple[str, NodeGPUUsage]:
            gpu_node, pods = await self._fetch_gpu_node(node), await self._list_node_pods(node)
            return node, await self._fetch_usage(node, gpu_node.status if gpu_node else None, pods)

        return dict(await asyncio.gather(*map(inspect_node, nodes[:_MAX_INSPECTED_NODES])))

    async def _fetch_usage(
        self, node: str, status: GPUNodeStatus | None, pods: Sequence[Object] | None
    ) -> NodeGPUUsage:
        if status and status.agent and pods is not None:
            with self.missing_data.record_errors(f"the processes on {node}"):
                return await gpu_usage.fetch_gpu_usage(self.client, status.agent, status.gpus, pods)
        return NodeGPUUsage()

    async def _fetch_events(self, namespace: str, *object_fields: str) -> list[Event]:
        query = build_field_query(
            *(f"involvedObject.{requirement}" for requirement in object_fields)
        )
        with self.missing_data.record_errors("Events"):
            events = [
                Event.from_object(item)
                async for item in self.client.iter_objects(EVENTS.in_namespace(namespace), query)
            ]
            events = [
                event for event in events if not event.reason.startswith(_IGNORED_EVENT_REASONS)
            ]
            return sorted(events, key=lambda event: event.time)[-_MAX_EVENTS:]
        return []


def _add_classes(inputs: PodInput, device_classes: Sequence[Object]) -> PodInput:
    class_by_resource = extended_resources.resolve_classes(inputs.pod["spec"], device_classes)
    claimed = (name for claim in inputs.claims if not claim.is_allocated for name in claim.classes)
    is_stoker_by_class = {
        get_name(device_class): resource_claims.is_stoker_class(device_class)
        for device_class in device_classes
    }
    requested = {
        name: is_stoker_by_class.get(name) for name in (*claimed, *class_by_resource.values())
    }
    return replace(inputs, device_classes=requested, class_by_resource=class_by_resource)
