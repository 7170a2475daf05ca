"""A node's DRM devices.

Their nodes have the device number of /dev/null, so that they can be opened, and differ only by
name.
"""

from pathlib import Path

from stoker_lab.sim import pci
from stoker_lab.sim.file_tree import Device, make_directory
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.intel.model import DRM_DRIVERS
from stoker_lab.sim.machine import PciDevice
from stoker_lab.sim.mounts import MS_BIND, mount
from stoker_lab.sim.node import Node

NULL_DEVICE = Device(1, 3, 0o660)

_CONSOLE, _FIRST_RENDER_MINOR = "card0", 128


def list_minors(node: Node) -> dict[str, PciDevice]:
    """Return the devices by node name. The BMC's comes first, and has no render node."""
    if not node.machine.has_drm:
        return {}
    devices = {}
    for device, _ in pci.list_functions(node):
        driver = pci.get_bound_driver(node, device)
        if driver == "ast":
            devices[_CONSOLE] = device
        elif driver in DRM_DRIVERS and not node.faults.is_active("survivability-boot", device.card):
            devices |= dict.fromkeys(
                _get_node_names(intel_devices.get_function_index(node, device)), device
            )
    return devices


def get_placeholder_path(node: Node, name: str) -> str:
    return f"{node.private_directory}/dri/{name}"


def mount_placeholders(node: Node) -> None:
    """Bind-mount /dev/null under each name. With a symlink, an open file would lose its name."""
    count = sum(1 + card.total_vfs for card in node.machine.cards)
    for name in (_CONSOLE, *(name for number in range(count) for name in _get_node_names(number))):
        path = Path(get_placeholder_path(node, name))
        make_directory(path.parent)
        path.touch()
        mount("/dev/null", path, flags=MS_BIND)


def _get_node_names(number: int) -> tuple[str, str]:
    return f"card{number + 1}", f"renderD{_FIRST_RENDER_MINOR + number}"
