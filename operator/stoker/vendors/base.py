"""The interface of a vendor module. It only reads and describes; the agent makes all changes."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

PCI_DEVICES = "/sys/bus/pci/devices"
Attributes = Mapping[str, str | bool]
Ioctl = Callable[[int, "array[int]"], object]
"""Takes a request number and a buffer, which the kernel modifies. Raises OSError."""


class HostFiles(Protocol):
    """Read-only access to the node's file system."""

    def read_text(self, path: str) -> str | None: ...

    def list_directory(self, directory: str, pattern: str = "*") -> list[str]: ...

    def resolve_symlinks(self, path: str) -> str: ...


@dataclass(frozen=True)
class VendorPciFunction:
    """A function of a PCI device."""

    address: str
    device_id: int
    driver: str | None = None
    parent: str | None = None
    """For a virtual function, the address of its physical function."""
    root: str | None = None
    """The PCIe root complex, such as pci0000:00."""

    @property
    def path(self) -> str:
        return f"{PCI_DEVICES}/{self.address}"


class SysfsWrite(NamedTuple):
    path: str
    text: str


class DriverBind(NamedTuple):
    driver: str


@dataclass(frozen=True)
class DeviceDescription:
    name: str
    """The device name in ResourceSlices."""
    model: str
    attributes: Attributes = field(default_factory=dict)
    unhealthy_attributes: Attributes = field(default_factory=dict)
    """The attributes that are overridden while the device has a fault."""
    capacity: Mapping[str, str] = field(default_factory=dict)
    nodes: Sequence[str] = ()
    """The device nodes for a container. The device is not advertised until all of them exist."""
    admin_nodes: Sequence[str] = ()
    """Additional device nodes for a claim with adminAccess."""
    links: Sequence[str] = ()
    """Symlinks to the device nodes, which a container gets if the host has them."""
    fault: str | None = None
    """The fault and its remedy, in full sentences."""
    setup_action: SysfsWrite | DriverBind | None = None
    """The action that the agent must take before the device can be advertised."""
    probe_nodes: Sequence[str] = ()
    """The device nodes for `DeviceFamily.probe_memory_mib`. The first accessible one is used."""


@dataclass(frozen=True)
class DeviceFamily(ABC):
    """The devices of one DRA driver."""

    driver: str
    """The name of the DRA driver, which is also the name of its DeviceClass."""
    vendor: int
    kernel_drivers: Sequence[str]
    nfd_label: str
    """The label that the vendor's own NodeFeatureRule sets."""
    classes: Sequence[int] = ()
    device_ids: Sequence[int] = ()
    """A function must match both `classes` and `device_ids`. An empty sequence matches all."""
    extended_resource: str | None = None
    """The `extendedResourceName` of its DeviceClass, as in the vendor's chart."""

    def matches(self, pci_class: int, device_id: int) -> bool:
        matches_class = pci_class in self.classes or not self.classes
        return matches_class and (device_id in self.device_ids or not self.device_ids)

    @abstractmethod
    def describe_device(
        self, files: HostFiles, function: VendorPciFunction
    ) -> DeviceDescription | None:
        """Return the description of `function`, or None if pods cannot be allocated it."""

    def probe_memory_mib(self, kernel_driver: str, ioctl: Ioctl) -> int | None:
        """Return the device's memory in MiB. The agent treats an OSError or a hang as a fault."""
        return None

    def build_claim_edits(
        self, files: HostFiles, functions: Sequence[VendorPciFunction]
    ) -> dict[str, Any]:
        """Return the CDI edits that a claim on `functions` needs besides the device nodes."""
        return {}

    def check_kernel_driver(self, function: VendorPciFunction) -> str | None:
        """Return a fault message unless `function` is bound to one of `kernel_drivers`."""
        if function.driver in self.kernel_drivers:
            return None
        state = f"is bound to {function.driver}" if function.driver else "has no kernel driver"
        return f"It {state}. Load {' or '.join(self.kernel_drivers)}, and read `dmesg` on the node."
