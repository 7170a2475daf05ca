"""The state and the target of the DRA driver gpu.nvidia.com."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.components.toolkit.snapshot import ToolkitSnapshot
from stoker.core import dra_devices
from stoker.core.device_health import DeviceHealth
from stoker.core.devices import GPUDevice
from stoker.core.dra_devices import DeviceGroup
from stoker.core.passthrough import PassthroughDevice


@dataclass(frozen=True)
class DRASnapshot:
    dynamic_mig_gpus: frozenset[str] = frozenset()
    """The PCI addresses of the GPUs whose MIG instances are created for claims."""
    dynamic_vfio_gpus: frozenset[str] = frozenset()
    """The PCI addresses of the GPUs that a claim can bind to vfio-pci."""
    needs_mps_pod: bool = False
    status: ComponentStatus = field(default_factory=ComponentStatus)


@dataclass(frozen=True)
class DRAPlan:
    is_enabled: bool
    is_removing: bool
    has_inspected_gpus: bool
    """Whether this reconcile found a driver or a passthrough GPU."""
    device_groups: Sequence[DeviceGroup]
    device_health: Mapping[str, DeviceHealth]
    toolkit: ToolkitSnapshot


def build_gpu_group(
    device: GPUDevice,
    health: HealthSnapshot,
    snapshot: DRASnapshot,
    passthrough_devices: Sequence[PassthroughDevice],
) -> DeviceGroup:
    """Return every DRA device that the GPU `device` can provide."""
    is_dynamic = device.address in snapshot.dynamic_mig_gpus
    group = dra_devices.build_device_group(
        device, health.hardware, health.inventory, dynamic_mig=is_dynamic
    )
    if device.address not in snapshot.dynamic_vfio_gpus:
        return group
    vfio_device = next(other for other in passthrough_devices if other.address == device.address)
    return dra_devices.add_vfio_device(group, vfio_device)
