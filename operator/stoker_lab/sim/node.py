"""The complete state of a simulated node, from which all of its files are derived."""

import hashlib
import platform
import re
import secrets
import uuid
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from stoker_lab.sim.driver_image import InstallerRun
from stoker_lab.sim.driver_support import check_gpu_init
from stoker_lab.sim.faults import Faults
from stoker_lab.sim.intel.model import IntelDeviceState
from stoker_lab.sim.library_functions import get_function_family
from stoker_lab.sim.machine import NVIDIA_VENDOR, ComputeMode, Driver, FrozenModel, Gpu, Machine
from stoker_lab.sim.mig import MIGState
from stoker_lab.sim.readings import SensorOverrides
from stoker_lab.sim.systems import System

Layout = Literal["ubuntu", "debian", "rhel"]
Parameters = dict[str, str]

TRIPLET = f"{platform.machine()}-linux-gnu"

_NVIDIA_MAJOR = 195
_LOCAL_MAJORS = range(120, 128)  # Linux reserves these for local use.
_DYNAMIC_MAJORS = range(470, 500)  # Linux allocates from 511 down, so these are used last.
_CAPS_MAJORS = range(440, 470)  # Also dynamic, and disjoint from those of nvidia-uvm.
_VFIO_MAJORS = range(420, 440)
_CHANNEL_MAJORS = range(410, 420)
_CARD_MAJORS = range(400, 410)


class ModuleLoad(FrozenModel):
    """The driver that is loaded in the kernel, from one load until the next unload."""

    driver: Driver
    from_image: bool = False
    cuda_broken: bool = False
    fabric_trained: bool = True


class Libraries(FrozenModel):
    """One driver's user-space libraries, below `prefix` if they come from a driver container."""

    driver: Driver
    layout: Layout
    prefix: str = ""

    @property
    def directory(self) -> str:
        return {
            "ubuntu": f"/usr/lib/{TRIPLET}",
            "debian": f"/usr/lib/{TRIPLET}/nvidia/current",
            "rhel": "/usr/lib64",
        }[self.layout]

    @property
    def path(self) -> str:
        return self.prefix + self.directory


class Node(FrozenModel):
    name: str
    machine: Machine
    system: System
    preinstalled: Driver | None
    layout: Layout
    token: str
    gpu_major: int
    uvm_major: int
    caps_major: int = _CAPS_MAJORS[0]
    vfio_major: int = _VFIO_MAJORS[0]
    channel_major: int = _CHANNEL_MAJORS[0]
    card_major: int = _CARD_MAJORS[0]
    faults: Faults = Faults()
    # Without permission to create device nodes, symlinks to /dev/null replace them.
    stand_in_devices: bool = False
    # `stoker-lab sim` starts its command after injecting faults, so it would miss their Xids.
    replay_xids: bool = False
    next_system: System | None = None
    loads: int = 0
    installer: InstallerRun | None = None
    gauges: SensorOverrides = Field(default_factory=SensorOverrides)
    # By index, for the GPUs whose MIG state differs from the machine's description.
    mig: dict[int, MIGState] = Field(default_factory=dict)
    last_mig_serial: int = 0
    # The following fields are reset at each boot.
    load: ModuleLoad | None = None
    inserted: dict[str, Parameters] = Field(default_factory=dict)
    image_libraries: tuple[Libraries, ...] = ()
    # By address, the driver of each PCI function that is not bound to its default driver.
    rebound: dict[str, str | None] = Field(default_factory=dict)
    cards: dict[int, IntelDeviceState] = Field(default_factory=dict)
    # Whether intel/sysfs_writes.py serves the writable attributes.
    live_attributes: bool = False
    # Settings from nvidia-smi, by index. Unloading the driver resets them too.
    compute_modes: dict[int, ComputeMode] = Field(default_factory=dict)
    timeslices: dict[int, int] = Field(default_factory=dict)
    persistence_modes: dict[int, bool] = Field(default_factory=dict)

    @classmethod
    def from_machine(
        cls, name: str, machine: Machine, *, bare: bool, layout: Layout, system: System
    ) -> Self:
        gpus = [
            gpu.model_copy(update={"uuid": _derive_gpu_uuid(name, gpu.index)})
            for gpu in machine.gpus
        ]
        used_majors = find_host_majors(Path("/"))
        dynamic = [major for major in _DYNAMIC_MAJORS if major not in used_majors]
        return cls(
            name=name,
            system=system,
            machine=machine.model_copy(update={"gpus": tuple(gpus)}),
            preinstalled=None if bare else machine.driver,
            layout=layout,
            token=secrets.token_hex(8),
            gpu_major=min({_NVIDIA_MAJOR} - used_majors or set(_LOCAL_MAJORS) - used_majors),
            uvm_major=dynamic[_hash_text(name)[0] % len(dynamic)],
            caps_major=min(set(_CAPS_MAJORS) - used_majors),
            vfio_major=min(set(_VFIO_MAJORS) - used_majors),
            channel_major=min(set(_CHANNEL_MAJORS) - used_majors),
            card_major=min(set(_CARD_MAJORS) - used_majors),
        )

    @property
    def private_directory(self) -> str:
        """The directory of the simulator's own files on the node. It is recreated at each boot."""
        return f"/proc/driver/.simulated-{self.token}"

    @property
    def driver(self) -> Driver | None:
        """The driver that is loaded."""
        return self.load.driver if self.load else None

    @property
    def has_initialized_gpus(self) -> bool:
        if not (driver := self.driver):
            return False
        return not any(check_gpu_init(driver, gpu) for gpu in self.machine.gpus)

    @property
    def libraries(self) -> list[Libraries]:
        preinstalled = (
            [Libraries(driver=self.preinstalled, layout=self.layout)] if self.preinstalled else []
        )
        return [*preinstalled, *self.image_libraries]

    @property
    def has_uvm(self) -> bool:
        is_unloaded = self.faults.is_active("uvm-unloaded") and not self.faults.uvm_reloaded
        return (
            "nvidia_uvm" in self.inserted
            and not is_unloaded
            and not self.faults.is_active("no-uvm")
        )

    @property
    def has_imex(self) -> bool:
        """Whether the loaded driver has IMEX channels and their capability, on any GPU model."""
        return bool(self.driver and self.driver.has_imex)

    @property
    def modules(self) -> list[str]:
        """The kernel modules that are loaded."""
        return [name for name in self.inserted if name != "nvidia_uvm" or self.has_uvm]

    def get_compute_mode(self, gpu: Gpu) -> ComputeMode:
        if self.faults.is_active("exclusive-mode", gpu.index):
            return "Exclusive_Process"
        return self.compute_modes.get(gpu.index, gpu.compute_mode)

    def get_mig_state(self, gpu: Gpu) -> MIGState:
        return self.mig.get(gpu.index) or MIGState(enabled=bool(gpu.mig), pending=bool(gpu.mig))

    def with_mig(self, gpu: Gpu, mig: MIGState) -> Self:
        return self.but(mig=self.mig | {gpu.index: mig})

    def list_dependent_modules(self, module: str) -> list[str]:
        return [name for name in self.modules if module == "nvidia" and name.startswith("nvidia_")]

    def find_next_uvm_major(self) -> int:
        free = sorted(set(_DYNAMIC_MAJORS) - find_host_majors(Path("/")))
        return next((major for major in free if major > self.uvm_major), free[0])

    @property
    def faults_and_quirks(self) -> set[tuple[str, int | None]]:
        """The libraries treat a quirk as a fault that cannot be cleared."""
        quirks: list[tuple[str, int | None]] = [(quirk, None) for quirk in self.machine.quirks]
        quirks += [(quirk, gpu.index) for gpu in self.machine.gpus for quirk in gpu.quirks]
        if self.load and self.load.cuda_broken:
            quirks.append(("cuda-broken", None))
        if self.load and not self.load.fabric_trained:
            quirks.append(("fabric-down", None))
        return {
            *self.faults.active,
            *((get_function_family(quirk), index) for quirk, index in quirks),
        }

    def get_module_version(self, driver: Driver) -> str:
        """Under `version-mismatch`, a package upgrade without a reboot, the module is the older
        one.
        """
        if not self.faults.is_active("version-mismatch"):
            return driver.version
        return driver.stale_module or f"{driver.branch - 5}.{driver.version.partition('.')[2]}"


def find_host_majors(root: Path) -> set[int]:
    """Return the majors of real drivers, which a simulated device node must never have.

    Opening a node loads its module on demand, so NVIDIA hardware alone excludes NVIDIA's major.
    """
    characters = (root / "proc/devices").read_text().partition("Block devices")[0]
    majors = {int(major) for major in re.findall(r"^ *(\d+) ", characters, re.MULTILINE)}
    vendors = root.glob("sys/bus/pci/devices/*/vendor")
    if any(int(vendor.read_text(), 16) == NVIDIA_VENDOR for vendor in vendors):
        majors.add(_NVIDIA_MAJOR)
    return majors


def _derive_gpu_uuid(name: str, index: int) -> str:
    return f"GPU-{uuid.UUID(bytes=_hash_text(f'{name}/{index}')[:16])}"


def _hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
