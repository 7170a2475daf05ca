"""One DRA driver on this node: its kubelet plugin, its ResourceSlices and its claim handler."""

import asyncio
from collections.abc import Mapping, Sequence

from stoker.components.base import AgentContext
from stoker.components.dra.agent.claim_handler import ClaimHandler
from stoker.components.dra.agent.slice_publisher import ResourceSlicePublisher
from stoker.components.dra.slices import FeatureGates
from stoker.core.device_health import DeviceHealth
from stoker.core.dra_devices import DeviceGroup
from stoker.kubelet.dra_health import DRAHealthService
from stoker.kubelet.dra_plugin import DRAPlugin
from stoker.kubelet.dra_service import DRAService


class DRADriver:
    """Serves `handler` to the kubelet as `driver_name`, and publishes that driver's devices."""

    def __init__(self, context: AgentContext, driver_name: str, handler: ClaimHandler) -> None:
        node_name, on_change = context.node_name, context.request_reconcile
        self._handler = handler
        self._health_service = DRAHealthService(node_name)
        service = DRAService(node_name, handler)
        self._plugin = DRAPlugin(
            context.host, service, self._health_service, on_change, driver_name
        )
        self._publisher = ResourceSlicePublisher(
            context.client, node_name, context.timing, on_change, driver_name
        )

    @property
    def is_registered(self) -> bool:
        return self._plugin.is_registered

    @property
    def is_plugin_stopped(self) -> bool:
        return self._plugin.is_stopped

    @property
    def is_synced(self) -> bool:
        """Whether the API server's ResourceSlices match the last `publish`."""
        return self._publisher.is_synced

    @property
    def feature_gates(self) -> FeatureGates | None:
        """The API server's DRA feature gates. None until they have been detected."""
        return self._publisher.feature_gates

    @property
    def publish_error(self) -> str:
        """Why the API server rejects the ResourceSlices, or empty."""
        return self._publisher.error

    def set_plugin_enabled(self, *, is_enabled: bool) -> None:
        self._plugin.set_enabled(is_enabled=is_enabled)

    def start_publishing(self, node_uid: str, *, needs_counters: bool) -> None:
        """Start to watch the ResourceSlices and to detect the feature gates. Idempotent."""
        self._publisher.start(node_uid, needs_counters=needs_counters)

    def publish(self, device_groups: Sequence[DeviceGroup] | None) -> None:
        """Publish `device_groups`. None leaves the ResourceSlices to another writer."""
        self._publisher.publish(device_groups)

    def set_health(self, health_by_device: Mapping[str, DeviceHealth]) -> None:
        self._health_service.set_health(health_by_device)

    def suspend(self) -> None:
        """Leave the kubelet and the ResourceSlices to another driver of the same name."""
        self.set_plugin_enabled(is_enabled=False)
        self.publish(None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for worker in (self._plugin, self._publisher, self._handler):
                group.create_task(worker.run())
