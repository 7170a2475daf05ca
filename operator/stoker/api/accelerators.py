"""The policy's section on non-NVIDIA accelerators."""

from typing import Annotated

from pydantic import Field

from stoker.api.base import Model, SpecModel
from stoker.api.validation import build_enum_rule
from stoker.vendors import load_families

_DriverName = Annotated[str, Field(max_length=63), build_enum_rule(sorted(load_families()))]


class Accelerators(SpecModel):
    """Advertises non-NVIDIA accelerators through Dynamic Resource Allocation (DRA)."""

    drivers: list[_DriverName] = Field(
        default_factory=list,
        max_length=16,
        description="The DRA drivers that Stoker provides, each with a DeviceClass of the same "
        f"name: {', '.join(sorted(load_families()))}. They require Kubernetes 1.34, CDI and the "
        "vendor's kernel driver. If a driver is removed from the list, pods keep their devices.",
    )


class Accelerator(Model):
    """A non-NVIDIA accelerator."""

    driver: str
    """The DRA driver that advertises the device."""
    name: str
    """The device's name in the ResourceSlices."""
    pci_address: str
    """The device's PCI address."""
    model: str
    """The device's product name."""
    parent: str | None = None
    """For a virtual function, the PCI address of its physical function."""
    memory_mib: int | None = Field(default=None, alias="memoryMiB")
    """The device's dedicated memory, in MiB."""
    healthy: bool | None = None
    """False if the device has a fault. Unset while it is being set up or probed."""
    schedulable: bool
    """Whether the scheduler can allocate the device to pods."""
    reason: str | None = None
    """A machine-readable reason why the device is not allocatable."""
    message: str | None = None
    """Why the device is not allocatable, and how to fix it."""

    @property
    def identity(self) -> str:
        return self.pci_address
