"""Finds the degradations of a node whose GPUs work."""

from collections.abc import Iterator, Sequence
from typing import Literal

from stoker.core import devices as core_devices
from stoker.core.devices import GPUDevice
from stoker.core.hardware import DiscoverySource, HardwareSnapshot
from stoker.core.nvml_results import (
    EVENT_FUNCTIONS,
    OPTIONAL_FUNCTIONS,
    NvmlCallResult,
    NvmlFunction,
    NvmlOutcome,
    NvmlReport,
)
from stoker.core.reasons import Diagnostic, Reason

XidSource = Literal["NVML", "KernelLog", "None"]

_UNSUPPORTED_OUTCOMES = (NvmlOutcome.NOT_SUPPORTED, NvmlOutcome.MISSING_SYMBOL)
_FIELD_NAMES = {
    "uuid": "UUID",
    "minor": "device node",
    "name": "name",
    "memory_mib": "memory size",
    "compute_capability": "compute capability",
}
_XID_FALLBACK_MESSAGES = {
    True: "Xids are read from the kernel's log.",
    False: "The kernel's log cannot be read either, so Xids are not detected.",
}


def list_degradations(
    hardware: HardwareSnapshot, devices: Sequence[GPUDevice], *, kernel_log: bool = True
) -> list[Diagnostic]:
    """Return the degradations of `devices`, the most severe first."""
    working = [device for device in devices if device.blocker is None]
    diagnostics = core_devices.list_blockers(devices)
    diagnostics += core_devices.group_diagnostics(
        devices, [(device, warning) for device in working for warning in device.warnings]
    )
    if hardware.nvml and hardware.nvml.failure:
        consequence = (
            f"GPUs that pass the CUDA check stay advertised. {_XID_FALLBACK_MESSAGES[kernel_log]}"
        )
        diagnostics.append(
            Diagnostic(Reason.NVMLUnavailable, hardware.nvml.failure).with_detail(consequence)
        )
    missing_data = [
        (device, diagnostic)
        for device in working
        for diagnostic in _find_missing_data(device, hardware, kernel_log)
    ]
    missing_data.sort(key=lambda pair: pair[1].reason is Reason.UnifiedMemory)
    return diagnostics + core_devices.group_diagnostics(devices, missing_data)


def get_failed_calls(
    device: GPUDevice, hardware: HardwareSnapshot
) -> dict[NvmlFunction, NvmlCallResult]:
    """Return the failed NVML calls.

    A failure that identifies no GPU counts for each unlisted GPU.
    """
    report = hardware.nvml or NvmlReport()
    device_results = device.nvml_results or {
        function: result
        for results in report.gpus
        for function, result in results.items()
        if function in (NvmlFunction.HANDLE, NvmlFunction.ADDRESS) and not result.is_success
    }
    results = {**report.system, **device_results}
    return {function: result for function, result in results.items() if not result.is_success}


def get_xid_source(device: GPUDevice, hardware: HardwareSnapshot, *, kernel_log: bool) -> XidSource:
    if NvmlFunction.REGISTER in device.nvml_results and get_failed_calls(
        device, hardware
    ).keys().isdisjoint(EVENT_FUNCTIONS):
        return "NVML"
    return "KernelLog" if kernel_log else "None"


def _find_missing_data(
    device: GPUDevice, hardware: HardwareSnapshot, kernel_log: bool
) -> Iterator[Diagnostic]:
    missing = {
        function: result
        for function, result in get_failed_calls(device, hardware).items()
        if not (function in OPTIONAL_FUNCTIONS and result.outcome in _UNSUPPORTED_OUTCOMES)
    }
    memory = device.get_memory(hardware)
    if memory and memory[1] == "System":
        result = missing.get(NvmlFunction.MEMORY)
        if result and result.outcome is NvmlOutcome.NOT_SUPPORTED:
            del missing[NvmlFunction.MEMORY]
        yield Diagnostic(
            Reason.UnifiedMemory,
            f"NVML reports no memory size for {device.name or 'this GPU'} "
            f"({result.detail if result else 'no response'}), which shares the system's memory. "
            f"GPU pods run as usual, and nvidia.com/gpu.memory is the system's {memory[0]} MiB.",
        )
    if (hardware.nvml and hardware.nvml.failure) or (device.nvml_results and not missing):
        return
    listed = ", ".join(f"{function} ({result.detail})" for function, result in missing.items())
    sentences = [f"NVML calls failed: {listed}." if missing else "NVML does not list the GPU."]
    for source in DiscoverySource:
        field_names = [
            description
            for field, description in _FIELD_NAMES.items()
            if device.info.sources.get(field) is source
        ]
        if field_names:
            sentences.append(f"Taken from {source}: {', '.join(field_names)}.")
    if get_xid_source(device, hardware, kernel_log=kernel_log) != "NVML":
        sentences.append(_XID_FALLBACK_MESSAGES[kernel_log])
    yield Diagnostic(Reason.NVMLPartial, " ".join(sentences))
