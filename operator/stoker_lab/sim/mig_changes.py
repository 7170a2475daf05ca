"""The kernel module's side of the NVML calls that change MIG.

native/mig_request.c runs the `mig` command on the node. Each change returns the node and an
integer.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from stoker_lab.sim.device_locks import is_gpu_open, is_mig_device_open, is_reset_blocked
from stoker_lab.sim.health import reset_gpu
from stoker_lab.sim.host import SimulatedHost
from stoker_lab.sim.machine import Gpu
from stoker_lab.sim.mig import MIGError, MIGState, ReturnCode, has_persistent_mode
from stoker_lab.sim.node import Node


def set_mode(node: Node, gpu: Gpu, mode: int) -> tuple[Node, int]:
    """Return the updated node and the activation status."""
    current, is_enabled = node.get_mig_state(gpu), bool(mode)
    pending = node.with_mig(gpu, current.but(pending=is_enabled))
    if current.enabled == is_enabled:
        return pending, ReturnCode.SUCCESS
    if not has_persistent_mode(gpu):
        if current.instances or is_gpu_open(node, gpu):
            raise MIGError(ReturnCode.IN_USE)
        return node.with_mig(
            gpu, MIGState(enabled=is_enabled, pending=is_enabled)
        ), ReturnCode.SUCCESS
    if is_reset_blocked(node, gpu):
        return pending, ReturnCode.IN_USE
    if node.faults.is_active("reset-fails", gpu.index):
        return pending, ReturnCode.RESET_REQUIRED
    return reset_gpu(pending, gpu.index), ReturnCode.SUCCESS


def create_instance(
    node: Node, gpu: Gpu, parent_serial: int, profile: int, start: int | None = None
) -> tuple[Node, int]:
    """Return the updated node and the new serial. `parent_serial` is 0 for a GPU instance."""
    current, serial = node.get_mig_state(gpu), node.last_mig_serial + 1
    parent = current.get_instance(parent_serial) if parent_serial else None
    changed = current.with_instance(gpu, parent, profile, start, serial)
    return node.with_mig(gpu, changed).but(last_mig_serial=serial), serial


def destroy_instance(node: Node, gpu: Gpu, serial: int) -> tuple[Node, int]:
    current = node.get_mig_state(gpu)
    instance = current.get_instance(serial)
    for gpu_instance, child in current.iter_devices():
        if child == instance and is_mig_device_open(node, gpu, gpu_instance.start + child.start):
            raise MIGError(ReturnCode.IN_USE)
    return node.with_mig(gpu, current.without_instance(instance)), serial


_CHANGES: dict[str, Callable[..., tuple[Node, int]]] = {
    "mode": set_mode,
    "create": create_instance,
    "destroy": destroy_instance,
}


def apply_mig_change(
    directory: Path, name: str, index: int, *arguments: int
) -> tuple[ReturnCode, int]:
    if not os.access(directory, os.W_OK):
        return ReturnCode.NO_PERMISSION, 0
    try:
        with SimulatedHost(directory).changing() as change:
            gpu = change.node.machine.gpus[index]
            change.node, result = _CHANGES[name](change.node, gpu, *arguments)
    except MIGError as error:
        return error.code, 0
    return ReturnCode.SUCCESS, result


def run_mig_command(directory: Path, arguments: Sequence[str]) -> int:
    """Take `CHANGE GPU NUMBER...` as one argument, and print the return code and the result."""
    name, *numbers = arguments[0].split()
    print(*map(int, apply_mig_change(directory, name, *map(int, numbers))))
    return 0
