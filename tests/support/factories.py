"""Factories for the hardware and the state of a node."""

from dataclasses import replace
from datetime import UTC, datetime

from stoker.api.gpunode import AgentInfo, GPUNodeSpec, Phase
from stoker.components.health import degradation
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.core import devices as core_devices
from stoker.core.hardware import CudaCheck, CudaCheckResult, DriverFiles, HardwareSnapshot, PciGPU
from stoker.core.health_evaluation import HealthInput, evaluate_health
from stoker.core.nvml_results import NvmlCallResult, NvmlFunction, NvmlOutcome, NvmlReport
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import FAILED_PHASES
from stoker.node.state import NodeState

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
BOOT_ID = "boot-1"
DRIVER_VERSION = "580.95.05"
AGENT_INFO = AgentInfo(
    pod_uid="pod-1", boot_id=BOOT_ID, started_at="2026-01-01T11:00:00Z", version="0"
)
PASSED_CHECK = CudaCheck(CudaCheckResult.PASSED)
UNSUPPORTED_CALL = NvmlCallResult(NvmlOutcome.NOT_SUPPORTED, detail="Not Supported", code=3)
GPU_LOST_CALL = NvmlCallResult(NvmlOutcome.ERROR, detail="GPU is lost", code=15)


def make_pci_address(index):
    return f"0000:{index:02x}:00.0"


def make_nvml_results(**values):
    """Return NVML results.

    Each keyword is a lower-case function name, with a value or a whole result.
    """
    return {
        NvmlFunction[name.upper()]: value
        if isinstance(value, NvmlCallResult)
        else NvmlCallResult(NvmlOutcome.ANSWERED, value)
        for name, value in values.items()
    }


def make_nvml_gpu(index, **changes):
    """Return the NVML results of one GPU."""
    identity = {"address": make_pci_address(index), "uuid": f"GPU-{index}", "minor": index + 1}
    model = {"name": "Tesla T4", "memory": 15360, "capability": [7, 5], "register": None}
    return make_nvml_results(**identity | model | changes)


def make_hardware(gpus=None, **changes):
    gpus = [make_nvml_gpu(0), make_nvml_gpu(1)] if gpus is None else gpus
    nodes = {
        "/dev/nvidiactl",
        "/dev/nvidia-uvm",
        *(f"/dev/nvidia{n + 1}" for n in range(len(gpus))),
    }
    healthy_hardware = HardwareSnapshot(
        pci=tuple(PciGPU(make_pci_address(index), 0x0302, 0) for index in range(len(gpus))),
        module_version=DRIVER_VERSION,
        uvm_loaded=True,
        device_nodes=dict.fromkeys(nodes, "195:0"),
        files=DriverFiles(
            DRIVER_VERSION, {"libcuda.so.1": f"/usr/lib64/libcuda.so.{DRIVER_VERSION}"}
        ),
        nvml=NvmlReport(make_nvml_results(cuda_version=13000), tuple(gpus)),
        system_memory_mib=122548,
    )
    return replace(healthy_hardware, **changes)


def make_health_result(hardware_snapshot, check=PASSED_CHECK, spec=None, **health_input):
    checks = {f"GPU-{index}": check for index in range(8) if check}
    return evaluate_health(
        HealthInput(hardware_snapshot, checks=checks, **health_input), spec or GPUNodeSpec(), now=0
    )


def make_node_state(phase=Phase.READY, spec=None, **changes):
    """Return a plausible state for a reconcile that ended in `phase`."""
    spec = spec or GPUNodeSpec()
    if phase in (Phase.NO_GPU, Phase.REMOVED):
        return NodeState(spec=spec, blockers=(Diagnostic(Reason[phase.value]),))
    hardware = make_hardware(**changes)
    result = make_health_result(hardware, spec=spec)
    health = HealthSnapshot(hardware, result.inventory, tuple(result.devices))
    state = NodeState(spec=spec, health=health)
    if phase in FAILED_PHASES:
        return replace(state, blockers=tuple(core_devices.list_blockers(health.devices)))
    degradations = degradation.list_degradations(hardware, health.devices)
    return state.with_status(ComponentStatus(degradations=tuple(degradations)))


def replace_devices(state, devices):
    return replace(state, health=replace(state.health, devices=tuple(devices)))
