"""Explains how a node's pool and driver rollout affect the node and its pods."""

from collections.abc import Iterator
from datetime import UTC, datetime

from stoker.api import names
from stoker.api.base import Model, Object
from stoker.api.installer import InstallerStep
from stoker.api.rollout import Rollout
from stoker.cli.common import rollout_text
from stoker.cli.common.agent_exec import is_installer
from stoker.cli.explain.inputs import InstallationState, NodeInput
from stoker.cli.explain.node_resources import CandidateNode
from stoker.cli.explain.reasons import ExplainReason, Explanation
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.gpu_pods import GPUPod, is_evictable
from stoker.core.text import format_count
from stoker.fleet import policy_status


class InstalledDriver(Model):
    """The driver that Stoker has installed on a node."""

    image: str
    module_type: str
    step: str
    change: str | None = None
    rollout: str | None = None
    """The rollout progress of the node's pool."""
    pods: list[str]
    """The pods that run or pull the driver image."""


def find_pool_name(candidate: CandidateNode, installation: InstallationState) -> str | None:
    """Return the node's pool, or None if it is in none of the policy's pools."""
    policy, labels = installation.effective_policy, candidate.node.labels
    return policy.get_node_spec(labels).pool if policy and policy.selects_node(labels) else None


def get_pool_overrides(pool: str | None, installation: InstallationState) -> list[str]:
    """Return the sections that `pool` overrides. A remedy for those belongs in the pool."""
    pools = installation.effective_policy.spec.pools if installation.effective_policy else ()
    pool_fields = (
        pool_spec.model_dump(by_alias=True, exclude_unset=True)
        for pool_spec in pools
        if pool_spec.name == pool
    )
    return [
        key
        for key in next(pool_fields, {})
        if key not in ("name", "nodeSelector", "matchExpressions")
    ]


def describe_installed_driver(inputs: NodeInput) -> InstalledDriver | None:
    candidate, policy = inputs.candidate, inputs.installation.policy
    if candidate.installer is None:
        return None
    name = find_pool_name(candidate, inputs.installation) or names.DEFAULT_POOL
    pools = (policy.status.pools if policy else None) or ()
    messages = (
        f"{rollout_text.format_pool_progress(pool)}. {pool.message}".strip()
        for pool in pools
        if pool.name == name
    )
    return InstalledDriver(
        image=candidate.installer.current.image,
        module_type=candidate.installer.current.module_type,
        step=candidate.installer.step,
        change=rollout_text.format_node_progress(candidate.installer),
        rollout=next(messages, None),
        pods=list(inputs.installers),
    )


def explain_pool_overlap(
    candidate: CandidateNode, installation: InstallationState
) -> list[Explanation]:
    diagnostics = (
        policy_status.find_pool_overlaps(installation.effective_policy, [candidate.node])
        if installation.effective_policy
        else []
    )
    return [Explanation.from_diagnostic(diagnostic) for diagnostic in diagnostics]


def explain_rollout_impact(
    pod: Object, candidate: CandidateNode, installation: InstallationState
) -> Iterator[Explanation]:
    """Yield how `pod`, which runs on `candidate`, affects a driver change or reconfiguration."""
    if is_installer(pod) and (error := InstallerPod.from_object(pod).error):
        yield Explanation.from_diagnostic(error)
    is_finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    if is_finished or not (workload := GPUPod.from_object(pod)):
        return
    workload = workload.expire_deadlines(datetime.now(UTC))
    installer, capacity, node = candidate.installer, candidate.capacity, candidate.node.name
    is_blocking = capacity is not None and str(workload) in capacity.blocking_pods
    pool = (
        installation.effective_policy
        and installation.effective_policy.pools[
            find_pool_name(candidate, installation) or names.DEFAULT_POOL
        ]
    )
    rollout = pool.rollout if pool else None
    if (
        installer
        and installer.step == InstallerStep.DRAIN
        and (is_blocking or not workload.has_only_claims)
    ):
        action = _format_pod_action(workload, rollout if installer.next else None, installer.since)
        detail = f"{node} is to unload its driver, and this pod has a GPU there. {action}"
        yield Explanation.from_reason(ExplainReason.HoldsUpDriver, detail)
    elif is_blocking and capacity and capacity.reconfiguration:
        action = _format_pod_action(workload, rollout, "the node got its disruption permit")
        detail = (
            f"{node} is to change its MIG layout, its use of DRA or its passthrough, and this pod "
            f"has one of the GPUs. {action} No pod is evicted while another is waited for."
        )
        yield Explanation.from_reason(ExplainReason.HoldsUpRearrangement, detail)


def _format_pod_action(workload: GPUPod, rollout: Rollout | None, since: str | None) -> str:
    if rollout and is_evictable(workload, rollout, 0):
        return "Stoker evicts it as soon as its disruption budget, if any, allows."
    if rollout and is_evictable(
        workload, rollout, delay_seconds := rollout.evict_jobs_after_seconds or 0
    ):
        return f"Stoker evicts it {format_count(delay_seconds, 'second')} after {since}."
    return "Stoker waits for it to end."
