"""Determines which GPUs need a reset, and whether a node requests a reset permit."""

from typing import NamedTuple

from stoker.api.gpunode import GPUNodeStatus, ResetStage
from stoker.api.health import Health
from stoker.core.hardware import GPUInfo
from stoker.core.health_evaluation import HealthResult
from stoker.core.reasons import Reason


class ResetProgress(NamedTuple):
    stage: ResetStage
    detail: str


def list_pending_resets(health: HealthResult, policy: Health) -> list[GPUInfo]:
    if health.fault or not policy.reset.enabled:
        return []
    return [
        device.info
        for device in health.devices
        if device.history.is_reset_pending
        and device.fault
        and device.fault.reason is not Reason.WithdrawnByAdmin
    ]


def is_reset_requested(status: GPUNodeStatus) -> bool:
    return any(
        gpu.reset in (ResetStage.WAITING_FOR_TURN, ResetStage.RUNNING) for gpu in status.gpus
    )
