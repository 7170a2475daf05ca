"""The raw hardware, driver and runtime data that the agent reads from its node."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, Self

from stoker.core.mig_geometry import MIGGeometry
from stoker.core.nvml_results import NvmlReport


@dataclass(frozen=True)
class PciGPU:
    """An NVIDIA display or 3D controller, as read from sysfs."""

    address: str
    pci_class: int
    numa_node: int | None = None
    drm_nodes: tuple[str, ...] = ()
    device_id: int = 0
    driver: str | None = None
    """The kernel driver that is bound to it."""
    is_off_bus: bool = False
    """Whether its PCI configuration space reads all ones."""
    root: str | None = None
    """Its PCIe root complex, such as pci0000:00."""

    @property
    def has_other_driver(self) -> bool:
        return self.driver not in (None, "nvidia")


COMMUNITY_DRIVERS = ("nouveau", "nova_core", "NovaCore")
COMPUTE_MODE_DEFAULT, COMPUTE_MODE_PROHIBITED = 0, 2  # From nvml.h.


class DiscoverySource(StrEnum):
    NVML = "NVML"
    PROCFS = "procfs"
    CUDA = "CUDA"


@dataclass(frozen=True)
class GPUInfo:
    """The properties of the GPU at one PCI address. A property that no source reported is None."""

    address: str
    uuid: str | None = None
    minor: int | None = None
    name: str | None = None
    memory_mib: int | None = None
    compute_capability: tuple[int, int] | None = None
    mig_enabled: bool | None = None
    fabric_ready: bool | None = None
    clique: str | None = None
    compute_mode: int | None = None
    integrated: bool | None = None
    """Whether it shares system memory. Only CUDA reports this."""
    sources: Mapping[str, DiscoverySource] = field(default_factory=dict)
    """The source of each field that did not come from NVML."""

    @property
    def device_node(self) -> str | None:
        return None if self.minor is None else f"/dev/nvidia{self.minor}"


@dataclass(frozen=True)
class Inventory:
    """The GPUs and the CUDA version discovered during this boot, from any source."""

    gpus: tuple[GPUInfo, ...] = ()
    cuda_version: tuple[int, int] | None = None


@dataclass(frozen=True)
class DriverFiles:
    """The driver's user-space files. All paths are host paths with symbolic links resolved."""

    version: str
    libraries: Mapping[str, str]
    """By soname."""
    programs: Mapping[str, str] = field(default_factory=dict)
    """By name."""
    data: Mapping[str, str] = field(default_factory=dict)
    """Firmware and loader configuration, by the path that a container expects."""
    sockets: tuple[str, ...] = ()
    root: str = ""
    """The mount point of a containerized driver's root directory, which prefixes all the paths."""


@dataclass(frozen=True)
class HardwareSnapshot:
    """The result of one hardware poll."""

    pci: tuple[PciGPU, ...] = ()
    module_version: str | None = None
    uvm_loaded: bool = False
    device_nodes: Mapping[str, str] = field(default_factory=dict)
    """The device numbers as major:minor, by path."""
    files: DriverFiles | None = None
    nvml: NvmlReport | None = None
    """None if no driver is loaded."""
    fallback_inventories: Mapping[DiscoverySource, Inventory] = field(default_factory=dict)
    """The GPUs that procfs and CUDA report. They are queried only if NVML's data is incomplete."""
    geometries: Mapping[str, MIGGeometry] = field(default_factory=dict)
    """By GPU UUID. Read only if MIG is enabled or requested."""
    nvml_attributes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By GPU UUID, NVML's enum values for the brand, architecture and so on. Read only for DRA."""
    system_memory_mib: int | None = None
    machine: str | None = None
    open_modules: bool | None = None
    reserved_addresses: tuple[str, ...] = ()
    """The GPUs that are reserved for passthrough."""
    vfio_addresses: tuple[str, ...] = ()
    """The reserved GPUs that Stoker binds to vfio-pci. They still count in GPU indexes."""
    repairs: tuple[str, ...] = ()
    """The repairs that the agent has made since it started."""
    repair_failure: str = ""

    def with_vfio_addresses(self, addresses: Collection[str]) -> Self:
        """Return the snapshot without the GPUs at `addresses`.

        A GPU is excluded as soon as its VFIO binding is stored, whichever driver is bound to it.
        """
        return replace(
            self,
            pci=tuple(gpu for gpu in self.pci if gpu.address not in addresses),
            reserved_addresses=tuple(sorted({*self.reserved_addresses, *addresses})),
            vfio_addresses=tuple(sorted(addresses)),
        )


class CudaCheckResult(StrEnum):
    PASSED = "passed"
    BUSY = "busy"
    REFUSED = "refused"
    """Context creation failed. That means BUSY if the GPU is in use, and otherwise FAILED."""
    FABRIC_DOWN = "fabric-down"
    FAILED = "failed"


@dataclass(frozen=True)
class CudaCheck:
    """The result of the CUDA check on one GPU."""

    result: CudaCheckResult
    detail: str = ""
    ran_kernel: bool = True
    """False if the check stopped after initializing CUDA, as the light check does."""
    deferred: bool = False
    """True for a GPU in MIG mode with no instances. Each instance is checked when it is created."""

    @property
    def passed(self) -> bool:
        return self.result is CudaCheckResult.PASSED


@dataclass(frozen=True)
class GPUProcess:
    """A process that has a GPU open."""

    pid: int
    command: str
    """The program name without its arguments, which can contain secrets."""
    pod_uid: str | None = None
    computing: bool = False
    """Whether it uses CUDA, unlike a display server or a monitor."""
    parent: int = 0
    pod_name: str | None = None
    installer: bool = False
    """Whether it runs in the driver container, which stops it on exit."""
    unkillable: bool = False
    """Whether it still exists after SIGKILL."""

    def __str__(self) -> str:
        location = f"pod {self.pod_name or self.pod_uid}" if self.pod_uid else "on the host"
        return f"{self.command} (pid {self.pid}, {location})"


class Container(NamedTuple):
    namespace: str
    pod: str
    name: str


@dataclass(frozen=True)
class RuntimeInfo:
    """The container runtime's name, version and configuration, as it reports them."""

    name: str
    version: str
    cdi_directories: tuple[str, ...] = ()
    """Empty when CDI is off."""
    default_is_nvidia: bool = False
    has_nvidia_handler: bool = False
