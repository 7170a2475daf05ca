"""Migrates one node from NVIDIA's stack to Stoker, or back.

The progress is stored on the Node, and each step ends on an observable condition, so `stoker adopt`
can be interrupted at any point and resumed from any machine.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, Self

from pydantic import AwareDatetime, Field, ValidationError

from stoker.api import names
from stoker.api.adoption import AdoptionPreview, ComponentRole
from stoker.api.base import Condition, ConditionType, Model, Object
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.installer import Wait
from stoker.api.rollout import Rollout
from stoker.components.adoption import conflicts
from stoker.components.adoption import preview as adoption_preview
from stoker.components.adoption.conflicts import DEPLOY_PREFIX, OPERANDS_LABEL
from stoker.core.effective_policy import is_ignored
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import ADVERTISING_PHASES, FAILED_PHASES, SCHEDULABLE_PHASES
from stoker.core.text import format_list
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet.disruption import waits
from stoker.fleet.disruption.budget import find_schedule_blocker
from stoker.fleet.rollout import drain

Direction = Literal["Adopt", "GiveBack"]
_NO_SPEC = GPUNodeSpec()
# A pod with a claim stays Terminating once any of these has removed the driver that unprepares it.
_DRA_DEPLOY_LABELS = (OPERANDS_LABEL, f"{DEPLOY_PREFIX}dra-driver", f"{DEPLOY_PREFIX}driver")
_ROLLBACK_DRAIN_REASON = "A pod that has a GPU from Stoker cannot restart once Stoker is removed."
_NO_HANDLER_REASONS = (Reason.NvidiaRuntimeUnavailable.name, Reason.RuntimeChangeFailed.name)


class NodeMigration(Model):
    """A migration in progress, stored in the stoker.dev/handover annotation."""

    direction: Direction
    since: AwareDatetime
    """The time of its last step."""
    uncordon: bool
    """False if an admin had cordoned the node."""
    drain: bool
    awaits_gpus: bool = False
    """Whether NVIDIA's device plugin is expected to advertise GPUs again."""
    wait: Wait | None = None


class RollbackState(Model):
    """The state that `stoker adopt --undo` restores, stored in a Node annotation."""

    labels: dict[str, str | None]
    """NVIDIA's deploy labels before the migration."""
    allocatable: dict[str, int] = Field(alias="offered")
    """The allocatable counts of NVIDIA's device plugin before the migration."""


@dataclass(frozen=True, slots=True)
class MigratingNode:
    node: NodeView
    is_cordoned: bool = False
    migration: NodeMigration | None = None
    rollback_state: RollbackState | None = None
    gpu_node: GPUNodeView | None = None

    @classmethod
    def from_object(cls, node: Object) -> Self:
        """`gpu_node` is not set."""
        annotations = node["metadata"].get("annotations", {})
        return cls(
            NodeView.from_object(node),
            bool(node.get("spec", {}).get("unschedulable")),
            _parse_annotation(NodeMigration, annotations.get(names.HANDOVER_ANNOTATION)),
            _parse_annotation(RollbackState, annotations.get(names.ADOPTED_ANNOTATION)),
        )

    @property
    def status(self) -> GPUNodeStatus:
        return self.gpu_node.status if self.gpu_node else GPUNodeStatus()

    @property
    def has_conflict(self) -> bool:
        """Whether another stack manages its GPUs. False if it is known to have none."""
        status, declared = (
            self.status,
            conflicts.filter_conflicts(self._spec, self._spec.rivals or ()),
        )
        may_have_gpus = status.gpus or status.passthrough or not status.agent
        return bool(self._conflict_roles or (declared and may_have_gpus))

    @property
    def has_claims(self) -> bool:
        """Whether its pods may have GPUs through DRA."""
        dra_roles = self._conflict_roles & {
            ComponentRole.DRA_DRIVER,
            ComponentRole.CHANNEL_DRIVER,
            ComponentRole.WORKLOAD,
        }
        return bool(self._prepares_claims or dra_roles)

    def is_gpu_resource(self, resource: str) -> bool:
        """A passthrough GPU's resource is named after its model."""
        uses_passthrough = ComponentRole.VM_STACK in self._conflict_roles or bool(
            self.status.bound_passthrough_gpus
        )
        return (
            resource.startswith("nvidia.com/")
            if uses_passthrough
            else names.is_gpu_resource(resource)
        )

    @property
    def is_paused(self) -> bool:
        """Whether NVIDIA's operator is currently changing the node."""
        labels = self.node.labels
        return any(
            _is_deploy_label(key) and value.startswith("paused") for key, value in labels.items()
        )

    @property
    def opt_out_labels(self) -> dict[str, str]:
        """The labels still to set.

        NVIDIA's operator removes the others itself, if it is running.
        """
        labels = self.node.labels
        enabled = (
            key for key, value in labels.items() if value == "true" or value.startswith("paused")
        )
        desired = dict.fromkeys(
            [OPERANDS_LABEL, *(key for key in enabled if _is_deploy_label(key))], "false"
        )
        return {key: value for key, value in desired.items() if labels.get(key) != value}

    @property
    def opt_in_labels(self) -> dict[str, str | None]:
        """The labels to restore.

        Anyone can edit the annotation, so only deploy labels are accepted.
        """
        saved = self.rollback_state.labels if self.rollback_state else {}
        return {key: value for key, value in saved.items() if _is_deploy_label(key)}

    def preview_labels(self, changes: Mapping[str, str | None]) -> NodeView:
        labels = {**self.node.labels, **changes}
        return replace(
            self.node, labels={key: value for key, value in labels.items() if value is not None}
        )

    def get_drain_reason(self, direction: Direction) -> str | None:
        status = self.status
        if direction == "Adopt" and status.observation:
            return status.observation.drain
        if direction == "Adopt":  # Stoker manages it, possibly with NVIDIA's driver container.
            return (
                adoption_preview.DRAIN_REASONS[ComponentRole.DRIVER]
                if self.uses_nvidia_driver_container
                else None
            )
        is_served = self.gpu_node is not None and not status.observation
        return _ROLLBACK_DRAIN_REASON if is_served or self._spec.installer else None

    def can_abort(self, direction: Direction) -> bool:
        """Return whether the stack that the node is leaving still serves it, unchanged."""
        if direction == "Adopt":
            return self.rollback_state is None and bool(self.opt_out_labels)
        return not is_ignored(self.node.labels) and self.status.phase in SCHEDULABLE_PHASES

    @property
    def missing_handler_condition(self) -> Condition | None:
        """Pods may name the nvidia RuntimeClass, whose handler NVIDIA's toolkit provided."""
        condition, runtime = self.status.get_condition(ConditionType.TOOLKIT), self.status.runtime
        is_missing = condition and (
            condition.reason in _NO_HANDLER_REASONS or (runtime and runtime.restart)
        )
        return condition if is_missing and self._spec.toolkit.nvidia_source else None

    @property
    def adds_handler(self) -> bool:
        return self._spec.toolkit.configure_runtime

    @property
    def uses_nvidia_driver_container(self) -> bool:
        """Applies to a node that Stoker manages."""
        has_driver_conflict = any(
            conflict.role == ComponentRole.DRIVER for conflict in self._spec.rivals or ()
        )
        return has_driver_conflict and not (self._spec.installer or self.status.observation)

    @property
    def _spec(self) -> GPUNodeSpec:
        return (self.gpu_node and self.gpu_node.spec) or _NO_SPEC

    @property
    def _conflict_roles(self) -> set[str]:
        return {conflict.role for conflict in (self.status.observation or AdoptionPreview()).rivals}

    @property
    def _prepares_claims(self) -> bool:
        return bool(self.status.dra or self.status.clique or self.status.accelerators)


@dataclass(frozen=True)
class MigrationStep:
    message: str
    patch: Object | None = None
    """The patch for the Node. None if the step only waits."""
    evictions: Sequence[GPUPod] = ()
    is_draining: bool = False
    has_error: bool = False
    is_final: bool = False
    is_aborted: bool = False
    """With `is_final`: the node is back in service with its original stack."""


def begin_migration(
    migrating_node: MigratingNode, direction: Direction, now: datetime
) -> MigrationStep:
    """Cordon the node, because a pod that is scheduled while no device plugin runs would fail."""
    previous = migrating_node.migration
    migration = NodeMigration(
        direction=direction,
        since=now,
        uncordon=previous.uncordon if previous else not migrating_node.is_cordoned,
        drain=migrating_node.get_drain_reason(direction) is not None,
    )
    return MigrationStep("Cordoned.", _build_patch(migration) | {"spec": {"unschedulable": True}})


def advance_migration(
    migrating_node: MigratingNode, pods: Sequence[GPUPod], rollout: Rollout, now: datetime
) -> MigrationStep:
    """`pods` are the node's GPU pods, if its migration includes a drain."""
    migration = migrating_node.migration
    assert migration is not None
    is_adopting = migration.direction == "Adopt"
    if is_adopting:
        is_requested, is_leaving = (
            not migrating_node.opt_out_labels,
            migrating_node.status.phase not in ADVERTISING_PHASES,
        )
    else:
        is_requested, is_leaving = (
            is_ignored(migrating_node.node.labels),
            migrating_node.rollback_state is not None,
        )
    # A DaemonSet's pod would be recreated for as long as the old stack advertises GPUs.
    blocking_pods = [pod.expire_deadlines(now) for pod in pods if is_requested or not pod.is_daemon]
    if migration.drain and blocking_pods and (is_leaving or (is_adopting and not is_requested)):
        # A rollback ignores maintenance windows.
        schedule_blocker = (
            find_schedule_blocker(rollout, now) if is_adopting and not is_requested else None
        )
        return _advance_drain(
            migrating_node, migration, blocking_pods, rollout, schedule_blocker, now
        )
    advanced = migration.model_copy(update={"since": now, "wait": None})
    return (
        _advance_adoption(migrating_node, advanced, pods)
        if is_adopting
        else _advance_rollback(migrating_node, advanced)
    )


def _advance_drain(
    migrating_node: MigratingNode,
    migration: NodeMigration,
    pods: Sequence[GPUPod],
    rollout: Rollout,
    schedule_blocker: Diagnostic | None,
    now: datetime,
) -> MigrationStep:
    drain_seconds = (now - migration.since).total_seconds()
    running = sorted((pod for pod in pods if not pod.is_terminating), key=str)
    jobs = drain.find_blocking_jobs(running, rollout, drain_seconds)
    message = jobs.detail if jobs else f"Evicting {format_list(sorted(map(str, pods)))}."
    wait = waits.update_wait(migration.wait, pods, rollout, drain_seconds, message, now)
    blocker = waits.find_blocker(wait, pods, (), rollout, now)
    if schedule_blocker and running:
        blocker = Diagnostic(
            schedule_blocker.reason,
            f"spec.rollout allows no eviction now. {schedule_blocker.detail}",
        )
    evictions = [] if jobs or schedule_blocker else running
    if blocker and migrating_node.can_abort(migration.direction):
        return replace(_finish_migration(migration, format_abort_message(blocker)), is_aborted=True)
    if blocker:
        return MigrationStep(blocker.detail, evictions=evictions, has_error=True)
    patch = (
        _build_patch(migration.model_copy(update={"wait": wait}))
        if wait != migration.wait
        else None
    )
    return MigrationStep(message, patch, evictions, is_draining=True)


def format_abort_message(blocker: Diagnostic) -> str:
    return f"It stays in service. {blocker.reason.name}: {blocker.message}"


def _advance_adoption(
    migrating_node: MigratingNode, migration: NodeMigration, pods: Sequence[GPUPod]
) -> MigrationStep:
    node, status = migrating_node.node, migrating_node.status
    if changes := migrating_node.opt_out_labels:
        message = f"Set {OPERANDS_LABEL}=false, so that NVIDIA's pods are removed."
        if claim_pods := sorted(str(pod) for pod in pods if pod.has_only_claims):
            changes = {
                key: value for key, value in changes.items() if key not in _DRA_DEPLOY_LABELS
            }
            message = (
                "NVIDIA's DRA driver stays until the pods with claims end: "
                f"{format_list(claim_pods)}. Keep any DaemonSet of your own that "
                "has a claim off this node."
            )
            if not changes:
                return MigrationStep(message)
        # NVIDIA's operator removes every deploy label, including those that an admin set to false.
        deploy_labels = {key: value for key, value in node.labels.items() if _is_deploy_label(key)}
        resources = (*names.GPU_RESOURCES, *node.mig_allocatable)
        rollback_state = migrating_node.rollback_state or RollbackState(
            labels={OPERANDS_LABEL: None, **deploy_labels},
            allocatable={
                item: node.get_allocatable(item) for item in resources if node.get_allocatable(item)
            },
        )
        patch = _build_patch(migration, changes, {names.ADOPTED_ANNOTATION: rollback_state})
        return MigrationStep(message, patch)
    is_current = (
        migrating_node.gpu_node is not None
        and migrating_node.gpu_node.is_status_current
        and not migrating_node.has_conflict
    )
    if is_current and status.phase in (*SCHEDULABLE_PHASES, Phase.STANDBY):
        missing_handler = migrating_node.missing_handler_condition
        if missing_handler and migrating_node.adds_handler:
            return MigrationStep(
                f"{missing_handler.reason}: {missing_handler.message}", has_error=True
            )
        return _finish_migration(
            migration,
            f"Adopted: {status.phase}."
            + (f" {missing_handler.message}" if missing_handler else ""),
        )
    if migrating_node.has_conflict:
        remaining = [item.source for item in (status.observation or AdoptionPreview()).rivals]
        return MigrationStep(
            f"Waiting for NVIDIA's pods to stop{': ' * bool(remaining)}{format_list(remaining)}."
        )
    if status.phase == Phase.OBSERVING or not is_current:
        return MigrationStep("Waiting for the agent.")
    ready = status.get_condition(ConditionType.READY) or status
    is_broken = status.phase in FAILED_PHASES
    parts = (status.phase, ready.message if is_broken else ready.reason)
    return MigrationStep(": ".join(dict.fromkeys(filter(None, parts))), has_error=is_broken)


def _advance_rollback(migrating_node: MigratingNode, migration: NodeMigration) -> MigrationStep:
    node = migrating_node.node
    if not migrating_node.rollback_state:
        if migration.awaits_gpus and not node.allocatable:
            return MigrationStep("Waiting for NVIDIA's plugin to advertise the GPUs.")
        return _finish_migration(
            migration, "Returned to NVIDIA's stack.", {names.IGNORE_LABEL: None}
        )
    if not is_ignored(node.labels):
        return MigrationStep(
            "Requested Stoker's removal.", _build_patch(migration, {names.IGNORE_LABEL: "true"})
        )
    if migrating_node.gpu_node or node.allocatable:
        status = migrating_node.status
        detail = f" {status.message}" if status.phase in (Phase.DRAINING, *FAILED_PHASES) else ""
        return MigrationStep(
            f"Waiting for Stoker's removal.{detail}", has_error=status.phase in FAILED_PHASES
        )
    migration = migration.model_copy(
        update={"awaits_gpus": bool(migrating_node.rollback_state.allocatable)}
    )
    patch = _build_patch(migration, migrating_node.opt_in_labels, {names.ADOPTED_ANNOTATION: None})
    return MigrationStep("Restored NVIDIA's labels.", patch)


def _finish_migration(
    migration: NodeMigration, message: str, labels: Mapping[str, None] | None = None
) -> MigrationStep:
    if not migration.uncordon:
        return MigrationStep(
            f"{message} It stays cordoned, as it was.", _build_patch(None, labels), is_final=True
        )
    return MigrationStep(
        message, _build_patch(None, labels) | {"spec": {"unschedulable": None}}, is_final=True
    )


def _build_patch(
    migration: NodeMigration | None,
    labels: Mapping[str, str | None] | None = None,
    models: Mapping[str, Model | None] | None = None,
) -> Object:
    annotations = {
        key: model and model.model_dump_json(by_alias=True)
        for key, model in {names.HANDOVER_ANNOTATION: migration, **(models or {})}.items()
    }
    return {"metadata": {"annotations": annotations, "labels": dict(labels or {})}}


def _is_deploy_label(label: str) -> bool:
    return label.startswith(DEPLOY_PREFIX)


def _parse_annotation[M: Model](model_type: type[M], annotation: str | None) -> M | None:
    try:
        return model_type.model_validate_json(annotation) if annotation else None
    except ValidationError:
        return None
