"""Plans a node's metadata while the cluster has never had a valid policy."""

from dataclasses import replace
from datetime import datetime

from stoker.api.policy import ClusterPolicySpec
from stoker.core.effective_policy import EffectivePolicy
from stoker.fleet import desired_node
from stoker.fleet.desired_node import DesiredNodeState, ManagedNode
from stoker.fleet.node_metadata import StartupTaintState


def plan_frozen_node(managed_node: ManagedNode, now: datetime) -> DesiredNodeState | None:
    """Return the labels, taints and condition that follow from the GPUNode's stored spec.

    Returns None if `managed_node` has no readable GPUNode or is being removed.
    """
    node, spec = managed_node.node, managed_node.gpu_node and managed_node.gpu_node.spec
    if not spec or spec.removal_requested_at:
        return None
    policy = EffectivePolicy(ClusterPolicySpec.model_construct(**spec.get_sections()))
    plan = desired_node.plan_desired_state(policy, managed_node, now, agents_deployed=True)
    if not plan.is_registered:
        return None
    startup = StartupTaintState(
        node.startup_taint_key, node.startup_taint_key in node.taint_keys, node.validated_boot_id
    )
    return replace(plan, spec=spec, metadata=replace(plan.metadata, startup=startup))
