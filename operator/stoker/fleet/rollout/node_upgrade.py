"""Moves one node from one driver to another. A rollback and a removal use the same steps.

Each step is stored in the GPUNode before it is acted on, and ends on an observable condition, so
the controller or the agent can be killed at any time.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from stoker.api.driver import DriverConfig
from stoker.api.gpunode import Phase
from stoker.api.installer import (
    DriverBuild,
    InstallerProgress,
    InstallerSpec,
    InstallerStep,
    InstallerWarning,
    Wait,
)
from stoker.api.rollout import Rollout
from stoker.core import conditions
from stoker.core.reasons import Reason
from stoker.fleet.desired_node import REMOVAL_TIMEOUT
from stoker.fleet.disruption import waits
from stoker.fleet.rollout import drain, verification
from stoker.fleet.rollout.node import RolloutNode


@dataclass(frozen=True)
class RolloutContext:
    """The rollout state of a node's pool."""

    target: DriverConfig
    attempt: str
    timeout: timedelta
    is_halted: bool
    """Whether no pod may currently be disrupted for the target."""
    rollout: Rollout


def begin_upgrade(
    spec: InstallerSpec, build: DriverBuild | None, now: datetime, **changes: Any
) -> InstallerSpec:
    return _set_step(
        spec, InstallerStep.DRAIN, now, next=build, **{"attempt": None, "failure": None} | changes
    )


def advance_upgrade(
    node: RolloutNode, spec: InstallerSpec, context: RolloutContext, now: datetime
) -> InstallerSpec | None:
    """Return the next spec of a node whose driver change is in progress."""
    if spec.next is None and spec.step != InstallerStep.VERIFY:  # Its removal has been cancelled.
        if spec.step == InstallerStep.DRAIN:
            return _return_to_service(spec, now)
        return spec.model_copy(update={"next": spec.current, "forced": None})
    if spec.step == InstallerStep.VERIFY:
        return _advance_verification(node, spec, context, now)
    is_upgrade = spec.attempt is not None and spec.failure is None
    is_outdated = is_upgrade and spec.next is not None and spec.next.recipe != context.target
    if (
        spec.step == InstallerStep.DRAIN
        and is_upgrade
        and (is_outdated or context.is_halted or not node.is_ready)
    ):
        return _return_to_service(spec, now)
    if spec.step == InstallerStep.DRAIN and _is_driver_loaded_again(node, spec):
        return _return_to_service(spec, now)
    if is_outdated:
        return roll_back(spec, _TARGET_CHANGED_MESSAGE, now)
    if (next_spec := _advance_unload(node, spec, now)) != spec:
        return next_spec
    if not is_upgrade:  # Of the rollbacks, only that of a working canary has a wait.
        return _limit_drain(node, spec, context.rollout, now) if spec.wait else spec
    if verification.is_unload_timed_out(node, spec, context.timeout, now):
        cause = f"The old driver was not unloaded in time. {node.message}"
        return roll_back(spec, cause, now, attempt=context.attempt)
    return _limit_drain(node, spec, context.rollout, now)


def _is_driver_loaded_again(node: RolloutNode, spec: InstallerSpec) -> bool:
    """Return whether `node` loaded `spec.current` before it received the replacement."""
    is_loaded = (
        node.is_status_current and node.platform is not None and node.platform.owner == "Stoker"
    )
    return is_loaded and spec.replaces_unloaded_driver


def _limit_drain(
    node: RolloutNode, spec: InstallerSpec, rollout: Rollout, now: datetime
) -> InstallerSpec:
    """Return the node to service if its drain cannot end, or has timed out."""
    pods = node.gpu_pods
    if (
        spec.step != InstallerStep.DRAIN
        or pods is None
        or not node.is_status_current
        or node.phase != Phase.DRAINING
    ):
        return spec
    blocker = drain.find_upgrade_blocker(node, spec, rollout, now)
    detail = blocker.detail if blocker else node.detail
    drain_seconds = verification.get_step_duration(spec, now).total_seconds()
    wait = waits.update_wait(spec.wait, pods, rollout, drain_seconds, detail, now)
    if wait and wait.timed_out_at:
        return _return_to_service(spec, now, wait=wait, failure=None)
    if waits.find_endless_wait(pods, rollout):
        return _return_to_service(spec, now, failure=None)
    return spec.model_copy(update={"wait": wait or (Wait() if spec.failure else None)})


def cancel_drain(spec: InstallerSpec, now: datetime) -> InstallerSpec:
    """Return to Serve if `spec` is the drain of a rollout. A rollback continues."""
    is_upgrade = spec.attempt is not None and spec.failure is None
    return (
        _return_to_service(spec, now) if is_upgrade and spec.step == InstallerStep.DRAIN else spec
    )


def advance_removal(node: RolloutNode, spec: InstallerSpec, now: datetime) -> InstallerSpec | None:
    """Return the next spec, or None once the driver is unloaded. A removal never evicts a pod."""
    if spec.step in (InstallerStep.SERVE, InstallerStep.VERIFY):
        return begin_upgrade(spec, None, now)
    removal_fields = {
        "next": None,
        "attempt": None,
        "failure": None,
        "forced": node.is_removal_forced or None,
    }
    if (updated := spec.model_copy(update=removal_fields)) != spec:
        return updated
    if node.is_removal_forced and spec.step == InstallerStep.DRAIN:
        return _set_step(spec, InstallerStep.STOP, now)
    if node.is_removal_forced and (
        not node.is_ready or verification.get_step_duration(spec, now) > 2 * REMOVAL_TIMEOUT
    ):
        return None
    return _advance_unload(node, spec, now)


_TARGET_CHANGED_MESSAGE = "The policy now specifies another driver."


def roll_back(spec: InstallerSpec, cause: str, now: datetime, **changes: Any) -> InstallerSpec:
    """Return the spec that restores the node's previous driver in the fewest steps."""
    is_loaded = spec.step in (InstallerStep.VERIFY, InstallerStep.SERVE)
    failed_build = spec.current if is_loaded else spec.next
    fallback_build = (spec.previous if is_loaded else None) or spec.current
    detail = (
        f"Rolled back driver {failed_build and failed_build.recipe.version} to "
        f"{fallback_build.recipe.version}. {cause}"
    )
    failure = InstallerWarning(
        reason=Reason.DriverRolledBack.name, detail=conditions.truncate_message(detail)
    )
    if spec.step == InstallerStep.DRAIN:
        return _return_to_service(spec, now, failure=failure, **changes)
    if not is_loaded:
        return spec.model_copy(update={"next": spec.current, "failure": failure, **changes})
    step = InstallerStep.DRAIN if spec.previous else InstallerStep.SERVE
    return _set_step(spec, step, now, next=spec.previous, failure=failure, **changes)


def _advance_verification(
    node: RolloutNode, spec: InstallerSpec, context: RolloutContext, now: datetime
) -> InstallerSpec:
    if verification.has_passed(node, spec):
        return _return_to_service(spec, now, proved_gpus=spec.proved_gpus or node.working_gpus)
    cause = verification.find_failure(node, spec, context.timeout, now)
    if spec.failure:  # This is already the rollback, so there is no other fallback.
        return _return_to_service(spec, now) if cause else spec
    if spec.current.recipe != context.target:
        return roll_back(spec, _TARGET_CHANGED_MESSAGE, now)
    return roll_back(spec, cause, now, attempt=context.attempt) if cause else spec


def _advance_unload(node: RolloutNode, spec: InstallerSpec, now: datetime) -> InstallerSpec | None:
    progress = node.progress if node.is_status_current else None
    if spec.step == InstallerStep.DRAIN:
        # A driver that crashes its node would do so again at each boot.
        is_released = progress == InstallerProgress.RELEASED or (
            spec.failure is not None and not node.is_ready
        )
        is_idle = node.gpu_pods is not None and not node.gpu_pods
        is_drained = is_idle or spec.replaces_unloaded_driver
        return _set_step(spec, InstallerStep.STOP, now) if is_released and is_drained else spec
    if spec.step == InstallerStep.STOP:
        has_installer = node.has_driver_label or any(
            not pod.is_pull_only for pod in node.installer_pods
        )
        return spec if has_installer else _set_step(spec, InstallerStep.UNLOAD, now)
    if progress != InstallerProgress.UNLOADED:
        return spec
    if spec.next is None:
        return None
    step = InstallerStep.VERIFY if spec.attempt else InstallerStep.SERVE
    previous = spec.current if spec.attempt and not spec.failure else None
    return _set_step(spec, step, now, current=spec.next, next=None, previous=previous)


def _return_to_service(spec: InstallerSpec, now: datetime, **changes: Any) -> InstallerSpec:
    return _set_step(spec, InstallerStep.SERVE, now, next=None, forced=None, **changes)


def _set_step(
    spec: InstallerSpec, step: InstallerStep, now: datetime, **changes: Any
) -> InstallerSpec:
    return spec.model_copy(
        update={
            "step": step.value,
            "since": conditions.format_timestamp(now),
            "wait": None,
            **changes,
        }
    )
