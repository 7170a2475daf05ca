"""Chooses a CUDA check that does not disturb a GPU's users, and interprets its result.

The full check creates a context, which takes hundreds of MiB, or the whole GPU in exclusive mode.
The light check only initializes CUDA and queries the device, which uses none of its resources.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stoker.core.devices import GPUDevice
from stoker.core.hardware import COMPUTE_MODE_DEFAULT, CudaCheck, CudaCheckResult, GPUProcess
from stoker.core.mig_geometry import MIGGeometry
from stoker.core.nvml_results import NvmlFunction, get_value
from stoker.core.text import format_list

_MAX_LISTED_USERS = 3


@dataclass(frozen=True)
class GPUUsage:
    """The processes and pods that currently use a GPU."""

    processes: Sequence[GPUProcess] = ()
    pods: Sequence[str] | None = ()
    """The pods that the kubelet allocated it to, as namespace/name. None if that is unknown."""

    def __str__(self) -> str:
        """Omit process IDs, because each short-lived process would cause a status write."""
        pods = (f"pod {name}" for name in self.pods or ())
        programs = (
            f"{process.command} {f'in pod {process.pod_uid}' if process.pod_uid else 'on the host'}"
            for process in self.processes
            if not (process.pod_uid and self.pods)
        )
        users = list(dict.fromkeys((*pods, *programs)))
        hint = (
            " (the kubelet does not respond: check the chart's paths.kubelet)"
            if self.pods is None
            else ""
        )
        return format_list(users, _MAX_LISTED_USERS) or f"an unknown pod{hint}"


def get_compute_processes(device: GPUDevice, usage: GPUUsage) -> list[GPUProcess]:
    """Return the processes in `usage` that run CUDA on `device`.

    CUDA opens every visible GPU, so NVML's context count is consulted too. That count is several
    seconds old, so it is trusted only for an unvalidated GPU in the default compute mode.
    """
    is_shareable = device.info.compute_mode == COMPUTE_MODE_DEFAULT
    if (
        is_shareable
        and not _is_validated(device)
        and get_value(device.nvml_results, NvmlFunction.PROCESSES) == 0
    ):
        return []
    return [process for process in usage.processes if process.computing]


def can_run_kernel(device: GPUDevice, usage: GPUUsage) -> bool:
    """Return whether the full check is safe.

    An allocated pod may create its context at any time.
    """
    mode = device.info.compute_mode
    if get_compute_processes(device, usage):
        return False
    if usage.pods:
        return mode == COMPUTE_MODE_DEFAULT and not _is_validated(device)
    return usage.pods is not None or not (mode and _is_validated(device))


def get_check_uuids(uuid: str, geometry: MIGGeometry | None) -> list[str]:
    """Return the UUIDs to check: the GPU's, or the first compute instance of each GPU instance."""
    if not (geometry and geometry.enabled):
        return [uuid]
    return [instance.parts[0].uuid for instance in geometry.instances if instance.parts]


def interpret_check(device: GPUDevice, usage: GPUUsage, check: CudaCheck) -> CudaCheck:
    """Return the effective result of `check`, given the GPU's `usage`.

    A busy GPU has not failed. Another process's CUDA work validates a GPU, unless an open incident
    requires the check kernel.
    """
    if check.deferred:
        return check
    if check.result is CudaCheckResult.REFUSED:
        is_in_use = usage.pods or any(process.computing for process in usage.processes)
        check = replace(check, result=CudaCheckResult.BUSY if is_in_use else CudaCheckResult.FAILED)
    is_light_pass, incident = check.passed and not check.ran_kernel, device.history.incident
    if (
        device.check
        and _is_validated(device)
        and (is_light_pass or check.result is CudaCheckResult.BUSY)
    ):
        return device.check
    if is_light_pass and (
        (incident and incident.needs_kernel) or not get_compute_processes(device, usage)
    ):
        users = GPUUsage(get_compute_processes(device, usage), usage.pods)
        return CudaCheck(
            CudaCheckResult.BUSY, f"It is checked once it is no longer in use by {users}."
        )
    return check


def _is_validated(device: GPUDevice) -> bool:
    return device.check is not None and device.check.passed
