"""A machine's hardware. A value of None is one that NVML reports as "Not Supported"."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from stoker_lab.errors import InputError
from stoker_lab.sim.intel.model import DRM_DRIVERS, IntelDevice

MAX_GPUS = 32
MAX_NVLINKS = 36
NVIDIA_VENDOR = 0x10DE
MELLANOX_VENDOR = 0x15B3
NO_NUMA_NODE = -1

_BRIDGE_CLASS = 0x0680
_IMEX_SINCE = 550

Text = Annotated[str, Field(pattern=r"^[ -~]{1,95}$")]
NonNegativeInt = Annotated[int, Field(ge=0, lt=2**31)]
Watts = Annotated[float, Field(ge=0, le=100_000)]
DriverVersion = Annotated[str, Field(pattern=r"^[1-9][0-9]{2}(\.[0-9]{1,3}){1,2}$")]
PciAddress = Annotated[str, Field(pattern=r"^[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f]\.[0-7]$")]
Quirk = Annotated[
    str,
    Field(pattern=r"^(unsupported|denied|error|nonsense|hang|crash|missing)=nvml\w{1,60}$"),
]
"""A fault of one NVML function that a machine always has, such as `denied=nvmlDeviceGetUUID`."""
ComputeMode = Literal["Default", "Prohibited", "Exclusive_Process"]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Driver(FrozenModel):
    version: DriverVersion
    cuda_version: str = Field(pattern=r"^[0-9]{1,2}\.[0-9]$")
    open_modules: bool = True
    # The loaded module's version under `version-mismatch`, if a recording has it.
    stale_module: DriverVersion | None = None

    @property
    def branch(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def has_imex(self) -> bool:
        return self.branch >= _IMEX_SINCE


class PciDevice(FrozenModel):
    address: PciAddress
    vendor: int
    device: int
    pci_class: int
    subsystem: int = 0
    numa_node: int = NO_NUMA_NODE
    driver: str | None = None
    # A ConnectX bridge through which the host manages NVSwitches that are not on its bus.
    manages_switches: bool = False
    # For an Intel device's function: its parent directory, the device's index, and the VF number.
    parent: str | None = None
    card: int | None = None
    vf: int | None = None

    @property
    def is_nvswitch(self) -> bool:
        return (self.vendor, self.pci_class) == (NVIDIA_VENDOR, _BRIDGE_CLASS)


class Fabric(FrozenModel):
    clique: NonNegativeInt = 0
    cluster_uuid: str = Field(default="0" * 32, pattern=r"^[0-9a-f]{32}$")

    @property
    def spans_nodes(self) -> bool:
        return any(digit != "0" for digit in self.cluster_uuid)


class RemappedRows(FrozenModel):
    correctable: NonNegativeInt = 0
    uncorrectable: NonNegativeInt = 0
    pending: bool = False
    failed: bool = False


class GpuModel(FrozenModel):
    """The properties that all GPUs of one model share. Strings are as nvidia-smi prints them."""

    name: Text
    brand: Text | None = None
    architecture: Text | None = None
    compute_capability: tuple[int, int]
    multiprocessors: NonNegativeInt | None = None
    pci_device: int = Field(ge=0, le=0xFFFF)
    pci_subsystem: int = Field(default=0, ge=0, le=0xFFFFFFFF)
    pci_class: Literal[0x0300, 0x0302]
    pcie_generation: NonNegativeInt | None = None
    pcie_width: NonNegativeInt | None = None
    audio_device: int | None = None
    vbios: Text | None = None
    integrated: bool = False
    memory_mib: NonNegativeInt | None = None
    reserved_mib: NonNegativeInt = 0
    bar1_mib: NonNegativeInt | None = None
    addressing_mode: Literal["None", "HMM", "ATS"] | None = None
    compute_mode: ComputeMode = "Default"
    persistence: bool = False
    ecc: bool | None = None
    uncorrected_ecc_errors: NonNegativeInt = 0
    remapped_rows: RemappedRows | None = None
    nvlinks_up: int = Field(default=0, ge=0, le=MAX_NVLINKS)
    nvlinks_down: int = Field(default=0, ge=0, le=MAX_NVLINKS)
    mig: bool | None = None
    fabric: Fabric | None = None
    fan_percent: NonNegativeInt | None = None
    temperature_c: NonNegativeInt | None = None
    power_draw_w: Watts | None = None
    power_limit_w: Watts | None = None
    sm_clock_mhz: NonNegativeInt | None = None
    memory_clock_mhz: NonNegativeInt | None = None
    video_clock_mhz: NonNegativeInt | None = None
    max_sm_clock_mhz: NonNegativeInt | None = None
    max_memory_clock_mhz: NonNegativeInt | None = None
    max_video_clock_mhz: NonNegativeInt | None = None
    performance_state: NonNegativeInt | None = None
    memory_temperature_c: NonNegativeInt | None = None
    shutdown_c: NonNegativeInt | None = None
    slowdown_c: NonNegativeInt | None = None
    max_temperature_c: NonNegativeInt | None = None
    max_memory_temperature_c: NonNegativeInt | None = None
    max_pcie_generation: NonNegativeInt | None = None
    max_pcie_width: NonNegativeInt | None = None
    pcie_replays: NonNegativeInt | None = None
    serial: Text | None = None
    inforom_image: Text | None = None
    inforom_oem: Text | None = None
    inforom_ecc: Text | None = None


class Gpu(GpuModel):
    """One GPU in its slot. It gets its UUID when a node is created from the machine."""

    index: int
    minor: int = Field(ge=0, le=253)
    pci_address: PciAddress
    numa_node: int
    uuid: str = ""
    recovery_action: NonNegativeInt = 0
    quirks: tuple[Quirk, ...] = ()

    @property
    def bus_id(self) -> str:
        """The PCI address in NVML's format."""
        return self.pci_address.upper().zfill(16)


class Machine(FrozenModel):
    product: Text
    system_memory_kib: int | None = None
    driver: Driver | None = None
    gpus: tuple[Gpu, ...] = ()
    cards: tuple[IntelDevice, ...] = ()
    other_devices: tuple[PciDevice, ...] = ()
    quirks: tuple[Quirk, ...] = ()
    # The initial faults, each with a GPU index or None. Unlike quirks, they can be cleared.
    faults: tuple[tuple[str, int | None], ...] = ()

    @property
    def has_fabric(self) -> bool:
        """Before Hopper, NVML reports no fabric, and only the switches on the bus show it."""
        return any(gpu.fabric for gpu in self.gpus) or self.needs_fabric_manager

    @property
    def has_multi_node_nvlink(self) -> bool:
        return any(gpu.fabric and gpu.fabric.spans_nodes for gpu in self.gpus)

    @property
    def needs_fabric_manager(self) -> bool:
        return any(device.is_nvswitch or device.manages_switches for device in self.other_devices)

    @property
    def has_drm(self) -> bool:
        return any(card.driver in DRM_DRIVERS for card in self.cards)

    @property
    def has_mig(self) -> bool:
        return any(gpu.mig is not None for gpu in self.gpus)

    @property
    def has_mellanox(self) -> bool:
        return any(device.vendor == MELLANOX_VENDOR for device in self.other_devices)

    def check_index(self, gpu: int) -> None:
        if not 0 <= gpu < len(self.gpus):
            raise InputError(f"there is no GPU {gpu}: --gpu takes 0 to {len(self.gpus) - 1} here")

    def with_mellanox_nic(self) -> Self:
        """Return a copy with a ConnectX-7, in a PCI domain that no GPU uses."""
        nic = PciDevice(
            address="00ff:01:00.0",
            vendor=MELLANOX_VENDOR,
            device=0x1021,
            pci_class=0x0207,
            driver="mlx5_core",
        )
        return self.but(other_devices=(*self.other_devices, nic))


def get_shuffled_minor(index: int, count: int) -> int:
    """Minors follow the kernel's probe order, not NVML's.

    With several GPUs, none equals its index.
    """
    return (index + count // 2) % count


def get_numa_node(slot: int, slot_count: int, numa_node_count: int) -> int:
    """Slots are assigned to sockets in bus order. Desktop firmware reports no NUMA node."""
    return slot * numa_node_count // slot_count if numa_node_count else NO_NUMA_NODE
