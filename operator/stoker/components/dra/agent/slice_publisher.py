"""Reconciles one DRA driver's ResourceSlices. No watch is opened until `start` is called."""

import asyncio
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus

from stoker.api import names
from stoker.api.base import Object
from stoker.components.dra import slices
from stoker.components.dra.slices import FeatureGates, SliceView
from stoker.core.dra_devices import DeviceGroup
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.resources import RESOURCE_SLICES
from stoker.kube.workqueue import WorkQueue
from stoker.process.timeouts import Timing

_RETRY_INTERVAL_SECONDS = 5


class ResourceSlicePublisher:
    def __init__(
        self,
        client: Client,
        node_name: str,
        timing: Timing,
        on_change: Callable[[], None],
        driver_name: str = names.DRA_DRIVER,
    ) -> None:
        self.feature_gates: FeatureGates | None = None
        self.error = ""
        self._client = client
        self._node_name = node_name
        self._driver_name = driver_name
        self._timing = timing
        self._on_change = on_change
        self._node_uid = ""
        self._device_groups: Sequence[DeviceGroup] | None = None
        self._needs_counters = False
        self._detected_at = self._retry_at = 0.0
        self._generation = 0
        self._queue = WorkQueue()
        self._started = asyncio.Event()
        selector = {"fieldSelector": f"spec.nodeName={node_name},spec.driver={driver_name}"}
        self._informer = Informer(
            client, RESOURCE_SLICES, SliceView.from_object, self._enqueue_node, selector
        )

    @property
    def is_synced(self) -> bool:
        """Whether the API server's slices match the last `publish`."""
        if not self._started.is_set():
            return True
        is_known = self._informer.synced.is_set() and self._device_groups is not None
        return is_known and slices.are_slices_synced(
            self._build_slices(), dict(self._informer.items())
        )

    def start(self, node_uid: str, *, needs_counters: bool) -> None:
        if node_uid and (node_uid, needs_counters) != (self._node_uid, self._needs_counters):
            self._node_uid, self._needs_counters, self._detected_at = node_uid, needs_counters, 0
            self._started.set()
            self._queue.add(self._node_name)

    def publish(self, device_groups: Sequence[DeviceGroup] | None) -> None:
        """Publish `device_groups`. None leaves the slices to another writer."""
        if device_groups != self._device_groups:
            self._device_groups = device_groups
            self._queue.add(self._node_name)

    async def run(self) -> None:
        await self._started.wait()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._informer.run())
            await self._informer.synced.wait()
            await self._queue.run(self._reconcile)

    def _enqueue_node(self, *_: object) -> None:
        self._queue.add(self._node_name)

    def _build_slices(self, generation: int = 0) -> list[Object]:
        pages = slices.build_slice_contents(
            self._device_groups or (), self.feature_gates or FeatureGates()
        )
        return slices.render_slices(
            self._node_name, self._node_uid, pages, generation, self._driver_name
        )

    async def _reconcile(self, _: str) -> float | None:
        """Write the slices. A required feature gate that is off is detected again periodically."""
        if (delay := self._retry_at - time.monotonic()) > 0:
            return delay
        lacks_counters = self._needs_counters and not (
            self.feature_gates and self.feature_gates.counters
        )
        try:
            is_detection_due = (
                lacks_counters
                and time.monotonic() - self._detected_at > self._timing.circuit_open_duration
            )
            if is_detection_due or not self._detected_at:
                await self._detect_feature_gates()
            if self._device_groups is not None and not self.is_synced:
                await self._write_slices()
        except ApiError as error:
            if not error.is_permanent:
                raise
            self.error = f"The API server rejected a ResourceSlice: {str(error).rstrip('.')}."
            self._detected_at = 0
            self._retry_at = time.monotonic() + _RETRY_INTERVAL_SECONDS
            return _RETRY_INTERVAL_SECONDS
        finally:
            self._on_change()
        self.error = ""
        return self._timing.circuit_open_duration if lacks_counters else None

    async def _detect_feature_gates(self) -> None:
        """Detect the gates by dry run, so that overlapping devices never lack counters."""
        taint_spec = await self._dry_run(slices.build_probe_content(counters=False))
        try:
            counter_spec = await self._dry_run(slices.build_probe_content(counters=True))
            has_counters, needs_split = "sharedCounters" in counter_spec, False
        except ApiError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
            has_counters = needs_split = True
        self.feature_gates = FeatureGates(
            has_counters, "taints" in taint_spec["devices"][0], needs_split
        )
        self._detected_at = time.monotonic()

    async def _dry_run(self, page: Object) -> Object:
        (body,) = slices.render_slices(
            self._node_name, self._node_uid, [page], 1, self._driver_name
        )
        body["metadata"]["name"] += "-trial"
        spec: Object = (await self._client.create(RESOURCE_SLICES, body, dry_run=True))["spec"]
        return spec

    async def _write_slices(self) -> None:
        """Write a new generation. The scheduler ignores the pool until every slice has it."""
        live = dict(self._informer.items())
        self._generation = max([self._generation, *(view.generation for view in live.values())]) + 1
        desired = self._build_slices(self._generation)
        for body in desired:
            if (old := live.get(name := body["metadata"]["name"])) and old.is_modified:
                await self._client.delete(RESOURCE_SLICES, name, old.uid)
            self._informer.record_write(stored := await self._client.apply(RESOURCE_SLICES, body))
            if SliceView.from_object(stored).is_modified:
                await self._client.delete(RESOURCE_SLICES, name, stored["metadata"]["uid"])
                raise ApiError(
                    HTTPStatus.BAD_REQUEST, f"the counters or taints of {name} were dropped"
                )
        for name in live.keys() - {body["metadata"]["name"] for body in desired}:
            await self._client.delete(RESOURCE_SLICES, name, live[name].uid)
