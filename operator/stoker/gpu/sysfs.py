"""GPU information from the kernel. It needs no driver library, so it cannot hang in one."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from stat import S_ISCHR

from stoker.core.hardware import PciGPU
from stoker.core.pci import PASSTHROUGH_DRIVERS
from stoker.host.filesystem import HostFilesystem
from stoker.host.os_release import is_module_loaded

PCI_DEVICES = "/sys/bus/pci/devices"
_NVIDIA_VENDOR_ID = 0x10DE
_GPU_CLASSES = (0x0300, 0x0302)


def list_pci_addresses(host: HostFilesystem, vendor: int) -> list[str]:
    bus = host.resolve_path(PCI_DEVICES)
    return [
        address
        for address in host.list_directory(PCI_DEVICES)
        if _read_integer(bus / address / "vendor") == vendor
    ]


def iter_gpus(host: HostFilesystem) -> Iterator[PciGPU]:
    bus = host.resolve_path(PCI_DEVICES)
    for address in list_pci_addresses(host, _NVIDIA_VENDOR_ID):
        pci_class = (_read_integer(bus / address / "class") or 0) >> 8
        if pci_class not in _GPU_CLASSES:
            continue
        device = f"{PCI_DEVICES}/{address}"
        numa_node, driver = (
            _read_integer(bus / address / "numa_node"),
            host.resolve_path(f"{device}/driver").name,
        )
        drm = [
            name for name in host.list_directory(f"{device}/drm") if name[:4] in ("card", "rend")
        ]
        yield PciGPU(
            address=address,
            pci_class=pci_class,
            numa_node=None if numa_node is None or numa_node < 0 else numa_node,
            drm_nodes=tuple(f"/dev/dri/{name}" for name in drm),
            device_id=_read_integer(bus / address / "device") or 0,
            driver=None if driver == "driver" else driver,
            root=read_root_complex(host, address),
        )


def read_root_complex(host: HostFilesystem, address: str) -> str | None:
    root = re.match(
        r"/sys/devices/(pci[0-9a-f:]+)/", host.resolve_symlinks(f"{PCI_DEVICES}/{address}")
    )
    return root[1] if root else None


def get_fingerprint(host: HostFilesystem, gpus: Sequence[PciGPU]) -> object:
    """Return a value that changes when a PCI device is added or removed, or one of `gpus` is
    rebound.
    """
    bus, drivers = host.resolve_path(PCI_DEVICES), {}
    for gpu in gpus:
        with suppress(OSError):
            drivers[gpu.address] = os.readlink(f"{bus}/{gpu.address}/driver")  # noqa: PTH115
    return host.list_directory(PCI_DEVICES), drivers


def list_unreserved_gpus(host: HostFilesystem) -> tuple[PciGPU, ...]:
    """Return the GPUs that are not bound to a passthrough driver."""
    return tuple(gpu for gpu in iter_gpus(host) if gpu.driver not in PASSTHROUGH_DRIVERS)


def has_fallen_off_bus(host: HostFilesystem, address: str) -> bool:
    """Read the config space: the other sysfs attributes are cached and outlive the device."""
    try:
        with host.resolve_path(f"{PCI_DEVICES}/{address}/config").open("rb", buffering=0) as config:
            return config.read(16) == b"\xff" * 16
    except OSError:
        return False


def read_is_open_module(host: HostFilesystem) -> bool | None:
    """Return None without a driver. Unlike the per-GPU files, this one takes no GPU lock."""
    banner = host.read_text("/proc/driver/nvidia/version")
    return "Open Kernel Module" in banner if banner else None


def read_module_version(host: HostFilesystem) -> str | None:
    return host.read_text("/sys/module/nvidia/version") or None


def is_uvm_loaded(host: HostFilesystem) -> bool:
    return is_module_loaded(host, "nvidia_uvm")


def read_device_nodes(host: HostFilesystem) -> dict[str, str]:
    """Return the major:minor of each /dev/nvidia* and /dev/dri/* node, by path."""
    return {
        f"{directory}/{name}": f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"
        for directory, pattern in (("/dev", "nvidia*"), ("/dev/dri", "*"))
        for name, status in host.stat_directory(directory, pattern, S_ISCHR).items()
    }


def read_system_memory_mib(host: HostFilesystem) -> int | None:
    total = _read_meminfo_bytes(host, "MemTotal")
    return total and total // 2**20


def read_available_memory_bytes(host: HostFilesystem) -> int | None:
    """Return MemAvailable, which includes reclaimable page cache."""
    return _read_meminfo_bytes(host, "MemAvailable")


def read_machine_name(host: HostFilesystem) -> str | None:
    return host.read_text("/sys/class/dmi/id/product_name") or None


def read_boot_id(host: HostFilesystem) -> str:
    return host.read_text("/proc/sys/kernel/random/boot_id") or ""


def _read_meminfo_bytes(host: HostFilesystem, name: str) -> int | None:
    match = re.search(rf"^{name}:\s*(\d+) kB", host.read_text("/proc/meminfo") or "", re.MULTILINE)
    return int(match[1]) * 1024 if match else None


def _read_integer(attribute: Path) -> int | None:
    try:
        return int(attribute.read_text(), 0)
    except OSError, ValueError:
        return None
