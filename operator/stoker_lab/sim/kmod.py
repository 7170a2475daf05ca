"""Simulated `modprobe` and `rmmod`. They never reach the real kernel or create a device node."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stoker_lab.sim import driver_support, kernel_log, modules
from stoker_lab.sim.host import SimulatedHost
from stoker_lab.sim.modules import NVIDIA_MODULES, ModuleLoadError
from stoker_lab.sim.node import ModuleLoad, Node, Parameters

_IN_TREE_MODULES = ("mlx5_core", "ib_umad", "vfio_pci")
_MISSING_MODULE_FAULTS = {"nvidia_uvm": "no-uvm", "ib_umad": "no-ib-umad", "vfio_pci": "no-vfio"}


@dataclass(frozen=True)
class ModuleDirectory:
    """The driver's modules in one /lib/modules: the node's, or a driver container's."""

    load: ModuleLoad
    parameters: dict[str, Parameters] = field(default_factory=dict)
    signed: bool = True
    # Built without OFED's headers, nvidia-peermem is a stub.
    has_peermem: bool = True


def find_preinstalled_modules(node: Node) -> ModuleDirectory | None:
    return ModuleDirectory(ModuleLoad(driver=node.preinstalled)) if node.preinstalled else None


def modprobe(
    directory: Path,
    arguments: Sequence[str],
    find_modules: Callable[[Node], ModuleDirectory | None] = find_preinstalled_modules,
) -> int:
    operands = [argument for argument in arguments if argument not in ("-q", "--quiet", "--")]
    if operands[:1] == ["-r"]:
        return rmmod(directory, operands[1:])
    is_all = operands[:1] == ["-a"]
    if not operands[is_all:] or any(operand.startswith("-") for operand in operands[is_all:]):
        return print_error("modprobe: this simulated modprobe takes only [-q] [-a | -r] MODULE...")
    names = operands[1:] if is_all else operands[:1]
    if not os.access(directory, os.W_OK):
        return print_error(_format_insert_error(names[0], "Operation not permitted"))
    status = 0
    with SimulatedHost(directory).changing() as change:
        for name in names:
            change.node, error = insert_module(change.node, name, find_modules(change.node))
            status |= print_error(error) if error else 0
    return status


def rmmod(directory: Path, names: Sequence[str]) -> int:
    """Remove the modules `names`, continuing after a failure."""
    if not names or any(name.startswith("-") for name in names):
        return print_error("rmmod: this simulated rmmod takes only MODULE...")
    if not os.access(directory, os.W_OK):
        return print_error(f"rmmod: ERROR: could not remove '{names[0]}': Operation not permitted")
    status = 0
    with SimulatedHost(directory).changing() as change:
        for module in map(_normalize_module_name, names):
            try:
                change.node = modules.remove_module(change.node, module)
            except ModuleLoadError as error:
                status = print_error(f"rmmod: ERROR: Module {module} {error}")
    return status


def insert_module(
    node: Node, name: str, directory: ModuleDirectory | None
) -> tuple[Node, str | None]:
    """Return the updated node, and modprobe's error message if it failed."""
    module = _normalize_module_name(name)
    if not node.faults.is_active(_MISSING_MODULE_FAULTS.get(module, "")):
        if module in _IN_TREE_MODULES or any(module in card.modules for card in node.machine.cards):
            return modules.with_module(node, module), None
        if directory and module in NVIDIA_MODULES:
            try:
                return _insert_nvidia_module(node, module, directory), None
            except ModuleLoadError as error:
                kernel_log.append_messages(Path("/"), error.log)
                return node, _format_insert_error(module, str(error))
    search_path = f"/lib/modules/{node.system.kernel}"
    return node, f"modprobe: FATAL: Module {name} not found in directory {search_path}"


def print_error(message: str) -> int:
    print(message, file=sys.stderr)
    return 1


def _insert_nvidia_module(node: Node, module: str, directory: ModuleDirectory) -> Node:
    if module not in node.modules and node.faults.is_active("secure-boot") and not directory.signed:
        raise ModuleLoadError(
            "Key was rejected by service", ["Loading of unsigned module is rejected"]
        )
    if module == "nvidia_peermem" and not directory.has_peermem:
        raise ModuleLoadError("Invalid argument")
    updated = modules.insert_nvidia_module(node, module, directory.load, directory.parameters)
    if not node.load:
        failures = (
            driver_support.check_gpu_init(directory.load.driver, gpu) for gpu in node.machine.gpus
        )
        kernel_log.append_messages(Path("/"), list(filter(None, failures)))
    return updated


def _format_insert_error(name: str, reason: str) -> str:
    return f"modprobe: ERROR: could not insert '{_normalize_module_name(name)}': {reason}"


def _normalize_module_name(name: str) -> str:
    return name.replace("-", "_")
