"""Commands that change a node's state.

These are `modprobe` and `rmmod`, and the back ends of `nvidia-smi`'s reset and settings, of NVML's
MIG changes and of a driver container. Each is a script on the node that runs `python -m
stoker_lab.sim.commands NAME DIRECTORY ...`. Write access to DIRECTORY counts as root.
"""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from stoker_lab.sim.device_locks import is_reset_blocked
from stoker_lab.sim.health import reset_gpu
from stoker_lab.sim.host import SimulatedHost
from stoker_lab.sim.installer import run_container_step
from stoker_lab.sim.kmod import modprobe, rmmod
from stoker_lab.sim.machine import Gpu
from stoker_lab.sim.mig_changes import run_mig_command
from stoker_lab.sim.node import Node
from stoker_lab.sim.settings import run_gpu_setting

_NO_PERMISSION, _NO_DEVICES, _RESET_FAILED = 4, 6, 255
_IN_USE = "In use by another client"


def run_gpu_reset(directory: Path, bus_ids: Sequence[str]) -> int:
    """Reset all GPUs in `bus_ids`, or none."""
    if not os.access(directory, os.W_OK):
        _print_reset_errors(dict.fromkeys(bus_ids, "Insufficient Permissions"))
        return _NO_PERMISSION
    with SimulatedHost(directory).changing() as change:
        gpus_by_bus_id = {gpu.bus_id: gpu for gpu in change.node.machine.gpus}
        if not gpus_by_bus_id.keys() >= set(bus_ids):  # NVML gave nvidia-smi an invalid bus ID.
            print("No devices were found")
            return _NO_DEVICES
        gpus = {bus_id: gpus_by_bus_id[bus_id] for bus_id in bus_ids}
        errors = {
            name: error for name, gpu in gpus.items() if (error := _check_reset(change.node, gpu))
        }
        if errors:
            _print_reset_errors(errors)
            return _RESET_FAILED
        for gpu in gpus.values():
            change.node = reset_gpu(change.node, gpu.index)
    print(*(f"GPU {bus_id} was successfully reset." for bus_id in gpus), "All done.", sep="\n")
    return 0


def _check_reset(node: Node, gpu: Gpu) -> str | None:
    if is_reset_blocked(node, gpu):
        return _IN_USE
    return "Unknown Error" if node.faults.is_active("reset-fails", gpu.index) else None


def _print_reset_errors(errors: dict[str, str]) -> None:
    print("The following GPUs could not be reset:")
    for bus_id, error in errors.items():
        print(f"  GPU {bus_id}: {error}")
    if count := list(errors.values()).count(_IN_USE):
        subject = "1 device is" if count == 1 else f"{count} devices are"
        print(f"\n{subject} currently being used by one or more other processes.")


_COMMANDS: dict[str, Callable[[Path, Sequence[str]], int]] = {
    "modprobe": modprobe,
    "rmmod": rmmod,
    "gpu-reset": run_gpu_reset,
    "gpu-setting": run_gpu_setting,
    "mig": run_mig_command,
    "container": run_container_step,
}

if __name__ == "__main__":
    sys.exit(_COMMANDS[sys.argv[1]](Path(sys.argv[2]), sys.argv[3:]))
