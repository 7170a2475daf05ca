"""The disruptive operations that a node performs once its GPUNode has a permit annotation.

A permit in the spec would start a new generation, and the node would not count as Ready in the
policy until its agent had reported again. To add an operation, subclass Operation and list it in
OPERATIONS.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, override

from stoker.api import names
from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.policy import ClusterPolicySpec, NodeSettings
from stoker.core import resets
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Reason
from stoker.core.state_machine import SCHEDULABLE_PHASES
from stoker.core.views import GPUNodeView
from stoker.fleet import desired_node
from stoker.fleet.desired_node import ManagedNode

# In these phases, the status does not show whether an operation is in progress.
INDETERMINATE_PHASES = (Phase.UNKNOWN, Phase.DISCOVERING, Phase.RELEASING)


class Operation(ABC):
    name: ClassVar[str]
    description: ClassVar[str]
    annotation: ClassVar[str]
    uses_canary: ClassVar[bool] = False
    """Whether it applies a configuration change, which canaries and earlier pools get first."""
    needs_pods: ClassVar[bool] = False
    """Whether decisions about it depend on the node's GPU pods."""

    @abstractmethod
    def has_permit(self, gpu_node: GPUNodeView) -> bool: ...

    @abstractmethod
    def is_requested(self, policy: EffectivePolicy, managed_node: ManagedNode) -> bool: ...

    def is_in_progress(self, policy: EffectivePolicy, managed_node: ManagedNode) -> bool:
        """For a permit's holder. A node that goes down keeps its permit."""
        return (
            self.is_requested(policy, managed_node)
            or managed_node.status.phase in INDETERMINATE_PHASES
        )

    def can_start(self, managed_node: ManagedNode) -> bool:
        return managed_node.status.phase != Phase.UNKNOWN

    def get_limit(self, policy: ClusterPolicySpec) -> int | str:
        """Return a limit on its holders that applies in addition to rollout.maxUnavailable."""
        return "100%"

    def describe_change(self, settings: NodeSettings, managed_node: ManagedNode) -> object:
        """Return a JSON value that is equal for nodes that get the same change."""
        return None

    def is_observed(self, managed_node: ManagedNode) -> bool:
        """Return whether the node's status refers to its current spec and labels."""
        return managed_node.gpu_node is not None and managed_node.gpu_node.is_status_current

    def is_applied(self, managed_node: ManagedNode) -> bool:
        """For a node that neither requests the operation nor has failed it."""
        return managed_node.status.phase in SCHEDULABLE_PHASES

    def find_failure(self, managed_node: ManagedNode) -> str | None:
        return None


class AgentOperation(Operation):
    """An operation that the agent requests in the GPUNode's status."""

    @abstractmethod
    def is_requested_in(self, status: GPUNodeStatus) -> bool: ...

    def is_enabled(self, spec: GPUNodeSpec) -> bool:
        return True

    def is_permit_usable(self, gpu_node: GPUNodeView | None) -> bool:
        """Once the status no longer has the request, the permit may be revoked at any moment."""
        return (
            gpu_node is not None
            and self.has_permit(gpu_node)
            and self.is_requested_in(gpu_node.status)
        )

    @override
    def is_requested(self, policy: EffectivePolicy, managed_node: ManagedNode) -> bool:
        return self.is_requested_in(managed_node.status) and self._is_enabled_on(managed_node)

    @override
    def is_in_progress(self, policy: EffectivePolicy, managed_node: ManagedNode) -> bool:
        return super().is_in_progress(policy, managed_node) and self._is_enabled_on(managed_node)

    def _is_enabled_on(self, managed_node: ManagedNode) -> bool:
        return bool(
            managed_node.gpu_node
            and managed_node.gpu_node.spec
            and self.is_enabled(managed_node.gpu_node.spec)
        )


class _GPUReset(AgentOperation):
    name, description, annotation = "reset", "GPU reset", names.RESET_ANNOTATION

    @override
    def has_permit(self, gpu_node: GPUNodeView) -> bool:
        return gpu_node.has_reset_permit

    @override
    def is_requested_in(self, status: GPUNodeStatus) -> bool:
        return resets.is_reset_requested(status)

    @override
    def is_enabled(self, spec: GPUNodeSpec) -> bool:
        return spec.health.reset.enabled

    @override
    def get_limit(self, policy: ClusterPolicySpec) -> int | str:
        limit: int | str = policy.disruption.max_gpu_resets
        return limit


class _RuntimeRestart(AgentOperation):
    name, description, annotation = "restart", "runtime restart", names.RESTART_ANNOTATION
    uses_canary = True

    @override
    def has_permit(self, gpu_node: GPUNodeView) -> bool:
        return gpu_node.has_restart_permit

    @override
    def is_requested_in(self, status: GPUNodeStatus) -> bool:
        return bool(status.runtime and status.runtime.restart)

    @override
    def is_enabled(self, spec: GPUNodeSpec) -> bool:
        return spec.toolkit.allow_disruptive_restart

    @override
    def get_limit(self, policy: ClusterPolicySpec) -> int | str:
        limit: int | str = policy.disruption.max_runtime_restarts
        return limit

    @override
    def describe_change(self, settings: NodeSettings, managed_node: ManagedNode) -> object:
        return settings.toolkit.to_wire()

    @override
    def find_failure(self, managed_node: ManagedNode) -> str | None:
        toolkit = managed_node.status.get_condition(ConditionType.TOOLKIT)
        if toolkit is None or toolkit.reason != Reason.RuntimeChangeFailed.name:
            return None
        return toolkit.message.removesuffix(Reason.RuntimeChangeFailed.remedy).strip()


class _Drain(AgentOperation):
    name, description = "drain", "change of MIG layout, DRA or passthrough"
    annotation = names.DRAIN_ANNOTATION
    uses_canary = needs_pods = True

    @override
    def has_permit(self, gpu_node: GPUNodeView) -> bool:
        return bool(gpu_node.drain_permit_time)

    @override
    def is_requested_in(self, status: GPUNodeStatus) -> bool:
        return status.rearrangement is not None

    @override
    def describe_change(self, settings: NodeSettings, managed_node: ManagedNode) -> object:
        name = _get_layout_name(settings, managed_node)
        definitions = [layout.to_wire() for layout in settings.mig.layouts if layout.name == name]
        return [name, definitions, settings.dra.enabled, settings.passthrough.to_wire()]

    @override
    def is_observed(self, managed_node: ManagedNode) -> bool:
        spec = managed_node.gpu_node.spec if managed_node.gpu_node else None
        observed = spec is not None and managed_node.status.mig_layout == _get_layout_name(
            spec, managed_node
        )
        return observed and super().is_observed(managed_node)

    @override
    def is_applied(self, managed_node: ManagedNode) -> bool:
        status, spec = (
            managed_node.status,
            managed_node.gpu_node.spec if managed_node.gpu_node else None,
        )
        layout_state = (status.labels or {}).get(names.LAYOUT_STATE_LABEL)
        dra_matches = spec is not None and spec.dra.enabled == bool(status.dra)
        return (
            dra_matches and layout_state in (None, "success") and super().is_applied(managed_node)
        )

    @override
    def find_failure(self, managed_node: ManagedNode) -> str | None:
        messages = (
            gpu.message
            for gpu in managed_node.status.passthrough or ()
            if gpu.reason == Reason.PassthroughFailed.name
        )
        return managed_node.status.layout_failure or next(messages, None)


class _Removal(Operation):
    name, description = "removal", "removal from spec.nodeSelector"
    annotation = names.REMOVAL_ANNOTATION
    needs_pods = True

    @override
    def has_permit(self, gpu_node: GPUNodeView) -> bool:
        return gpu_node.has_removal_permit

    @override
    def is_requested(self, policy: EffectivePolicy, managed_node: ManagedNode) -> bool:
        return not desired_node.is_selected(policy, managed_node.node) and (
            desired_node.needs_removal_permit(managed_node)
        )

    @override
    def is_in_progress(self, policy: EffectivePolicy, managed_node: ManagedNode) -> bool:
        return not desired_node.is_selected(policy, managed_node.node)

    @override
    def can_start(self, managed_node: ManagedNode) -> bool:
        return True


def _get_layout_name(settings: NodeSettings, managed_node: ManagedNode) -> str | None:
    """The agent may have inherited a label from an earlier Node object, which only it knows."""
    gpu_node, reported = managed_node.gpu_node, managed_node.status.mig_layout
    is_inherited = (
        gpu_node
        and gpu_node.is_status_current
        and gpu_node.spec
        and reported != gpu_node.spec.mig.layout
    )
    label = managed_node.node.labels.get(names.LAYOUT_LABEL) or (reported if is_inherited else None)
    return label or settings.mig.layout or None


GPU_RESET, RUNTIME_RESTART, DRAIN, REMOVAL = _GPUReset(), _RuntimeRestart(), _Drain(), _Removal()
OPERATIONS: tuple[Operation, ...] = (GPU_RESET, RUNTIME_RESTART, DRAIN, REMOVAL)
"""In the order in which they get the budget."""
