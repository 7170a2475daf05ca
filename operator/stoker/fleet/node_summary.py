"""Summarizes each node for the policy's status."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeStatus, Phase, ReconfigurationStage
from stoker.api.installer import InstallerStep
from stoker.core.conditions import (
    AS_EXPECTED,
    ConditionState,
    ConditionStates,
    make_false_condition,
    make_true_condition,
    make_unknown_condition,
)
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.severity import is_fault
from stoker.core.text import format_count, format_list
from stoker.fleet.agent_replacement import find_agent_error
from stoker.fleet.desired_node import DesiredNodeState, ManagedNode, reports_blocking_pods

MAX_LISTED_NODES = 3
_UNLOAD_BLOCKED_PHASES = (Phase.DRAINING, Phase.REBOOT_REQUIRED, Phase.UNKNOWN)
_POD_WAIT_REASONS = (
    Reason.SharingChanging.name,
    Reason.WaitingForVM.name,
    Reason.WaitingForClaims.name,
)
_CONDITION_TYPES = {kind.value: kind for kind in ConditionType}
_READY = ConditionType.READY
_RECONCILING, _STALLED = ConditionType.RECONCILING, ConditionType.STALLED


@dataclass(frozen=True, slots=True)
class NodeSummary:
    """One node's contribution to the policy's status."""

    name: str
    has_gpus: bool
    allocatable: int
    conditions: ConditionStates
    is_exempt: bool = False
    """Whether the policy's Ready does not wait for it, as a driver install or a pod can take long.
    """
    weight: int = 1
    """The number of nodes with the same `group_key` that it represents."""
    is_cordoned: bool = False
    is_drained: bool = False
    """Whether a driver change or a reconfiguration of its GPUs has taken it out of service."""

    @property
    def group_key(self) -> Hashable:
        """Every field except the name and the messages."""
        states = (
            self.conditions[condition_type][:2] for condition_type in _CONDITION_TYPES.values()
        )
        flags = self.has_gpus, self.is_exempt, self.is_cordoned, self.is_drained
        return self.allocatable, *flags, *states

    @property
    def is_ready(self) -> bool:
        return self.conditions[_READY].is_true

    @property
    def is_out_of_service(self) -> bool:
        """Whether it has GPUs, advertises none, and is not reconciling."""
        return self.has_gpus and not self.is_ready and not self.conditions[_RECONCILING].is_true

    @property
    def is_recovering(self) -> bool:
        """Whether it is expected to have allocatable GPUs again within seconds."""
        is_blocked = self.is_drained or self.conditions[_STALLED].is_true
        return self.has_gpus and self.conditions[_RECONCILING].is_true and not is_blocked

    @property
    def is_pending(self) -> bool:
        return not (self.is_ready or self.is_out_of_service or self.is_exempt)

    def find_fault(self, *, is_updating: bool) -> ConditionState | None:
        """Return the node's fault. While the fleet `is_updating`, a missing agent is not one."""
        for condition_type in (_STALLED, ConditionType.DEGRADED):
            if (state := self.conditions[condition_type]).is_true and is_fault(state.reason):
                return state
        ready = self.conditions[_READY]
        lacks_agent = ready.reason == Reason.AgentUnavailable.name and not is_updating
        is_down = lacks_agent or ready.reason == Reason.NodeNotReady.name
        return ready if self.has_gpus and is_down else None


def summarize_node(
    managed_node: ManagedNode,
    desired: DesiredNodeState,
    agent_digest: str,
    *,
    was_ready: bool = False,
) -> NodeSummary | None:
    """Return None for a node that has no GPUs and is not about to be inspected."""
    node, gpu_node, installer = (
        managed_node.node,
        managed_node.gpu_node,
        managed_node.installer_spec,
    )
    is_changing_driver = installer is not None and installer.step != InstallerStep.SERVE
    is_exempt = is_changing_driver or (installer is not None and was_ready)
    if not desired.is_registered:
        return _summarize_leaving_node(managed_node) if gpu_node else None
    if not (node.is_ready or managed_node.has_gpus):
        return None  # It cannot be inspected, and a failed CPU node must not block the policy.
    build_summary = partial(
        NodeSummary,
        node.name,
        managed_node.has_gpus,
        is_cordoned=node.is_cordoned,
        is_drained=is_changing_driver or managed_node.status.rearrangement is not None,
    )
    if desired.stale_reason:
        return build_summary(
            0, _build_stale_conditions(managed_node, desired.stale_reason), is_exempt
        )
    states = dict(_WAITING_FOR_AGENT)
    if gpu_node is None:
        return build_summary(0, states, is_exempt)
    # After a change of its spec, the node counts as it last reported until it reports again.
    is_stale = gpu_node.spec != desired.spec or not gpu_node.is_status_current
    for condition in gpu_node.status.conditions:
        if condition_type := _CONDITION_TYPES.get(condition.type):
            states[condition_type] = ConditionState(
                condition.status, condition.reason, condition.message
            )
    if is_stale:
        states[_RECONCILING] = make_true_condition(Diagnostic(Reason.WaitingForAgent))
    if len(managed_node.pods) > 1 or any(pod.digest != agent_digest for pod in managed_node.pods):
        states[_RECONCILING] = make_true_condition(Diagnostic(Reason.UpdatingAgent))
    if error := find_agent_error(managed_node.pods):
        detail = f"The old agent keeps running, as the new one has not started: {error}."
        states[_STALLED] = make_true_condition(Diagnostic(Reason.AgentUnavailable, detail))
    is_exempt |= _is_waiting_for_pods(gpu_node.status, states[_RECONCILING])
    is_exempt &= is_changing_driver or not is_stale
    return build_summary(gpu_node.status.allocatable or 0, states, is_exempt)


def _summarize_leaving_node(managed_node: ManagedNode) -> NodeSummary:
    """Pods can run for days, so a node that waits for them does not delay the policy's Ready."""
    diagnostic = _find_removal_blocker(managed_node) or describe_removal([managed_node])
    states, is_blocked = (
        _build_waiting_conditions(diagnostic),
        diagnostic.reason is not Reason.Removing,
    )
    if is_blocked:
        states[_STALLED] = make_true_condition(diagnostic)
    return NodeSummary(managed_node.node.name, False, 0, states, is_exempt=is_blocked)


def describe_removal(managed_nodes: Sequence[ManagedNode]) -> Diagnostic:
    """Return what the removal of `managed_nodes` is waiting for."""
    blockers = {
        managed_node.node.name: blocker
        for managed_node in managed_nodes
        if (blocker := _find_removal_blocker(managed_node))
    }
    if not blockers:
        return Diagnostic(
            Reason.Removing, f"Waiting for {format_count(len(managed_nodes), 'node')} to clean up."
        )
    first, *others = sorted(blockers)
    return blockers[first].with_subject(first).with_detail(format_other_nodes(others))


def _find_removal_blocker(managed_node: ManagedNode) -> Diagnostic | None:
    """Return the pods or processes that a leaving node waits for, without the node's name."""
    installer, status = managed_node.installer_spec, managed_node.status
    if (
        installer
        and installer.step == InstallerStep.DRAIN
        and status.phase in _UNLOAD_BLOCKED_PHASES
    ):
        reason, message = Reason.DriverInUse, status.message
    elif not installer and reports_blocking_pods(managed_node):
        reason, message = Reason.GPUsInUse, (status.get_condition(_READY) or status).message
    else:
        return None
    return Diagnostic(reason, (message or "").partition(reason.remedy)[0].strip())


def _is_waiting_for_pods(status: GPUNodeStatus, reconciling: ConditionState) -> bool:
    is_draining = status.rearrangement == ReconfigurationStage.DRAINING and bool(status.occupants)
    is_queued = status.rearrangement == ReconfigurationStage.WAITING
    return is_draining or is_queued or reconciling.reason in _POD_WAIT_REASONS


def _build_stale_conditions(managed_node: ManagedNode, cause: Diagnostic) -> ConditionStates:
    states = _build_waiting_conditions(cause)
    if not managed_node.node.is_ready:
        states[_RECONCILING] = AS_EXPECTED
    elif find_agent_error(managed_node.pods):
        states[_STALLED] = make_true_condition(cause)
    return states


def _build_waiting_conditions(cause: Diagnostic) -> dict[ConditionType, ConditionState]:
    states = dict.fromkeys(ConditionType, make_unknown_condition(cause))
    return states | {_READY: make_false_condition(cause), _RECONCILING: make_true_condition(cause)}


_WAITING_FOR_AGENT = _build_waiting_conditions(Diagnostic(Reason.WaitingForAgent))


def format_other_nodes(others: Sequence[str], total: int | None = None) -> str:
    return f"See also {format_list(others, MAX_LISTED_NODES, total)}." if others else ""
