"""Scheduling predicates: why one pod cannot be scheduled on one node."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stoker.api import names
from stoker.api.base import Object
from stoker.api.gpunode import Phase
from stoker.api.installer import InstallerStep
from stoker.cli.common import rollout_text
from stoker.cli.explain import gpu_consumers
from stoker.cli.explain.inputs import InstallationState
from stoker.cli.explain.node_resources import CandidateNode, NodeCapacity
from stoker.cli.explain.reasons import ExplainReason
from stoker.core import scheduling
from stoker.core.reasons import Reason
from stoker.core.text import format_count, format_list

_CORDON_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_SEPARATELY_REPORTED_TAINTS = {
    _CORDON_TAINT["key"],
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
}
_FAILED_PHASES = (Phase.FAILED, Phase.REBOOT_REQUIRED)
_TAINT_DESCRIPTIONS = {
    names.DEGRADED_TAINT: "the node is degraded, and fallback.mode is Taint for it",
    names.GPU_LOST_TAINT: "the node has lost a GPU",
    names.DEVICES_CHANGING_TAINT: "the node's GPUs or agent are changing, which takes seconds",
}


class PredicateFailure(NamedTuple):
    reason: ExplainReason
    detail: str
    """Omits the node name, so that nodes can be grouped by this text."""


CORDONED = PredicateFailure(ExplainReason.Cordoned, "The Node is marked unschedulable.")
NO_GPUS = PredicateFailure(ExplainReason.NoGPUsKnown, "No GPU is known there.")


def check_node_selection(spec: Object, candidate: CandidateNode) -> PredicateFailure | None:
    if missing_labels := scheduling.find_missing_labels(
        spec.get("nodeSelector", {}), candidate.node.labels
    ):
        return PredicateFailure(
            ExplainReason.SelectorMismatch, f"The pod requires {', '.join(missing_labels)}."
        )
    if unmatched_terms := scheduling.find_unmet_affinity(spec, candidate.node):
        return PredicateFailure(
            ExplainReason.AffinityMismatch, f"The pod requires {'; or '.join(unmatched_terms)}."
        )
    return None


def check_capacity(
    requested: Mapping[str, int], candidate: CandidateNode
) -> PredicateFailure | None:
    """Return why the node could not run the pod even if it were idle, or None."""
    for resource, count in requested.items():
        filtered = candidate.filter_by_resource(resource)
        if filtered.dra and not filtered.gpu_count:
            return PredicateFailure(
                ExplainReason.ServedByDRA, "Its GPUs are published through DRA."
            )
        if filtered.other_resources:
            return PredicateFailure(
                ExplainReason.OtherResource,
                f"Its GPUs are advertised as {format_list(filtered.other_resources)}.",
            )
        if not filtered.gpu_count and (
            filtered.capacity is None or filtered.capacity.is_non_nvidia
        ):
            return NO_GPUS
        if 0 < filtered.gpu_count < count:
            return PredicateFailure(
                ExplainReason.TooFewGPUs,
                f"Only {format_count(filtered.gpu_count, filtered.device_noun)} in all.",
            )
    return None


def check_reconfiguration(candidate: CandidateNode) -> PredicateFailure | None:
    condition = candidate.capacity and candidate.capacity.reconfiguration
    return PredicateFailure(ExplainReason.Rearranging, condition.message) if condition else None


def check_maintenance(candidate: CandidateNode, allocatable: int) -> PredicateFailure | None:
    """Return the driver change or reconfiguration that makes even free GPUs unavailable."""
    installer = candidate.installer
    if (
        installer
        and installer.step != InstallerStep.SERVE
        and (change := rollout_text.format_node_progress(installer))
    ):
        return PredicateFailure(ExplainReason.DriverChanging, change)
    return (
        None
        if allocatable or (candidate.capacity and candidate.capacity.is_waiting_for_permit)
        else check_reconfiguration(candidate)
    )


def check_availability(
    requested: Mapping[str, int], candidate: CandidateNode
) -> list[PredicateFailure]:
    failures = (
        failure
        for name, count in requested.items()
        for failure in _check_resource_availability(count, candidate.filter_by_resource(name))
    )
    return list(dict.fromkeys(failures))


def _check_resource_availability(
    count: int, candidate: CandidateNode
) -> Iterator[PredicateFailure]:
    allocatable, used = (
        candidate.node.allocatable,
        sum(request.gpus for request in candidate.requests),
    )
    if failure := check_maintenance(candidate, allocatable):
        yield failure
        return
    if used and used + count > (capacity := allocatable or candidate.gpu_count):
        pods, total = (
            gpu_consumers.format_pod_requests(candidate.requests),
            format_count(capacity, candidate.device_noun),
        )
        detail = f"{used} of {total} taken by {pods}."
        if used > capacity:
            detail = f"{used} taken by {pods}, and there is now room for {total} in all."
        yield PredicateFailure(ExplainReason.GPUsInUse, detail)
    if disconnect := check_plugin_connection(candidate):
        yield disconnect
    elif candidate.capacity and used + count > allocatable and candidate.node.is_ready:
        yield from check_gpu_health(candidate.capacity)


def check_plugin_connection(candidate: CandidateNode) -> PredicateFailure | None:
    """Detect a broken kubelet stream from the Node's allocatable count or the agent's status."""
    capacity, allocatable = candidate.capacity, candidate.node.allocatable
    if capacity is None or capacity.dra or not candidate.node.is_ready:
        return None
    is_waiting = (
        capacity.plugin_reason == Reason.WaitingForKubelet.name and not capacity.allocatable
    )
    if not is_waiting and allocatable >= capacity.allocatable:
        return None
    detail = (
        "The agent found "
        f"{format_count(capacity.capacity, candidate.device_noun)}, but the "
        f"kubelet is not receiving its device list. The Node shows {allocatable} "
        "allocatable."
    )
    return PredicateFailure(ExplainReason.StreamLost, detail)


def check_gpu_health(capacity: NodeCapacity) -> Iterator[PredicateFailure]:
    if capacity.unschedulable and (capacity.allocatable or capacity.phase in _FAILED_PHASES):
        descriptions = [f"{gpu} ({reason})" for gpu, reason in capacity.unschedulable.items()]
        yield PredicateFailure(
            ExplainReason.GPUWithdrawn, f"Not allocatable: {format_list(descriptions)}."
        )
    elif capacity.ready is None:
        yield PredicateFailure(ExplainReason.GPUsNotOffered, "The agent has not reported yet.")
    elif capacity.ready.status != "True":
        detail = f"{capacity.phase}, {capacity.ready.reason}: {capacity.ready.message}"
        yield PredicateFailure(ExplainReason.GPUsNotOffered, detail)


def check_node_state(
    spec: Object, candidate: CandidateNode, installation: InstallationState
) -> Iterator[PredicateFailure]:
    if not candidate.node.is_ready:
        yield PredicateFailure(ExplainReason.NodeDown, "The Node is not Ready.")
    if candidate.is_cordoned and scheduling.find_untolerated_taints(spec, [_CORDON_TAINT]):
        yield CORDONED
    taints = scheduling.find_untolerated_taints(spec, candidate.node.taints)
    if descriptions := [
        format_taint(taint, installation)
        for taint in taints
        if taint["key"] not in _SEPARATELY_REPORTED_TAINTS
    ]:
        yield PredicateFailure(
            ExplainReason.Tainted, f"The pod does not tolerate {format_list(descriptions)}."
        )


def format_taint(taint: Object, installation: InstallationState) -> str:
    """Format `taint` as kubectl does, with a description if Stoker sets it."""
    descriptions = _TAINT_DESCRIPTIONS | {
        installation.startup_taint: "the node's GPUs have yet to be validated"
    }
    value = f"={taint['value']}" if taint.get("value") else ""
    description = f" ({descriptions[taint['key']]})" if taint["key"] in descriptions else ""
    return f"{taint['key']}{value}:{taint['effect']}{description}"
