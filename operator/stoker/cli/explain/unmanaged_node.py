"""Explains why a node has no GPUNode, or no running agent."""

from collections.abc import Sequence

from stoker.api import names
from stoker.api.base import ConditionType
from stoker.api.errors import InvalidSpec
from stoker.api.gpunode import GPUNodeStatus
from stoker.cli.explain.inputs import InstallationState
from stoker.cli.explain.reasons import ExplainReason, Explanation
from stoker.core import scheduling
from stoker.core import scheduling as core_scheduling
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import AgentPodView, NodeView
from stoker.fleet import active_policy


def explain_unmanaged_cluster(installation: InstallationState) -> Explanation | None:
    if not installation.is_installed:
        return Explanation.from_reason(
            ExplainReason.NotInstalled, "Stoker is not installed on this cluster."
        )
    if installation.policy is None:
        return Explanation.from_reason(
            ExplainReason.NoPolicy, "There is no ClusterPolicy, so Stoker advertises no GPU."
        )
    return None


def explain_missing_gpu_node(node: NodeView, installation: InstallationState) -> Explanation:
    if explanation := explain_unmanaged_cluster(installation):
        return explanation
    assert installation.policy
    if node.labels.get(names.PRESENT_LABEL) == "false":
        detail = (
            "The agent found no NVIDIA GPU on the PCI bus, and checks again after a "
            "reboot. Other vendors' devices count only if spec.accelerators.drivers "
            "names them."
        )
        return Explanation.from_diagnostic(Diagnostic(Reason.NoGPU, detail))
    try:
        spec = active_policy.resolve_spec(installation.policy).spec
    except InvalidSpec as error:
        return Explanation.from_diagnostic(
            Diagnostic(Reason.InvalidPolicy, f"{'; '.join(error.errors)}.")
        )
    missing_labels = scheduling.find_missing_labels(
        {"kubernetes.io/os": "linux", **spec.node_selector}, node.labels
    )
    missing_labels += [
        core_scheduling.format_requirement(requirement.to_wire())
        for requirement in spec.match_expressions
        if not core_scheduling.matches_value(
            node.labels.get(requirement.key), requirement.operator, requirement.values
        )
    ]
    if missing_labels:
        detail = (
            f"ClusterPolicy {installation.policy.name} manages only nodes with "
            f"{', '.join(missing_labels)}."
        )
        return Explanation.from_reason(ExplainReason.NotSelected, detail)
    if not EffectivePolicy(spec, nfd_installed=True).runs_agent_on(node.labels):
        detail = (
            f"Node Feature Discovery has not labelled it {names.NFD_LABEL}=true. If it has a GPU, "
            "set spec.nodeFeatures.discovery to Builtin."
        )
        return Explanation.from_diagnostic(Diagnostic(Reason.NoGPU, detail))
    return Explanation.from_reason(
        ExplainReason.NotEnrolled, "The policy selects it, but it has no GPUNode yet."
    )


def explain_missing_agent(
    status: GPUNodeStatus, agents: Sequence[AgentPodView], installation: InstallationState
) -> Explanation | None:
    """Check the agent pods directly, since the controller that reports them may be down too."""
    if status.agent and any(pod.is_reporter_running(status.agent) for pod in agents):
        return None
    if error := next((pod.error for pod in agents if pod.error), None):
        return Explanation.from_diagnostic(
            Diagnostic(Reason.AgentUnavailable, f"The agent is not running: {error}.")
        )
    if agents:
        return Explanation.from_diagnostic(
            Diagnostic(Reason.WaitingForAgent, "The agent is starting.")
        )
    stalled = (
        installation.policy.status.get_condition(ConditionType.STALLED)
        if installation.policy
        else None
    )
    if stalled and stalled.reason == Reason.AgentRejected.name:
        return Explanation(reason=stalled.reason, message=stalled.message)
    detail = f"The node has no agent pod. Describe the DaemonSet {names.AGENT} to see why."
    return Explanation(reason=Reason.AgentUnavailable.name, message=detail)
