"""Intel devices, which `Machine.cards` lists: GPUs, Gaudi accelerators and QuickAssist (QAT)."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

IntelDriver = Literal["xe", "i915", "habanalabs", "4xxx"]

DRM_DRIVERS = ("xe", "i915")
_MODULES = {"4xxx": ("intel_qat", "qat_4xxx"), "habanalabs": ("habanalabs", "habanalabs_ib")}
# The buses of a root port and of the card's own switch lie between its root and the card.
_BUSES_ABOVE = 3


class IntelModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    driver: IntelDriver
    vendor: int
    device: int
    subsystem: int
    pci_class: int
    memory_mib: int = 0
    total_vfs: int = 0
    boot_vfs: int = 0
    vf_device: int = 0
    vf_driver: str | None = None


class IntelDevice(IntelModel):
    index: int
    address: str
    numa_node: int

    @property
    def modules(self) -> tuple[str, ...]:
        return _MODULES.get(self.driver, (self.driver,))

    @property
    def root_directory(self) -> str:
        """The sysfs directory of its PCIe root complex. A QuickAssist is integrated into that."""
        domain, bus, _ = self.address.split(":")
        above = 0 if self.driver == "4xxx" else _BUSES_ABOVE
        return f"/sys/devices/pci{domain}:{int(bus, 16) - above:02x}"

    @property
    def parent_directory(self) -> str:
        port = f"{self.root_directory.removeprefix('/sys/devices/pci')}:01.0"
        return self.root_directory if self.driver == "4xxx" else f"{self.root_directory}/{port}"

    def get_vf_address(self, vf: int) -> str:
        slot, function = divmod(vf + 1, 8)
        return f"{self.address[:-4]}{slot:02x}.{function}"


class IntelDeviceState(BaseModel):
    """The settings that root can change in sysfs. Only a QuickAssist has `up` and `services`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    vfs: int = 0
    up: bool = True
    services: str | None = None
