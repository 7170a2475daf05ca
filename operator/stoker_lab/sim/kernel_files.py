"""The files that the kernel and NVIDIA's modules create in /sys, /proc and /dev."""

import platform
import re

from stoker_lab.sim.capabilities import render_capability_files, render_capability_nodes
from stoker_lab.sim.file_tree import BlockingFile, Device, Link, Tree
from stoker_lab.sim.intel.files import render_intel_files
from stoker_lab.sim.machine import MELLANOX_VENDOR, Driver, Gpu
from stoker_lab.sim.node import Node
from stoker_lab.sim.pci import render_pci_files

_CONTROL_MINOR, _MODESET_MINOR = 255, 254
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_REMOVED_DEVICE_PREFIXES = {
    "no-uvm": "/dev/nvidia-uvm",
    "uvm-unloaded": "/dev/nvidia-uvm",
    "no-device-nodes": "/dev/nvidia",
}
_PARAMETERS = {
    "ResmanDebugLevel": 0xFFFFFFFF,
    "RmLogonRC": 1,
    "ModifyDeviceFiles": 1,
    "DeviceFileUID": 0,
    "DeviceFileGID": 0,
    "DeviceFileMode": 0o666,
    "InitializeSystemMemoryAllocations": 1,
    "RegistryDwords": '""',
    "ExcludedGpus": '""',
}
_IMEX_PARAMETERS = {"ImexChannelCount": 2048, "CreateImexChannel0": 0}


def render_kernel_files(node: Node) -> Tree:
    tree: Tree = {"/sys/class/dmi/id/product_name": f"{node.machine.product}\n"}
    tree |= (
        render_pci_files(node)
        | render_intel_files(node)
        | _render_module_files(node)
        | _render_fabric_files(node)
    )
    if node.faults.is_active("secure-boot"):
        tree[_SECURE_BOOT] = b"\x06\0\0\0\x01"  # The variable's attributes, then its value.
    if node.load and not node.load.from_image:
        tree |= render_device_files(node)
    if node.driver:
        tree |= _render_proc_driver_files(node, node.driver) | render_capability_files(node)
        for gpu in (
            candidate
            for candidate in node.machine.gpus
            if candidate.pci_address not in node.rebound
        ):
            path = f"/proc/driver/nvidia/gpus/{gpu.pci_address}/information"
            text = _render_gpu_information(node, node.driver, gpu)
            tree[path] = (
                BlockingFile(text) if node.faults.is_active("procfs-hang", gpu.index) else text
            )
    return tree


def render_device_files(node: Node) -> Tree:
    """Return the device nodes that the driver's programs create in their /dev."""
    removed = {
        name for fault, _ in node.faults.active for name in list_removed_devices(fault, node)
    }
    devices = _render_device_nodes(node) if node.driver else {}
    return {name: entry for name, entry in devices.items() if name not in removed}


def list_removed_devices(fault: str, node: Node) -> list[str]:
    prefix = _REMOVED_DEVICE_PREFIXES.get(fault)
    return [name for name in _render_device_nodes(node) if prefix and name.startswith(prefix)]


def render_proc_devices(node: Node, current: str) -> str:
    """Return /proc/devices with this node's NVIDIA majors in place of the host's."""
    majors = {"nvidia": node.gpu_major, "nvidiactl": node.gpu_major, "nvidia-uvm": node.uvm_major}
    if node.machine.has_mig or node.has_imex:
        majors["nvidia-caps"] = node.caps_major
    if node.has_imex:
        majors["nvidia-caps-imex-channels"] = node.channel_major
    names = [name for name in majors if node.driver and (name != "nvidia-uvm" or node.has_uvm)]
    simulated = "".join(f"{majors[name]:3} {name}\n" for name in names)
    others = re.sub(r"(?m)^.*nvidia.*\n", "", current)
    return others.replace("\nBlock devices", f"{simulated}\nBlock devices")


def render_proc_modules(node: Node, current: str) -> str:
    simulated = "".join(f"{name} 1048576 0 - Live 0x{0:016x} (OE)\n" for name in node.modules)
    return simulated + re.sub(
        r"(?m)^(nvidia\w*|nouveau|mlx5_core|ib_umad|vfio_pci) .*\n", "", current
    )


def _render_fabric_files(node: Node) -> Tree:
    """Return the files by which NVIDIA's driver image detects that it needs Fabric Manager."""
    tree: Tree = {}
    devices = node.machine.other_devices
    adapters = [device for device in devices if device.vendor == MELLANOX_VENDOR]
    for number, adapter in enumerate(adapters):
        directory = f"/sys/bus/pci/devices/{adapter.address}"
        tree[f"{directory}/vpd"] = "ConnectX-7" + " SMDL=SW_MNG" * adapter.manages_switches
        tree[f"/sys/class/infiniband/mlx5_{number}/device"] = Link(
            f"../../..{directory.removeprefix('/sys')}"
        )
    for device in devices:
        if device.is_nvswitch and node.driver:
            tree[f"/proc/driver/nvidia-nvswitch/devices/{device.address}/information"] = ""
    return tree


def _render_module_files(node: Node) -> Tree:
    tree: Tree = {}
    for name in node.modules:
        tree[f"/sys/module/{name}/initstate"] = "live\n"
        tree[f"/sys/module/{name}/refcnt"] = f"{len(node.list_dependent_modules(name))}\n"
        if node.driver and name.startswith("nvidia"):
            tree[f"/sys/module/{name}/version"] = f"{node.get_module_version(node.driver)}\n"
    return tree


def _render_proc_driver_files(node: Node, driver: Driver) -> Tree:
    version, machine = node.get_module_version(driver), platform.machine()
    module = (
        f"Open Kernel Module for {machine}  {version}  Release Build  (dvs-builder@builder)"
        if driver.open_modules
        else f"{machine} Kernel Module  {version}"
    )
    return {
        "/proc/driver/nvidia/version": (
            f"NVRM version: NVIDIA UNIX {module}  Tue Sep 23 09:55:41 UTC 2025\n"
            "GCC version:  gcc version 13.3.0\n"
        ),
        "/proc/driver/nvidia/params": _render_parameters(node),
    }


def _render_parameters(node: Node) -> str:
    """Return the module parameters without their prefix, numbers in decimal and strings quoted."""
    parameters = _PARAMETERS | (_IMEX_PARAMETERS if node.has_imex else {})
    for name, value in node.inserted["nvidia"].items():
        if name.startswith("NVreg_"):
            parameters[name.removeprefix("NVreg_")] = _format_parameter(value)
    return "".join(f"{name}: {value}\n" for name, value in parameters.items())


def _format_parameter(value: str) -> int | str:
    for pattern, base in (("0[xX][0-9a-fA-F]{1,8}", 16), ("0[0-7]{1,11}", 8), ("[0-9]{1,10}", 10)):
        if re.fullmatch(pattern, value):
            return int(value, base)
    return '"{}"'.format(value.strip('"'))


def _render_device_nodes(node: Node) -> Tree:
    devices = {f"nvidia{gpu.minor}": Device(node.gpu_major, gpu.minor) for gpu in node.machine.gpus}
    devices["nvidiactl"] = Device(node.gpu_major, _CONTROL_MINOR)
    devices["nvidia-modeset"] = Device(node.gpu_major, _MODESET_MINOR)
    devices["nvidia-uvm"] = Device(node.uvm_major, 0)
    devices["nvidia-uvm-tools"] = Device(node.uvm_major, 1)
    return render_capability_nodes(node) | {
        f"/dev/{name}": Link("null") if node.stand_in_devices else device
        for name, device in devices.items()
    }


def _render_gpu_information(node: Node, driver: Driver, gpu: Gpu) -> str:
    is_lost = node.faults.is_active("gpu-lost", gpu.index)
    is_uuid_hidden = (
        is_lost
        or not node.has_initialized_gpus
        or node.faults.is_active("procfs-no-uuid", gpu.index)
    )
    rows = {
        "Model: \t\t": "Unknown" if is_lost else gpu.name,
        "IRQ:   \t\t": 16 + gpu.minor,
        "GPU UUID: \t": re.sub(r"[0-9a-f]", "?", gpu.uuid) if is_uuid_hidden else gpu.uuid,
        "Video BIOS: \t": gpu.vbios.lower() if gpu.vbios and not is_lost else "??.??.??.??.??",
        "Bus Type: \t": "PCIe",
        "Bus Location: \t": gpu.pci_address,
        "Device Minor: \t": gpu.minor,
        "GPU Firmware: \t": node.get_module_version(driver) if driver.open_modules else "N/A",
        "GPU Excluded:": "No",
    }
    return "".join(f"{label} {value}\n" for label, value in rows.items())
