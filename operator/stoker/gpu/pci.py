"""A GPU's PCI topology from sysfs: its IOMMU group, and the host's uses of the device."""

import re
from contextlib import suppress
from functools import lru_cache
from stat import S_ISCHR

from stoker.core.hardware import PciGPU
from stoker.core.pci import IOMMUGroup, PciDevice, PciFunction
from stoker.gpu import sysfs
from stoker.gpu.sysfs import PCI_DEVICES
from stoker.host.filesystem import HostFilesystem

_BRIDGE_CLASS = "0x0604"
_PCI_IDS = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids", "/usr/share/pci.ids")


def is_bus_visible(host: HostFilesystem) -> bool:
    return bool(host.list_directory(PCI_DEVICES))


def list_devices(host: HostFilesystem) -> list[PciDevice]:
    return [_read_device(host, gpu) for gpu in sysfs.iter_gpus(host)]


def find_device(host: HostFilesystem, address: str) -> PciDevice | None:
    return next(
        (_read_device(host, gpu) for gpu in sysfs.iter_gpus(host) if gpu.address == address), None
    )


def read_bound_driver(host: HostFilesystem, address: str) -> str | None:
    with suppress(OSError):
        return host.resolve_entry(f"{PCI_DEVICES}/{address}/driver").readlink().name
    return None


@lru_cache(maxsize=32)
def find_product_name(host: HostFilesystem, device_id: int) -> str | None:
    """Return the name of `device_id` in the host's pci.ids. The result is cached."""
    for path in filter(None, map(host.find_file, _PCI_IDS)):
        vendor = None
        with suppress(OSError), host.resolve_path(path).open(errors="replace") as lines:
            for line in lines:
                if line[:1].isalnum():
                    vendor = line[:4]
                elif vendor == "10de" and line.startswith(f"\t{device_id:04x} "):
                    return line[5:].strip()
    return None


def _read_device(host: HostFilesystem, gpu: PciGPU) -> PciDevice:
    directory, group = f"{PCI_DEVICES}/{gpu.address}", _read_iommu_group(host, gpu.address)
    framebuffers = (
        f"/sys/class/graphics/{name}/device" for name in host.list_directory("/sys/class/graphics")
    )
    modeset = host.read_text("/sys/module/nvidia_drm/parameters/modeset") == "Y"
    vf_count = host.read_text(f"{directory}/sriov_numvfs") or ""
    cdev = next(
        (f"/dev/vfio/devices/{name}" for name in host.list_directory(f"{directory}/vfio-dev")), None
    )
    return PciDevice(
        gpu,
        group,
        is_boot_display=host.read_text(f"{directory}/boot_vga") == "1"
        or host.resolve_symlinks(directory) in map(host.resolve_symlinks, framebuffers),
        is_held_by_drm=modeset and gpu.driver == "nvidia" and bool(gpu.drm_nodes),
        virtual_functions=int(vf_count) if vf_count.isdecimal() else 0,
        group_node=_find_character_device(host, f"/dev/vfio/{group.number}") if group else None,
        cdev=_find_character_device(host, cdev)
        if _find_character_device(host, "/dev/iommu")
        else None,
    )


def _find_character_device(host: HostFilesystem, node: str | None) -> str | None:
    return node if node and host.stat(node, S_ISCHR) else None


def _read_iommu_group(host: HostFilesystem, address: str) -> IOMMUGroup | None:
    link = f"{PCI_DEVICES}/{address}/iommu_group"
    classes = {
        member_address: host.read_text(f"{PCI_DEVICES}/{member_address}/class") or ""
        for member_address in host.list_directory(f"{link}/devices")
    }
    members = tuple(
        _read_function(host, member_address, pci_class)
        for member_address, pci_class in classes.items()
        if not pci_class.startswith(_BRIDGE_CLASS)
    )
    # In VFIO's no-IOMMU mode a bound device also has a group, which provides no isolation.
    if not members or host.read_text(f"{link}/name") == "vfio-noiommu":
        return None
    regions = host.read_text(f"{link}/reserved_regions") or ""
    return IOMMUGroup(
        host.resolve_path(link).name, members, requires_direct_mapping="direct" in regions.split()
    )


def _read_function(host: HostFilesystem, address: str, pci_class: str) -> PciFunction:
    ids = (
        host.read_text(f"{PCI_DEVICES}/{address}/{name}") or "?" for name in ("vendor", "device")
    )
    base_class = re.match("0x([0-9a-f]{2})", pci_class)
    return PciFunction(
        address,
        ":".join(hex_id.removeprefix("0x") for hex_id in ids),
        read_bound_driver(host, address),
        int(base_class[1], 16) if base_class else 0,
    )
