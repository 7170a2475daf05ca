"""Events for the warnings and evictions that a node's memory guard reports in its status."""

import hashlib

from stoker.api.monitoring import MemoryEviction, OverLimitPod
from stoker.controller.metrics import instruments
from stoker.core.reasons import Reason
from stoker.core.views import GPUNodeView
from stoker.kube import events
from stoker.kube.client import Client
from stoker.kube.resources import GPU_NODES, PODS

_RETRY_SECONDS = 5
_STATUS_REASONS = (Reason.HostMemoryLow.name, Reason.HostMemoryCritical.name)
"""NodeEventRecorder records these on the GPUNode, because they are also its status reason."""


class MemoryGuardReconciler:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._reported_warnings: dict[str, set[tuple[str, str]]] = {}
        """By node, the pod UID and reason of each Event about a pod that is still over its limit.
        """
        self._reported_evictions: dict[str, set[MemoryEviction]] = {}
        """By node, the evictions in its status that have an Event."""

    async def reconcile(self, node: str, gpu_node: GPUNodeView | None) -> float | None:
        """Record the Events that are missing. Return the seconds until a retry, if one failed."""
        if gpu_node is None:
            self._reported_warnings.pop(node, None)
            self._reported_evictions.pop(node, None)
            return None
        if gpu_node.is_status_current:  # Otherwise the agent has yet to report for the new spec.
            await self._report_over_limit_pods(node, gpu_node)
        evictions = gpu_node.status.memory_evictions or ()
        reported = self._reported_evictions.pop(node, set()).intersection(evictions)
        for eviction in evictions:
            if eviction not in reported and await self._report_eviction(node, gpu_node, eviction):
                reported.add(eviction)
        if reported:
            self._reported_evictions[node] = reported
        return None if reported.issuperset(evictions) else _RETRY_SECONDS

    async def _report_over_limit_pods(self, node: str, gpu_node: GPUNodeView) -> None:
        pods = gpu_node.status.memory_offenders or ()
        uids = {entry.uid for entry in pods}
        reported = {entry for entry in self._reported_warnings.pop(node, ()) if entry[0] in uids}
        if pods:
            self._reported_warnings[node] = reported
        for pod in pods:
            if (pod.uid, pod.reason) not in reported:
                reported.add((pod.uid, pod.reason))
                await self._record_warning(node, gpu_node, pod, pod.reason, pod.message)

    async def _report_eviction(self, node: str, gpu_node: GPUNodeView, pod: MemoryEviction) -> bool:
        """Return whether the GPUNode has the Event. Its fixed name prevents duplicates."""
        client, reason = self._client, Reason.EvictedForMemory.name
        key = hashlib.sha256(f"{pod.uid}/{pod.time}".encode()).hexdigest()[:16]
        pods = PODS.in_namespace(pod.namespace)
        await events.record_event(
            client,
            pods,
            pod.name,
            pod.uid,
            reason,
            pod.message,
            warning=True,
            deduplication_key=key,
        )
        message = f"Pod {pod.namespace}/{pod.name}: {pod.message}"
        result = await events.record_event(
            client,
            GPU_NODES,
            node,
            gpu_node.uid,
            reason,
            message,
            warning=True,
            deduplication_key=f"n{key}",
        )
        if result == "created":
            instruments.count_memory_eviction()
        return result != "failed"

    async def _record_warning(
        self, node: str, gpu_node: GPUNodeView, pod: OverLimitPod, reason: str, message: str
    ) -> None:
        """Record an Event on the pod for its owner, and on the GPUNode, which outlives the pod."""
        client, pods = self._client, PODS.in_namespace(pod.namespace)
        await events.record_event(client, pods, pod.name, pod.uid, reason, message, warning=True)
        if reason in _STATUS_REASONS:
            return
        message = f"Pod {pod.namespace}/{pod.name}: {message}"
        await events.record_event(
            client, GPU_NODES, node, gpu_node.uid, reason, message, warning=True
        )
