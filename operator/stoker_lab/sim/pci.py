"""The PCI bus in sysfs: devices, their drivers and IOMMU groups, and VFIO's device nodes."""

import re
import struct

from stoker_lab.sim.file_tree import CommandPipe, Device, Link, Tree, WritableFile
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.machine import NVIDIA_VENDOR, Gpu, PciDevice
from stoker_lab.sim.node import Node
from stoker_lab.sim.sysfs import PCI_BUS, get_device_directory, render_link, render_live_attribute

VFIO_PCI = "vfio-pci"
PROBE_PATH, UNBIND_PATH = f"{PCI_BUS}/drivers_probe", f"{PCI_BUS}/.unbind"
NO_OVERRIDE = "(null)"

_AUDIO_CLASS, _SATA_CLASS = 0x0403, 0x0106
_CONFIG_BYTES = 64
_IOMMUFD_SINCE = (6, 6)
_CONTAINER_MINOR, _IOMMUFD_MINOR, _FIRST_CDEV_MINOR = 2000, 2001, 3000


def list_functions(node: Node) -> list[tuple[PciDevice, Gpu | None]]:
    """Return each PCI function with the GPU whose IOMMU group it is in."""
    functions: list[tuple[PciDevice, Gpu | None]] = [
        (device, None) for device in node.machine.other_devices
    ]
    for gpu in node.machine.gpus:
        functions += [(device, gpu) for device in _list_gpu_functions(gpu)]
        if node.faults.is_active("shared-group", gpu.index):
            functions.append((_build_disk_controller(gpu), gpu))
    return functions + [(device, None) for device in intel_devices.list_functions(node)]


def get_default_driver(node: Node, device: PciDevice) -> str | None:
    """Return the driver that binds `device` when there is no override."""
    if node.driver or not (device.driver or "").startswith("nvidia"):
        return device.driver
    return "nouveau" if device.driver == "nvidia" and "nouveau" in node.modules else None


def get_bound_driver(node: Node, device: PciDevice) -> str | None:
    if device.card is not None and node.faults.is_active("driver-unbound", device.card):
        return None
    return node.rebound.get(device.address, get_default_driver(node, device))


def get_iommu_group(node: Node, device: PciDevice, gpu: Gpu | None) -> int | None:
    if node.faults.is_active("no-iommu"):
        return None
    others = node.machine.other_devices
    if device.card is not None:
        return len(others) + intel_devices.get_function_index(node, device)
    return len(others) + gpu.index if gpu else others.index(device)


def render_pci_files(node: Node) -> Tree:
    tree: Tree = {}
    drivers = {VFIO_PCI if "vfio_pci" in node.modules else None}
    if VFIO_PCI in drivers:
        tree["/dev/vfio/vfio"] = _build_vfio_node(node, _CONTAINER_MINOR, 0o666)
    if VFIO_PCI in drivers and _has_iommufd(node):
        tree["/dev/iommu"] = _build_vfio_node(node, _IOMMUFD_MINOR, 0o660)
    for number, (device, gpu) in enumerate(list_functions(node)):
        tree |= _render_device_files(node, device, gpu) | _render_iommu_files(
            node, device, gpu, number
        )
        drivers.add(get_default_driver(node, device))
    drivers |= {card.driver for card in node.machine.cards}
    return tree | _render_binding_files(node, [driver for driver in drivers if driver])


def _render_binding_files(node: Node, drivers: list[str]) -> Tree:
    """Return the files that bind and unbind drivers."""
    tree: Tree = {}
    if not node.live_attributes:
        tree |= {f"{PCI_BUS}/drivers/{driver}/unbind": Link("../../.unbind") for driver in drivers}
        return tree | {PROBE_PATH: CommandPipe(), UNBIND_PATH: CommandPipe()}
    names = [f"drivers/{driver}/{action}" for driver in drivers for action in ("bind", "unbind")]
    for name in ("drivers_probe", *names):
        tree |= render_live_attribute(f"{PCI_BUS}/{name}", name)
    return tree


def _list_gpu_functions(gpu: Gpu) -> list[PciDevice]:
    card = PciDevice(
        address=gpu.pci_address,
        vendor=NVIDIA_VENDOR,
        device=gpu.pci_device,
        pci_class=gpu.pci_class,
        subsystem=gpu.pci_subsystem,
        numa_node=gpu.numa_node,
        driver="nvidia",
    )
    if gpu.audio_device is None:
        return [card]
    audio = {
        "address": f"{gpu.pci_address[:-1]}1",
        "device": gpu.audio_device,
        "pci_class": _AUDIO_CLASS,
        "driver": "snd_hda_intel",
    }
    return [card, card.model_copy(update=audio)]


def _build_disk_controller(gpu: Gpu) -> PciDevice:
    """Return a device behind the same bridge as `gpu`, as in a chipset's slot."""
    address = f"{gpu.pci_address[:-4]}1f.0"
    return PciDevice(
        address=address, vendor=0x1B21, device=0x0612, pci_class=_SATA_CLASS, driver="ahci"
    )


def _render_device_files(node: Node, device: PciDevice, gpu: Gpu | None) -> Tree:
    """A device that fell off the bus keeps its cached IDs. Only its config space reads all ones."""
    nvidia_gpu = gpu if gpu and device.vendor == NVIDIA_VENDOR else None
    index = nvidia_gpu.index if nvidia_gpu else device.card
    is_lost = index is not None and node.faults.is_active("gpu-lost", index)
    identity = (device.vendor, device.device, device.pci_class, device.subsystem)
    config = struct.pack("<HH6xH32xI16x", *identity)
    files: Tree = {
        "class": f"0x{device.pci_class:04x}00\n",
        "vendor": f"0x{device.vendor:04x}\n",
        "device": f"0x{device.device:04x}\n",
        "subsystem_vendor": f"0x{device.subsystem & 0xFFFF:04x}\n",
        "subsystem_device": f"0x{device.subsystem >> 16:04x}\n",
        "numa_node": f"{device.numa_node}\n",
        "config": b"\xff" * _CONFIG_BYTES if is_lost else config,
        "driver_override": WritableFile(f"{NO_OVERRIDE}\n"),
    }
    if (
        nvidia_gpu
        and device.address == nvidia_gpu.pci_address
        and node.faults.is_active("console", nvidia_gpu.index)
    ):
        files["boot_vga"] = "1\n"
    directory = get_device_directory(device)
    tree = {f"{directory}/{name}": content for name, content in files.items()}
    if driver := get_bound_driver(node, device):
        tree |= render_link(f"{directory}/driver", f"{PCI_BUS}/drivers/{driver}")
        tree |= render_link(f"{PCI_BUS}/drivers/{driver}/{device.address}", directory)
    if device.parent:
        tree |= render_link(f"{PCI_BUS}/devices/{device.address}", directory)
    return tree


def _render_iommu_files(node: Node, device: PciDevice, gpu: Gpu | None, number: int) -> Tree:
    if (group := get_iommu_group(node, device, gpu)) is None:
        return {}
    directory, group_directory = get_device_directory(device), f"/sys/kernel/iommu_groups/{group}"
    regions = "0x00000000fee00000 0x00000000feefffff msi\n"
    if gpu and gpu.integrated:
        regions += "0x00000000a1600000 0x00000000b97fffff direct\n"
    tree: Tree = {
        **render_link(f"{directory}/iommu_group", group_directory),
        **render_link(f"{group_directory}/devices/{device.address}", directory),
        f"{group_directory}/reserved_regions": regions,
    }
    if get_bound_driver(node, device) == VFIO_PCI:
        number = number if device.card is None else group  # Stable while VFs are added or removed.
        tree[f"/dev/vfio/{group}"] = _build_vfio_node(node, group)
        tree[f"{directory}/vfio-dev/vfio{number}/uevent"] = ""
        if _has_iommufd(node):
            tree[f"/dev/vfio/devices/vfio{number}"] = _build_vfio_node(
                node, _FIRST_CDEV_MINOR + number
            )
    return tree


def _has_iommufd(node: Node) -> bool:
    return tuple(map(int, re.findall("[0-9]+", node.system.kernel)[:2])) >= _IOMMUFD_SINCE


def _build_vfio_node(node: Node, minor: int, mode: int = 0o600) -> Device | Link:
    """All VFIO nodes share one unassigned major, whereas the real ones have three."""
    return Link("/dev/null") if node.stand_in_devices else Device(node.vfio_major, minor, mode)
