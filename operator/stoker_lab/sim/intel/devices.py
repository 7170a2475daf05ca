"""The current PCI functions and sysfs state of a node's Intel devices."""

from stoker_lab.sim.intel.model import IntelDevice, IntelDeviceState
from stoker_lab.sim.machine import PciDevice
from stoker_lab.sim.node import Node


def list_functions(node: Node) -> list[PciDevice]:
    return [
        build_function(card, vf)
        for card in node.machine.cards
        if not node.faults.is_active("gpu-removed", card.index)
        for vf in (None, *range(get_state(node, card).vfs))
    ]


def build_function(card: IntelDevice, vf: int | None) -> PciDevice:
    """Return virtual function `vf` of `card`, or the physical function if `vf` is None."""
    return PciDevice(
        address=card.address if vf is None else card.get_vf_address(vf),
        vendor=card.vendor,
        device=card.device if vf is None else card.vf_device,
        pci_class=card.pci_class,
        subsystem=card.subsystem,
        numa_node=card.numa_node,
        driver=card.driver if vf is None else card.vf_driver,
        parent=card.parent_directory,
        card=card.index,
        vf=vf,
    )


def get_function_index(node: Node, function: PciDevice) -> int:
    """Return a stable index among all possible functions. Physical functions come first."""
    rank = 0 if function.vf is None else function.vf + 1
    return rank * len(node.machine.cards) + (function.card or 0)


def get_state(node: Node, card: IntelDevice) -> IntelDeviceState:
    return node.cards.get(card.index, IntelDeviceState(vfs=card.boot_vfs))


def with_state(node: Node, card: IntelDevice, **changes: object) -> Node:
    state = get_state(node, card).model_copy(update=changes)
    return node.but(cards=node.cards | {card.index: state})


def has_default_driver(node: Node, card: IntelDevice) -> bool:
    faults = (
        node.faults.is_active(fault, card.index) for fault in ("driver-unbound", "gpu-removed")
    )
    return card.address not in node.rebound and not any(faults)


def is_up(node: Node, card: IntelDevice) -> bool:
    return get_state(node, card).up and not node.faults.is_active("qat-down", card.index)


def reconcile_state(node: Node) -> Node:
    """Reset the settings of unbound devices, and remove the VFs of unbound or stopped devices."""
    for card in node.machine.cards:
        if not has_default_driver(node, card):
            node = with_state(node, card, **IntelDeviceState().model_dump())
        elif not is_up(node, card):
            node = with_state(node, card, vfs=0)
        removed_vfs = {
            card.get_vf_address(vf) for vf in range(get_state(node, card).vfs, card.total_vfs)
        }
        node = node.but(
            rebound={
                address: driver
                for address, driver in node.rebound.items()
                if address not in removed_vfs
            }
        )
    return node
