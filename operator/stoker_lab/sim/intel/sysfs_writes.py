"""Writes to the sysfs attributes of Intel devices. They block and fail as the kernel's do."""

import errno
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stoker_lab.sim import binding, fuse, pci
from stoker_lab.sim.background_process import start_background_process
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.intel.files import get_writable_attributes
from stoker_lab.sim.intel.model import IntelDevice
from stoker_lab.sim.machine import PciDevice
from stoker_lab.sim.node import Node
from stoker_lab.sim.sysfs import ATTRIBUTES_MOUNT, SEPARATOR

_SERVICES_PATTERN = r"dcc|(sym|asym|dc)(;(?!\1$)(sym|asym|dc))?"


def start_server(load_node: Callable[[], Node], begin_change: binding.ChangeFactory) -> bool:
    """Serve the attributes over FUSE. Return False if FUSE is unavailable."""

    def store_attribute(name: str, text: str) -> None:
        with begin_change() as change:
            node = _apply_write(change.node, name.split(SEPARATOR), text.removesuffix("\n"))
            change.node = intel_devices.reconcile_state(node)

    if (fuse_descriptor := fuse.mount_directory(Path(ATTRIBUTES_MOUNT))) is None:
        return False
    start_background_process(
        fuse.AttributeServer(
            fuse_descriptor, partial(_show_attribute, load_node), store_attribute
        ).serve,
        fuse_descriptor,
    )
    os.close(fuse_descriptor)
    with begin_change() as change:
        change.node = change.node.but(live_attributes=True)
    return True


def _make_os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _show_attribute(load_node: Callable[[], Node], name: str) -> str:
    node = load_node()
    match name.split(SEPARATOR):
        case ["devices", address, *path]:
            attribute = "/".join(path)
            return get_writable_attributes(node, _find_card(node, address, attribute))[attribute]
    raise _make_os_error(errno.EACCES)


def _find_card(node: Node, address: str, attribute: str) -> IntelDevice:
    for card in node.machine.cards:
        if card.address == address and attribute in get_writable_attributes(node, card):
            return card
    raise _make_os_error(errno.ENODEV)


def _find_function(node: Node, address: str) -> PciDevice:
    for device, _ in pci.list_functions(node):
        if device.address == address:
            return device
    raise _make_os_error(errno.ENODEV)


def _apply_write(node: Node, path: list[str], text: str) -> Node:
    match path:
        case ["drivers_probe"]:
            return binding.probe_driver(node, _find_function(node, text), None)
        case ["drivers", driver, "bind"]:
            return _bind_driver(node, driver, _find_function(node, text))
        case ["drivers", driver, "unbind"]:
            return _unbind_driver(node, driver, _find_function(node, text))
        case ["devices", address, "sriov_numvfs"]:
            return _set_vf_count(node, _find_card(node, address, "sriov_numvfs"), text)
        case ["devices", address, "qat", "state"]:
            return _set_qat_state(node, _find_card(node, address, "qat/state"), text)
        case ["devices", address, "qat", "cfg_services"]:
            return _set_qat_services(node, _find_card(node, address, "qat/cfg_services"), text)
    raise _make_os_error(errno.ENODEV)


def _bind_driver(node: Node, driver: str, device: PciDevice) -> Node:
    if driver != (binding.read_driver_override(device) or device.driver):
        raise _make_os_error(errno.ENODEV)
    if pci.get_bound_driver(node, device):
        raise _make_os_error(errno.EBUSY)
    node = binding.probe_driver(node, device, None)
    if pci.get_bound_driver(node, device) != driver:
        raise _make_os_error(errno.EINVAL)
    return node


def _unbind_driver(node: Node, driver: str, device: PciDevice) -> Node:
    if pci.get_bound_driver(node, device) != driver:
        raise _make_os_error(errno.ENODEV)
    if binding.is_device_open(node, device, None):  # The real kernel would block.
        raise _make_os_error(errno.EBUSY)
    return binding.unbind_driver(node, device, None)


def _set_vf_count(node: Node, card: IntelDevice, text: str) -> Node:
    if not re.fullmatch("[0-9]{1,5}", text):
        raise _make_os_error(errno.EINVAL)
    vf_count, current_count = int(text), intel_devices.get_state(node, card).vfs
    if vf_count > card.total_vfs:
        raise _make_os_error(errno.ERANGE)
    if vf_count == current_count:
        return node
    if not intel_devices.has_default_driver(node, card):
        raise _make_os_error(errno.ENOENT)
    if vf_count and current_count:
        raise _make_os_error(errno.EBUSY)
    _check_can_start(node, card)
    if vf_count and card.driver == "4xxx":  # 4xxx starts the device, and enables all VFs or none.
        if node.faults.is_active("no-iommu"):
            raise _make_os_error(errno.EINVAL)
        vf_count = card.total_vfs
    return intel_devices.with_state(node, card, vfs=vf_count, up=True)


def _set_qat_state(node: Node, card: IntelDevice, text: str) -> Node:
    if text not in ("up", "down"):
        raise _make_os_error(errno.EINVAL)
    if text == "up":
        _check_can_start(node, card)
    return intel_devices.with_state(node, card, up=text == "up")


def _set_qat_services(node: Node, card: IntelDevice, text: str) -> Node:
    if intel_devices.is_up(node, card) or not re.fullmatch(_SERVICES_PATTERN, text):
        raise _make_os_error(errno.EINVAL)
    return intel_devices.with_state(node, card, services=text)


def _check_can_start(node: Node, card: IntelDevice) -> None:
    if any(node.faults.is_active(fault, card.index) for fault in ("gpu-lost", "qat-down")):
        raise _make_os_error(errno.EIO)
