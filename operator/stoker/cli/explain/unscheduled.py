"""Explains an unscheduled pod: problems with its spec, then predicate failures by node."""

from collections.abc import Iterator, Sequence

from stoker.api import names
from stoker.api.base import Model, Object
from stoker.cli.common import pod_requests
from stoker.cli.common.formatting import format_suggestion
from stoker.cli.explain import dra, extended_resources, predicates, unmanaged_node
from stoker.cli.explain.inputs import PodInput
from stoker.cli.explain.node_resources import CandidateNode
from stoker.cli.explain.predicates import PredicateFailure
from stoker.cli.explain.reasons import ExplainReason, Explanation
from stoker.core.text import format_count, format_list

_FITS = PredicateFailure(
    ExplainReason.Fits, "No shortage of GPUs, taint or selector keeps the pod away."
)


class NodeFailure(Model):
    nodes: list[str]
    detail: str


class FailureGroup(Model):
    """The nodes that fail for one reason. A node can be in several groups."""

    reason: str
    remedy: str
    cases: list[NodeFailure]


def group_node_failures(inputs: PodInput) -> list[FailureGroup]:
    nodes_by_reason: dict[ExplainReason, dict[str, list[str]]] = {
        reason: {} for reason in ExplainReason
    }
    for candidate in inputs.candidates:
        for reason, detail in _evaluate_predicates(inputs, candidate):
            nodes_by_reason[reason].setdefault(detail, []).append(candidate.node.name)
    return [
        FailureGroup(
            reason=reason.name,
            remedy=reason.value,
            cases=[
                NodeFailure(nodes=nodes, detail=detail)
                for detail, nodes in sorted(cases.items(), key=lambda entry: -len(entry[1]))
            ],
        )
        for reason, cases in nodes_by_reason.items()
        if cases
    ]


def _evaluate_predicates(inputs: PodInput, candidate: CandidateNode) -> list[PredicateFailure]:
    """Return all predicate failures, or only the one that rules the node out permanently."""
    spec = inputs.pod["spec"]
    if failure := predicates.check_node_selection(spec, candidate):
        return [failure]
    dra_requests = extended_resources.get_dra_requests(inputs, candidate)
    requested = {
        name: count
        for name, count in pod_requests.get_gpu_requests(spec).items()
        if name not in dra_requests
    }
    inputs = extended_resources.add_generated_claim(inputs, dra_requests)
    if failure := predicates.check_capacity(requested, candidate) or dra.check_capacity(
        inputs, candidate
    ):
        return [failure, *filter(None, [predicates.check_reconfiguration(candidate)])]
    failures = [
        *predicates.check_availability(requested, candidate),
        *dra.check_availability(inputs, candidate),
        *predicates.check_node_state(spec, candidate, inputs.installation),
    ]
    return failures or [
        dra.check_device_match(inputs, candidate, get_scheduler_message(inputs.pod)) or _FITS
    ]


def explain_spec_problems(inputs: PodInput) -> Iterator[Explanation]:
    """Yield the problems that prevent scheduling on every node."""
    spec, candidates = inputs.pod["spec"], inputs.candidates
    if gates := [gate["name"] for gate in spec.get("schedulingGates", ())]:
        detail = f"The scheduler ignores the pod while it has the gates {format_list(gates)}."
        yield Explanation.from_reason(ExplainReason.SchedulingGated, detail)
    elif get_scheduler_message(inputs.pod) is None:
        detail = f"{spec.get('schedulerName')} has not reported on the pod yet."
        yield Explanation.from_reason(ExplainReason.NotSeenByScheduler, detail)
    yield from dra.explain_claim_problems(inputs, get_scheduler_message(inputs.pod))
    if not candidates:
        return
    yield from _check_resource_names(inputs)
    yield from _check_selector_labels(spec, candidates)
    requested = pod_requests.get_gpu_requests(spec)
    for resource, count in requested.items():
        filtered = (
            extended_resources.filter_capacity(inputs, node, resource) for node in candidates
        )
        largest = max(filtered, key=lambda node: node.gpu_count)
        if 0 < largest.gpu_count < count:
            request_text = (
                format_count(count, "GPU")
                if resource in names.GPU_RESOURCES
                else f"{count} {resource}"
            )
            capacity_text = (
                largest.gpu_count
                if largest.device_noun == "GPU"
                else format_count(largest.gpu_count, largest.device_noun)
            )
            detail = f"The pod requests {request_text}, and no node has more than {capacity_text}."
            yield Explanation.from_reason(ExplainReason.TooManyGPUs, detail)
    has_no_gpu_nodes = requested and not any(candidate.gpu_count for candidate in candidates)
    if has_no_gpu_nodes and (
        explanation := unmanaged_node.explain_unmanaged_cluster(inputs.installation)
    ):
        yield explanation


def get_scheduler_message(pod: Object) -> str | None:
    conditions = pod.get("status", {}).get("conditions", ())
    failures = (
        condition
        for condition in conditions
        if (condition["type"], condition["status"]) == ("PodScheduled", "False")
    )
    return next((failure.get("message") for failure in failures), None)


def _check_resource_names(inputs: PodInput) -> Iterator[Explanation]:
    advertised = (name for candidate in inputs.candidates for name in candidate.resources)
    known = {names.GPU_RESOURCE, *advertised, *inputs.class_by_resource}
    for name in sorted(pod_requests.get_extended_requests(inputs.pod["spec"]).keys() - known):
        if name.startswith(names.MIG_RESOURCE_PREFIX):
            mig_resources = sorted(
                resource for resource in known if resource.startswith(names.MIG_RESOURCE_PREFIX)
            )
            hint = (
                f"Nodes have {format_list(mig_resources)}."
                if mig_resources
                else "None has a resource for any profile."
            )
            yield Explanation.from_reason(
                ExplainReason.NoSuchInstances, f"No node advertises {name}. {hint}"
            )
        else:
            hint = format_suggestion(name, known, f"NVIDIA's GPUs are {names.GPU_RESOURCE}.")
            yield Explanation.from_reason(
                ExplainReason.UnknownResource, f"No node advertises {name}. {hint}"
            )


def _check_selector_labels(
    spec: Object, candidates: Sequence[CandidateNode]
) -> Iterator[Explanation]:
    for key, expected in spec.get("nodeSelector", {}).items():
        values = {
            candidate.node.labels[key] for candidate in candidates if key in candidate.node.labels
        }
        if expected in values:
            continue
        if values:
            hint = format_suggestion(
                expected, values, f"Its values are {format_list(sorted(values))}."
            )
        else:
            keys = {label for candidate in candidates for label in candidate.node.labels}
            hint = format_suggestion(key, keys, "None has that label at all.")
        yield Explanation.from_reason(
            ExplainReason.NoSuchLabel, f"No node has {key}={expected}. {hint}"
        )
