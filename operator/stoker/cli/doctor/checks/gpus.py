"""Checks the GPUs through the PCI bus, NVML, CUDA, the kernel log and the process list."""

from functools import partial

from stoker.api.health import Xids
from stoker.cli.doctor.checks.result import NEEDS_ROOT_HINT, CheckResult, CheckStatus
from stoker.cli.doctor.inputs import DoctorInput
from stoker.core import xids
from stoker.core.hardware import CudaCheckResult, GPUProcess
from stoker.core.nvml_results import NvmlFunction, NvmlOutcome
from stoker.core.reasons import Reason
from stoker.core.text import format_count, format_list

_MAX_PROCESSES = 4
_BENIGN_OUTCOMES = (NvmlOutcome.ANSWERED, NvmlOutcome.NOT_SUPPORTED, NvmlOutcome.MISSING_SYMBOL)
_OUTCOME_LABELS = {
    NvmlOutcome.HANG: "Hangs",
    NvmlOutcome.CRASH: "Crashes",
    NvmlOutcome.ERROR: "Fails",
    NvmlOutcome.NONSENSE: "Invalid values",
    NvmlOutcome.NO_PERMISSION: "No permission",
    NvmlOutcome.MISSING_SYMBOL: "Not in this driver",
    NvmlOutcome.NOT_SUPPORTED: "Not supported",
}


def check_pci_bus(inputs: DoctorInput) -> CheckResult:
    result = partial(CheckResult, name="PCI bus")
    if not inputs.pci_devices:
        summary, step = _explain_missing_gpu(inputs)
        return result(status=CheckStatus.FAILED, summary=summary, steps=[step])
    models = dict.fromkeys(f"10de:{device.pci.device_id:04x}" for device in inputs.pci_devices)
    summary = f"{format_count(len(inputs.pci_devices), 'NVIDIA GPU')} ({', '.join(models)})."
    if lost := [gpu.address for gpu in inputs.hardware.pci if gpu.is_off_bus]:
        return result(
            status=CheckStatus.FAILED, summary=f"{summary} Fallen off the bus: {', '.join(lost)}."
        )
    return result(status=CheckStatus.OK, summary=summary)


def _explain_missing_gpu(inputs: DoctorInput) -> tuple[str, str]:
    if "microsoft" in (inputs.system.kernel or "").lower():
        return "WSL does not put GPUs on it.", "Use a Linux host: Stoker does not support WSL."
    if inputs.system.is_tegra:
        return "A Jetson's GPU is not on it.", "Use NVIDIA's device plugin on this machine."
    if not inputs.is_pci_visible:
        return (
            "/sys/bus/pci shows no devices at all.",
            "Run this on the host itself, or give --root the host's / with its /sys mounted.",
        )
    return (
        "No NVIDIA GPU.",
        (
            "If one is installed, check its slot and power, or that it is passed through to "
            "this virtual machine: `lspci -d 10de:` must list it."
        ),
    )


def check_nvml(inputs: DoctorInput) -> CheckResult:
    result, report = partial(CheckResult, name="NVML"), inputs.hardware.nvml
    if report is None:
        return result(
            status=CheckStatus.UNKNOWN, summary="Not queried, because there is no working driver."
        )
    if report.failure:
        return result(status=CheckStatus.WARNING, summary=report.failure)
    calls = [pair for results in (report.system, *report.gpus) for pair in results.items()]
    called = {function for function, _ in calls}
    failed = {function for function, call in calls if not call.is_success}
    sentences = [f"{len(called - failed)} of {len(called)} functions succeed."]
    for outcome, label in _OUTCOME_LABELS.items():
        functions = dict.fromkeys(function for function, call in calls if call.outcome is outcome)
        if functions:
            sentences.append(f"{label}: {', '.join(map(_abbreviate_function, functions))}.")
    reasons = {diagnostic.reason for diagnostic in inputs.inspection.degradations}
    status = CheckStatus.NOTE if Reason.UnifiedMemory in reasons else CheckStatus.OK
    if Reason.NVMLPartial in reasons or any(
        call.outcome not in _BENIGN_OUTCOMES for _, call in calls
    ):
        status = CheckStatus.WARNING
    return result(status=status, summary=" ".join(sentences))


def _abbreviate_function(function: NvmlFunction) -> str:
    return function.removeprefix("nvml").removeprefix("Device").removeprefix("Get")


def check_cuda(inputs: DoctorInput) -> CheckResult:
    result = partial(CheckResult, name="CUDA")
    if inputs.inaccessible_nodes:
        return result(
            status=CheckStatus.UNKNOWN,
            summary=f"Permission denied for {', '.join(inputs.inaccessible_nodes)}.",
            steps=["Run this again with sudo. This result applies only to your user."],
        )
    checks = [device.check for device in inputs.devices if device.check]
    if not checks:
        return result(
            status=CheckStatus.UNKNOWN, summary=("Not run: no GPU passed the earlier checks.")
        )
    ran_count = sum(check.passed and check.ran_kernel for check in checks)
    deferred_count = sum(check.deferred for check in checks)
    busy_count = sum(check.passed for check in checks) - ran_count - deferred_count
    summary = f"The check kernel ran on {ran_count} of {format_count(len(inputs.devices), 'GPU')}."
    if busy_count:
        summary += f" Another program runs CUDA on {busy_count} more, and was not disturbed."
    if deferred_count:
        summary += f" In MIG mode with no instance to run it on: {deferred_count}."
    failures = {check.result for check in checks if not check.passed}
    if failures == {CudaCheckResult.BUSY}:
        return result(
            status=CheckStatus.UNKNOWN, summary=(f"{summary} A busy or full GPU is not a fault.")
        )
    return result(status=CheckStatus.FAILED if failures else CheckStatus.OK, summary=summary)


def check_kernel_log(inputs: DoctorInput) -> CheckResult:
    """Report logged Xids. They may be long resolved, so they do not affect the status."""
    result = partial(CheckResult, name="Kernel log")
    if inputs.xids is None:
        hint = "" if inputs.system.is_root else f" {NEEDS_ROOT_HINT}"
        return result(status=CheckStatus.UNKNOWN, summary=f"Not readable.{hint}")
    if not inputs.xids:
        return result(status=CheckStatus.OK, summary="No Xids.")
    codes: dict[str, set[int]] = {}
    for xid in inputs.xids:
        codes.setdefault(xid.gpu, set()).add(xid.code)
    listed = "; ".join(f"{', '.join(map(str, sorted(codes[gpu])))} on {gpu}" for gpu in codes)
    if all(xids.classify_xid(xid, Xids()) is xids.XidAction.IGNORE for xid in inputs.xids):
        return result(status=CheckStatus.NOTE, summary=f"Xid {listed}: no fault of the GPU.")
    return result(
        status=CheckStatus.WARNING,
        summary=f"Xid {listed}.",
        steps=["See when the Xids came, with `sudo dmesg -T | grep NVRM`."],
    )


def check_processes(inputs: DoctorInput) -> CheckResult:
    result = partial(CheckResult, name="In use")
    sentences = []
    for address, processes in inputs.processes.items():
        users = [
            _format_process(process)
            for process in sorted(processes, key=lambda entry: not entry.computing)
        ]
        if users:
            sentences.append(f"{address} by {format_list(users, _MAX_PROCESSES)}.")
    status = CheckStatus.NOTE if sentences else CheckStatus.OK
    if not inputs.system.is_root:
        status = CheckStatus.NOTE if sentences else CheckStatus.UNKNOWN
        sentences.append(f"Other users' processes are hidden. {NEEDS_ROOT_HINT}")
    return result(status=status, summary=" ".join(sentences) or "By no process.")


def _format_process(process: GPUProcess) -> str:
    return str(process) if process.computing else f"{process} without CUDA"
