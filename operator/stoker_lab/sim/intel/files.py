"""The files that xe, i915, habanalabs and 4xxx create in /sys and /dev."""

from pathlib import Path

from stoker_lab.sim import drm, pci
from stoker_lab.sim.file_tree import Device, Link, Tree
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.intel.faults import GAUDI_STATUSES
from stoker_lab.sim.intel.model import DRM_DRIVERS, IntelDevice
from stoker_lab.sim.machine import PciDevice, get_shuffled_minor
from stoker_lab.sim.node import Node
from stoker_lab.sim.sysfs import get_device_directory, render_link, render_live_attribute

_CLASSES = ("drm", "mei", "accel", "infiniband", "infiniband_verbs")
_DEVICE_DIRECTORIES = ("/dev/dri", "/dev/accel", "/dev/infiniband")
# These share one unassigned major, whereas the real ones have one each.
_FIRST_MINORS = {"accel": 0, "accel_controlD": 64, "mei": 128, "uverbs": 192}
_DEFAULT_QAT_SERVICES = ("sym;asym", "dc")


def list_masked_directories(node: Node) -> list[Path]:
    """Return the directories in which the host's devices would appear among the simulated ones."""
    if not node.machine.cards:
        return []
    roots = [card.root_directory for card in node.machine.cards]
    sysfs = map(Path, (*roots, *(f"/sys/class/{name}" for name in _CLASSES)))
    return [*sysfs, *filter(Path.is_dir, map(Path, _DEVICE_DIRECTORIES))]


def render_intel_files(node: Node) -> Tree:
    tree: Tree = {}
    for name, device in drm.list_minors(node).items():
        tree |= _render_drm_files(node, device, name)
    for function in intel_devices.list_functions(node):
        card, directory = node.machine.cards[function.card or 0], get_device_directory(function)
        if function.vf is not None:
            tree |= render_link(f"{directory}/physfn", f"{card.parent_directory}/{card.address}")
            tree |= render_link(
                f"{card.parent_directory}/{card.address}/virtfn{function.vf}", directory
            )
            continue
        for name, text in get_writable_attributes(node, card).items():
            path, attribute_name = f"{directory}/{name}", f"devices/{card.address}/{name}"
            tree |= (
                render_live_attribute(path, attribute_name)
                if node.live_attributes
                else {path: text}
            )
        if card.total_vfs:
            tree[f"{directory}/sriov_totalvfs"] = f"{card.total_vfs}\n"
            tree[f"{directory}/sriov_vf_device"] = f"{card.vf_device:x}\n"
            tree[f"{directory}/sriov_drivers_autoprobe"] = "1\n"
        if pci.get_bound_driver(node, function) == "habanalabs":
            tree |= _render_gaudi_files(node, card, directory)
        if pci.get_bound_driver(node, function) in DRM_DRIVERS:
            tree |= _render_firmware_files(node, card, directory)
    return tree


def get_writable_attributes(node: Node, card: IntelDevice) -> dict[str, str]:
    state = intel_devices.get_state(node, card)
    attributes = {"sriov_numvfs": f"{state.vfs}\n"} if card.total_vfs else {}
    if card.driver == "4xxx" and intel_devices.has_default_driver(node, card):
        attributes["qat/state"] = "up\n" if intel_devices.is_up(node, card) else "down\n"
        attributes["qat/cfg_services"] = (
            f"{state.services or _DEFAULT_QAT_SERVICES[card.index % 2]}\n"
        )
    return attributes


def _render_drm_files(node: Node, device: PciDevice, name: str) -> Tree:
    kind = "card" if name.startswith("card") else "render"
    path, directory = f"/dev/dri/{name}", get_device_directory(device)
    tree = _render_class_files(directory, f"{directory}/drm/{name}", path, drm.NULL_DEVICE)
    tree[path] = (
        Link(drm.get_placeholder_path(node, name)) if node.stand_in_devices else drm.NULL_DEVICE
    )
    return tree | render_link(f"/dev/dri/by-path/pci-{device.address}-{kind}", path)


def _render_firmware_files(node: Node, card: IntelDevice, directory: str) -> Tree:
    """mei0 is reserved for the chipset.

    The auxiliary device's number is the card's bus and slot.
    """
    auxiliary = f"{directory}/{card.driver}.mei-gscfi.{int(card.address.split(':')[1], 16) << 8}"
    tree = _render_device_files(node, auxiliary, "mei", "/dev", "mei", card.index + 1)
    for kind in ("runtime", "boot"):
        if node.faults.is_active(f"survivability-{kind}", card.index):
            tree[f"{directory}/survivability_mode"] = f"Survivability mode type: {kind.title()}\n"
    return tree


def _render_gaudi_files(node: Node, card: IntelDevice, directory: str) -> Tree:
    """As on real boards, the PCI order, the device number and the module ID all differ."""
    count = len(node.machine.cards)
    number = get_shuffled_minor(card.index, count)
    statuses = GAUDI_STATUSES | {"gpu-lost": GAUDI_STATUSES["disabled"]}
    fault_statuses = (
        text for fault, text in statuses.items() if node.faults.is_active(fault, card.index)
    )
    adapter = f"{directory}/infiniband/hbl_{number}"
    tree: Tree = {
        f"{directory}/status": f"{next(fault_statuses, 'Operational')}\n",
        f"{directory}/module_id": f"{card.index ^ 3}\n",
        f"{directory}/pci_addr": f"{card.address}\n",
        f"{directory}/device_type": "GAUDI2\n",
        f"{directory}/infiniband_verbs/uverbs{card.index}/ibdev": f"hbl_{number}\n",
        **render_link(f"{adapter}/device", directory),
        **render_link(f"/sys/class/infiniband/hbl_{number}", adapter),
        **_render_device_files(node, directory, "accel", "/dev/accel", "accel", number),
        **_render_device_files(node, directory, "accel", "/dev/accel", "accel_controlD", number),
    }
    verbs = ("infiniband_verbs", "/dev/infiniband", "uverbs")
    return tree | _render_device_files(node, directory, *verbs, card.index)


def _render_device_files(
    node: Node, parent: str, device_class: str, dev_directory: str, prefix: str, number: int
) -> Tree:
    path = f"{dev_directory}/{prefix}{number}"
    mode = 0o600 if prefix == "mei" else 0o666
    device = Device(node.card_major, _FIRST_MINORS[prefix] + number, mode)
    tree = _render_class_files(parent, f"{parent}/{device_class}/{prefix}{number}", path, device)
    return tree | (render_link(path, "/dev/null") if node.stand_in_devices else {path: device})


def _render_class_files(parent: str, directory: str, path: str, device: Device) -> Tree:
    """`directory` ends with the class and the device name, and `path` is the device node."""
    name = path.removeprefix("/dev/")
    return {
        f"{directory}/dev": f"{device.major}:{device.minor}\n",
        f"{directory}/uevent": f"MAJOR={device.major}\nMINOR={device.minor}\nDEVNAME={name}\n",
        **render_link(f"{directory}/device", parent),
        **render_link("/".join(("/sys/class", *directory.split("/")[-2:])), directory),
    }
