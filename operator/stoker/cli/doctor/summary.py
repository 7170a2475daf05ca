"""The summary of the doctor's report: support status, driver recommendation and next steps."""

from collections.abc import Iterator, Sequence

from stoker.cli.doctor.checks import driver, passthrough
from stoker.cli.doctor.checks.result import CheckResult, CheckStatus
from stoker.cli.doctor.inputs import DoctorInput
from stoker.core import architectures
from stoker.core.reasons import Reason

_KERNEL_LOG_HINT = "Look for the cause with `sudo dmesg | grep NVRM`."
# Replacements for remedies that assume a cluster. Empty if a check supplies the remedy.
_REMEDIES = {
    Reason.DriverNotFound: "",
    Reason.DriverUnsuitable: "",
    Reason.DriverLibrariesNotFound: "Install the driver's compute libraries. If they are in an "
    "unusual directory, name it with --search-path here, and in spec.driver.searchPaths.",
    Reason.CUDACheckFailed: f"{_KERNEL_LOG_HINT} If a reboot does not help, reinstall the driver.",
    Reason.CUDACheckInconclusive: "Run this again when the GPU is idle and has free memory. Where "
    "it shares the system's, `sync; echo 3 | sudo tee /proc/sys/vm/drop_caches` frees some.",
    Reason.ResetRequired: "Free the GPU and run `sudo nvidia-smi -r -i` with its address, or "
    "reboot.",
    Reason.NVMLPartial: (
        "Unsupported NVML functions need no fix, though a newer driver may add them."
    ),
    Reason.UnifiedMemory: "Leave the host some memory: pods' limits do not cover CUDA allocations.",
}
_INSTALL_STEP = (
    "Install Stoker in place of any other device plugin, and apply a policy with `spec: {}`."
)
_USAGE_STEPS = (
    "Have pods request `nvidia.com/gpu: 1`. They need no privilege, mounts or runtime class.",
    'If a pod stays Pending with "Insufficient nvidia.com/gpu", run `stoker explain pod/NAME`: '
    "another pod may hold the GPU, or the kubelet may have lost the plugin's stream.",
)


def count_usable_gpus(inputs: DoctorInput) -> int:
    return sum(device.blocker is None for device in inputs.devices)


def describe_support(inputs: DoctorInput) -> str:
    reasons = {diagnostic.reason for diagnostic in inputs.inspection.degradations}
    if not inputs.pci_devices:
        return "There is no NVIDIA GPU here to support."
    if not inputs.devices:
        return "Not while it is reserved for passthrough."
    if not count_usable_gpus(inputs):
        return (
            "Not in its current state. No model is excluded: a GPU is scheduled once it runs CUDA."
        )
    if Reason.UnifiedMemory in reasons:
        return 'Yes, now. A "Not Supported" from NVML refers to the memory size, not the GPU.'
    return "Yes, now. Stoker schedules any GPU that runs CUDA, whatever its model."


def recommend_driver(inputs: DoctorInput) -> str:
    if not inputs.pci_devices:
        return "None."
    requirements = dict.fromkeys(
        architectures.describe_driver_requirement(device.pci.device_id)
        for device in inputs.pci_devices
    )
    sentences = list(filter(None, requirements))
    if count_usable_gpus(inputs) and driver.check_kernel_module(inputs).status is CheckStatus.OK:
        sentences.insert(0, f"Keep this one, {driver.format_driver(inputs.hardware)}.")
    return " ".join(sentences) or "Nothing special is known to be needed: NVIDIA's current one."


def build_next_steps(inputs: DoctorInput, results: Sequence[CheckResult]) -> list[str]:
    return list(dict.fromkeys(filter(None, _iter_steps(inputs, results))))


def _iter_steps(inputs: DoctorInput, results: Sequence[CheckResult]) -> Iterator[str]:
    for result in results:
        if result.status not in (CheckStatus.OK, CheckStatus.NOTE):
            yield from result.steps
    if inputs.inaccessible_nodes:  # Missing permissions may be the only cause.
        return
    if not inputs.devices and passthrough.get_passthrough_gpus(inputs):
        yield (
            "To give a GPU to pods, take it out of the policy's spec.passthrough. If the host has "
            "bound it, take its id out of vfio-pci.ids and pci-stub.ids, on the kernel's command "
            "line and in /etc/modprobe.d, and reboot."
        )
    for diagnostic in inputs.inspection.degradations:
        yield _REMEDIES.get(diagnostic.reason, diagnostic.reason.remedy)
    if count_usable_gpus(inputs):
        yield from _USAGE_STEPS if inputs.system.has_stoker else (_INSTALL_STEP, *_USAGE_STEPS)
