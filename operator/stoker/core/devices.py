"""GPU devices, and the faults that prevent them from being advertised."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from stoker.api.driver import Driver
from stoker.api.gpunode import GPUState
from stoker.core import architectures, gpu_identity
from stoker.core.gpu_state_machine import HealthHistory
from stoker.core.hardware import (
    COMPUTE_MODE_PROHIBITED,
    CudaCheck,
    CudaCheckResult,
    GPUInfo,
    HardwareSnapshot,
    Inventory,
    PciGPU,
)
from stoker.core.mig_geometry import MIGGeometry
from stoker.core.nvml_results import NvmlReport, NvmlResults, reports_gpu_lost
from stoker.core.reasons import Diagnostic, Reason

_CHECK_REASONS = {
    CudaCheckResult.BUSY: Reason.CUDACheckInconclusive,
    CudaCheckResult.REFUSED: Reason.CUDACheckFailed,
    CudaCheckResult.FABRIC_DOWN: Reason.FabricNotReady,
    CudaCheckResult.FAILED: Reason.CUDACheckFailed,
}
_UNKNOWN_HEALTH_REASONS = (
    Reason.Validating,
    Reason.CUDACheckInconclusive,
    Reason.MIGUnsupported,
    Reason.ComputeProhibited,
    Reason.OtherDriver,
    Reason.DriverNotReady,
)


class AllocatableUnit(NamedTuple):
    """A whole GPU or a static MIG instance that can be allocated to a pod."""

    uuid: str
    profile: str | None = None
    memory_mib: int | None = None
    """Set only for a MIG instance."""


@dataclass(frozen=True)
class GPUDevice:
    """One GPU with its properties, NVML results, CUDA check and health history."""

    info: GPUInfo
    pci: PciGPU | None = None
    nvml_results: NvmlResults = field(default_factory=dict)
    """Empty if NVML does not list the GPU."""
    fault: Diagnostic | None = None
    """A fault that prevents even the CUDA check."""
    check: CudaCheck | None = None
    history: HealthHistory = field(default_factory=HealthHistory)
    warnings: tuple[Diagnostic, ...] = ()
    """Problems that are reported but do not make the GPU unhealthy."""
    geometry: MIGGeometry | None = None
    index_offset: int = 0
    """The number of GPUs at lower PCI addresses that are bound to vfio-pci."""

    @property
    def units(self) -> list[AllocatableUnit]:
        if self.geometry and self.geometry.is_partitioned:
            return [
                AllocatableUnit(
                    compute_instance.uuid,
                    instance.get_profile_name(compute_instance),
                    instance.profile.memory_mib,
                )
                for instance, compute_instance in self.geometry.iter_compute_instances()
            ]
        return [AllocatableUnit(self.info.uuid)] if self.info.uuid else []

    @property
    def address(self) -> str:
        return self.info.address

    @property
    def name(self) -> str | None:
        return self.info.name

    @property
    def blocker(self) -> Diagnostic | None:
        """Why the GPU cannot be advertised. None only if it is validated and has no fault."""
        check, incident = self.check, self.history.incident
        if self.fault:
            return self.fault
        if check and check.passed and self.history.state is GPUState.SERVING:
            return None
        if incident and not check:
            return incident.diagnostic
        if incident and check and check.result is CudaCheckResult.BUSY:
            return Diagnostic(
                Reason.AwaitingCheck, f"Its {incident.reason} has cleared. {check.detail}"
            )
        if check and not check.passed:
            return Diagnostic(_CHECK_REASONS[check.result], check.detail)
        return Diagnostic(Reason.Validating)

    @property
    def healthy(self) -> bool | None:
        """None if the health is unknown."""
        blocker = self.blocker
        return None if blocker and blocker.reason in _UNKNOWN_HEALTH_REASONS else blocker is None

    def get_memory(
        self, hardware: HardwareSnapshot
    ) -> tuple[int, Literal["NVML", "CUDA", "System"]] | None:
        """Return the memory size in MiB and its source."""
        info = self.info
        if info.memory_mib is None:
            return None
        if "memory_mib" not in info.sources:
            return info.memory_mib, "NVML"
        if info.integrated and hardware.system_memory_mib:
            return hardware.system_memory_mib, "System"
        return info.memory_mib, "CUDA"


def find_driver_fault(hardware: HardwareSnapshot, policy: Driver) -> Diagnostic | None:
    """Return the fault that prevents CUDA from working on the whole node."""
    loaded_version, files = hardware.module_version, hardware.files
    if loaded_version is None:
        requirements = dict.fromkeys(
            architectures.describe_driver_requirement(gpu.device_id) for gpu in hardware.pci
        )
        diagnostic = Diagnostic(Reason.DriverNotFound).with_detail(
            " ".join(filter(None, requirements))
        )
        return (
            diagnostic
            if policy.enabled
            else diagnostic.with_detail("spec.driver.enabled is false.")
        )
    if files is None:
        return Diagnostic(
            Reason.DriverLibrariesNotFound,
            f"Kernel module {loaded_version} is loaded, but "
            f"libcuda.so.{loaded_version} was not found.",
        )
    if files.version != loaded_version:
        return Diagnostic(
            Reason.DriverVersionMismatch,
            f"Kernel module {loaded_version} is loaded, but the libraries are {files.version}.",
        )
    if hardware.nvml and hardware.nvml.has_version_mismatch:
        return Diagnostic(Reason.DriverVersionMismatch)
    if not hardware.uvm_loaded:
        diagnostic = Diagnostic(
            Reason.UVMMissing, "The nvidia-uvm module, which CUDA needs, is not loaded."
        )
        return diagnostic.with_detail(hardware.repair_failure)
    return _check_device_node("/dev/nvidia-uvm", hardware, Reason.UVMMissing) or _check_device_node(
        "/dev/nvidiactl", hardware
    )


def _check_device_node(
    path: str, hardware: HardwareSnapshot, reason: Reason = Reason.DeviceNodeMissing
) -> Diagnostic | None:
    if path in hardware.device_nodes:
        return None
    diagnostic = Diagnostic(reason, f"{path}, which CUDA needs, does not exist.")
    return diagnostic.with_detail(hardware.repair_failure)


def check_driver_version(hardware: HardwareSnapshot, policy: Driver) -> Diagnostic | None:
    loaded_version, desired_version = hardware.module_version, policy.version
    if (
        loaded_version is None
        or desired_version is None
        or f"{loaded_version}.".startswith(f"{desired_version}.")
    ):
        return None
    return Diagnostic(
        Reason.DriverVersionUnmet,
        f"spec.driver.version is {desired_version}, but driver {loaded_version} "
        "is loaded. The node keeps using it.",
    )


def build_devices(hardware: HardwareSnapshot, inventory: Inventory) -> list[GPUDevice]:
    """Return each GPU on the bus or in `inventory`, in bus order, with the faults in `hardware`."""
    pci_gpus = {gpu.address: gpu for gpu in hardware.pci}
    infos = {gpu.address: gpu for gpu in inventory.gpus}
    results = gpu_identity.get_results_by_address(hardware, inventory.gpus)
    devices = [
        GPUDevice(
            infos.get(address) or GPUInfo(address),
            pci_gpus.get(address),
            results.get(address, {}),
            index_offset=sum(other < address for other in hardware.vfio_addresses),
        )
        for address in sorted({*pci_gpus, *infos})
    ]
    # NVML does not identify a lost GPU. It can be inferred only if all the others are accounted
    # for.
    reports = (hardware.nvml or NvmlReport()).gpus
    unidentified_lost_count = sum(map(reports_gpu_lost, reports)) - sum(
        map(reports_gpu_lost, results.values())
    )
    unlisted_are_lost = unidentified_lost_count >= sum(
        not gpu.has_other_driver and address not in results for address, gpu in pci_gpus.items()
    )
    devices = [
        replace(address, geometry=hardware.geometries.get(address.info.uuid or ""))
        for address in devices
    ]
    return [
        replace(
            device, fault=_find_device_fault(device, hardware, unlisted_are_lost=unlisted_are_lost)
        )
        for device in devices
    ]


def _find_device_fault(
    device: GPUDevice, hardware: HardwareSnapshot, *, unlisted_are_lost: bool
) -> Diagnostic | None:
    info, pci = device.info, device.pci
    if pci is None:
        detail = "It is not on the PCI bus. If it was removed on purpose, run `stoker restore`."
        return Diagnostic(Reason.GPULost, detail)
    if pci.has_other_driver:
        return Diagnostic(Reason.OtherDriver, f"It is bound to {pci.driver}, not to nvidia.")
    if pci.is_off_bus:
        return Diagnostic(Reason.GPULost, "It does not respond on the PCI bus.")
    if reports_gpu_lost(device.nvml_results) or (unlisted_are_lost and not device.nvml_results):
        return Diagnostic(Reason.GPULost, "The driver cannot reach it.")
    if info.device_node and (missing := _check_device_node(info.device_node, hardware)):
        return missing
    if info.uuid is None or info.device_node is None:
        return _explain_unidentified_gpu(device, pci, hardware)
    if info.compute_mode == COMPUTE_MODE_PROHIBITED:
        return Diagnostic(Reason.ComputeProhibited)
    if info.mig_enabled and not (device.geometry and device.geometry.profiles):
        if failure := hardware.nvml and hardware.nvml.failure:
            detail = f"{failure} The GPU is in MIG mode, and only NVML lists its instances."
            return Diagnostic(Reason.NVMLUnavailable, detail)
        return Diagnostic(Reason.MIGUnsupported, "It is in MIG mode, and NVML lists no profile.")
    return None


def _explain_unidentified_gpu(
    device: GPUDevice, pci: PciGPU, hardware: HardwareSnapshot
) -> Diagnostic:
    """The architecture table is used only to explain a GPU that already does not work."""
    version, failure = hardware.module_version, hardware.nvml and hardware.nvml.failure
    if incompatibility := version and architectures.describe_incompatibility(
        pci.device_id, version, hardware.open_modules
    ):
        return Diagnostic(Reason.DriverUnsuitable, incompatibility)
    if failure or device.nvml_results:
        missing_field = "UUID" if device.info.uuid is None else "device node"
        detail = f"{failure or ''} Neither NVML, procfs nor CUDA gives this GPU's {missing_field}."
        return Diagnostic(Reason.NVMLUnavailable, detail.strip())
    return Diagnostic(Reason.GPULost, "The driver cannot reach it.")


def list_blockers(devices: Sequence[GPUDevice]) -> list[Diagnostic]:
    """Return why any of `devices` cannot be advertised."""
    return group_diagnostics(
        devices, [(device, blocker) for device in devices if (blocker := device.blocker)]
    )


def group_diagnostics(
    devices: Sequence[GPUDevice], diagnostics: Sequence[tuple[GPUDevice, Diagnostic]]
) -> list[Diagnostic]:
    """Merge equal diagnostics. Each names its GPUs, unless it applies to all `devices`."""
    addresses: dict[Diagnostic, list[str]] = {}
    for device, diagnostic in diagnostics:
        addresses.setdefault(diagnostic, []).append(device.address)
    return [
        diagnostic
        if len(group) == len(devices)
        else diagnostic.with_subject(f"GPU {', '.join(group)}")
        for diagnostic, group in addresses.items()
    ]
