"""Computes a Node's labels, taints and condition from its agent's status."""

from collections.abc import Iterable
from dataclasses import replace

from stoker.api import names
from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeStatus, Phase
from stoker.components.node_features.hardware_labels import compute_hardware_labels
from stoker.core import conditions
from stoker.core.conditions import ConditionState
from stoker.core.effective_policy import NFD_KERNEL_LABEL, EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.severity import is_expected
from stoker.core.state_machine import SCHEDULABLE_PHASES
from stoker.core.views import AgentPodView, NodeView
from stoker.fleet import node_metadata
from stoker.fleet.node_metadata import NodeMetadata, StartupTaintState


def build_metadata(policy: EffectivePolicy, node: NodeView, status: GPUNodeStatus) -> NodeMetadata:
    """Return the metadata that follows from the agent's `status`."""
    spec, has_labels = policy.get_node_spec(node.labels), status.labels is not None
    is_current = has_labels and status.phase != Phase.UNKNOWN
    is_degraded = (
        status.is_condition_true(ConditionType.DEGRADED) if is_current else node.has_degraded_taint
    )
    has_unhealthy_gpu = any(gpu.healthy is False for gpu in status.devices)
    has_unhealthy_gpu |= not has_labels and names.GPU_LOST_TAINT in node.taint_keys
    taints = {
        names.DEGRADED_TAINT: is_degraded and spec.fallback.mode == "Taint",
        names.GPU_LOST_TAINT: has_unhealthy_gpu and spec.health.taint_on_gpu_loss,
    }
    desired_taints = frozenset(key for key, applies in taints.items() if applies)
    if status.labels is not None:
        labels = status.labels | compute_hardware_labels(node.labels, status)
        return NodeMetadata(labels, desired_taints, condition=_build_node_condition(status))
    # A restarting agent has not reported its labels yet, so the previous ones are kept.
    kept = replace(node_metadata.get_current_metadata(node), taints=desired_taints)
    if status.phase == Phase.OBSERVING:
        return replace(kept, condition=None)
    starting = status.reason in (None, Reason.Discovering.name, Reason.Validating.name)
    return kept if starting else replace(kept, condition=_build_node_condition(status))


def apply_devices_changing(
    metadata: NodeMetadata,
    node: NodeView,
    status: GPUNodeStatus | None,
    pods: Iterable[AgentPodView],
) -> NodeMetadata:
    """Add or remove the devices-changing taint. `status` is None for a node with no GPUNode."""
    taints = metadata.taints - {names.DEVICES_CHANGING_TAINT}
    if status and _are_devices_changing(node, status, pods):
        taints |= {names.DEVICES_CHANGING_TAINT}
    return replace(metadata, taints=taints)


def _are_devices_changing(
    node: NodeView, status: GPUNodeStatus, pods: Iterable[AgentPodView]
) -> bool:
    """For a stopped agent this ends once the kubelet has published that it has no devices."""
    shows_devices = node.is_ready and bool(node.allocatable or node.passthrough_allocatable)
    if status.devices_changing:
        return shows_devices or status.phase != Phase.UNKNOWN
    # A CPU-starved agent may be killed before it has requested the taint.
    reporter_uid = status.agent.pod_uid if status.agent else None
    is_stopping = any(pod.is_terminating and pod.uid == reporter_uid for pod in pods)
    return is_stopping and shows_devices and has_device_plugin(status)


def has_device_plugin(status: GPUNodeStatus) -> bool:
    return status.is_condition_true(ConditionType.DEVICE_PLUGIN) and not status.dra


def _build_node_condition(status: GPUNodeStatus) -> ConditionState:
    """Remediation tools replace nodes on False, so a node that is only degraded, such as a GB10, is
    True.
    """
    unhealthy = [gpu for gpu in status.devices if gpu.healthy is False]
    if status.phase == Phase.UNKNOWN or not any(gpu.healthy is not None for gpu in status.devices):
        return ConditionState("Unknown", status.reason or status.phase, status.message or "")
    if not unhealthy:
        return conditions.make_true_condition(Diagnostic(Reason.AsExpected, "No GPU has a fault."))
    first = min(unhealthy, key=lambda gpu: is_expected(gpu.reason or ""))
    message = (
        f"{len(unhealthy)} of {len(status.devices)} GPUs unhealthy. "
        f"{first.identity}: {first.message}"
    )
    return ConditionState(
        "False", first.reason or status.phase, conditions.truncate_message(message)
    )


def set_discovery_label(
    policy: EffectivePolicy | None, node: NodeView, metadata: NodeMetadata
) -> NodeMetadata:
    """Return `metadata` with the label that schedules an agent where NFD's worker cannot run.

    The worker does not tolerate the startup taint, and a node affinity cannot select on a taint.
    """
    labels = dict(metadata.labels)
    labels.pop(names.DISCOVERY_PENDING_LABEL, None)
    is_nfd_only = policy is not None and policy.spec.node_features.discovery == "NFD"
    if is_nfd_only and metadata.startup.is_tainted and NFD_KERNEL_LABEL not in node.labels:
        labels[names.DISCOVERY_PENDING_LABEL] = "true"
    return replace(metadata, labels=labels)


def compute_startup_taint(
    policy: EffectivePolicy | None,
    node: NodeView,
    status: GPUNodeStatus | None,
    *,
    has_gpus: bool | None,
    is_unmanaged: bool = False,
) -> StartupTaintState:
    """A later fault does not restore the taint, because autoscalers would treat the node as
    starting.

    `status` is None for a node without an agent, and `has_gpus` is None until it is inspected.
    """
    if not (policy and policy.spec.startup_taint.enabled and policy.selects_node(node.labels)):
        return StartupTaintState()
    key = policy.spec.startup_taint.key
    if is_unmanaged:
        return StartupTaintState(key, validated_boot_id=node.validated_boot_id)
    if status is None:
        is_inspected = has_gpus is False or NFD_KERNEL_LABEL in node.labels
        return StartupTaintState(key, is_tainted=key in node.taint_keys and not is_inspected)
    is_current_boot = status.agent is not None and status.agent.boot_id == node.boot_id
    is_validated = is_current_boot and status.phase in (*SCHEDULABLE_PHASES, Phase.STANDBY)
    if is_validated or node.validated_boot_id == node.boot_id:
        return StartupTaintState(key, validated_boot_id=node.boot_id)
    # Most uninspected nodes have no GPU, and an agent that cannot start must not taint them all.
    is_gpu_node = has_gpus or {names.NFD_LABEL, names.NFD_ACCELERATOR_LABEL} & node.labels.keys()
    return StartupTaintState(key, bool(is_gpu_node) or key in node.taint_keys)
