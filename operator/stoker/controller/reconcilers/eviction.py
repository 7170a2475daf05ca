"""Watches the cluster's GPU pods while a node is being drained, and evicts them."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from stoker.controller.metrics import instruments
from stoker.controller.metrics.instruments import EvictionCause
from stoker.core.gpu_pods import UNFINISHED_POD_QUERY, GPUPod
from stoker.core.reasons import Reason
from stoker.kube import events
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.resources import NODES, PODS
from stoker.kube.store import get_namespaced_key

_RETRY_SECONDS = 5
_DRY_RUN_INTERVAL_SECONDS = 15
_CAUSE_DESCRIPTIONS = {
    "driver": "the node's driver",
    "layout": "the node's MIG layout, its use of DRA or its passthrough",
}


class GPUPodEvictor:
    def __init__(self, client: Client, on_change: Callable[[], None]) -> None:
        self.rejections: dict[str, str] = {}
        """By pod UID, why the API server rejected the last eviction."""
        self.evictable_uids: set[str] = set()
        """The pods that have passed a dry-run eviction."""
        self._dry_run_times: dict[str, float] = {}
        self._client = client
        self._on_change = on_change
        self._eviction_times: dict[str, float] = {}
        self._pods: Informer[GPUPod] | None = None
        self._watch_enabled = asyncio.Event()
        self._watch_disabled = asyncio.Event()

    def set_watching(self, *, is_enabled: bool) -> None:
        """Start or stop the pod watch, which is too expensive to run permanently in a large
        cluster.
        """
        (self._watch_enabled if is_enabled else self._watch_disabled).set()
        (self._watch_disabled if is_enabled else self._watch_enabled).clear()

    def get_pods_by_node(self) -> Mapping[str, Sequence[GPUPod]] | None:
        if self._pods is None or not self._pods.synced.is_set():
            return None
        pods_by_node: dict[str, list[GPUPod]] = {}
        now = datetime.now(UTC)
        for pod in self._pods.values():
            pods_by_node.setdefault(pod.node, []).append(pod.expire_deadlines(now))
        return pods_by_node

    async def run(self) -> None:
        while True:
            await self._watch_enabled.wait()
            self._pods = pods = Informer(
                self._client,
                PODS,
                GPUPod.from_object,
                self._on_pod_change,
                UNFINISHED_POD_QUERY,
                key=get_namespaced_key,
            )
            async with asyncio.TaskGroup() as group:
                task = group.create_task(pods.run())
                await pods.synced.wait()
                self._on_change()
                await self._watch_disabled.wait()
                task.cancel()
            self._pods = None

    async def evict_pods(
        self, driver_pods: Sequence[GPUPod], layout_pods: Sequence[GPUPod] = ()
    ) -> None:
        pods = (*driver_pods, *layout_pods)
        pending_uids = {pod.uid for pod in pods}
        self.rejections = {
            uid: message for uid, message in self.rejections.items() if uid in pending_uids
        }
        self._eviction_times = {
            uid: attempted_at
            for uid, attempted_at in self._eviction_times.items()
            if uid in pending_uids
        }
        for pod in pods:
            if (
                time.monotonic() - self._eviction_times.get(pod.uid, -_RETRY_SECONDS)
                >= _RETRY_SECONDS
            ):
                self._eviction_times[pod.uid] = time.monotonic()
                await self._evict_pod(pod, "layout" if pod in layout_pods else "driver")

    async def test_evictions(self, pods: Sequence[GPUPod]) -> None:
        """Update `evictable_uids` by a dry-run eviction of each of `pods` that is due for one."""
        now, uids = time.monotonic(), {pod.uid for pod in pods}
        self.evictable_uids &= uids
        self._dry_run_times = {
            uid: tested_at
            for uid, tested_at in self._dry_run_times.items()
            if uid in uids and now - tested_at < _DRY_RUN_INTERVAL_SECONDS
        }
        for pod in pods:
            if pod.uid in self.evictable_uids or pod.uid in self._dry_run_times:
                continue
            self._dry_run_times[pod.uid] = now
            with suppress(ApiError):
                resource = PODS.in_namespace(pod.namespace)
                await self._client.evict(resource, pod.name, pod.uid, dry_run=True)
                self.evictable_uids.add(pod.uid)
                self._on_change()

    async def _evict_pod(self, pod: GPUPod, cause: EvictionCause) -> None:
        try:
            with instruments.count_eviction(cause):
                await self._client.evict(PODS.in_namespace(pod.namespace), pod.name, pod.uid)
        except ApiError as error:
            rejection = error.causes.get("DisruptionBudget") or str(error)
            if not error.is_stale and self.rejections.get(pod.uid) != rejection:
                self.rejections[pod.uid] = rejection
                self._on_change()
        else:
            message = f"{pod} was evicted, as {_CAUSE_DESCRIPTIONS[cause]} is to change."
            pods = PODS.in_namespace(pod.namespace)
            detail = f"Evicted from {pod.node}, as {_CAUSE_DESCRIPTIONS[cause]} is to change."
            await events.record_event(
                self._client, pods, pod.name, pod.uid, Reason.PodEvicted.name, detail
            )
            # Like the kubelet, use the Node's name as its UID.
            await events.record_event(
                self._client, NODES, pod.node, pod.node, Reason.PodEvicted.name, message
            )

    def _on_pod_change(self, *_: object) -> None:
        self._on_change()
