"""Whether a node is Ready, which it is once the scheduler sees what the agent advertises."""

from collections import Counter

from stoker.api import names
from stoker.api.base import ConditionType
from stoker.api.gpunode import Phase
from stoker.components.status import make_condition_status
from stoker.core.conditions import (
    ConditionState,
    make_false_condition,
    make_true_condition,
    make_unknown_condition,
)
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import PhaseEvent
from stoker.core.views import NodeView
from stoker.node.labels import build_node_labels
from stoker.node.phases import PhaseResult, end_reconcile
from stoker.node.state import NodeState


def evaluate_readiness(state: NodeState, node: NodeView, *, is_published: bool) -> PhaseResult:
    """Evaluate the phase Advertising, and set the DevicePluginReady condition.

    `is_published` means that the kubelet is connected to the device plugins or, with DRA, that the
    drivers are registered and their ResourceSlices are current.
    """
    if blocker := _get_advertising_blocker(state):
        is_transient = blocker.reason in (Reason.RestartingRuntime, Reason.NotReached)
        is_waiting = is_transient and state.is_non_nvidia
        event = PhaseEvent.WAITING if is_waiting else PhaseEvent.NOT_ADVERTISED
        state = _set_plugin_condition(state, make_false_condition(blocker))
        return end_reconcile(state, event, blocker)

    if state.uses_dra or state.is_non_nvidia:
        pending = None if is_published else Diagnostic(Reason.WaitingForSlices)
        success = Diagnostic(Reason.Published)
    else:
        counts = state.count_resources(state.allocatable_gpus) + state.passthrough_counts
        pending = _check_allocatable(node, counts, is_streaming=is_published)
        success = Diagnostic(Reason.Registered, f"The Node has {_format_counts(counts)}.")
    condition = make_false_condition(pending) if pending else make_true_condition(success)
    not_ready = None if node.is_ready else Diagnostic(Reason.NodeNotReady)
    blockers = [*filter(None, (not_ready, pending, _check_labels(state, node, Phase.ADVERTISING)))]
    event = PhaseEvent.DEGRADED if state.status.degradations else PhaseEvent.HEALTHY
    if blockers and not _is_still_in_service(state, node, is_published=is_published):
        event = PhaseEvent.WAITING
    return end_reconcile(_set_plugin_condition(state, condition), event, *blockers)


def evaluate_labels(state: NodeState, node: NodeView, phase: Phase) -> ConditionState:
    """Return the NodeFeaturesReady condition. A failed node is labelled too."""
    if not state.spec.node_features.enabled:
        return make_false_condition(Diagnostic(Reason.Disabled))
    if build_node_labels(state, phase) is None:
        return make_unknown_condition(Diagnostic(Reason.NotReached))
    if pending := _check_labels(state, node, phase):
        return make_false_condition(pending)
    return make_true_condition(Diagnostic(Reason.Labelled))


def must_wait_for_taint(state: NodeState, node: NodeView) -> bool:
    """Pending pods would get a starting, degraded node's GPUs before its taint repels them."""
    # While the API server is unreachable the Node has no UID, and no pod is scheduled.
    is_untainted = bool(node.uid) and not node.has_degraded_taint
    return state.needs_taint and is_untainted and not state.was_advertising


def _get_advertising_blocker(state: NodeState) -> Diagnostic | None:
    """Return why the node advertises no device at all."""
    if state.is_non_nvidia:
        return state.accelerators.dra_blocker or state.degraded_rejection
    if not (state.uses_device_plugin or state.uses_dra):
        return Diagnostic(Reason.Disabled, "spec.devicePlugin is off, so no GPU is advertised.")
    if state.degraded_rejection:
        return state.degraded_rejection
    if state.allocatable_gpus or state.advertised_passthrough_gpus:
        return None
    passthrough_blockers = filter(None, (device.blocker for device in state.passthrough.devices))
    return next(iter([*state.list_allocation_blockers(), *passthrough_blockers]), None)


def _is_still_in_service(state: NodeState, node: NodeView, *, is_published: bool) -> bool:
    """Losing one GPU of eight changes a count and a label, but the other seven stay schedulable."""
    if not (state.was_ready and node.is_ready):
        return False
    has_allocatable = node.allocatable > 0 or any(
        map(node.get_allocatable, state.passthrough_counts)
    )
    return state.is_non_nvidia or (is_published and (state.uses_dra or has_allocatable))


def _set_plugin_condition(state: NodeState, condition: ConditionState) -> NodeState:
    return state.with_status(make_condition_status(ConditionType.DEVICE_PLUGIN, condition))


def _format_counts(counts: Counter[str]) -> str:
    parts = [f"{count} {resource}" for resource, count in sorted(counts.items())]
    return " and ".join(parts) or f"0 {names.GPU_RESOURCE}"


def _check_allocatable(
    node: NodeView, counts: Counter[str], *, is_streaming: bool
) -> Diagnostic | None:
    if is_streaming and node.has_allocatable(counts):
        return None
    detail = f"The Node does not show {_format_counts(counts)} with a live device plugin yet."
    return Diagnostic(Reason.WaitingForKubelet, detail)


def _check_labels(state: NodeState, node: NodeView, phase: Phase) -> Diagnostic | None:
    has_labels = (build_node_labels(state, phase) or {}).items() <= node.labels.items()
    is_current = has_labels and node.has_degraded_taint == state.needs_taint
    return None if is_current else Diagnostic(Reason.WaitingForLabels)
