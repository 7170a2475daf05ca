"""Determines which nodes can be migrated between GPU stacks, and which of them may start now."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from stoker.api.adoption import AdoptionPreview, ComponentRole
from stoker.api.gpunode import GPUNodeSpec, Phase
from stoker.api.installer import InstallerStep
from stoker.components.adoption import conflicts
from stoker.components.adoption import preview as adoption_preview
from stoker.components.adoption.conflicts import OPERANDS_LABEL, ConflictingDaemonSet
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic
from stoker.core.state_machine import SCHEDULABLE_PHASES
from stoker.core.views import get_required_terms
from stoker.fleet.adoption.migration import Direction, MigratingNode
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.disruption import gates, permits
from stoker.fleet.disruption.budget import Budget, find_schedule_blocker, get_pool_name

_REQUIRED_AFFINITY_KEY = "requiredDuringSchedulingIgnoredDuringExecution"


def needs_migration(migrating_node: MigratingNode, direction: Direction) -> bool:
    if migrating_node.migration:
        return True
    return (
        migrating_node.has_conflict
        if direction == "Adopt"
        else migrating_node.rollback_state is not None
    )


def check_eligibility(
    migrating_node: MigratingNode,
    direction: Direction,
    policy: EffectivePolicy,
    daemon_sets: Sequence[ConflictingDaemonSet],
) -> str | None:
    """Return why a node that needs the migration must not start it."""
    if migrating_node.migration and migrating_node.migration.direction == direction:
        return None
    if not migrating_node.node.is_ready:
        return "The Node is not Ready."
    if direction == "GiveBack":
        if migrating_node.rollback_state and not conflicts.select_daemon_sets(
            daemon_sets, migrating_node.preview_labels(migrating_node.opt_in_labels)
        ):
            return "No DaemonSet of NVIDIA's would run on it. Install NVIDIA's operator first."
        return None
    if migrating_node.migration:
        return "It is being returned to NVIDIA's stack. Finish that with `stoker adopt --undo`."
    return _check_adoption(
        migrating_node, policy.get_node_spec(migrating_node.node.labels), daemon_sets
    )


def _check_adoption(
    migrating_node: MigratingNode, spec: GPUNodeSpec, daemon_sets: Sequence[ConflictingDaemonSet]
) -> str | None:
    if spec.adoption.observe_only:
        return "The policy only observes it. Set spec.adoption.observeOnly to false."
    if (
        not (migrating_node.gpu_node and migrating_node.gpu_node.is_status_current)
        or migrating_node.status.phase == Phase.UNKNOWN
    ):
        return "Its agent has not reported on the current policy. See `stoker explain`."
    observation = migrating_node.status.observation or AdoptionPreview()
    if observation.obstacle or (
        migrating_node.uses_nvidia_driver_container and not spec.driver.enabled
    ):
        return (
            f"It would have no driver. {observation.obstacle or adoption_preview.NO_DRIVER_MESSAGE}"
        )
    if not conflicts.advertises_gpus(spec):
        return "Nothing would advertise its GPUs. Enable spec.devicePlugin or spec.dra."
    if migrating_node.is_paused:
        return "NVIDIA's operator is changing its driver or its MIG layout. Let that finish."
    return _check_remaining_conflicts(migrating_node, spec, observation, daemon_sets)


def _check_remaining_conflicts(
    migrating_node: MigratingNode,
    spec: GPUNodeSpec,
    observation: AdoptionPreview,
    daemon_sets: Sequence[ConflictingDaemonSet],
) -> str | None:
    remaining = conflicts.select_daemon_sets(
        daemon_sets, migrating_node.preview_labels(migrating_node.opt_out_labels)
    )
    if ignoring_label := [
        item for item in remaining if conflicts.filter_conflicts(spec, [item.conflict])
    ]:
        return (
            f"{ignoring_label[0].conflict.source} ignores {OPERANDS_LABEL}. "
            "This patch fixes that, and restarts its pods but no GPU pod: "
            f"`{_format_patch_command(ignoring_label[0])}`"
        )
    removable_roles = {
        ComponentRole.WORKLOAD,
        *(item.role for item in conflicts.select_daemon_sets(daemon_sets, migrating_node.node)),
    }
    if unmanaged := [item for item in observation.rivals if item.role not in removable_roles]:
        return (
            f"It has {conflicts.format_conflicts(unmanaged)}, which no label removes. "
            "Remove that yourself."
        )
    return None


def _format_patch_command(daemon_set: ConflictingDaemonSet) -> str:
    requirement = {"key": OPERANDS_LABEL, "operator": "NotIn", "values": ["false"]}
    terms = [
        term | {"matchExpressions": [*term.get("matchExpressions", ()), requirement]}
        for term in get_required_terms(daemon_set.scheduling) or [{}]
    ]
    affinity = {"nodeAffinity": {_REQUIRED_AFFINITY_KEY: {"nodeSelectorTerms": terms}}}
    patch = json.dumps(
        {"spec": {"template": {"spec": {"affinity": affinity}}}}, separators=(",", ":")
    )
    return (
        f"kubectl patch daemonset -n {daemon_set.namespace} {daemon_set.name} -p "
        f"{shlex.quote(patch)}"
    )


def get_node_pool(migrating_node: MigratingNode, policy: EffectivePolicy) -> str:
    return get_pool_name(policy, migrating_node.node.labels)


def describe_schedule_blocker(
    migrating_node: MigratingNode, policy: EffectivePolicy, now: datetime
) -> str | None:
    name = get_node_pool(migrating_node, policy)
    blocker = find_schedule_blocker(policy.pools[name].rollout, now)
    if blocker is None:
        return None
    return f"No node of pool {name} can start now. {blocker.detail} See spec.rollout."


@dataclass
class RunState:
    """The state of one run of `stoker adopt` that is not stored on the Nodes."""

    finished: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    """The nodes that are ineligible or blocked. They do not delay later pools."""
    failures: dict[str, str] = field(default_factory=dict)


@dataclass
class StartDecision:
    nodes: list[MigratingNode] = field(default_factory=list)
    blockers: dict[str, Diagnostic] = field(default_factory=dict)
    """By node. A node that only waits for canaries or the budget has no entry."""


def decide_starts(
    waiting: Sequence[MigratingNode],
    fleet: Sequence[MigratingNode],
    policy: EffectivePolicy,
    direction: Direction,
    run: RunState,
) -> StartDecision:
    """Apply the stop after failures, the order of pools, the canaries and the budget."""
    decision, budget = StartDecision(), _create_budget(fleet, policy)
    progress = _get_progress(fleet, direction, run)
    unfinished_pools = {
        get_node_pool(migrating_node, policy)
        for migrating_node in fleet
        # Like a rollback, GiveBack waits for no pool.
        if direction == "Adopt" and needs_migration(migrating_node, direction)
        if migrating_node.node.name not in run.skipped
        and migrating_node.node.name not in run.failures
    }
    for migrating_node in waiting:
        name, pool = migrating_node.node.name, get_node_pool(migrating_node, policy)
        rollout = policy.pools[pool].rollout
        stop = progress.find_stop(rollout)
        if blocker := stop or gates.find_pool_wait(policy, rollout, unfinished_pools):
            decision.blockers[name] = blocker
        elif not progress.is_waiting_for_canaries(rollout) and budget.try_acquire(name, pool):
            decision.nodes.append(migrating_node)
            progress.holder_count += 1
    return decision


def _get_progress(
    fleet: Sequence[MigratingNode], direction: Direction, run: RunState
) -> gates.Progress:
    progress = gates.Progress(failures=run.failures)
    for migrating_node in fleet:
        name, is_serving = (
            migrating_node.node.name,
            migrating_node.status.phase in SCHEDULABLE_PHASES,
        )
        is_adopted = (
            migrating_node.rollback_state is not None
            and is_serving
            and not migrating_node.migration
        )
        is_applied = name in run.finished or (direction == "Adopt" and is_adopted)
        progress.node_count += is_applied or needs_migration(migrating_node, direction)
        progress.applied_count += is_applied
        progress.holder_count += migrating_node.migration is not None and name not in run.failures
    return progress


def _create_budget(fleet: Sequence[MigratingNode], policy: EffectivePolicy) -> Budget:
    budget = permits.create_budget(
        policy, (ManagedNode(item.node, item.gpu_node) for item in fleet)
    )
    for migrating_node in fleet:
        if migrating_node.status.gpus or migrating_node.migration or migrating_node.rollback_state:
            budget.add_node(migrating_node.node.name, get_node_pool(migrating_node, policy))
        if _is_disrupted(migrating_node):
            budget.mark_disrupted(migrating_node.node.name, get_node_pool(migrating_node, policy))
    return budget


def _is_disrupted(migrating_node: MigratingNode) -> bool:
    gpu_node = migrating_node.gpu_node
    installer = gpu_node and gpu_node.spec and gpu_node.spec.installer
    is_upgrading = (
        installer and installer.step != InstallerStep.SERVE and installer.attempt is not None
    )
    return bool(migrating_node.migration or is_upgrading)
