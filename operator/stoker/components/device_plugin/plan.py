"""The device plugin's state and target: each GPU's replicas, and the devices to advertise."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker.api.gpunode import GPUNodeSpec
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.core.devices import GPUDevice
from stoker.core.passthrough import PassthroughDevice
from stoker.core.pci import PciDevice
from stoker.core.sharing import SharingConstraints, SharingState, has_uniform_profile


@dataclass(frozen=True)
class DevicePluginSnapshot:
    sharing: Mapping[str, SharingState] = frozendict()
    """By the UUID of each GPU or MIG instance. Empty if the device plugin is not in use."""
    status: ComponentStatus = field(default_factory=ComponentStatus)


class PlannedDevice(NamedTuple):
    """One entry in the kubelet's device list for `resource`."""

    resource: str
    id: str
    is_healthy: bool
    numa_node: int | None


@dataclass(frozen=True)
class DevicePluginPlan:
    gpus: tuple[PlannedDevice, ...] = ()
    passthrough_gpus: tuple[PlannedDevice, ...] = ()
    pci_devices: Mapping[str, PciDevice] = frozendict()
    """The allocatable passthrough GPUs, by PCI address."""
    may_skip_registration: bool = False
    """Whether the node is to use DRA, and has no allocatable GPU yet."""


def get_sharing_constraints(
    spec: GPUNodeSpec, health: HealthSnapshot, configured_uuids: Collection[str]
) -> SharingConstraints:
    """`configured_uuids` are the GPUs whose compute mode the agent has set."""
    reserve_mib = spec.monitoring.memory_guard.reserve_mib
    memory_mib = {}
    for device in health.devices:
        if memory := device.get_memory(health.hardware):
            size_mib, source = memory
            unreserved_mib = max(size_mib - reserve_mib, size_mib // 2)
            memory_mib[device.address] = unreserved_mib if source == "System" else size_mib
    uses_profiles = spec.mig.strategy == "mixed" or not has_uniform_profile(health.devices)
    return SharingConstraints(uses_profiles, memory_mib, configured_uuids)


def list_gpu_replicas(
    devices: Sequence[GPUDevice],
    sharing: Mapping[str, SharingState],
    advertised_addresses: Collection[str],
) -> Iterator[PlannedDevice]:
    """An unallocatable GPU is listed as unhealthy, so the Node's capacity still includes it."""
    for device in devices:
        is_healthy = device.address in advertised_addresses
        numa_node = device.pci.numa_node if device.pci else None
        for state in filter(None, (sharing.get(unit.uuid) for unit in device.units)):
            for replica in state.replicas:
                yield PlannedDevice(replica.resource, replica.id, is_healthy, numa_node)


def list_passthrough_gpus(
    devices: Sequence[PassthroughDevice], advertised_addresses: Collection[str]
) -> Iterator[PlannedDevice]:
    for device in devices:
        if device.is_detached:
            is_healthy = device.address in advertised_addresses
            numa_node = device.pci_device.pci.numa_node
            yield PlannedDevice(device.resource, device.address, is_healthy, numa_node)
