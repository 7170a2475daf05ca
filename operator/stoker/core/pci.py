"""A GPU's PCI functions and IOMMU group, and the preconditions for binding it to vfio-pci."""

from collections.abc import Sequence
from dataclasses import dataclass

from stoker.core.hardware import GPUProcess, PciGPU
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list

VFIO_PCI, _GRACE_DRIVER = "vfio-pci", "nvgrace_gpu_vfio_pci"
VFIO_DRIVERS = (VFIO_PCI, _GRACE_DRIVER)
PASSTHROUGH_DRIVERS = (*VFIO_DRIVERS, "pci-stub")
VFIO_COMPATIBLE_DRIVERS = (None, *PASSTHROUGH_DRIVERS)
"""A device with one of these drivers does not prevent passthrough of its IOMMU group."""
PERSISTENCED_COMMAND = "nvidia-persiste"  # The kernel truncates command names.

_DISPLAY_CLASS = 0x03
_CLASS_NAMES = {
    0x01: "disk controller",
    0x02: "network adapter",
    _DISPLAY_CLASS: "GPU",
    0x04: "audio device",
    0x0C: "USB or bus controller",
}
_GRACE_GPUS = (0x2342, 0x2345, 0x2348, 0x2941, 0x31C2)  # GH200, GB200 and GB300.


@dataclass(frozen=True)
class PciFunction:
    address: str
    ids: str
    """Vendor and device, as in 10de:13f1."""
    driver: str | None
    base_class: int = 0

    def __str__(self) -> str:
        kind = _CLASS_NAMES.get(self.base_class, "device")
        return f"the {kind} {self.address}" + (f" ({self.driver})" if self.driver else "")


@dataclass(frozen=True)
class IOMMUGroup:
    """An IOMMU group, whose devices can only be passed through together."""

    number: str
    members: tuple[PciFunction, ...]
    """Bridges are left out, because VFIO lets them keep their driver."""
    requires_direct_mapping: bool = False
    """Whether the firmware requires a one-to-one mapping, which VFIO rejects."""


@dataclass(frozen=True)
class PciDevice:
    """An NVIDIA GPU on the PCI bus, with any driver."""

    pci: PciGPU
    group: IOMMUGroup | None = None
    """None if the IOMMU is disabled."""
    is_boot_display: bool = False
    is_held_by_drm: bool = False
    """Whether nvidia-drm has the GPU open from inside the kernel."""
    virtual_functions: int = 0
    group_node: str | None = None
    cdev: str | None = None
    """The device node for iommufd. Like `group_node`, it exists once the GPU is bound."""

    @property
    def address(self) -> str:
        return self.pci.address

    @property
    def ids(self) -> str:
        return f"10de:{self.pci.device_id:04x}"

    @property
    def functions(self) -> list[PciFunction]:
        """The card's own functions, such as audio.

        They depend on the GPU function, so that is last.
        """
        members = self.group.members if self.group else ()
        return [
            function for function in reversed(members) if function.address[:-1] == self.address[:-1]
        ]

    @property
    def unbound_functions(self) -> list[PciFunction]:
        return [function for function in self.functions if function.driver not in VFIO_DRIVERS]

    @property
    def is_bound(self) -> bool:
        return self.group_node is not None and not self.unbound_functions


def check_vfio_support(device: PciDevice, iommu_remedy: str = "") -> Diagnostic | None:
    """Return why `device` can never be bound as it is.

    `iommu_remedy` says how to enable the IOMMU.
    """
    if device.group is None:
        return Diagnostic(Reason.IOMMUOff).with_detail(iommu_remedy)
    other_members = (
        function for function in device.group.members if function not in device.functions
    )
    if others := [
        str(function)
        for function in other_members
        if function.driver not in VFIO_COMPATIBLE_DRIVERS or _is_gpu(function)
    ]:
        detail = f"Its IOMMU group {device.group.number} also has {format_list(others)}."
        return Diagnostic(Reason.IOMMUGroupShared, detail)
    restriction = (
        None if device.pci.driver in VFIO_DRIVERS else _find_restriction(device, device.group)
    )
    return Diagnostic(Reason.PassthroughRefused, restriction) if restriction else None


def check_not_in_use(processes: Sequence[GPUProcess]) -> Diagnostic | None:
    """Return a diagnostic if a process has the GPU open. nvidia-persistenced is exempt."""
    if not (
        others := [str(process) for process in processes if process.command != PERSISTENCED_COMMAND]
    ):
        return None
    return Diagnostic(
        Reason.PassthroughRefused, f"It is open in {format_list(others)}. Stop that first."
    )


def _is_gpu(function: PciFunction) -> bool:
    """Two GPUs in one group could be allocated to two VMs, and one of those would not start."""
    return function.base_class == _DISPLAY_CLASS and function.ids.startswith("10de:")


def _find_restriction(device: PciDevice, group: IOMMUGroup) -> str | None:
    if group.requires_direct_mapping:
        return (
            "The firmware requires a direct mapping of its IOMMU group, which VFIO rejects. Only a "
            "firmware without that requirement fixes this."
        )
    if device.pci.device_id in _GRACE_GPUS:
        return f"Its memory is part of the host's. Bind it to {_GRACE_DRIVER} at boot."
    if device.is_boot_display:
        return (
            "It drives the host's console. Make another GPU the primary display in the firmware's "
            "settings, and reboot."
        )
    if device.is_held_by_drm:
        return (
            "nvidia-drm holds it. Add `nvidia-drm.modeset=0` to the kernel's command line, and "
            "reboot."
        )
    if device.virtual_functions:
        return (
            f"It has {device.virtual_functions} virtual functions. Write 0 to "
            f"/sys/bus/pci/devices/{device.address}/sriov_numvfs."
        )
    return None
