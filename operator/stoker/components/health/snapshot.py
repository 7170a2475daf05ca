"""The node's GPUs and their health, as of one reconcile."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stoker.core.devices import GPUDevice
from stoker.core.hardware import HardwareSnapshot, Inventory
from stoker.core.reasons import Diagnostic
from stoker.core.resets import ResetProgress


@dataclass(frozen=True)
class HealthSnapshot:
    hardware: HardwareSnapshot = field(default_factory=HardwareSnapshot)
    inventory: Inventory = field(default_factory=Inventory)
    devices: tuple[GPUDevice, ...] = ()
    """The GPUs for containers. A GPU that is bound to vfio-pci is not among them."""
    driver_fault: Diagnostic | None = None
    """Why CUDA works on no GPU of the node."""
    is_kernel_log_readable: bool = True
    is_mig_synced: bool = True
    """False until NVML has been queried for the attributes that a MIG layout or DRA needs."""
    resets: Mapping[str, ResetProgress] = frozendict()
    """By GPU UUID."""
    unknown_overrides: tuple[Diagnostic, ...] = ()
    """An admin's annotations that name no GPU of this node."""

    @property
    def validated_devices(self) -> list[GPUDevice]:
        return [device for device in self.devices if device.blocker is None]
