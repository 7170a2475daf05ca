"""Detect this machine's NVIDIA driver before a host node starts."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from stoker.gpu import device_nodes, sysfs
from stoker.host.filesystem import HostFilesystem
from stoker_lab.errors import LabError
from stoker_lab.sim.install import find_library_directories


@dataclass(frozen=True)
class HostDriver:
    """Where the caller's loader and PATH find the driver. A node inherits neither variable."""

    library_directories: tuple[Path, ...] = ()
    program_directories: tuple[Path, ...] = ()


def find_host_driver() -> HostDriver:
    """Raise LabError unless the machine has an NVIDIA GPU and the modules that CUDA requires."""
    host = HostFilesystem(Path("/"))
    majors = device_nodes.read_major_numbers(host)
    if not majors.keys() & {"nvidia", "nvidia-frontend"}:
        if not any(sysfs.iter_gpus(host)):
            raise LabError(
                "a host node requires an NVIDIA GPU, and this machine has none. "
                "Use a simulated machine, such as h100:1."
            )
        raise LabError(
            "a host node requires a loaded NVIDIA driver, and never installs or loads one. "
            "Install the driver on this machine, and check it with `nvidia-smi`."
        )
    if "nvidia-uvm" not in majors:
        raise LabError(
            "CUDA requires the nvidia-uvm module, and a host node never loads modules. "
            "Run `sudo modprobe nvidia-uvm` first."
        )
    # A directory without NVML has CUDA's forward-compatibility libraries, not the driver.
    libraries = [path for path in find_library_directories() if any(path.glob("libnvidia-ml.so.1"))]
    nvidia_smi = shutil.which("nvidia-smi")
    return HostDriver(
        library_directories=tuple(dict.fromkeys(path.resolve() for path in libraries)),
        program_directories=(Path(nvidia_smi).parent.resolve(),) if nvidia_smi else (),
    )
