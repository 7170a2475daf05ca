"""A GPU's health: the recorded state, the effects of faults, and the effect of a reset."""

from stoker_lab.sim.machine import Gpu
from stoker_lab.sim.node import Node
from stoker_lab.sim.xids import FELL_OFF_THE_BUS, RESET_REQUIRED_FAULTS

# The driver's recovery actions, as NVML's field 230 and Xid 154 number them.
NO_ACTION, RESET, REBOOT = 0, 1, 2

_FAULTS_CLEARED_BY_RESET = (*RESET_REQUIRED_FAULTS, "ecc-error", "row-remap-pending")


def get_recovery_action(node: Node, gpu: Gpu) -> int:
    if any(
        node.faults.is_active(fault, gpu.index) for fault in ("gpu-lost", f"xid={FELL_OFF_THE_BUS}")
    ):
        return REBOOT
    if any(node.faults.is_active(fault, gpu.index) for fault in RESET_REQUIRED_FAULTS):
        return gpu.recovery_action or RESET
    return gpu.recovery_action


def get_health_values(node: Node, gpu: Gpu) -> dict[str, int]:
    """Return the GPU's health, under the keys that native/nvml_health.c reads."""

    def has_fault(fault: str) -> bool:
        return node.faults.is_active(fault, gpu.index)

    values = {
        "ecc_errors": gpu.uncorrected_ecc_errors + node.faults.ecc_errors.get(gpu.index, 0),
        "nvlinks": gpu.nvlinks_up + gpu.nvlinks_down,
        "nvlinks_up": max(gpu.nvlinks_up - has_fault("nvlink-down"), 0),
    }
    if rows := gpu.remapped_rows:
        values |= {
            "rows_correctable": rows.correctable,
            "rows_uncorrectable": rows.uncorrectable + has_fault("row-remap-pending"),
            "rows_pending": rows.pending or has_fault("row-remap-pending"),
            "rows_failed": rows.failed or has_fault("row-remap-failed"),
        }
    return values


def reset_gpu(node: Node, index: int) -> Node:
    faults, gpus = node.faults, list(node.machine.gpus)
    for fault in _FAULTS_CLEARED_BY_RESET:
        faults = faults.without_fault(fault, index, len(gpus))
    gpu = gpus[index]
    rows = gpu.remapped_rows
    gpus[index] = gpu.model_copy(
        update={
            "uncorrected_ecc_errors": 0,
            "remapped_rows": rows and rows.model_copy(update={"pending": False}),
            "recovery_action": REBOOT if gpu.recovery_action == REBOOT else NO_ACTION,
        }
    )
    machine = node.machine.model_copy(update={"gpus": tuple(gpus)})
    mig = {
        gpu_index: state.with_pending_mode() if gpu_index == index else state
        for gpu_index, state in node.mig.items()
    }
    return node.model_copy(update={"faults": faults, "machine": machine, "mig": mig})
