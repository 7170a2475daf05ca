"""Mellanox devices: the network cards for RDMA, and the bridges that manage a B200's fabric."""

from stoker.gpu import sysfs
from stoker.host import commands
from stoker.host.filesystem import HostFilesystem
from stoker.host.os_release import is_module_loaded

_VENDOR = 0x15B3
_FABRIC_MODULES = ("mlx5_core", "ib_umad")
_OPERATOR_READY_FILE = "/run/mellanox/drivers/.driver-ready"
_MODPROBE_TIMEOUT_SECONDS = 60


def list_devices(host: HostFilesystem) -> list[str]:
    """Return the sysfs directory of each Mellanox PCI function."""
    return [f"{sysfs.PCI_DEVICES}/{address}" for address in sysfs.list_pci_addresses(host, _VENDOR)]


def has_fabric_bridge(host: HostFilesystem) -> bool:
    """Whether a device has SW_MNG in its VPD, which is the test in NVIDIA's installer."""
    return any("SW_MNG" in (host.read_text(f"{device}/vpd") or "") for device in list_devices(host))


async def load_fabric_modules(host: HostFilesystem) -> None:
    """Load the modules that the installer waits for indefinitely but does not load."""
    for module in _FABRIC_MODULES:
        if not is_module_loaded(host, module):
            await commands.run_system_command(
                host, "modprobe", module, timeout_seconds=_MODPROBE_TIMEOUT_SECONDS
            )


def is_operator_driver_ready(host: HostFilesystem) -> bool:
    return host.find_file(_OPERATOR_READY_FILE) is not None
