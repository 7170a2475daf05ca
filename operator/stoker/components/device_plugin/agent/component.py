"""Advertises the node's GPUs to the kubelet, with one device plugin for each resource name."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec
from stoker.components.base import AgentContext, Component
from stoker.components.device_plugin.plan import (
    DevicePluginPlan,
    DevicePluginSnapshot,
    get_sharing_constraints,
)
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.core import mps, passthrough, sharing
from stoker.core.pci import PciDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.sharing import DeviceReplica, ReplicaConfig, SharingState
from stoker.core.views import NodeView
from stoker.host.container_edits import ENVIRONMENT
from stoker.kubelet.device_plugin import DevicePluginServer
from stoker.kubelet.device_plugin_service import AllocationError, ContainerAllocation, PluginDevice
from stoker.kubelet.other_plugins import OtherPlugin
from stoker.kubelet.pod_resources import LISTING_DELAY_SECONDS

# The kubelet publishes a change within 10 seconds.
_KUBELET_SYNC_TIMEOUT_SECONDS = 30
_KUBELET_UNAVAILABLE = Diagnostic(
    Reason.SharingUnmet,
    "The kubelet does not report which pods have GPUs, so these keep their previous replicas. If "
    "that persists, check the chart's paths.kubelet.",
)


class DevicePluginComponent(Component[DevicePluginPlan]):
    def __init__(
        self,
        context: AgentContext,
        allocate_gpus: Callable[[Sequence[str]], ContainerAllocation],
        stop_scheduling: Callable[[], Awaitable[None]],
    ) -> None:
        self._host = context.host
        self._pod_resources = context.pod_resources
        self._request_reconcile = context.request_reconcile
        self._allocate_gpus = allocate_gpus
        self._stop_scheduling = stop_scheduling
        self._plugins: dict[str, DevicePluginServer] = {}
        self._unstarted_plugins: asyncio.Queue[DevicePluginServer] = asyncio.Queue()
        for resource in names.GPU_RESOURCES:
            self._add_plugin(resource)
        self._healthy_counts = Counter[str]()
        self._sharing: dict[str, SharingState] = {}
        self._allocated_at: dict[DeviceReplica, float] = {}
        self._rejects_multiple_replicas = False
        self._pci_devices: Mapping[str, PciDevice] = {}
        self._synced_at = time.monotonic()

    @property
    def is_streaming(self) -> bool:
        """Whether the kubelet is connected to every plugin that has devices."""
        plugins = [plugin for plugin in self._plugins.values() if plugin.has_devices]
        return bool(plugins) and all(plugin.is_streaming for plugin in plugins)

    @property
    def is_stopped(self) -> bool:
        return all(plugin.is_stopped for plugin in self._plugins.values())

    def has_healthy_devices(self) -> bool:
        return any(plugin.healthy_count for plugin in self._plugins.values())

    def can_admit_allocatable(self, node: NodeView) -> bool:
        """Return whether the kubelet can admit as many of each resource as `node` shows."""
        counts = {resource: plugin.healthy_count for resource, plugin in self._plugins.items()}
        return all(
            node.get_allocatable(resource) <= counts.get(resource, 0)
            for resource in (*counts, *node.mig_allocatable)
        )

    def is_published(self, node: NodeView) -> bool:
        """Return whether `node` shows the counts of the last applied plan."""
        return node.has_allocatable(self._healthy_counts)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task((await self._unstarted_plugins.get()).run())

    async def observe(
        self, spec: GPUNodeSpec, health: HealthSnapshot, configured_uuids: Collection[str]
    ) -> DevicePluginSnapshot:
        """Compute each GPU's replicas. A replica that a pod has is never dropped.

        Call `apply` before yielding to the event loop, or the kubelet could allocate a replica
        that has just been dropped.
        """
        constraints = get_sharing_constraints(spec, health, configured_uuids)
        desired = sharing.compute_replica_configs(spec.sharing, health.devices, constraints)
        if health.devices:
            self._sharing = {
                uuid: state for uuid, state in self._sharing.items() if uuid in desired
            }
        if outdated_uuids := self._find_outdated(desired):
            pods = await self.list_pods_by_replica()
            if pods is not None and any(
                self._drops_replica(uuid, desired[uuid], pods) for uuid in outdated_uuids
            ):
                await self._stop_scheduling()
                pods = await self.list_pods_by_replica()
            for uuid in outdated_uuids:
                if pods is not None or uuid not in self._sharing:
                    self._sharing[uuid] = sharing.compute_replicas(uuid, desired[uuid], pods or {})
        self._rejects_multiple_replicas = spec.sharing.fail_requests_greater_than_one
        states = frozendict((uuid, self._sharing[uuid]) for uuid in desired)
        unmet_settings = tuple(
            sharing.find_unmet_sharing(spec.sharing, health.devices, constraints)
        )
        if any(state.config != desired[uuid] for uuid, state in states.items()):
            unmet_settings += (_KUBELET_UNAVAILABLE,)
        return DevicePluginSnapshot(states, ComponentStatus(unmet_settings=unmet_settings))

    def apply(self, plan: DevicePluginPlan) -> ComponentStatus:
        # Registration adds nvidia.com/gpu to the Node permanently. Up to Kubernetes 1.35, that
        # prevents pods from getting the resource through DRA.
        is_serving = any(plugin.has_devices for plugin in self._plugins.values())
        is_unused = not is_serving and self._pod_resources.last_allocations == {}
        gpus = () if plan.may_skip_registration and is_unused else plan.gpus
        by_resource: dict[str, list[PluginDevice]] = {resource: [] for resource in self._plugins}
        for resource, device_id, is_healthy, numa_node in (*gpus, *plan.passthrough_gpus):
            by_resource.setdefault(resource, []).append(
                PluginDevice(device_id, is_healthy, numa_node)
            )
        self._pci_devices = plan.pci_devices
        for resource, devices in by_resource.items():
            (self._plugins.get(resource) or self._add_plugin(resource)).advertise(tuple(devices))
            self._healthy_counts[resource] = sum(device.healthy for device in devices)
        return ComponentStatus()

    def suspend(self, other_plugins: Sequence[OtherPlugin]) -> None:
        other_resources = {plugin.resource for plugin in other_plugins}
        for resource, plugin in self._plugins.items():
            if resource in other_resources:
                plugin.suspend()
            else:
                plugin.advertise(())

    def stop_plugins(self) -> None:
        for plugin in self._plugins.values():
            plugin.advertise(())

    def reregister_if_stuck(self, *, is_kubelet_behind: bool) -> None:
        """Register again if `is_kubelet_behind` has been true for too long.

        Another plugin that registers and then exits removes our devices from the kubelet, but
        leaves our stream open.
        """
        if not is_kubelet_behind:
            self._synced_at = time.monotonic()
        elif time.monotonic() - self._synced_at > _KUBELET_SYNC_TIMEOUT_SECONDS:
            self._synced_at = time.monotonic()
            for plugin in self._plugins.values():
                plugin.reregister()

    async def list_pods_by_replica(self) -> dict[DeviceReplica, list[str]] | None:
        """Return the pods of each allocated replica, or None if the kubelet does not respond."""
        cutoff = time.monotonic() - LISTING_DELAY_SECONDS
        if (allocations := await self._pod_resources.list_allocations()) is None:
            return None
        self._allocated_at = {
            replica: allocated_at
            for replica, allocated_at in self._allocated_at.items()
            if allocated_at > cutoff
        }
        return {replica: ["a new pod"] for replica in self._allocated_at} | {
            replica: [f"{container.namespace}/{container.pod}" for container in containers]
            for replica, containers in allocations.items()
        }

    def _add_plugin(self, resource: str) -> DevicePluginServer:
        is_gpu = names.is_gpu_resource(resource)
        allocate = self._allocate_replicas if is_gpu else self._allocate_passthrough
        plugin = DevicePluginServer(
            self._host, resource, partial(allocate, resource), self._request_reconcile
        )
        self._plugins[resource] = plugin
        self._unstarted_plugins.put_nowait(plugin)
        return plugin

    def _find_outdated(self, desired: Mapping[str, ReplicaConfig]) -> list[str]:
        """Use the kubelet's last listing for any caller, to correct replicas that were a guess."""
        allocated: dict[str, list[DeviceReplica]] = {}
        for replica in self._pod_resources.last_allocations or ():
            allocated.setdefault(sharing.get_replica_uuid(replica.id), []).append(replica)
        return [
            uuid
            for uuid, config in desired.items()
            if not sharing.is_up_to_date(self._sharing.get(uuid), config, allocated.get(uuid, ()))
        ]

    def _drops_replica(
        self, uuid: str, config: ReplicaConfig, pods: Mapping[DeviceReplica, list[str]]
    ) -> bool:
        """Return whether `config` removes a replica of `uuid` from the healthy devices."""
        old, new = self._sharing.get(uuid), sharing.compute_replicas(uuid, config, pods)
        if old is None or old.blocking_pods:
            return False
        return bool(new.blocking_pods) or not set(old.replicas) <= set(new.replicas)

    def _allocate_passthrough(self, resource: str, addresses: Sequence[str]) -> ContainerAllocation:
        for address in addresses:
            self._pod_resources.record_passthrough_allocation(DeviceReplica(resource, address))
        device_nodes = dict.fromkeys(
            node
            for address in addresses
            for node in passthrough.list_all_device_nodes(self._pci_devices[address])
        )
        environment = {**ENVIRONMENT, **passthrough.build_environment(resource, addresses)}
        return ContainerAllocation(environment, device_nodes=list(device_nodes))

    def _allocate_replicas(self, resource: str, ids: Sequence[str]) -> ContainerAllocation:
        uuids = list(dict.fromkeys(map(sharing.get_replica_uuid, ids)))
        daemon = next(filter(None, map(sharing.get_replica_daemon, ids)), None)
        if daemon and len(ids) > 1:
            raise AllocationError(
                f"the container asks for {len(ids)} {resource}, and a client of MPS can have only 1"
            )
        if (
            self._rejects_multiple_replicas
            and len(ids) > 1
            and any(self._sharing[uuid].config.is_shared for uuid in uuids)
        ):
            raise AllocationError(
                f"the container asks for {len(ids)} {resource}, and "
                "spec.sharing.failRequestsGreaterThanOne allows 1 where GPUs are shared"
            )
        for device_id in ids:
            self._allocated_at[DeviceReplica(resource, device_id)] = time.monotonic()
        allocation = self._allocate_gpus(uuids)
        if daemon is None:
            return allocation
        return replace(
            allocation,
            environment={**allocation.environment, **mps.CLIENT_ENVIRONMENT},
            writable_mounts=mps.get_client_mounts(daemon),
        )
