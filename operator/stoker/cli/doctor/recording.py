"""hardware.json: a recording of the hardware's responses, which the lab can replay.

Users post these publicly, so nothing in it identifies a host, a GPU or a process.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from stoker import __version__
from stoker.api.base import Model
from stoker.core.hardware import CudaCheckResult, DiscoverySource, HardwareSnapshot, Inventory
from stoker.core.nvml_results import NvmlFunction, NvmlOutcome, NvmlReport, NvmlResults

if TYPE_CHECKING:
    from stoker.cli.doctor.inputs import DoctorInput
    from stoker.core.pci import PciDevice

_REDACTED_FUNCTIONS = (NvmlFunction.UUID, NvmlFunction.PROCESSES)


class RecordedCall(Model):
    outcome: NvmlOutcome
    value: Any = None
    code: int | None = None


class RecordedNvml(Model):
    installed: bool = True
    system: Mapping[str, RecordedCall] = {}
    gpus: list[Mapping[str, RecordedCall]] = Field(default_factory=list)
    """In NVML index order."""


class RecordedDiscovery(Model):
    """The properties of one GPU, as reported by procfs or CUDA."""

    has_uuid: bool
    name: str | None = None
    minor: int | None = None
    memory_mib: int | None = Field(default=None, alias="memoryMiB")
    compute_capability: tuple[int, int] | None = None
    integrated: bool | None = None


class RecordedGPU(Model):
    address: str
    pci_class: int = Field(ge=0, le=0xFFFF)
    device_id: int = Field(ge=0, le=0xFFFF)
    numa_node: int | None = None
    driver: str | None = Field(default=None, pattern=r"^[\w-]{1,64}$")
    fallen_off: bool = False
    nvml_index: int | None = None
    """None if no NVML device could be matched to this GPU."""
    procfs: RecordedDiscovery | None = None
    cuda: RecordedDiscovery | None = None
    check: CudaCheckResult | None = None
    check_failure: str | None = None


class RecordedDriver(Model):
    module: str
    open_modules: bool | None = None
    libraries: str | None = None
    """The version of the driver libraries, if they were found."""
    cuda_version: tuple[int, int] | None = None
    """As reported by libcuda."""
    uvm_loaded: bool
    device_nodes: list[str]


class Recording(Model):
    kind: Literal["HardwareRecording"] = "HardwareRecording"
    version: Literal[1] = 1
    stoker: str = __version__
    machine: str | None = None
    system_memory_mib: int | None = Field(default=None, alias="systemMemoryMiB")
    driver: RecordedDriver | None = None
    nvml: RecordedNvml | None = None
    gpus: list[RecordedGPU]


def build_recording(inputs: DoctorInput) -> Recording:
    hardware = inputs.hardware
    return Recording(
        machine=hardware.machine,
        systemMemoryMiB=hardware.system_memory_mib,
        driver=_record_driver(hardware),
        nvml=_record_nvml(hardware.nvml) if hardware.nvml else None,
        gpus=[_record_gpu(inputs, device) for device in inputs.pci_devices],
    )


def _record_driver(hardware: HardwareSnapshot) -> RecordedDriver | None:
    if hardware.module_version is None:
        return None
    return RecordedDriver(
        module=hardware.module_version,
        open_modules=hardware.open_modules,
        libraries=hardware.files.version if hardware.files else None,
        cuda_version=hardware.fallback_inventories.get(
            DiscoverySource.CUDA, Inventory()
        ).cuda_version,
        uvm_loaded=hardware.uvm_loaded,
        device_nodes=[path for path in hardware.device_nodes if path.startswith("/dev/nvidia")],
    )


def _record_nvml(report: NvmlReport) -> RecordedNvml:
    return RecordedNvml(
        installed=bool(report.system),
        system=_record_calls(report.system),
        gpus=[_record_calls(calls) for calls in report.gpus],
    )


def _record_calls(calls: NvmlResults) -> dict[str, RecordedCall]:
    return {
        function: RecordedCall(
            outcome=call.outcome,
            value=None if function in _REDACTED_FUNCTIONS else call.value,
            code=call.code,
        )
        for function, call in calls.items()
    }


def _record_gpu(inputs: DoctorInput, pci_device: PciDevice) -> RecordedGPU:
    hardware, address = inputs.hardware, pci_device.pci.address
    device = next((gpu for gpu in inputs.devices if gpu.address == address), None)
    calls, check = (device.nvml_results, device.check) if device else (None, None)
    reports = (hardware.nvml or NvmlReport()).gpus
    return RecordedGPU(
        address=address,
        pci_class=pci_device.pci.pci_class,
        device_id=pci_device.pci.device_id,
        numa_node=pci_device.pci.numa_node,
        driver=pci_device.pci.driver,
        fallen_off=any(gpu.is_off_bus for gpu in hardware.pci if gpu.address == address),
        nvml_index=next((index for index, item in enumerate(reports) if item is calls), None),
        procfs=_record_discovery(hardware, DiscoverySource.PROCFS, address),
        cuda=_record_discovery(hardware, DiscoverySource.CUDA, address),
        check=check.result if check else None,
        # The detail for a busy GPU contains process names.
        check_failure=check.detail if check and check.result is CudaCheckResult.FAILED else None,
    )


def _record_discovery(
    hardware: HardwareSnapshot, source: DiscoverySource, address: str
) -> RecordedDiscovery | None:
    gpus = hardware.fallback_inventories.get(source, Inventory()).gpus
    info = next((gpu for gpu in gpus if gpu.address == address), None)
    if info is None:
        return None
    return RecordedDiscovery(
        has_uuid=info.uuid is not None,
        name=info.name,
        minor=info.minor,
        memoryMiB=info.memory_mib,
        compute_capability=info.compute_capability,
        integrated=info.integrated,
    )
