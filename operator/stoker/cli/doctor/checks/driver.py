"""Checks the driver's kernel modules, and common reasons that they fail to load."""

from functools import partial

from stoker.cli.doctor.checks.result import CheckResult, CheckStatus
from stoker.cli.doctor.inputs import DoctorInput
from stoker.core import architectures
from stoker.core.hardware import COMMUNITY_DRIVERS, HardwareSnapshot
from stoker.core.reasons import Reason
from stoker.host import remediation

_MODULE_TYPES = {True: "open", False: "proprietary", None: "unknown"}


def format_driver(hardware: HardwareSnapshot) -> str:
    return f"{hardware.module_version} with {_MODULE_TYPES[hardware.open_modules]} kernel modules"


def _is_driver_missing(inputs: DoctorInput) -> bool:
    """Return whether a GPU needs a driver and none is loaded. Passthrough GPUs need none."""
    return bool(inputs.hardware.pci) and inputs.hardware.module_version is None


def _is_driver_installed(inputs: DoctorInput) -> bool:
    return inputs.system.kernel in inputs.system.kernels_with_driver


def _get_install_step(inputs: DoctorInput) -> str:
    candidates = (architectures.get_architecture(gpu.device_id) for gpu in inputs.hardware.pci)
    return remediation.format_driver_install(
        inputs.system, [architecture for architecture in candidates if architecture]
    )


def check_nouveau(inputs: DoctorInput) -> CheckResult:
    result = partial(CheckResult, name="nouveau")
    bound = [device.pci for device in inputs.pci_devices if device.pci.driver in COMMUNITY_DRIVERS]
    loaded = inputs.system.community_modules
    if bound:
        return result(
            status=CheckStatus.FAILED,
            summary=f"{bound[0].driver} drives {', '.join(gpu.address for gpu in bound)}, "
            "which keeps NVIDIA's driver off.",
            steps=[
                remediation.format_module_blacklist(inputs.system, name)
                for name in loaded or ["nouveau"]
            ],
        )
    summary = f"{loaded[0]} is loaded, but drives no GPU." if loaded else "Not loaded."
    return result(status=CheckStatus.OK, summary=summary)


def check_kernel_headers(inputs: DoctorInput) -> CheckResult:
    result, system = partial(CheckResult, name="Kernel headers"), inputs.system
    if system.has_kernel_headers is None:
        return result(status=CheckStatus.UNKNOWN, summary="The kernel's release cannot be read.")
    if system.has_kernel_headers:
        return result(status=CheckStatus.OK, summary=f"Installed for {system.kernel}.")
    is_required = _is_driver_missing(inputs) and not _is_driver_installed(inputs)
    return result(
        status=CheckStatus.WARNING if is_required else CheckStatus.NOTE,
        summary=f"None for {system.kernel}. Only building a driver needs them.",
        steps=[remediation.format_headers_install(system)],
    )


def check_kernel_module(inputs: DoctorInput) -> CheckResult:
    result, hardware = partial(CheckResult, name="Driver"), inputs.hardware
    if _is_driver_missing(inputs):
        summary, step = _explain_unloaded_driver(inputs)
        return result(status=CheckStatus.FAILED, summary=summary, steps=[step])
    if hardware.module_version is None:
        return result(status=CheckStatus.NOTE, summary="Not loaded, and no GPU is left for it.")
    # The architecture table may be outdated, so apply it only to GPUs that fail.
    problems = dict.fromkeys(
        architectures.describe_incompatibility(
            device.pci.device_id, hardware.module_version, hardware.open_modules
        )
        for device in inputs.devices
        if device.pci and device.blocker and device.blocker.reason is not Reason.MIGUnsupported
    )
    if summary := " ".join(filter(None, problems)):
        return result(status=CheckStatus.FAILED, summary=summary, steps=[_get_install_step(inputs)])
    if fault := inputs.inspection.fault:
        return result(
            status=CheckStatus.FAILED, summary=f"{format_driver(hardware)}: {fault.reason.name}."
        )
    return result(status=CheckStatus.OK, summary=f"{format_driver(hardware)}.")


def _explain_unloaded_driver(inputs: DoctorInput) -> tuple[str, str]:
    system = inputs.system
    if _is_driver_installed(inputs):
        return (
            "Installed, but not loaded.",
            (
                "Run `sudo modprobe nvidia`. If that fails, `sudo dmesg | grep NVRM` shows "
                "the cause."
            ),
        )
    if system.kernel and system.kernels_with_driver:
        return (
            f"Built for {system.kernels_with_driver[-1]}, but the kernel is {system.kernel}.",
            "Build it for this kernel with `sudo dkms autoinstall`, or update the package that "
            "holds its modules. Then run `sudo modprobe nvidia`.",
        )
    return "Not installed.", _get_install_step(inputs)


def check_secure_boot(inputs: DoctorInput) -> CheckResult:
    result, enabled = partial(CheckResult, name="Secure Boot"), inputs.system.secure_boot
    if enabled is None:
        return result(
            status=CheckStatus.UNKNOWN, summary="The firmware's setting cannot be read here."
        )
    if not enabled:
        return result(status=CheckStatus.OK, summary="Off.")
    if not _is_driver_missing(inputs):
        return result(status=CheckStatus.OK, summary="On, and does not block the driver.")
    return result(
        status=CheckStatus.WARNING,
        summary="On, so the kernel loads only signed modules.",
        steps=[remediation.format_key_enrollment(inputs.system)],
    )
