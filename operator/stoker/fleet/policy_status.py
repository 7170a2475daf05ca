"""Aggregates the node summaries into the policy's status, whose size is independent of their
number.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from stoker.api import names
from stoker.api.base import ConditionType
from stoker.api.policy import ClusterPolicyStatus
from stoker.api.rollout import PoolStatus, Stage
from stoker.core import conditions
from stoker.core.conditions import (
    AS_EXPECTED,
    ConditionState,
    ConditionStates,
    make_false_condition,
    make_true_condition,
    make_unknown_condition,
)
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason, needs_attention
from stoker.core.severity import is_expected, is_fault, sort_faults_first
from stoker.core.text import format_count, format_list
from stoker.core.views import NodeView
from stoker.fleet import update_grace
from stoker.fleet.node_summary import NodeSummary, format_other_nodes
from stoker.fleet.rollout.decision import RolloutDecision

_READY, _DEGRADED = ConditionType.READY, ConditionType.DEGRADED
_RECONCILING, _STALLED = ConditionType.RECONCILING, ConditionType.STALLED
_ROUTINE_WAITS = (Reason.RollingOut, Reason.WaitingForPool)


def find_policy_blockers(policy: EffectivePolicy) -> list[Diagnostic]:
    """Return the settings of `policy` that no node can satisfy."""
    has_selector = bool(policy.spec.node_selector or policy.spec.match_expressions)
    unmet = {
        Reason.NoMatchingNodes: policy.selects_nothing and has_selector,
        Reason.NFDNotFound: policy.is_nfd_missing,
    }
    return [Diagnostic(reason) for reason, applies in unmet.items() if applies]


def find_pool_overlaps(policy: EffectivePolicy, nodes: Iterable[NodeView]) -> list[Diagnostic]:
    nodes_by_pools: dict[tuple[str, ...], list[str]] = {}
    for node in nodes if policy.spec.pools else ():
        if len(pools := policy.match_pools(node.labels)) > 1:
            nodes_by_pools.setdefault(tuple(pools), []).append(node.name)
    return describe_pool_overlaps(
        {pools: sorted(node_names) for pools, node_names in nodes_by_pools.items()}
    )


def describe_pool_overlaps(
    nodes_by_pools: Mapping[tuple[str, ...], Sequence[str]],
) -> list[Diagnostic]:
    """`nodes_by_pools` has the sorted names of the nodes that match each combination of pools."""
    return [
        Diagnostic(
            Reason.PoolsOverlap,
            f"{format_list(node_names)}: in the pools {' and '.join(pools)}; {pools[0]} applies.",
        )
        for pools, node_names in sorted(nodes_by_pools.items())
    ]


def build_policy_status(
    policy: EffectivePolicy,
    nodes: Sequence[NodeSummary],
    blockers: Sequence[Diagnostic],
    previous: ClusterPolicyStatus,
    generation: int,
    now: datetime,
    decision: RolloutDecision | None = None,
    monitor_errors: Sequence[Diagnostic] = (),
) -> ClusterPolicyStatus:
    decision = decision or RolloutDecision()
    blockers = sort_faults_first([*decision.blockers, *blockers])
    if not nodes and not blockers:
        blockers = [Diagnostic(Reason.NoGPUNodes)]
    gpu_nodes = [node for node in nodes if node.has_gpus]
    schedulable = [node for node in gpu_nodes if node.is_ready and not node.is_cordoned]
    update_time = update_grace.compute_update_time(nodes, previous, generation, now)
    is_updating = update_time is not None
    stalled = (
        conditions.make_abnormal_condition(blockers)
        if blockers
        else _aggregate_any(nodes, _STALLED)
    )
    reconciling = _aggregate_any((node for node in nodes if not node.is_exempt), _RECONCILING)
    readiness = (
        _compute_readiness(gpu_nodes, reconciling, previous, is_updating=is_updating)
        if nodes
        else stalled._replace(status="False")
    )
    states = {
        **{
            condition_type: _aggregate_all(gpu_nodes, condition_type)
            for condition_type in conditions.COMPONENT_CONDITIONS
        },
        _READY: readiness,
        _DEGRADED: _compute_degradation(gpu_nodes),
        _RECONCILING: conditions.make_abnormal_condition(decision.in_progress)
        if decision.in_progress
        else _aggregate_any(nodes, _RECONCILING),
        _STALLED: stalled,
    }
    if monitor_errors:
        monitoring = conditions.make_abnormal_condition(monitor_errors)
        states[ConditionType.MONITORING] = monitoring._replace(status="False")
    health = _compute_health(nodes, blockers, is_updating=is_updating)
    status = _build_status(states, health, previous, generation, now)
    is_pending = reconciling.is_true or readiness.reason == Reason.ApplyingUpdate.name
    if readiness.is_true and is_pending and not previous.is_ready_at(generation):
        status = _keep_ready_generation(status, previous)
    fields = {
        "nodes": _count_nodes(gpu_nodes),
        "ready_nodes": _count_nodes(schedulable),
        "degraded_nodes": _count_nodes(
            node for node in gpu_nodes if node.conditions[_DEGRADED].is_true
        ),
        "allocatable": _count_gpus(schedulable),
        "last_update_time": update_time,
        "change_failures": decision.change_failures or None,
    }
    return add_pool_statuses(status.model_copy(update=fields), decision.pools, decision.in_progress)


def _compute_readiness(
    gpu_nodes: Sequence[NodeSummary],
    reconciling: ConditionState,
    previous: ClusterPolicyStatus,
    *,
    is_updating: bool,
) -> ConditionState:
    """Ready first becomes true when no node is `reconciling`.

    It then stays true while a node is ready.
    """
    ready = [node for node in gpu_nodes if node.is_ready]
    if ready and (previous.is_condition_true(_READY) or not reconciling.is_true):
        schedulable = [node for node in ready if not node.is_cordoned]
        detail = (
            f"{format_count(_count_gpus(schedulable), 'GPU')} on "
            f"{format_count(_count_nodes(schedulable), 'node')} can be scheduled."
        )
        if cordoned_count := _count_nodes(ready) - _count_nodes(schedulable):
            detail += f" This excludes {format_count(cordoned_count, 'cordoned node')}."
        return make_true_condition(Diagnostic(Reason.Schedulable, detail))
    if is_updating and any(node.is_recovering for node in gpu_nodes):
        return make_true_condition(Diagnostic(Reason.ApplyingUpdate))
    if pending := [node for node in gpu_nodes if node.is_pending or not ready]:
        return _summarize_condition(pending, _READY)._replace(status="False")
    return reconciling._replace(status="False")


def _keep_ready_generation(
    status: ClusterPolicyStatus, previous: ClusterPolicyStatus
) -> ClusterPolicyStatus:
    """Leave Ready at its `previous` observedGeneration, so that `kubectl wait` keeps waiting."""
    ready = previous.get_condition(_READY)
    update = {"observed_generation": ready and ready.observed_generation}
    kept = [
        condition.model_copy(update=update) if condition.type == _READY else condition
        for condition in status.conditions
    ]
    return status.model_copy(update={"conditions": kept})


def _compute_degradation(gpu_nodes: Sequence[NodeSummary]) -> ConditionState:
    """While some node is ready, a node that is out of service degrades the fleet too."""
    has_ready_node = any(node.is_ready for node in gpu_nodes)
    causes = []
    for node in gpu_nodes:
        is_out = node.is_out_of_service or (not node.is_ready and node.conditions[_STALLED].is_true)
        if has_ready_node and is_out:
            causes.append((node, node.conditions[_READY]))
        elif node.conditions[_DEGRADED].is_true:
            causes.append((node, node.conditions[_DEGRADED]))
    return _summarize_causes(causes)._replace(status="True") if causes else AS_EXPECTED


def _compute_health(
    nodes: Sequence[NodeSummary], blockers: Sequence[Diagnostic], *, is_updating: bool
) -> ConditionState:
    if faults := [blocker for blocker in blockers if is_fault(blocker.reason.name)]:
        return conditions.make_abnormal_condition(faults)._replace(status="False")
    causes = [
        (node, fault) for node in nodes if (fault := node.find_fault(is_updating=is_updating))
    ]
    if causes:
        return _summarize_causes(causes)._replace(status="False")
    return make_true_condition(Diagnostic(Reason.AsExpected, "No node or GPU has a fault."))


def add_pool_statuses(
    status: ClusterPolicyStatus, pools: Sequence[PoolStatus], in_progress: Sequence[Diagnostic] = ()
) -> ClusterPolicyStatus:
    stages_by_priority = [Stage.STOPPED, Stage.CANARY, Stage.SOAKING, Stage.ROLLING, Stage.COMPLETE]
    stages = {pool.stage for pool in pools if pool.nodes or pool.stage == Stage.STOPPED}
    stage = next((item for item in stages_by_priority if item in stages), None)
    updated, nodes = sum(pool.updated_nodes for pool in pools), sum(pool.nodes for pool in pools)
    waits = [item.reason.name for item in in_progress if item.reason not in _ROUTINE_WAITS]
    label = next(iter(waits), stage) if stage != Stage.STOPPED else stage
    if label == Stage.COMPLETE and updated < nodes:
        label = "Partial"
    return status.model_copy(
        update={"pools": list(pools) or None, "rollout": stage and f"{updated}/{nodes} {label}"}
    )


def build_inactive_status(
    cause: Diagnostic, previous: ClusterPolicyStatus, generation: int, now: datetime
) -> ClusterPolicyStatus:
    """Return the status of a policy that is superseded, invalid or being deleted."""
    states = dict.fromkeys(ConditionType, make_unknown_condition(cause))
    states |= {
        _READY: make_false_condition(cause),
        _RECONCILING: AS_EXPECTED,
        _STALLED: AS_EXPECTED,
    }
    states[_RECONCILING if cause.reason is Reason.Removing else _STALLED] = make_true_condition(
        cause
    )
    health = (
        make_false_condition(cause)
        if cause.reason is Reason.InvalidPolicy
        else make_unknown_condition(cause)
    )
    status = _build_status(states, health, previous, generation, now)
    status = status.model_copy(update={"change_failures": previous.change_failures})
    return add_pool_statuses(status, previous.pools or ())


def _build_status(
    states: ConditionStates,
    health: ConditionState,
    previous: ClusterPolicyStatus,
    generation: int,
    now: datetime,
) -> ClusterPolicyStatus:
    primary = conditions.get_primary_condition(states)
    if health.status == "False" and is_expected(primary.reason):
        primary = health
    history = previous.conditions, generation, now
    return ClusterPolicyStatus(
        observed_generation=generation,
        reason=primary.reason,
        message=conditions.truncate_message(primary.message),
        conditions=[
            *conditions.build_conditions(states, *history),
            conditions.build_condition(names.HEALTHY_CONDITION, health, *history),
        ],
    )


def _count_gpus(nodes: Iterable[NodeSummary]) -> int:
    return sum(node.allocatable * node.weight for node in nodes)


def _count_nodes(nodes: Iterable[NodeSummary]) -> int:
    return sum(node.weight for node in nodes)


def _aggregate_any(nodes: Iterable[NodeSummary], condition_type: ConditionType) -> ConditionState:
    affected = [node for node in nodes if node.conditions[condition_type].is_true]
    return _summarize_condition(affected, condition_type) if affected else AS_EXPECTED


def _aggregate_all(nodes: Sequence[NodeSummary], condition_type: ConditionType) -> ConditionState:
    if not nodes:
        return make_unknown_condition(Diagnostic(Reason.NotReached))
    lacking = [node for node in nodes if not node.conditions[condition_type].is_true]
    return _summarize_condition(lacking or nodes, condition_type)


def _summarize_condition(
    nodes: Sequence[NodeSummary], condition_type: ConditionType
) -> ConditionState:
    return _summarize_causes([(node, node.conditions[condition_type]) for node in nodes])


def _summarize_causes(causes: Sequence[tuple[NodeSummary, ConditionState]]) -> ConditionState:
    """Quote the condition in `causes` that most needs attention, and name the other nodes."""

    def get_sort_key(
        cause: tuple[NodeSummary, ConditionState],
    ) -> tuple[bool, bool, bool, bool, str]:
        node, reason = cause[0], cause[1].reason
        unsafe, stalled = reason == Reason.IsolationGap.name, node.conditions[_STALLED].is_true
        return not unsafe, is_expected(reason), not stalled, not needs_attention(reason), node.name

    (first, state), *other_causes = sorted(causes, key=get_sort_key)
    others = [node for node, _ in other_causes]
    rest = format_other_nodes([node.name for node in others], _count_nodes(others))
    message = f"{first.name}: {state.message} {rest}"
    return state._replace(message=message.strip())
