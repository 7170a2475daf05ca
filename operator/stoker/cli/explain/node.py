"""Explains the state of a node."""

from collections.abc import Iterator

from pydantic import Field

from stoker.api import names
from stoker.api.accelerators import Accelerator
from stoker.api.adoption import AdoptionPreview
from stoker.api.base import ConditionType, Model
from stoker.api.gpunode import GPU, DriverStatus, GPUNodeStatus, RuntimeStatus
from stoker.api.passthrough import PassthroughGPU
from stoker.cli.common.partial_results import MissingData
from stoker.cli.explain import drivers, gpu_consumers, predicates, unmanaged_node
from stoker.cli.explain.inputs import Event, ExternalProcess, NodeInput
from stoker.cli.explain.node_resources import PodRequest
from stoker.cli.explain.reasons import Explanation
from stoker.cli.status.render import get_status_messages
from stoker.core.reasons import Diagnostic, Reason


class NodeExplanation(Model):
    node: str
    usable: bool
    """Whether a GPU pod that tolerates the node's taints can be scheduled on a free GPU."""
    phase: str | None = None
    allocatable: int
    """From the Node, as the scheduler sees it. With DRA, from the GPUNode."""
    dra: bool = False
    layout: str | None = None
    """The requested MIG layout and its state."""
    driver: DriverStatus | None = None
    runtime: RuntimeStatus | None = None
    findings: list[Explanation]
    gpus: list[GPU]
    passthrough: list[PassthroughGPU]
    accelerators: list[Accelerator] = Field(default_factory=list)
    clique: str | None = None
    claims: list[PodRequest]
    given_to: dict[str, list[str]]
    processes: list[ExternalProcess]
    taints: list[str]
    events: list[Event]
    gaps: list[MissingData]
    pool: str | None = None
    pool_sets: list[str]
    """The sections in which the pool overrides the policy."""
    installer: drivers.InstalledDriver | None = None
    observation: AdoptionPreview | None = None


def explain_node(inputs: NodeInput, missing_data: list[MissingData]) -> NodeExplanation:
    candidate, status = inputs.candidate, inputs.status or GPUNodeStatus()
    blockers = list(_find_blockers(inputs))
    reported = [
        Explanation(reason=reason, message=message)
        for reason, message in get_status_messages(status)
    ]
    # For the same reason, the status has the more detailed message.
    explanations = [
        explanation
        for explanation in blockers
        if all(explanation.reason != other.reason for other in reported)
    ]
    explanations += [*reported, *drivers.explain_pool_overlap(candidate, inputs.installation)]
    explanations += [
        Explanation(reason=pod.reason, message=f"Pod {pod.namespace}/{pod.name}: {pod.message}")
        for pod in status.memory_offenders or ()
    ]
    if explanation := gpu_consumers.explain_unallocated_usage(
        candidate.node.name, inputs.usage, candidate.requests
    ):
        explanations.append(explanation)
    pool = drivers.find_pool_name(candidate, inputs.installation)
    return NodeExplanation(
        node=candidate.node.name,
        usable=status.is_condition_true(ConditionType.READY) and not blockers,
        phase=inputs.status.phase if inputs.status else None,
        allocatable=candidate.capacity.allocatable
        if candidate.capacity and candidate.dra
        else candidate.node.allocatable,
        dra=candidate.dra,
        layout=_format_layout(inputs),
        driver=status.driver,
        runtime=status.runtime,
        findings=explanations,
        gpus=status.gpus,
        passthrough=status.passthrough or [],
        accelerators=status.accelerators or [],
        clique=status.clique,
        claims=list(candidate.requests),
        given_to=dict(inputs.usage.pods_by_device),
        processes=list(inputs.usage.processes),
        taints=[predicates.format_taint(pod, inputs.installation) for pod in candidate.node.taints],
        events=list(inputs.events),
        gaps=missing_data,
        pool=pool,
        pool_sets=drivers.get_pool_overrides(pool, inputs.installation),
        installer=drivers.describe_installed_driver(inputs),
        observation=status.observation,
    )


def _format_layout(inputs: NodeInput) -> str | None:
    labels, policy = inputs.candidate.node.labels, inputs.installation.effective_policy
    if (state := labels.get(names.LAYOUT_STATE_LABEL)) is None:
        return None
    name = labels.get(names.LAYOUT_LABEL) or (policy and policy.get_node_spec(labels).mig.layout)
    return f"{name}: {state}" if name else None


def _find_blockers(inputs: NodeInput) -> Iterator[Explanation]:
    """Yield the conditions outside the GPUNode's status that prevent scheduling."""
    candidate, status = inputs.candidate, inputs.status
    if not candidate.node.is_ready:
        yield Explanation.from_diagnostic(Diagnostic(Reason.NodeNotReady))
    if status is None:
        yield unmanaged_node.explain_missing_gpu_node(candidate.node, inputs.installation)
    elif inputs.agents is not None and (
        explanation := unmanaged_node.explain_missing_agent(
            status, inputs.agents, inputs.installation
        )
    ):
        yield explanation
    elif failure := predicates.check_plugin_connection(candidate):
        yield Explanation.from_reason(*failure)
    if candidate.is_cordoned:
        yield Explanation.from_reason(*predicates.CORDONED)
