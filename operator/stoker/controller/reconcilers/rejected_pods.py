"""Deletes the GPU pods that the kubelet rejected, after their owner has replaced them."""

import asyncio
from collections.abc import Iterator

from stoker.controller.cluster_cache import ClusterCache
from stoker.core.reasons import Reason
from stoker.fleet.rejected_pods import RejectedPod
from stoker.kube import events
from stoker.kube.client import Client, select_by_labels
from stoker.kube.informer import Informer
from stoker.kube.resources import NODES, PODS
from stoker.kube.store import get_namespaced_key
from stoker.kube.workqueue import WorkQueue
from stoker.process.backoff import iter_backoff_delays

_FAILED = {"fieldSelector": "status.phase=Failed"}
_UNFINISHED = {"fieldSelector": "status.phase!=Failed,status.phase!=Succeeded"}
_FIRST_RECHECK_SECONDS, _MAX_RECHECK_SECONDS = 0.5, 600


class RejectedPodCollector:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self._queue = WorkQueue()
        self._pods = Informer(
            client, PODS, RejectedPod.parse, self._enqueue_pod, _FAILED, key=get_namespaced_key
        )
        self._recheck_delays: dict[str, Iterator[float]] = {}

    async def run(self) -> None:
        await asyncio.gather(self._pods.run(), self._queue.run(self._reconcile_pod))

    def _enqueue_pod(self, key: str, *_: object) -> None:
        self._queue.add(key)

    async def _reconcile_pod(self, key: str) -> float | None:
        delays = self._recheck_delays.pop(key, None) or iter_backoff_delays(
            _FIRST_RECHECK_SECONDS, _MAX_RECHECK_SECONDS, jitter=0
        )
        if (pod := self._pods.get(key)) is None:
            return None
        if not (self._is_managed(pod.node) and await self._has_replacement(pod)):
            self._recheck_delays[key] = delays
            return next(delays)
        # Evicting a failed pod deletes it whatever its disruption budget, and needs no more RBAC.
        await self._client.evict(PODS.in_namespace(pod.namespace), pod.name, pod.uid)
        message = f"Deleted {key}, which failed with UnexpectedAdmissionError and was replaced."
        reason = Reason.RejectedPodDeleted.name
        await events.record_event(self._client, NODES, pod.node, pod.node, reason, message)
        return None

    def _is_managed(self, node: str) -> bool:
        gpu_node = self._cache.gpu_nodes.get(node)
        return gpu_node is not None and gpu_node.status.observation is None

    async def _has_replacement(self, pod: RejectedPod) -> bool:
        query = {**_UNFINISHED, **select_by_labels(pod.sibling_labels)}
        siblings = await self._client.list_metadata(PODS.in_namespace(pod.namespace), query)
        return any(map(pod.is_replaced_by, siblings))
