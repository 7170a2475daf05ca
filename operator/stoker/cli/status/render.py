"""The report of `stoker status`, as text and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from stoker.api import names
from stoker.api.base import Condition, ConditionType, Object, Status
from stoker.api.gpunode import GPU, GPUNodeStatus, Phase
from stoker.api.installer import InstallerSpec
from stoker.cli.common import resource_counts, rollout_text
from stoker.cli.common.formatting import (
    escape_control_characters,
    format_optional_section,
    format_section,
    format_table,
    group_by_message,
    join_blocks,
    wrap_paragraph,
)
from stoker.core import passthrough
from stoker.core.reasons import Reason
from stoker.core.text import format_count, format_list
from stoker.core.views import GPUNodeView
from stoker.fleet import active_policy
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.adoption.migration import Direction

_NO_POLICY_MESSAGE = (
    "There is no ClusterPolicy. Apply one: kubectl apply -f config/samples/default.yaml"
)
_STALE_STATUS_MESSAGE = (
    "Its status is out of date. If this lasts, check that stoker-controller is running."
)
_MIGRATION_MESSAGES: dict[Direction, str] = {
    "Adopt": "cordoned for `stoker adopt`. If that is not running, run it again.",
    "GiveBack": "cordoned for `stoker adopt --undo`. If that is not running, run it again.",
}


@dataclass(frozen=True)
class StatusReport:
    policies: Sequence[PolicyView]
    nodes: Mapping[str, GPUNodeView]
    migrations: Mapping[str, Direction] = field(default_factory=dict)

    @property
    def is_ready(self) -> bool:
        policy = active_policy.select_active_policy(self.policies)
        return (
            policy is not None
            and self._is_status_current(policy)
            and policy.status.is_condition_true(ConditionType.READY)
        )

    def to_json(self) -> Object:
        active = active_policy.select_active_policy(self.policies)
        return {
            "ready": self.is_ready,
            "policies": [
                {"name": policy.name, "inForce": policy is active, **policy.status.to_wire()}
                for policy in self.policies
            ],
            "nodes": [
                {"name": name, **node.status.to_wire(), **_build_driver_fields(node)}
                for name, node in sorted(self.nodes.items())
            ],
        } | ({"handovers": dict(self.migrations)} if self.migrations else {})

    def to_text(self) -> str:
        blocks = [list(self._render_policy(policy)) for policy in self.policies] or [
            [_NO_POLICY_MESSAGE]
        ]
        migrations = (
            (name, _MIGRATION_MESSAGES[direction])
            for name, direction in sorted(self.migrations.items())
        )
        blocks += [
            format_optional_section("Migrations", group_by_message(migrations)),
            *self._render_rollouts(),
        ]
        if self.nodes:
            header = ("NODE", "PHASE", "GPUS", "PRODUCT", "MEMORY", "DRIVER", "REASON")
            rows = [_build_node_row(name, node.status) for name, node in sorted(self.nodes.items())]
            blocks += [format_table([header, *rows]), *self._render_node_messages()]
        return join_blocks(*blocks)

    def _is_status_current(self, policy: PolicyView) -> bool:
        """Return whether the status of `policy` agrees with its generation and the GPUNodes.

        While the controller is down, the status is not updated even if nodes fail.
        """
        statuses = (node.status for node in self.nodes.values())
        ready_count = sum(status.is_condition_true(ConditionType.READY) for status in statuses)
        is_contradicted = ready_count < (policy.status.ready_nodes or 0)
        return policy.status.observed_generation == policy.generation and not is_contradicted

    def _render_policy(self, policy: PolicyView) -> Iterator[str]:
        status = policy.status
        if not self._is_status_current(policy):
            yield f"ClusterPolicy {policy.name}: not ready"
            for message in [condition.message for condition in _get_crd_failures(status)] or [
                _STALE_STATUS_MESSAGE
            ]:
                yield from wrap_paragraph(message)
            return
        ready_condition = status.get_condition(ConditionType.READY)
        observed_count = sum(node.status.phase == Phase.OBSERVING for node in self.nodes.values())
        is_observe_only = (
            ready_condition
            and ready_condition.reason in _OBSERVE_ONLY_REASONS
            and observed_count == status.nodes
        )
        if is_observe_only and not status.is_condition_true(ConditionType.STALLED):
            yield f"ClusterPolicy {policy.name}: observing"
            yield (
                f"  Stoker only observes {format_count(observed_count, 'node')}, "
                "and advertises no GPU."
            )
            conditions = []
        else:
            states = ["Ready" if status.is_condition_true(ConditionType.READY) else "not ready"]
            states += [
                kind.lower() for kind in _WARNING_CONDITIONS if status.is_condition_true(kind)
            ]
            yield f"ClusterPolicy {policy.name}: {', '.join(states)}"
            conditions = [ready_condition, _get_true_condition(status, ConditionType.STALLED)]
        conditions += _get_crd_failures(status)
        for message in dict.fromkeys(condition.message for condition in conditions if condition):
            yield from wrap_paragraph(message)

    def _render_rollouts(self) -> Iterator[list[str]]:
        policy = active_policy.select_active_policy(self.policies)
        for pool in (policy.status.pools if policy else None) or ():
            yield format_section(rollout_text.format_pool_progress(pool), [pool.message])
        progress_by_node = {
            name: rollout_text.format_node_progress(get_installer_spec(value))
            for name, value in sorted(self.nodes.items())
        }
        yield format_optional_section(
            "Driver changes",
            group_by_message((name, value) for name, value in progress_by_node.items() if value),
        )

    def _render_node_messages(self) -> Iterator[list[str]]:
        """Yield one block for each distinct reason and message, with the nodes that report it."""
        nodes_by_message: dict[tuple[str, str], list[str]] = {}
        for name, node in sorted(self.nodes.items()):
            for entry in get_status_messages(node.status):
                nodes_by_message.setdefault(entry, []).append(name)
        for (reason, message), nodes in nodes_by_message.items():
            yield [
                escape_control_characters(f"{format_list(nodes)}: {reason}"),
                *wrap_paragraph(message),
            ]


_WARNING_CONDITIONS = (ConditionType.DEGRADED, ConditionType.STALLED)
_OBSERVE_ONLY_REASONS = (Reason.OtherStack.name, Reason.ObserveOnly.name)
_TRANSIENT_PASSTHROUGH_REASONS = [reason.name for reason in passthrough.TRANSIENT_BINDING_REASONS]
_MISSING_METRICS_REASONS = (Reason.FieldsUnsupported.name, Reason.MetricsPartial.name)


def get_installer_spec(gpu_node: GPUNodeView) -> InstallerSpec | None:
    return gpu_node.spec.installer if gpu_node.spec else None


def _build_driver_fields(gpu_node: GPUNodeView) -> Object:
    installer = get_installer_spec(gpu_node)
    fields = {
        "pool": gpu_node.spec and gpu_node.spec.pool,
        "step": installer and installer.step,
        "change": rollout_text.format_node_progress(installer),
    }
    return {key: value for key, value in fields.items() if value}


def _get_true_condition(status: Status, condition_type: ConditionType) -> Condition | None:
    return (
        status.get_condition(condition_type) if status.is_condition_true(condition_type) else None
    )


def _get_crd_failures(status: Status) -> list[Condition]:
    crd_conditions = (
        condition for condition in status.conditions if condition.type == names.CRDS_CONDITION
    )
    return [condition for condition in crd_conditions if condition.status != "True"]


def get_reconfiguration_condition(status: GPUNodeStatus) -> Condition | None:
    """Return the Reconciling condition of a MIG or DRA change in progress, if there is one."""
    return _get_true_condition(status, ConditionType.RECONCILING) if status.rearrangement else None


def get_status_messages(status: GPUNodeStatus) -> list[tuple[str, str]]:
    """Return the reason and message of each condition that an admin should see."""
    conditions = [_get_true_condition(status, kind) for kind in _WARNING_CONDITIONS]
    if not status.is_condition_true(ConditionType.READY):
        conditions.insert(0, status.get_condition(ConditionType.READY))
    change = _get_true_condition(status, ConditionType.RECONCILING)
    if change and not (status.rearrangement or change.reason in _TRANSIENT_PASSTHROUGH_REASONS):
        change = None
    if change and all(change.reason != condition.reason for condition in conditions if condition):
        conditions.append(change)
    toolkit = status.get_condition(ConditionType.TOOLKIT)
    if toolkit and toolkit.reason == Reason.IsolationGap.name:
        conditions.append(toolkit)
    monitoring = status.get_condition(ConditionType.MONITORING)
    if monitoring and monitoring.reason in _MISSING_METRICS_REASONS:
        conditions.append(monitoring)
    return list(
        dict.fromkeys(
            (condition.reason, condition.message) for condition in conditions if condition
        )
    )


def format_gpu_memory(gpu: GPU) -> str | None:
    if not gpu.memory_mib:
        return None
    return f"{gpu.memory_mib / 1024:.0f} GiB{' shared' * (gpu.memory_source == 'System')}"


def _format_gpu_counts(status: GPUNodeStatus) -> Iterator[str]:
    if status.phase == Phase.OBSERVING:
        yield f"{status.capacity}, observe-only"
        return
    yield f"{status.allocatable or 0}/{status.capacity}"
    if partitioned := [gpu for gpu in status.gpus if resource_counts.is_partitioned(gpu)]:
        yield format_count(sum(len(gpu.instances or ()) for gpu in partitioned), "MIG instance")
    if replicas := sum(resource_counts.count_devices(gpu) for gpu in status.gpus if gpu.replicas):
        yield f"{replicas} {'MPS ' * (names.MPS_LABEL in (status.labels or ()))}replicas"
    if bound := status.bound_passthrough_gpus:
        yield f"{len(bound)} for VMs"
    if status.gpus and status.accelerators:
        yield f"{len(status.accelerators)} non-NVIDIA"
    if status.dra or (status.accelerators and not status.gpus):
        yield "DRA"


def _build_node_row(name: str, status: GPUNodeStatus) -> tuple[str, ...]:
    gpu = next((gpu for gpu in status.gpus if gpu.memory_mib and gpu.name == status.product), None)
    sizes = (
        accelerator.memory_mib
        for accelerator in status.accelerators or ()
        if accelerator.model == status.product
    )
    size = next(filter(None, sizes), None)
    return (
        name,
        status.phase,
        ", ".join(_format_gpu_counts(status)) if status.capacity else "-",
        status.product or "-",
        (gpu and format_gpu_memory(gpu)) or (f"{size / 1024:.0f} GiB" if size else "-"),
        status.driver.version if status.driver else "-",
        status.reason or Reason.WaitingForAgent.name,
    )
