"""The state and the target of the DRA drivers for other vendors' accelerators."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from stoker.components.accelerators.devices import AcceleratorDevice
from stoker.components.accelerators.dra_devices import build_accelerator_group
from stoker.components.status import ComponentStatus
from stoker.components.toolkit.snapshot import ToolkitSnapshot
from stoker.core.device_health import DeviceHealth
from stoker.core.dra_devices import DeviceGroup
from stoker.core.reasons import Diagnostic, Reason


@dataclass(frozen=True)
class AcceleratorSnapshot:
    devices: tuple[AcceleratorDevice, ...] = ()
    """The devices of the drivers that the policy enables."""
    is_scanned: bool = True
    """False until the first scan for those devices has finished."""
    dra_blocker: Diagnostic | None = None
    """Why the node cannot run their DRA drivers."""
    status: ComponentStatus = field(default_factory=ComponentStatus)


@dataclass(frozen=True)
class AcceleratorPlan:
    snapshot: AcceleratorSnapshot
    is_advertised: bool
    is_removing: bool
    reports_pending_slices: bool
    node_uid: str
    toolkit: ToolkitSnapshot

    def build_device_groups(self, driver_name: str) -> list[DeviceGroup]:
        return [
            build_accelerator_group(device)
            for device in self.snapshot.devices
            if self.is_advertised and device.driver == driver_name
        ]


def get_accelerator_health(
    devices: Sequence[AcceleratorDevice], driver_name: str, claimed_names: Iterable[str]
) -> dict[str, DeviceHealth]:
    """Return the health of the devices of `driver_name`, by device name.

    A claimed device that is absent is unhealthy: a failing device can remove its virtual functions.
    """
    absent = Diagnostic(Reason.AcceleratorFault, "The device is no longer on the PCI bus.")
    return dict.fromkeys(claimed_names, DeviceHealth.from_diagnostic(absent)) | {
        device.description.name: DeviceHealth.from_diagnostic(
            device.blocker, is_fault=device.fault is not None
        )
        for device in devices
        if device.driver == driver_name
    }
