"""Explains why a pod is Pending, and any other GPU problem that it has."""

from collections.abc import Iterator

from stoker.api import names
from stoker.api.base import Model, Object
from stoker.cli.common import pod_requests
from stoker.cli.common.agent_exec import is_installer
from stoker.cli.common.partial_results import MissingData
from stoker.cli.explain import dra, drivers, gpu_consumers, predicates, unscheduled
from stoker.cli.explain.inputs import Event, ExternalProcess, NodeGPUUsage, PodInput
from stoker.cli.explain.node_resources import get_namespaced_name
from stoker.cli.explain.reasons import ExplainReason, Explanation
from stoker.cli.explain.resource_claims import iter_claim_references
from stoker.cli.explain.unscheduled import FailureGroup
from stoker.core import pod_claims
from stoker.core.reasons import Reason

_REPLICA_LIMIT_MESSAGES = ("a client of MPS can have only 1", "failRequestsGreaterThanOne allows 1")
_CLASS_RESOURCES = [names.DEVICE_CLASS_RESOURCE_PREFIX + name for name in names.DEVICE_CLASSES]
_STARTING_REASONS = ("ContainerCreating", "PodInitializing")


class PodExplanation(Model):
    pod: str
    usable: bool
    """Whether the pod is Running or Succeeded."""
    phase: str
    node: str | None = None
    gpus: int
    """The total number of requested devices."""
    resources: dict[str, int]
    """The number of requested devices, by resource."""
    resource_claims: list[str]
    given: list[str]
    """The UUIDs of the allocated devices."""
    findings: list[Explanation]
    nodes: list[FailureGroup]
    scheduler: str | None = None
    processes: list[ExternalProcess]
    """The pod's processes that have a GPU open."""
    events: list[Event]
    gaps: list[MissingData]


def explain_pod(inputs: PodInput, missing_data: list[MissingData]) -> PodExplanation:
    pod, name = inputs.pod, get_namespaced_name(inputs.pod)
    phase, node = pod.get("status", {}).get("phase", "Pending"), pod["spec"].get("nodeName")
    requested = pod_requests.get_extended_requests(pod["spec"])
    gpus = pod_requests.get_gpu_requests(pod["spec"]) | {
        resource: requested[resource] for resource in _CLASS_RESOURCES if resource in requested
    }
    problems = [
        *(_explain_scheduled_pod(inputs) if node else unscheduled.explain_spec_problems(inputs)),
        *dra.explain_prepare_failure(inputs),
        *_check_runtime_class(inputs, phase),
    ]
    groups = [] if node else unscheduled.group_node_failures(inputs)
    # ClaimUnallocated is a symptom of every pending pod with claims, not a cause.
    is_unschedulable = any(
        problem.reason != ExplainReason.ClaimUnallocated.name for problem in problems
    )
    usage = inputs.usage.get(node, NodeGPUUsage())
    processes = [process for process in usage.processes if process.pod == name]
    allocated = sorted(uuid for uuid, pods in usage.pods_by_device.items() if name in pods)
    warnings = [
        *_explain_memory_guard(inputs),
        *_explain_unhealthy_gpus(inputs, allocated),
        *_explain_unallocated_usage(inputs),
    ]
    for candidate in inputs.candidates if node else ():
        warnings += drivers.explain_rollout_impact(pod, candidate, inputs.installation)
    if not requested and not pod_claims.uses_dra(pod) and not (processes or is_installer(pod)):
        detail = "The pod requests no GPU, so none is allocated to it."
        warnings.append(Explanation.from_reason(ExplainReason.NoGPURequested, detail))
    claim_names = [claim for claim, _ in iter_claim_references(pod)]
    claim_names += filter(None, [pod_claims.get_extended_claim_name(pod)])
    return PodExplanation(
        pod=name,
        usable=phase in ("Running", "Succeeded") and not problems,
        phase=phase,
        node=node,
        gpus=sum(gpus.values()),
        resources=gpus,
        resource_claims=claim_names,
        given=allocated,
        findings=[*problems, *warnings],
        nodes=[
            group
            for group in groups
            if not (is_unschedulable and group.reason == ExplainReason.Fits.name)
        ],
        scheduler=unscheduled.get_scheduler_message(pod),
        processes=processes,
        events=list(inputs.events),
        gaps=missing_data,
    )


def _explain_scheduled_pod(inputs: PodInput) -> Iterator[Explanation]:
    status = inputs.pod.get("status", {})
    if _is_admission_failure(status.get("reason", "")):
        detail = f'The kubelet rejected it with {status["reason"]}: "{status.get("message")}".'
        if any(fragment in detail for fragment in _REPLICA_LIMIT_MESSAGES):
            yield Explanation.from_reason(ExplainReason.TooManyReplicas, detail)
            return
        yield Explanation.from_reason(ExplainReason.RefusedByKubelet, detail)
        requested = pod_requests.get_gpu_requests(inputs.pod["spec"])
        for candidate in inputs.candidates:
            failure = predicates.check_capacity(requested, candidate)
            for reason, detail in (
                [failure] if failure else predicates.check_availability(requested, candidate)
            ):
                yield Explanation.from_reason(reason, f"On {candidate.node.name} now: {detail}")
    elif status.get("phase") == "Failed" and status.get("reason"):
        yield Explanation.from_reason(
            ExplainReason.ContainerTrouble, f"{status['reason']}: {status.get('message')}"
        )
    else:
        containers = [
            *status.get("initContainerStatuses", ()),
            *status.get("containerStatuses", ()),
        ]
        for container in containers if status.get("phase") != "Succeeded" else ():
            if error := _format_container_error(container["state"]):
                yield Explanation.from_reason(
                    ExplainReason.ContainerTrouble, f"Container {container['name']} {error}"
                )


def _is_admission_failure(reason: str) -> bool:
    is_out_of_gpus = reason.startswith("OutOf") and names.is_gpu_resource(
        reason.removeprefix("OutOf")
    )
    return is_out_of_gpus or reason == "UnexpectedAdmissionError"


def _format_container_error(state: Object) -> str | None:
    waiting, terminated = state.get("waiting"), state.get("terminated")
    if waiting and waiting.get("reason") not in _STARTING_REASONS:
        return f'waits with {waiting.get("reason")}: "{waiting.get("message", "")}".'
    if terminated and terminated["exitCode"]:
        return f"exited with status {terminated['exitCode']} ({terminated.get('reason')})."
    return None


def _check_runtime_class(inputs: PodInput, phase: str) -> Iterator[Explanation]:
    """K3s defines the RuntimeClass nvidia on every cluster, even if no node has that runtime."""
    name = inputs.pod["spec"].get("runtimeClassName")
    if name is None or phase != "Pending":
        return
    if inputs.is_runtime_class_missing:
        yield Explanation.from_reason(
            ExplainReason.RuntimeClassUnusable, f"There is no RuntimeClass {name}."
        )
    elif any(_is_missing_handler_event(event) for event in inputs.events):
        detail = f"The node's container runtime has no handler for the RuntimeClass {name}."
        yield Explanation.from_reason(ExplainReason.RuntimeClassUnusable, detail)


def _is_missing_handler_event(event: Event) -> bool:
    """Match the error messages of containerd and CRI-O."""
    fragments = ("no runtime for", "failed to find runtime handler")
    return event.reason == "FailedCreatePodSandBox" and any(
        fragment in event.message for fragment in fragments
    )


def _explain_memory_guard(inputs: PodInput) -> Iterator[Explanation]:
    """Yield the memory guard's warning and eviction. Match by UID, since names are reused."""
    uid = inputs.pod["metadata"]["uid"]
    warnings = [
        Explanation(reason=pod.reason, message=pod.message)
        for candidate in inputs.candidates
        for pod in (candidate.capacity.over_limit_pods if candidate.capacity else ())
        if pod.uid == uid
    ]
    yield from warnings
    evictions = (
        event for event in inputs.events[::-1] if event.reason == Reason.EvictedForMemory.name
    )
    if last_eviction := next(evictions, None):
        yield Explanation(reason=last_eviction.reason, message=last_eviction.message)


def _explain_unhealthy_gpus(inputs: PodInput, allocated: list[str]) -> Iterator[Explanation]:
    for candidate in inputs.candidates:
        for uuid in allocated:
            if candidate.capacity and (reason := candidate.capacity.get_unschedulable_reason(uuid)):
                detail = f"The pod keeps {uuid}, which is no longer allocatable ({reason})."
                yield Explanation.from_reason(ExplainReason.GPUWithdrawn, detail)


def _explain_unallocated_usage(inputs: PodInput) -> Iterator[Explanation]:
    for candidate in inputs.candidates:
        name = candidate.node.name
        if explanation := gpu_consumers.explain_unallocated_usage(
            name, inputs.usage.get(name, NodeGPUUsage()), candidate.requests
        ):
            yield explanation
