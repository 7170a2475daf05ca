"""The report of `stoker doctor` and its JSON models. The status matches the agent's."""

from collections.abc import Mapping
from enum import StrEnum

from pydantic import Field

from stoker.api.base import Model
from stoker.cli.doctor import checks
from stoker.cli.doctor import summary as doctor_summary
from stoker.cli.doctor.checks.result import CheckResult
from stoker.cli.doctor.inputs import DoctorInput
from stoker.core.devices import GPUDevice
from stoker.core.nvml_results import NvmlOutcome, NvmlReport, NvmlResults
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_count


class OverallStatus(StrEnum):
    READY = "Ready"
    DEGRADED = "Degraded"
    NOT_USABLE = "NotUsable"


class NvmlCallReport(Model):
    """The outcome of one NVML function."""

    outcome: NvmlOutcome
    detail: str | None = None


class ProcessReport(Model):
    pid: int
    command: str
    pod_uid: str | None = None
    computing: bool


class GPUReport(Model):
    address: str
    uuid: str | None = None
    name: str | None = None
    memory_mib: int | None = Field(default=None, alias="memoryMiB")
    memory_source: str | None = None
    compute_capability: str | None = None
    usable: bool
    reason: str
    sources: Mapping[str, str]
    """The source of each property that NVML did not provide."""
    nvml: Mapping[str, NvmlCallReport]
    holders: list[ProcessReport]


class Diagnosis(Model):
    reason: str
    message: str


class DoctorReport(Model):
    verdict: OverallStatus
    reason: str
    summary: str
    distribution: str | None = None
    kernel: str | None = None
    driver_version: str | None = None
    gpus: list[GPUReport]
    nvml: Mapping[str, NvmlCallReport]
    """The outcomes of the functions that are not specific to a GPU."""
    checks: list[CheckResult]
    findings: list[Diagnosis]
    supported: str
    driver: str
    next_steps: list[str]


def build_report(inputs: DoctorInput) -> DoctorReport:
    results, usable_count = checks.run_checks(inputs), doctor_summary.count_usable_gpus(inputs)
    diagnostics = inputs.inspection.degradations if inputs.devices else []
    status = OverallStatus.DEGRADED if diagnostics else OverallStatus.READY
    default_reason = Reason.Schedulable if inputs.devices else Reason.NoGPU
    return DoctorReport(
        verdict=status if usable_count else OverallStatus.NOT_USABLE,
        reason=(diagnostics[0].reason if diagnostics else default_reason).name,
        summary=f"{usable_count} of {format_count(len(inputs.devices), 'GPU')} can run pods."
        if inputs.devices
        else "There is no NVIDIA GPU for pods here.",
        distribution=inputs.system.distribution,
        kernel=inputs.system.kernel,
        driver_version=inputs.hardware.module_version,
        gpus=[_build_gpu_report(inputs, device) for device in inputs.devices],
        nvml=_build_call_reports((inputs.hardware.nvml or NvmlReport()).system),
        checks=results,
        findings=list(map(_build_diagnosis, diagnostics)),
        supported=doctor_summary.describe_support(inputs),
        driver=doctor_summary.recommend_driver(inputs),
        next_steps=doctor_summary.build_next_steps(inputs, results),
    )


def _build_diagnosis(diagnostic: Diagnostic) -> Diagnosis:
    return Diagnosis(
        reason=diagnostic.reason.name, message=diagnostic.detail or diagnostic.reason.meaning
    )


def _build_gpu_report(inputs: DoctorInput, device: GPUDevice) -> GPUReport:
    info, blocker = device.info, device.blocker
    memory, source = device.get_memory(inputs.hardware) or (None, None)
    return GPUReport(
        address=device.address,
        uuid=info.uuid,
        name=info.name,
        memoryMiB=memory,
        memory_source=source,
        compute_capability=".".join(map(str, info.compute_capability or ())) or None,
        usable=blocker is None,
        reason=(blocker.reason if blocker else Reason.Schedulable).name,
        sources=info.sources,
        nvml=_build_call_reports(device.nvml_results),
        holders=[
            ProcessReport.model_validate(process, from_attributes=True)
            for process in inputs.processes.get(device.address, ())
        ],
    )


def _build_call_reports(calls: NvmlResults) -> dict[str, NvmlCallReport]:
    return {
        function: NvmlCallReport(outcome=call.outcome, detail=call.detail or None)
        for function, call in calls.items()
    }
