"""Detect whether a process has a GPU or MIG device open. native/device_locks.c takes the locks."""

from pathlib import Path

from stoker_lab.locks import is_locked
from stoker_lab.sim.driver_files import list_stateful_libraries
from stoker_lab.sim.machine import MAX_GPUS, Gpu
from stoker_lab.sim.node import Node

_SLICES_PER_GPU = 8


def is_gpu_open(node: Node, gpu: Gpu) -> bool:
    return _is_locked(node, gpu.index)


def is_persistent(node: Node, gpu: Gpu) -> bool:
    """Return whether nvidia-persistenced has `gpu` open. native/daemon.c takes that lock."""
    return _is_locked(node, (2 + _SLICES_PER_GPU) * MAX_GPUS + gpu.index)


def is_reset_blocked(node: Node, gpu: Gpu) -> bool:
    return is_gpu_open(node, gpu) or is_persistent(node, gpu)


def is_mig_device_open(node: Node, gpu: Gpu, first_slice: int) -> bool:
    """A MIG device is identified by `first_slice`, its offset within the whole GPU."""
    return _is_locked(node, 2 * MAX_GPUS + gpu.index * _SLICES_PER_GPU + first_slice)


def _is_locked(node: Node, offset: int) -> bool:
    files = (
        Path(file) for libraries in node.libraries for file in list_stateful_libraries(libraries)
    )
    return any(is_locked(file, offset, 1) for file in files)
