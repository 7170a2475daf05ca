"""Checks IOMMU groups and VFIO binding, which only passthrough to virtual machines requires."""

from collections.abc import Iterable
from functools import partial

from stoker.cli.doctor.checks.result import CheckResult, CheckStatus
from stoker.cli.doctor.inputs import DoctorInput
from stoker.core import pci
from stoker.core.pci import PASSTHROUGH_DRIVERS, VFIO_COMPATIBLE_DRIVERS, PciDevice, PciFunction
from stoker.core.reasons import Reason
from stoker.host import remediation

_POLICY_STEP = "On a node of Stoker's, the policy's spec.passthrough binds GPUs, with no reboot."
_MINIKUBE_STEP = "To give minikube the spare GPUs, run `minikube start --driver=kvm2 --kvm-gpu`."


def get_passthrough_gpus(inputs: DoctorInput) -> list[PciDevice]:
    """Return the GPUs that are bound to a passthrough driver."""
    return [device for device in inputs.pci_devices if device.pci.driver in PASSTHROUGH_DRIVERS]


def check_iommu(inputs: DoctorInput) -> CheckResult:
    result, reserved = partial(CheckResult, name="IOMMU, VFIO"), get_passthrough_gpus(inputs)
    bound = "".join(
        f" {device.pci.address} is bound to {device.pci.driver}, so pods cannot have it."
        for device in reserved
    )
    if not all(device.group for device in reserved or inputs.pci_devices):
        return result(
            status=CheckStatus.WARNING if reserved else CheckStatus.NOTE,
            summary=f"Off. Only passthrough to virtual machines needs it.{bound}",
            steps=[remediation.format_iommu_setup(inputs.system)],
        )
    numbers = dict.fromkeys(device.group.number for device in inputs.pci_devices if device.group)
    summary = f"On, with GPUs in group{'s' * (len(numbers) > 1)} {', '.join(numbers)}.{bound}"
    if not reserved:
        return result(status=CheckStatus.OK, summary=f"{summary} None is bound to VFIO.")
    if others := [
        function
        for function in _get_group_members(reserved)
        if function.driver not in VFIO_COMPATIBLE_DRIVERS
    ]:
        bindings = ", ".join(f"{function.driver} holds {function.address}" for function in others)
        summary += f" Nor can a virtual machine, while {bindings} in the same group."
        return result(
            status=CheckStatus.WARNING,
            summary=summary,
            steps=[_format_bind_by_id(inputs, _get_group_members(reserved))],
        )
    return result(status=CheckStatus.NOTE, summary=summary)


def check_spare_gpus(inputs: DoctorInput) -> CheckResult:
    """Check which GPUs minikube's kvm2 driver can use: those whose IOMMU group is unbound."""
    result = partial(CheckResult, name="Spare GPUs", status=CheckStatus.NOTE)
    if not any(gpu.group for gpu in inputs.pci_devices):
        return result(summary="None can go to a virtual machine while the IOMMU is off.")
    sentences, steps, host_gpus = [], [], []
    for device in inputs.pci_devices:
        blocker = pci.check_vfio_support(device) or pci.check_not_in_use(
            inputs.processes.get(device.address, ())
        )
        bound_functions = [
            str(function)
            for function in device.functions
            if function.driver not in VFIO_COMPATIBLE_DRIVERS
        ]
        if blocker:
            sentences.append(
                f"{device.address} is not spare. {blocker.detail or blocker.reason.meaning}"
            )
            steps += [blocker.reason.remedy] * (blocker.reason is Reason.IOMMUGroupShared)
            host_gpus.append(device)
        elif bound_functions or device.pci.driver is None:
            requirement = (
                f"{' and '.join(bound_functions)} must be" if bound_functions else "it must be"
            )
            sentences.append(
                f"{device.address} could be spare: {requirement} bound to pci-stub or vfio-pci."
            )
        else:
            sentences.append(f"{device.address} is spare.")
            steps.append(_MINIKUBE_STEP)
    for device in inputs.pci_devices:
        if device not in host_gpus and device not in get_passthrough_gpus(inputs):
            shares_ids = any(gpu.ids == device.ids for gpu in host_gpus)
            steps += [
                _POLICY_STEP,
                _format_bind_by_address(device)
                if shares_ids
                else _format_bind_by_id(inputs, device.functions[::-1]),
            ]
    return result(summary=" ".join(sentences), steps=list(dict.fromkeys(steps)))


def _format_bind_by_address(device: PciDevice) -> str:
    commands = (
        f"sudo driverctl set-override {function.address} vfio-pci" for function in device.functions
    )
    return (
        f"The host needs another GPU with the ids {device.ids}, so bind this one by its address: "
        f"`{' && '.join(commands)}`."
    )


def _get_group_members(devices: Iterable[PciDevice]) -> list[PciFunction]:
    return list(
        dict.fromkeys(
            function for device in devices if device.group for function in device.group.members
        )
    )


def _format_bind_by_id(inputs: DoctorInput, functions: list[PciFunction]) -> str:
    return remediation.format_vfio_binding(
        inputs.system, list(dict.fromkeys(function.ids for function in functions))
    )
