"""Checks the container runtime's CDI support. It never fails: Stoker also works without CDI."""

from functools import partial

from stoker.cli.doctor.checks.result import NEEDS_ROOT_HINT, CheckResult, CheckStatus
from stoker.cli.doctor.inputs import DoctorInput
from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Reason


def check_runtime(inputs: DoctorInput) -> CheckResult:
    result = partial(CheckResult, name="Runtime, CDI")
    runtimes = [socket.runtime for socket in inputs.sockets if socket.runtime]
    if not runtimes:
        status, summary = _explain_missing_runtime(inputs)
        return result(status=status, summary=summary)
    sentences = list(map(_format_runtime, runtimes))
    if any(runtime.default_is_nvidia for runtime in runtimes):
        summary = " ".join([*sentences, Reason.IsolationGap.meaning])
        return result(
            status=CheckStatus.WARNING, summary=summary, steps=[Reason.IsolationGap.remedy]
        )
    if not all(runtime.cdi_directories for runtime in runtimes):
        summary = " ".join(
            [*sentences, "Pods get plain devices and mounts, which CUDA works with."]
        )
        return result(status=CheckStatus.NOTE, summary=summary, steps=[Reason.PlainMounts.remedy])
    if inputs.cdi_hook_rejection:
        sentences += [inputs.cdi_hook_rejection, "Stoker uses the hook in its image, or none."]
        return result(status=CheckStatus.NOTE, summary=" ".join(sentences))
    if not inputs.has_cdi_hook:
        sentences.append("The host has no nvidia-cdi-hook; Stoker's image brings one.")
    return result(status=CheckStatus.OK, summary=" ".join(sentences))


def _format_runtime(runtime: RuntimeInfo) -> str:
    return f"{runtime.name} {runtime.version} has CDI {'on' if runtime.cdi_directories else 'off'}."


def _explain_missing_runtime(inputs: DoctorInput) -> tuple[CheckStatus, str]:
    if inaccessible := [socket.path for socket in inputs.sockets if not socket.is_accessible]:
        return CheckStatus.UNKNOWN, f"Permission denied for {inaccessible[0]}. {NEEDS_ROOT_HINT}"
    if inputs.sockets:
        return (
            CheckStatus.NOTE,
            f"{inputs.sockets[0].path} does not serve Kubernetes, or is stopped.",
        )
    if not inputs.system.is_root:
        return CheckStatus.UNKNOWN, f"No Kubernetes runtime was found. {NEEDS_ROOT_HINT}"
    return CheckStatus.NOTE, "No Kubernetes runtime is running yet."
