"""The effects on a node of booting, and of loading or unloading a kernel module."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from stoker_lab.sim import driver_support
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.mig import MIGState, has_persistent_mode
from stoker_lab.sim.node import ModuleLoad, Node, Parameters
from stoker_lab.sim.readings import SensorOverrides

NVIDIA_MODULES = ("nvidia", "nvidia_uvm", "nvidia_modeset", "nvidia_peermem")
NETWORK_OPERATOR_READY = Path("/run/mellanox/drivers/.driver-ready")
HOST_OFED = Path("/usr/src/ofa_kernel")

_DEVICE_PATTERNS = {
    "nvidia": "[0-9]+|ctl",
    "nvidia_uvm": "-uvm|-uvm-tools",
    "nvidia_modeset": "-modeset",
}


class ModuleLoadError(Exception):
    """The kernel's error message, with the lines that it logs."""

    def __init__(self, message: str, log: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.log = log


def boot_node(node: Node) -> Node:
    """Return `node` after a boot. Only a preinstalled driver loads, and only without nouveau."""
    names = ["mlx5_core"] if node.machine.has_mellanox else []
    names += [name for card in node.machine.cards for name in card.modules]
    load = None
    if node.faults.is_active("nouveau"):
        names.append("nouveau")
    elif node.preinstalled:
        names += ["nvidia", "nvidia_modeset", "nvidia_uvm"]
        load = ModuleLoad(driver=node.preinstalled)
    node = node.but(
        system=node.next_system or node.system,
        next_system=None,
        load=load,
        inserted={name: {} for name in names},
        image_libraries=(),
        rebound={},
        cards={},
        live_attributes=False,
        compute_modes={},
        timeslices={},
        persistence_modes={},
        mig=_get_persistent_mig_state(node),
        faults=node.faults.but(uvm_reloaded=False),
        gauges=SensorOverrides(settings=node.gauges.settings),
    )
    return intel_devices.reconcile_state(node)


def with_module(node: Node, name: str, parameters: Parameters | None = None) -> Node:
    if name in node.inserted:
        return node
    return node.but(inserted=node.inserted | {name: parameters or {}})


def without_module(node: Node, name: str) -> Node:
    inserted = {other: parameters for other, parameters in node.inserted.items() if other != name}
    if "nvidia" in inserted:
        return node.but(inserted=inserted)
    mig = _get_persistent_mig_state(node)
    node = node.but(compute_modes={}, timeslices={}, persistence_modes={})
    return node.but(inserted=inserted, load=None, mig=mig)


def insert_nvidia_module(
    node: Node, name: str, load: ModuleLoad, parameters: dict[str, Parameters]
) -> Node:
    """Load the driver module `name`, after its dependency `nvidia`. Raises ModuleLoadError."""
    if not node.load:
        _check_gpus(node, load)
        node = with_module(node, "nvidia", parameters.get("nvidia"))
        node = node.but(load=load, loads=node.loads + 1)
        node = node.but(
            rebound={address: driver for address, driver in node.rebound.items() if driver}
        )
    elif name not in node.modules and node.load.driver.version != load.driver.version:
        raise ModuleLoadError("Invalid argument")
    if name == "nvidia_peermem" and not _has_ofed(node):
        raise ModuleLoadError("Invalid argument")
    if name == "nvidia_uvm":
        major = node.uvm_major if name in node.inserted else node.find_next_uvm_major()
        node = node.but(uvm_major=major, faults=node.faults.but(uvm_reloaded=True))
    return with_module(node, name, parameters.get(name))


def remove_module(node: Node, name: str) -> Node:
    """Unload `name`. Call it on the node, to see the node's processes. Raises ModuleLoadError."""
    if name not in node.modules:
        raise ModuleLoadError("is not currently loaded")
    if users := node.list_dependent_modules(name):
        raise ModuleLoadError(f"is in use by: {' '.join(users)}")
    is_intel_module = any(name in card.modules for card in node.machine.cards)
    if (
        is_intel_module
        or is_module_in_use(name)
        or (name == "vfio_pci" and any(node.rebound.values()))
    ):
        raise ModuleLoadError("is in use")
    # The framebuffer console holds a reference to the module that drives its GPU.
    if name == "nouveau" and any(
        node.faults.is_active("console", gpu.index) for gpu in node.machine.gpus
    ):
        raise ModuleLoadError("is in use")
    if name == "nvidia":  # A fault may have hidden it.
        node = without_module(node, "nvidia_uvm")
    return without_module(node, name)


def is_module_in_use(name: str) -> bool:
    """Whether any process has one of the module's devices open, in any /dev."""
    if name not in _DEVICE_PATTERNS:
        return False
    device = re.compile(rf"(.*/dev)?/nvidia({_DEVICE_PATTERNS[name]})( \(deleted\))?")
    return any(map(device.fullmatch, list_open_files()))


def _get_persistent_mig_state(node: Node) -> dict[int, MIGState]:
    gpus = node.machine.gpus
    return {
        index: mig.with_pending_mode()
        for index, mig in node.mig.items()
        if has_persistent_mode(gpus[index])
    }


def list_open_files() -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError), os.scandir(process / "fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    yield str(Path(descriptor).readlink())


def _check_gpus(node: Node, load: ModuleLoad) -> None:
    gpus = [gpu for gpu in node.machine.gpus if not node.rebound.get(gpu.pci_address)]
    if not gpus:
        raise ModuleLoadError("No such device", ["NVRM: No NVIDIA GPU found."])
    if "nouveau" in node.inserted:
        log = f"NVRM: GPU {gpus[0].pci_address} is already bound to nouveau."
        raise ModuleLoadError("No such device", [log, "NVRM: No NVIDIA devices probed."])
    if errors := [
        error for gpu in gpus if (error := driver_support.check_driver_support(load.driver, gpu))
    ]:
        raise ModuleLoadError("No such device", errors)


def _has_ofed(node: Node) -> bool:
    """The kernel's own InfiniBand modules lack the interface that nvidia-peermem needs."""
    return "mlx5_core" in node.inserted and (NETWORK_OPERATOR_READY.exists() or HOST_OFED.exists())
