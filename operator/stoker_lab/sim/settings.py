"""The back end of `nvidia-smi -c`, `nvidia-smi -pm` and `nvidia-smi compute-policy`.

native/nvidia_smi.c validates the value, and identifies the GPUs by their bus IDs.
"""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from stoker_lab.sim.device_locks import is_persistent
from stoker_lab.sim.host import SimulatedHost
from stoker_lab.sim.machine import ComputeMode, Gpu
from stoker_lab.sim.node import Node

_NO_PERMISSION, _NO_DEVICES = 4, 6
_MODES: dict[str, ComputeMode] = {"0": "Default", "2": "Prohibited", "3": "Exclusive_Process"}
_TIMESLICES = ("Default", "Short", "Medium", "Long")
_DAEMON_TIMEOUT_SECONDS = 10
_TABLE_BORDER = f"+{'-' * 37}+"


def _set_compute_mode(node: Node, gpu: Gpu, value: str) -> tuple[Node, str]:
    mode = _MODES[value]
    is_new = node.get_compute_mode(gpu) != mode
    message = "Set compute mode" if is_new else "Compute mode is already set"
    changed = node.but(compute_modes=node.compute_modes | {gpu.index: mode})
    return changed, f"{message} to {mode.upper()} for GPU {gpu.bus_id}."


def _set_timeslice(node: Node, gpu: Gpu, value: str) -> tuple[Node, str]:
    changed = node.but(timeslices=node.timeslices | {gpu.index: int(value)})
    return changed, f"Set timeslice to {_TIMESLICES[int(value)]} for GPU {gpu.bus_id}."


def _set_persistence_mode(node: Node, gpu: Gpu, value: str) -> tuple[Node, str]:
    enabled = value == "1"
    changed = node.but(persistence_modes=node.persistence_modes | {gpu.index: enabled})
    return changed, f"{'Enabled' if enabled else 'Disabled'} persistence mode for GPU {gpu.bus_id}."


def _wait_until_daemon_closes(node: Node, gpus: Sequence[Gpu]) -> None:
    """The real command is a synchronous call to nvidia-persistenced. The simulated one polls."""
    deadline = time.monotonic() + _DAEMON_TIMEOUT_SECONDS
    while any(is_persistent(node, gpu) for gpu in gpus) and time.monotonic() < deadline:
        time.sleep(0.01)


_SETTERS: dict[str, Callable[[Node, Gpu, str], tuple[Node, str]]] = {
    "compute mode": _set_compute_mode,
    "timeslice": _set_timeslice,
    "persistence mode": _set_persistence_mode,
}


def _print_policies(host: SimulatedHost, gpus: Sequence[Gpu]) -> None:
    timeslices = host.timeslices
    rows = [f"{gpu.index:3}   Timeslice       {_TIMESLICES[timeslices[gpu.index]]}" for gpu in gpus]
    header = [f"| {line:36}|" for line in ("GPU compute policies:", "GPU     Name           Value")]
    print(
        _TABLE_BORDER,
        *header,
        f"|{'=' * 37}|",
        *(f"| {row:36}|" for row in rows),
        _TABLE_BORDER,
        sep="\n",
    )


def run_gpu_setting(directory: Path, arguments: Sequence[str]) -> int:
    """`arguments` are `SETTING VALUE BUS_ID...`. An empty value lists the compute policies."""
    setting, value, *bus_ids = arguments
    if value and not os.access(directory, os.W_OK):
        print(f"Unable to set the {setting} for GPU {bus_ids[0]}: Insufficient Permissions")
        return _NO_PERMISSION
    host = SimulatedHost(directory)
    gpus_by_bus_id = {gpu.bus_id: gpu for gpu in host.gpus}
    if not gpus_by_bus_id.keys() >= set(bus_ids):  # NVML gave nvidia-smi an invalid bus ID.
        print("No devices were found")
        return _NO_DEVICES
    gpus = [gpus_by_bus_id[bus_id] for bus_id in bus_ids]
    if not value:
        _print_policies(host, gpus)
        return 0
    lines = []
    with host.changing() as change:
        for gpu in gpus:
            change.node, line = _SETTERS[setting](change.node, gpu, value)
            lines.append(line)
    if (setting, value) == ("persistence mode", "0"):
        _wait_until_daemon_closes(change.node, gpus)
    print(*lines, "All done.", sep="\n")
    return 0
