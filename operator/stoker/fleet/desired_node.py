"""Computes the desired state of one node, from its registration to its removal."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from stoker.api import names
from stoker.api.adoption import ConflictingComponent
from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.installer import DriverBuild, InstallerSpec, InstallerStep
from stoker.core import conditions, removal
from stoker.core.effective_policy import EffectivePolicy, is_ignored
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet import desired_metadata, node_metadata
from stoker.fleet.agent_replacement import find_agent_error
from stoker.fleet.node_metadata import NodeMetadata

REMOVAL_TIMEOUT = timedelta(seconds=60)
"""The timeout for the cleanup of a node that has no GPU pod, or whose removal is forced."""
_POD_POLL_INTERVAL = timedelta(seconds=10)
_UNSERVED_PHASES = (Phase.OBSERVING, Phase.INSTALLING_DRIVER, Phase.RELEASING, Phase.REMOVED)
_EMPTY_STATUS = GPUNodeStatus()


@dataclass(frozen=True, slots=True)
class ManagedNode:
    """A Node with its GPUNode, agent pods and conflicting components."""

    node: NodeView
    gpu_node: GPUNodeView | None = None
    pods: tuple[AgentPodView, ...] = ()
    installed_build: DriverBuild | None = None
    """The driver whose DaemonSet the Node's label selects."""
    conflicts: tuple[ConflictingComponent, ...] = ()
    is_forced_by_policy: bool = False
    blocking_pods: tuple[str, ...] = ()
    """Its GPU pods according to the API server. Only listed once a removal has timed out."""

    @property
    def is_removal_forced(self) -> bool:
        return self.is_forced_by_policy or self.node.force_removal

    @property
    def installer_spec(self) -> InstallerSpec | None:
        """Falls back to `installed_build`, so that deleting a GPUNode does not uninstall the
        driver.
        """
        if self.gpu_node and self.gpu_node.spec:
            return self.gpu_node.spec.installer
        return (
            InstallerSpec(current=self.installed_build, proved_gpus=1)
            if self.installed_build
            else None
        )

    @property
    def status(self) -> GPUNodeStatus:
        return self.gpu_node.status if self.gpu_node else _EMPTY_STATUS

    @property
    def has_managed_driver(self) -> bool:
        platform = self.status.platform
        return self.installer_spec is not None or (
            platform is not None and platform.needs_managed_driver
        )

    @property
    def has_gpus(self) -> bool:
        reported = self.gpu_node is not None and bool(self.gpu_node.status.capacity)
        return reported or self.node.labels.get(names.PRESENT_LABEL) == "true"


@dataclass(frozen=True)
class DesiredNodeState:
    """The desired metadata and GPUNode spec of one node."""

    metadata: NodeMetadata = field(default_factory=NodeMetadata)
    spec: GPUNodeSpec | None = None
    """None if it should have no GPUNode."""
    stale_reason: Diagnostic | None = None
    """Why the agent's status is no longer valid."""
    warning: Diagnostic | None = None
    requeue_after: timedelta | None = None
    is_leaving: bool = False

    @property
    def is_registered(self) -> bool:
        return self.spec is not None and not self.is_leaving


def plan_desired_state(
    policy: EffectivePolicy | None,
    managed_node: ManagedNode,
    now: datetime,
    *,
    agents_deployed: bool,
) -> DesiredNodeState:
    base = plan_registration(policy, managed_node, now, agents_deployed=agents_deployed)
    is_gpuless = base.metadata.gpuless_boot_id is not None
    startup = desired_metadata.compute_startup_taint(
        policy,
        managed_node.node,
        managed_node.status if base.is_registered else None,
        has_gpus=False if is_gpuless else managed_node.has_gpus or None,
        is_unmanaged=_is_observe_only(managed_node, base.spec),
    )
    metadata = node_metadata.add_driver_labels(
        base.metadata, base.spec.installer if base.spec else None
    )
    metadata = desired_metadata.apply_devices_changing(
        metadata, managed_node.node, managed_node.status if base.spec else None, managed_node.pods
    )
    metadata = desired_metadata.set_discovery_label(
        policy, managed_node.node, replace(metadata, startup=startup)
    )
    return replace(base, metadata=metadata)


def plan_registration(
    policy: EffectivePolicy | None,
    managed_node: ManagedNode,
    now: datetime,
    *,
    agents_deployed: bool,
) -> DesiredNodeState:
    """Return the desired state without the driver labels and the startup taint."""
    node = managed_node.node
    is_managed = policy is not None and (
        is_selected(policy, node) or needs_removal_permit(managed_node)
    )
    # With no policy, the last inspection stays valid for the rest of the boot.
    inspection_key = (
        node_metadata.format_inspection_key(node.boot_id, policy.get_node_spec(node.labels))
        if policy
        else None
    )
    if (reported_key := _get_gpuless_key(managed_node)) and inspection_key in (None, reported_key):
        return DesiredNodeState(node_metadata.make_gpuless_metadata(reported_key))
    if node.gpuless_boot_id is not None:
        # Removing the label while the DaemonSet exists would schedule the agent again.
        is_needed = is_managed or (policy is None and agents_deployed)
        is_current_boot = node.gpuless_boot_id.partition(",")[0] == node.boot_id
        if is_needed and is_current_boot and inspection_key in (None, node.gpuless_boot_id):
            return DesiredNodeState(node_metadata.make_gpuless_metadata(node.gpuless_boot_id))
    elif (
        policy
        and is_managed
        and (managed_node.has_gpus or policy.runs_agent_on(_get_labels_for_affinity(node)))
    ):
        spec = policy.get_node_spec(node.labels)
        spec = (
            spec.model_copy(update={"installer": managed_node.installer_spec})
            if managed_node.installer_spec
            else spec
        )
        spec = (
            spec.model_copy(update={"rivals": list(managed_node.conflicts)})
            if managed_node.conflicts
            else spec
        )
        return DesiredNodeState(
            _build_node_metadata(policy, managed_node),
            spec,
            stale_reason=_find_stale_reason(managed_node),
        )
    return _plan_removal(managed_node, now)


def is_selected(policy: EffectivePolicy, node: NodeView) -> bool:
    selected = policy.selects_node(node.labels) or policy.selects_nothing
    if not selected and node.owned_labels:
        # Removal restores these labels. If they match, the node would be managed again at once.
        selected = policy.selects_node(node_metadata.get_original_labels(node))
    return selected and not is_ignored(node.labels)


def needs_removal_permit(managed_node: ManagedNode) -> bool:
    """Return whether a node outside the policy's selector stays managed until it has a permit.

    It does not if its removal has started, an admin has requested it for this node, or Stoker gives
    the node no capacity.
    """
    node, gpu_node, installer, status = (
        managed_node.node,
        managed_node.gpu_node,
        managed_node.installer_spec,
        managed_node.status,
    )
    if gpu_node is None or gpu_node.spec is None or gpu_node.has_removal_permit:
        return False
    is_unloading = (
        installer
        and installer.next is None
        and installer.step not in (InstallerStep.SERVE, InstallerStep.VERIFY)
    )
    if is_unloading or gpu_node.spec.removal_requested_at:
        return False
    if is_ignored(node.labels) or managed_node.is_removal_forced:
        return False
    is_unserved = installer is None and status.phase in _UNSERVED_PHASES
    return node.is_ready and bool(status.capacity) and not is_unserved


def _is_observe_only(managed_node: ManagedNode, spec: GPUNodeSpec | None) -> bool:
    """True even before the node's agent has reported it."""
    is_expected = spec is not None and bool(spec.rivals or spec.adoption.observe_only)
    return (
        is_expected
        or managed_node.status.phase == Phase.OBSERVING
        or is_ignored(managed_node.node.labels)
    )


def _get_gpuless_key(managed_node: ManagedNode) -> str | None:
    """Return the key of the inspection that found no GPU.

    For an outdated status it is only the boot ID.
    """
    gpu_node, boot_id = managed_node.gpu_node, managed_node.node.boot_id
    if not (gpu_node and gpu_node.status.phase == Phase.NO_GPU and gpu_node.status.agent):
        return None
    if gpu_node.status.agent.boot_id != boot_id:
        return None
    return (
        node_metadata.format_inspection_key(boot_id, gpu_node.spec)
        if gpu_node.is_status_current and gpu_node.spec
        else boot_id
    )


def _get_labels_for_affinity(node: NodeView) -> dict[str, str]:
    """Return the node's labels without gpu.present, whose manual edits are about to be reverted."""
    return {key: value for key, value in node.labels.items() if key != names.PRESENT_LABEL}


def _build_node_metadata(policy: EffectivePolicy, managed_node: ManagedNode) -> NodeMetadata:
    if managed_node.status.labels is None and not managed_node.has_gpus:
        return NodeMetadata()
    return desired_metadata.build_metadata(policy, managed_node.node, managed_node.status)


def _find_stale_reason(managed_node: ManagedNode) -> Diagnostic | None:
    """The agent's pod status serves as its heartbeat, because a real heartbeat would be a write."""
    node, status = managed_node.node, managed_node.status
    reporter = status.agent
    # A running agent on a NotReady node clears Ready itself, and may report a worse fault.
    has_no_status = reporter is None or status.phase == Phase.UNKNOWN
    if not node.is_ready and (has_no_status or status.is_condition_true(ConditionType.READY)):
        return Diagnostic(Reason.NodeNotReady)
    is_same_boot = reporter is not None and reporter.boot_id == node.boot_id
    if (
        reporter
        and is_same_boot
        and any(pod.is_reporter_running(reporter) for pod in managed_node.pods)
    ):
        return None
    if error := find_agent_error(managed_node.pods):
        return Diagnostic(Reason.AgentUnavailable, f"The agent is not running: {error}.")
    if reporter:
        return Diagnostic(Reason.AgentUnavailable, "The agent that last reported has stopped.")
    return None


def _plan_removal(managed_node: ManagedNode, now: datetime) -> DesiredNodeState:
    gpu_node = managed_node.gpu_node
    if managed_node.installer_spec:  # The driver is unloaded first, with no timeout.
        spec = (gpu_node and gpu_node.spec) or GPUNodeSpec(installer=managed_node.installer_spec)
        return DesiredNodeState(
            node_metadata.get_current_metadata(managed_node.node),
            spec,
            stale_reason=_find_stale_reason(managed_node),
            is_leaving=True,
        )
    # A removal deletes the labels before the GPUNode, so someone else has deleted this one.
    is_gpu_node_lost = gpu_node is None and managed_node.has_gpus
    if managed_node.status.phase == Phase.NO_GPU or not (gpu_node or is_gpu_node_lost):
        return DesiredNodeState()
    if gpu_node and gpu_node.is_status_current and gpu_node.status.phase == Phase.REMOVED:
        detail = (gpu_node.status.message or "").partition(Reason.LeftBehind.remedy)[0].strip()
        has_remaining_files = gpu_node.status.reason == Reason.LeftBehind.name
        return DesiredNodeState(
            warning=Diagnostic(Reason.LeftBehind, detail) if has_remaining_files else None
        )
    if managed_node.status.agent is None and not any(
        pod.running_since for pod in managed_node.pods
    ):
        return DesiredNodeState()  # No agent has run there, so there is nothing to clean up.
    spec = (gpu_node and gpu_node.spec) or GPUNodeSpec()
    is_forced = managed_node.is_removal_forced
    if not spec.removal_requested_at or bool(spec.removal_forced) != is_forced:
        request = {
            "removal_requested_at": conditions.format_timestamp(now),
            "removal_forced": is_forced or None,
        }
        spec = spec.model_copy(update=request)
    return _wait_for_cleanup(managed_node, spec, now)


def _wait_for_cleanup(
    managed_node: ManagedNode, spec: GPUNodeSpec, now: datetime
) -> DesiredNodeState:
    """Return the plan for a node whose `spec` requests removal. No timeout overrides a GPU pod."""
    stale_reason = _find_stale_reason(managed_node)
    waiting = DesiredNodeState(
        node_metadata.get_current_metadata(managed_node.node),
        spec,
        stale_reason=stale_reason,
        is_leaving=True,
    )
    may_wait_for_pods = not spec.removal_forced
    if (
        may_wait_for_pods
        and managed_node.node.is_ready
        and not stale_reason
        and reports_blocking_pods(managed_node)
    ):
        return replace(waiting, requeue_after=REMOVAL_TIMEOUT)
    remaining = _get_cleanup_start(managed_node.status, spec) + REMOVAL_TIMEOUT - now
    if remaining > timedelta(0):
        return replace(waiting, requeue_after=remaining)
    if may_wait_for_pods and managed_node.blocking_pods:
        if stale_reason:
            stale_reason = removal.describe_blockers(managed_node.blocking_pods).with_detail(
                stale_reason.detail or stale_reason.reason.meaning
            )
        return replace(waiting, stale_reason=stale_reason, requeue_after=_POD_POLL_INTERVAL)
    return DesiredNodeState(warning=Diagnostic(Reason.RemovalUnconfirmed))


def reports_blocking_pods(managed_node: ManagedNode) -> bool:
    """Return whether the GPUNode's status says that pods block the removal."""
    ready = managed_node.status.get_condition(ConditionType.READY)
    return ready is not None and ready.reason == Reason.GPUsInUse.name


def _get_cleanup_start(status: GPUNodeStatus, spec: GPUNodeSpec) -> datetime:
    """Return when removal was requested or, if later, when the agent stopped waiting for pods."""
    assert spec.removal_requested_at is not None
    timestamps = [spec.removal_requested_at]
    stalled = status.get_condition(ConditionType.STALLED)
    if stalled and stalled.status == "False":
        timestamps.append(stalled.last_transition_time)
    return max(map(datetime.fromisoformat, timestamps))


def build_stale_status(gpu_node: GPUNodeView, cause: Diagnostic, now: datetime) -> GPUNodeStatus:
    """Return the status of a node whose agent cannot report.

    The hardware stays as last reported.
    """
    status = gpu_node.status
    states = dict.fromkeys(ConditionType, conditions.make_unknown_condition(cause))
    states[ConditionType.READY] = conditions.make_false_condition(cause)
    unschedulable = {"schedulable": False, "reason": cause.reason.name, "message": cause.message}
    return status.model_copy(
        update={
            "phase": Phase.UNKNOWN.value,
            "reason": cause.reason.name,
            "message": cause.message,
            "allocatable": 0,
            "memory_offenders": None,
            "devices_changing": status.devices_changing
            or desired_metadata.has_device_plugin(status)
            or None,
            "gpus": [gpu.model_copy(update=unschedulable) for gpu in status.gpus],
            "accelerators": [
                accelerator.model_copy(update=unschedulable)
                for accelerator in status.accelerators or ()
            ]
            or None,
            "conditions": conditions.build_conditions(
                states, status.conditions, gpu_node.generation, now
            ),
        }
    )
