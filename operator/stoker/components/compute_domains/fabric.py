"""Determines a node's NVLink clique, and whether the node can run IMEX."""

from collections.abc import Sequence
from typing import NamedTuple

from stoker.core.devices import GPUDevice
from stoker.core.hardware import DriverFiles
from stoker.core.imex import IMEX_CHANNELS
from stoker.core.nvml_results import NvmlFunction, get_value
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list

IMEX_DAEMON, IMEX_CONTROL = "nvidia-imex", "nvidia-imex-ctl"

_MIN_DRIVER_VERSION = (570, 158, 1)
"""The first driver whose IMEX daemon accepts host names."""
_COMPLETED, _STATES = 3, {1: "has not started", 2: "is still in progress"}  # From nvml.h.


class Fabric(NamedTuple):
    clique: str | None = None
    """The last known clique. None on a node without multi-node NVLink."""
    error: Diagnostic | None = None


def get_fabric(devices: Sequence[GPUDevice]) -> Fabric:
    cliques = sorted({device.info.clique for device in devices if device.info.clique})
    errors = (
        f"GPU {device.address}: {message}."
        for device in devices
        if (message := _get_fabric_error(device))
    )
    detail = next(errors, None)
    if not detail and len(cliques) > 1:
        detail = f"The node's GPUs are in different cliques: {format_list(cliques)}."
    error = Diagnostic(Reason.FabricError, detail) if detail else None
    return Fabric(cliques[0] if len(cliques) == 1 else None, error)


def check_imex_support(files: DriverFiles, *, has_channels: bool) -> Diagnostic | None:
    """Return what a node in a clique lacks to run IMEX."""
    if tuple(map(int, files.version.split("."))) < _MIN_DRIVER_VERSION:
        detail = f"IMEX requires driver 570.158.01 or later, and the node has {files.version}."
    elif missing := [
        program for program in (IMEX_DAEMON, IMEX_CONTROL) if program not in files.programs
    ]:
        detail = f"The node has no {missing[0]}. It is in the driver's package nvidia-imex."
    elif not has_channels:
        detail = (
            f"The driver has no {IMEX_CHANNELS} in /proc/devices. Check NVreg_ImexChannelCount."
        )
    else:
        return None
    return Diagnostic(Reason.DomainsUnavailable, detail)


def _get_fabric_error(device: GPUDevice) -> str | None:
    """Return None for an unresponsive GPU, which the health evaluation reports."""
    if device.info.fabric_ready is not False:
        return None
    fabric_info = get_value(device.nvml_results, NvmlFunction.FABRIC) or {}
    if fabric_info.get("state") == _COMPLETED:
        return (
            "its registration with the NVLink fabric failed with NVML error "
            f"{fabric_info['status']}"
        )
    state = _STATES.get(fabric_info.get("state", 0), "is not complete")
    return f"its registration with the NVLink fabric {state}"
