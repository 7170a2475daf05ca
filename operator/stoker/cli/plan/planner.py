"""Builds the plan from a proposed policy and a snapshot of the cluster."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from stoker.api import names
from stoker.api.adoption import AdoptionPreview
from stoker.api.base import Object
from stoker.api.driver import Driver
from stoker.api.errors import InvalidSpec
from stoker.cli.common.cluster import get_name
from stoker.cli.explain.reasons import Explanation
from stoker.cli.plan import reconfiguration
from stoker.cli.plan.fetch import ClusterSnapshot, PodSnapshot
from stoker.cli.plan.report import (
    DriverChange,
    DriverSummary,
    NodeAdoption,
    NodeRemoval,
    Plan,
    PoolPlan,
    SkippedNode,
    find_changed_fields,
)
from stoker.cli.validate import parse_policy_spec
from stoker.components.adoption import conflicts
from stoker.core import devices as core_devices
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.hardware import HardwareSnapshot
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet import active_policy, desired_node, policy_status
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.disruption import permits
from stoker.fleet.disruption.budget import find_schedule_blocker, get_pool_name
from stoker.fleet.rollout.node import RolloutNode
from stoker.fleet.rollout.preview import NodeUpgradePreview, PoolPreview, preview_rollout


def build_plan(policies: Sequence[Object], cluster: ClusterSnapshot, now: datetime) -> Plan:
    active = active_policy.select_active_policy(cluster.policies)
    policy = next(
        (manifest for manifest in policies if active and get_name(manifest) == active.name),
        policies[0],
    )
    if diagnostic := _check_policy_inactive(get_name(policy), active, cluster.policies):
        return Plan(policy=get_name(policy), stalls=[Explanation.from_diagnostic(diagnostic)])

    nodes = [managed_node.node for managed_node in cluster.nodes]
    effective_policy = EffectivePolicy.resolve(
        parse_policy_spec(policy),
        (node.labels for node in nodes),
        nfd_installed=cluster.nfd_installed,
    )
    managed_nodes = {managed_node.node.name: managed_node for managed_node in cluster.nodes}
    rollout_nodes = [
        _build_rollout_node(effective_policy, managed_nodes[name], cluster.pods, now)
        for name in sorted(managed_nodes)
    ]
    pool_statuses = (active.status.pools if active else None) or ()
    budget = permits.create_budget(effective_policy, cluster.nodes)
    rollout_preview = preview_rollout(
        effective_policy,
        rollout_nodes,
        pool_statuses,
        _get_retry_annotation(policy, active),
        now,
        budget,
    )

    # A node with only passthrough or non-NVIDIA devices has reported, and needs no driver.
    unreported = (node for node in rollout_nodes if node.pool and not (node.platform or node.spec))
    unknown = [node.name for node in unreported if not managed_nodes[node.name].status.capacity]
    pools = {pool.status.name: _build_pool_plan(pool) for pool in rollout_preview.pools}
    for name, skipped in _find_skipped_nodes(
        effective_policy, rollout_nodes, managed_nodes
    ).items():
        pool = pools.get(name, PoolPlan(name=name))
        pools[name] = pool.model_copy(update={"left_alone": [*pool.left_alone, *skipped]})
    owned_nodes = [
        node for node in rollout_nodes if not managed_nodes[node.name].status.observation
    ]
    diagnostics = [
        *policy_status.find_policy_blockers(effective_policy),
        *policy_status.find_pool_overlaps(effective_policy, nodes),
    ]
    reconfigurations, warnings = reconfiguration.preview_reconfigurations(
        effective_policy, owned_nodes, managed_nodes, now
    )
    diagnostics += warnings
    blockers = [
        diagnostic
        for diagnostic in diagnostics
        if diagnostic.reason in (Reason.NoMatchingNodes, Reason.NFDNotFound)
    ]
    blockers += [
        pool.blocker.with_subject(f"Pool {pool.status.name}")
        for pool in rollout_preview.pools
        if pool.blocker
    ]
    return Plan(
        policy=get_name(policy),
        stalls=[Explanation.from_diagnostic(blocker) for blocker in blockers],
        warnings=[
            Explanation.from_diagnostic(diagnostic)
            for diagnostic in diagnostics
            if diagnostic not in blockers
        ],
        max_unavailable=rollout_preview.limit,
        pools=[pools[name] for name in effective_policy.pools if name in pools],
        rearrangements=reconfigurations,
        takeovers=[
            _build_adoption(node.name, adoption_preview)
            for node in rollout_nodes
            if node.pool and (adoption_preview := managed_nodes[node.name].status.observation)
            if not _get_observe_only_reason(effective_policy, managed_nodes[node.name])
        ],
        leaving=[
            _build_removal(node, effective_policy, managed_nodes[node.name], now)
            for node in rollout_nodes
            if node.pool is None and _is_managed(managed_nodes[node.name])
        ],
        unknown=unknown,
        edited=_find_edited_sections(effective_policy, active),
        gaps=list(cluster.missing_data),
    )


def _check_policy_inactive(
    name: str, active: PolicyView | None, existing: Iterable[PolicyView]
) -> Diagnostic | None:
    if any(policy.name == name and policy.is_deleting for policy in existing):
        detail = f"ClusterPolicy {name} is being deleted, and applying it does not undo that."
        return Diagnostic(Reason.Removing, f"{detail} Give this one another name.")
    if active and active.name != name:
        detail = f"ClusterPolicy {active.name} is older, so this one would not be active."
        return Diagnostic(Reason.Superseded, detail)
    return None


def _get_retry_annotation(policy: Object, active: PolicyView | None) -> str | None:
    """Return the annotation from `policy`, or else the current one, which an apply preserves."""
    annotations = policy["metadata"].get("annotations")
    if isinstance(annotations, dict) and names.RETRY_ANNOTATION in annotations:
        return str(annotations[names.RETRY_ANNOTATION])
    return active.retry if active else None


def _build_rollout_node(
    policy: EffectivePolicy, node: ManagedNode, pods: PodSnapshot, now: datetime
) -> RolloutNode:
    """Return `node` as if its agent had observed the new spec.

    A missing agent is taken from the GPUNode's status.
    """
    if node.gpu_node:  # A deselected node eventually gets its permit.
        node = replace(node, gpu_node=replace(node.gpu_node, has_removal_permit=True))
    desired = replace(
        desired_node.plan_desired_state(policy, node, now, agents_deployed=True),
        stale_reason=None,
    )
    if (gpu_node := node.gpu_node) and desired.spec:
        updated = replace(
            gpu_node, spec=desired.spec, generation=gpu_node.status.observed_generation or 0
        )
        node = replace(node, gpu_node=updated)
    return replace(
        RolloutNode.from_managed_node(node, desired),
        installer_pods=pods.installers.get(node.node.name, ()),
        gpu_pods=[
            pod.expire_deadlines(now)
            for pod in pods.workloads.get(node.node.name, ())
            if pod.may_use_gpu(node.status)
        ],
        eviction_errors=pods.rejections,
    )


def _build_pool_plan(pool: PoolPreview) -> PoolPlan:
    def build_changes(upgrades: Iterable[NodeUpgradePreview]) -> list[DriverChange]:
        return [DriverChange.from_preview(upgrade, pool.settings) for upgrade in upgrades]

    return PoolPlan(
        name=pool.status.name,
        version=pool.status.target.version,
        max_unavailable=pool.limit,
        hold=Explanation.from_diagnostic(pool.schedule_blocker) if pool.schedule_blocker else None,
        first_drivers=build_changes(pool.first_installs),
        at_once=build_changes(pool.immediate),
        canaries=build_changes(pool.canaries),
        soaks_on=pool.status.canaries if pool.waves else [],
        soak_seconds=pool.settings.canary.soak_seconds,
        soaking_since=pool.status.soaking_since,
        waves=[build_changes(wave) for wave in pool.waves],
        evict_jobs_after_seconds=pool.settings.evict_jobs_after_seconds,
        left_alone=[
            SkippedNode(node=name, reason=diagnostic.reason.name, message=diagnostic.message)
            for name, diagnostic in pool.skipped.items()
        ],
        unchanged=pool.unchanged,
    )


def _find_skipped_nodes(
    policy: EffectivePolicy,
    rollout_nodes: Iterable[RolloutNode],
    managed_nodes: Mapping[str, ManagedNode],
) -> dict[str, list[SkippedNode]]:
    skipped: dict[str, list[SkippedNode]] = {}
    for node in rollout_nodes:
        if node.pool and managed_nodes[node.name].status.observation:
            if reason := _get_observe_only_reason(policy, managed_nodes[node.name]):
                message = "Stoker would not adopt it. `stoker explain` previews the adoption."
                observed = SkippedNode(node=node.name, reason=reason.name, message=message)
                skipped.setdefault(node.pool, []).append(observed)
        elif node.pool and not node.spec and node.platform and node.platform.owner == "Host":
            preinstalled = _describe_preinstalled_driver(
                managed_nodes[node.name], policy.pools[node.pool].driver
            )
            skipped.setdefault(node.pool, []).append(preinstalled)
    return skipped


def _get_observe_only_reason(policy: EffectivePolicy, node: ManagedNode) -> Reason | None:
    """Return why an observed node would remain observe-only under `policy`, or None."""
    spec = policy.get_node_spec(node.node.labels)
    if spec.adoption.observe_only:
        return Reason.ObserveOnly
    conflicting = (node.status.observation or AdoptionPreview()).rivals
    return Reason.OtherStack if conflicts.filter_conflicts(spec, conflicting) else None


def _build_adoption(node: str, adoption_preview: AdoptionPreview) -> NodeAdoption:
    blockers = [f"Have no driver. {adoption_preview.obstacle}"] if adoption_preview.obstacle else []
    return NodeAdoption(node=node, steps=[*blockers, *adoption_preview.steps])


def _describe_preinstalled_driver(node: ManagedNode, desired: Driver) -> SkippedNode:
    version = node.status.driver.version if node.status.driver else None
    description = f"It has a pre-installed driver, {version or 'which is not loaded'}."
    if mismatch := core_devices.check_driver_version(
        HardwareSnapshot(module_version=version), desired
    ):
        message = f"{description} It would report Stalled: {mismatch.message}"
        return SkippedNode(node=node.node.name, reason=mismatch.reason.name, message=message)
    return SkippedNode(node=node.node.name, reason="PreInstalled", message=description)


def _is_managed(node: ManagedNode) -> bool:
    return node.installer_spec is not None or (node.gpu_node is not None and node.has_gpus)


def _build_removal(
    rollout_node: RolloutNode, policy: EffectivePolicy, node: ManagedNode, now: datetime
) -> NodeRemoval:
    needs_permit = desired_node.needs_removal_permit(node)
    rollout = policy.pools[get_pool_name(policy, node.node.labels)].rollout
    hold = find_schedule_blocker(rollout, now) if needs_permit else None
    return NodeRemoval(
        node=rollout_node.name,
        loses=DriverSummary.from_build(rollout_node.spec.current) if rollout_node.spec else None,
        waits_for=sorted(map(str, rollout_node.gpu_pods or ())),
        needs_permit=needs_permit,
        hold=Explanation.from_diagnostic(hold) if hold else None,
    )


def _find_edited_sections(policy: EffectivePolicy, active: PolicyView | None) -> list[str]:
    try:
        return (
            find_changed_fields(active_policy.resolve_spec(active).spec, policy.spec)
            if active
            else []
        )
    except InvalidSpec:
        return []
