"""Loading nvidia-uvm and creating missing device nodes, as NVIDIA's libraries do on a host."""

import os
import re
import stat
from collections.abc import Collection
from contextlib import suppress

from stoker.core.hardware import HardwareSnapshot
from stoker.gpu import sysfs
from stoker.host import commands
from stoker.host.atomic_write import get_temp_path
from stoker.host.filesystem import HostFilesystem

_CONTROL_MINOR = 255
_MODPROBE_TIMEOUT_SECONDS = 30


async def load_uvm(host: HostFilesystem) -> None:
    await commands.run_system_command(
        host, "modprobe", "nvidia-uvm", timeout_seconds=_MODPROBE_TIMEOUT_SECONDS
    )


def find_missing_nodes(
    host: HostFilesystem, hardware: HardwareSnapshot, minors: Collection[int]
) -> dict[str, int]:
    """Return the device number of each missing or stale node, by path.

    nvidia-uvm gets a new major number when it is reloaded.
    """
    majors_by_name = read_major_numbers(host)
    missing = _find_installer_only_nodes(host, hardware)
    if major := majors_by_name.get("nvidia") or majors_by_name.get("nvidia-frontend"):
        nodes = {f"/dev/nvidia{minor}": minor for minor in minors}
        for path, minor in {"/dev/nvidiactl": _CONTROL_MINOR, **nodes}.items():
            if path not in hardware.device_nodes:
                missing[path] = os.makedev(major, minor)
    if major := majors_by_name.get("nvidia-uvm"):
        for minor, path in enumerate(("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")):
            if hardware.device_nodes.get(path) != f"{major}:{minor}":
                missing[path] = os.makedev(major, minor)
    return missing


def create_node(host: HostFilesystem, path: str, device_number: int) -> None:
    """Create a device node with the owner and mode in the driver's module parameters."""
    rows = re.findall(
        r"^(\w+): ([0-9]+)$", host.read_text("/proc/driver/nvidia/params") or "", re.M
    )
    settings = {name: int(value) for name, value in rows}
    if settings.get("ModifyDeviceFiles") == 0:
        raise PermissionError(0, "the driver's ModifyDeviceFiles is 0")
    target = host.resolve_entry(path)
    temp_path = get_temp_path(target)
    try:
        target.parent.mkdir(exist_ok=True)
        temp_path.unlink(missing_ok=True)
        os.mknod(temp_path, stat.S_IFCHR, device_number)
        os.chown(temp_path, settings.get("DeviceFileUID", 0), settings.get("DeviceFileGID", 0))
        temp_path.chmod(settings.get("DeviceFileMode", 0o666) & 0o777)
        temp_path.replace(target)
    finally:
        with suppress(OSError):
            temp_path.unlink()


def _find_installer_only_nodes(host: HostFilesystem, hardware: HardwareSnapshot) -> dict[str, int]:
    """An installer creates its device nodes in its container's /dev, not in the host's."""
    root = hardware.files.root if hardware.files else ""
    installer_nodes = sysfs.read_device_nodes(host.with_root(root)) if root else {}
    return {
        path: os.makedev(*map(int, numbers.split(":")))
        for path, numbers in installer_nodes.items()
        if path.startswith("/dev/nvidia") and path not in hardware.device_nodes
    }


def read_major_numbers(host: HostFilesystem) -> dict[str, int]:
    character_devices = (host.read_text("/proc/devices") or "").partition("Block devices")[0]
    return {
        name: int(major)
        for major, name in re.findall(r"^ *([0-9]+) (\S+)$", character_devices, re.M)
    }
