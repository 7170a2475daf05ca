"""Grants and revokes the permits of all disruptive operations.

A permit is granted when the rollout is not paused or outside its windows, no pod blocks it, the
same change has not failed too often, canaries and earlier pools have passed, and the budget allows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from stoker.api import names
from stoker.api.gpunode import GPUNodeStatus, Phase, ReconfigurationStage
from stoker.api.installer import Wait
from stoker.api.rollout import ChangeFailure, Rollout
from stoker.core import conditions
from stoker.core.digest import compute_digest
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import FAILED_PHASES
from stoker.core.text import format_list
from stoker.fleet.desired_node import ManagedNode, is_selected
from stoker.fleet.disruption import budget as disruption_budget
from stoker.fleet.disruption import gates, waits
from stoker.fleet.disruption.budget import Budget
from stoker.fleet.disruption.operations import (
    DRAIN,
    INDETERMINATE_PHASES,
    OPERATIONS,
    REMOVAL,
    Operation,
)
from stoker.fleet.disruption.states import OperationState, parse_states, serialize_states
from stoker.fleet.rollout import drain

_MAX_STORED_FAILURES = 100


@dataclass(frozen=True)
class Inputs:
    policy: EffectivePolicy
    nodes: Sequence[ManagedNode]
    now: datetime
    retry: str | None = None
    """The policy's stoker.dev/retry annotation."""
    pods_by_node: Mapping[str, Sequence[GPUPod]] | None = None
    """The GPU pods. None while they are unknown."""
    eviction_errors: Mapping[str, str] = field(default_factory=dict)
    """Why evictions were rejected, by pod UID."""
    evictable_uids: Collection[str] = ()
    """The pods that have passed a dry-run eviction."""
    failures: Sequence[ChangeFailure] = ()
    """The policy's status.changeFailures."""


@dataclass
class Permits:
    annotations: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """The GPUNode annotations that change, by node. Each node's must be written atomically."""
    evictions: list[GPUPod] = field(default_factory=list)
    dry_runs: list[GPUPod] = field(default_factory=list)
    in_progress: list[Diagnostic] = field(default_factory=list)
    blockers: list[Diagnostic] = field(default_factory=list)
    failures: list[ChangeFailure] = field(default_factory=list)
    """The new status.changeFailures. It must be stored before `annotations`."""
    needs_pods: bool = False
    """Whether the next decision depends on the GPU pods and on the time."""


def is_involved(policy: EffectivePolicy, managed_node: ManagedNode) -> bool:
    """Return whether `decide_permits` may have anything to do or to report for `managed_node`."""
    if (gpu_node := managed_node.gpu_node) is None:
        return False
    return bool(gpu_node.disruption_state or gpu_node.status.layout_failure) or any(
        operation.has_permit(gpu_node) or operation.is_requested(policy, managed_node)
        for operation in OPERATIONS
    )


def create_budget(policy: EffectivePolicy, managed_nodes: Iterable[ManagedNode]) -> Budget:
    """Return the budget with the holders of permits, and the nodes that are being adopted."""
    budget = Budget(policy)
    for managed_node in managed_nodes:
        has_gpus = disruption_budget.has_nvidia_gpus(managed_node.status)
        is_disrupted = managed_node.node.is_migrating or uses_budget(managed_node)
        if has_gpus or is_disrupted:
            pool = disruption_budget.get_pool_name(policy, managed_node.node.labels)
            budget.add_node(managed_node.node.name, pool)
            if is_disrupted:
                budget.mark_disrupted(managed_node.node.name, pool)
    return budget


def uses_budget(managed_node: ManagedNode) -> bool:
    """A permit holder that has timed out is not counted, as it would block every other node."""
    if (gpu_node := managed_node.gpu_node) is None:
        return False
    states = parse_states(gpu_node)
    return any(
        operation.has_permit(gpu_node) and not _has_timed_out(states.get(operation.name))
        for operation in OPERATIONS
    )


def revoke_all_permits(managed_nodes: Iterable[ManagedNode]) -> Permits:
    """Return the decision for a cluster that has no policy."""
    keys = (*(operation.annotation for operation in OPERATIONS), names.DISRUPTION_ANNOTATION)
    return Permits(
        {
            managed_node.node.name: dict.fromkeys(keys)
            for managed_node in managed_nodes
            if (gpu_node := managed_node.gpu_node)
            and (
                gpu_node.disruption_state
                or any(candidate.has_permit(gpu_node) for candidate in OPERATIONS)
            )
        }
    )


def decide_permits(inputs: Inputs, budget: Budget) -> Permits:
    """Decide on every operation. Each new permit is acquired from `budget`."""
    result = Permits()
    failed_nodes = {failure.node for failure in inputs.failures}
    involved = [
        managed_node
        for managed_node in inputs.nodes
        if is_involved(inputs.policy, managed_node)
        or (managed_node.gpu_node and managed_node.node.name in failed_nodes)
    ]
    states = {
        managed_node.node.name: parse_states(managed_node.gpu_node) for managed_node in involved
    }
    for operation in OPERATIONS if involved or failed_nodes else ():
        reconciler = _OperationReconciler(operation, inputs, budget, result)
        for node in reconciler.reconcile(involved, states):
            states[node.name].pop(operation.name, None)
            if node.state:
                states[node.name][operation.name] = node.state
    for managed_node in involved:
        text = serialize_states(states[managed_node.node.name])
        if managed_node.gpu_node and text != managed_node.gpu_node.disruption_state:
            result.annotations.setdefault(managed_node.node.name, {})[
                names.DISRUPTION_ANNOTATION
            ] = text
    result.failures.sort(key=lambda failure: (failure.node, failure.operation))
    del result.failures[_MAX_STORED_FAILURES:]
    return result


@dataclass
class _OperationNode:
    """One node's state in one operation.

    `has_permit` and `state` are updated to the values to store.
    """

    managed_node: ManagedNode
    pool: str
    rollout: Rollout
    change: str
    is_observed: bool
    is_requested: bool
    has_permit: bool
    state: OperationState | None = None

    @property
    def name(self) -> str:
        return self.managed_node.node.name

    @property
    def status(self) -> GPUNodeStatus:
        return self.managed_node.status

    @property
    def failure(self) -> str | None:
        return self.state.failure if self.state else None

    @property
    def wait(self) -> Wait | None:
        return self.state.wait if self.state else None


class _OperationReconciler:
    def __init__(self, operation: Operation, inputs: Inputs, budget: Budget, result: Permits):
        self._operation = operation
        self._inputs = inputs
        self._budget = budget
        self._result = result
        self._now = inputs.now
        self._nodes: dict[str, _OperationNode] = {}
        self._blocked_nodes: dict[Diagnostic, list[str]] = defaultdict(list)
        self._orphaned_failures = {
            failure.node: failure
            for failure in inputs.failures
            if (failure.operation, failure.retry) == (operation.name, inputs.retry)
        }
        """The stored failures that no GPUNode has, by node, once `reconcile` has seen the nodes."""

    def reconcile(
        self, involved: Sequence[ManagedNode], states: Mapping[str, Mapping[str, OperationState]]
    ) -> list[_OperationNode]:
        queue = []
        for managed_node in involved:
            node = self._nodes[managed_node.node.name] = self._create_node(managed_node)
            self._restore_state(node, states[node.name].get(self._operation.name))
            self._restore_failure(node)
            if node.has_permit:
                self._reconcile_holder(node)
            else:
                self._reconcile_outcome(node)
                queue += [node] * node.is_requested
        queue = [node for node in queue if self._is_eligible(node)]
        limit = self._budget.resolve_fleet_limit(
            self._operation.get_limit(self._inputs.policy.spec)
        )
        holder_count = sum(node.has_permit and not node.failure for node in self._nodes.values())
        for node in sorted(queue, key=lambda node: (len(self._get_pods(node) or ()), node.name)):
            if self._passes_gates(node) and holder_count < max(limit, 1):
                holder_count += self._try_grant(node)
        for diagnostic, node_names in self._blocked_nodes.items():
            is_blocker = diagnostic.reason in (Reason.DrainBlocked, Reason.ChangeStopped)
            subject = f"The {self._operation.description} of {format_list(sorted(node_names))}"
            diagnostics = self._result.blockers if is_blocker else self._result.in_progress
            diagnostics.append(diagnostic.with_subject(subject))
        self._result.failures += self._list_failures() if self._operation.uses_canary else []
        return list(self._nodes.values())

    def _restore_failure(self, node: _OperationNode) -> None:
        """Copy a stored failure to a recreated GPUNode, once its agent has reported."""
        failure, gpu_node = self._orphaned_failures.get(node.name), node.managed_node.gpu_node
        if failure is None or gpu_node is None:
            return
        if gpu_node.uid == failure.record_uid or node.state:
            del self._orphaned_failures[node.name]
        elif node.is_observed and _is_status_complete(node.status):
            del self._orphaned_failures[node.name]
            if node.change == failure.change:
                self._update_state(node, failure=failure.message, working_gpus=failure.working_gpus)

    def _list_failures(self) -> list[ChangeFailure]:
        """An orphaned failure is dropped once no node is to get its change."""
        failures = [
            failure
            for failure in self._orphaned_failures.values()
            if any(node.change == failure.change for node in self._fleet)
        ]
        for node in self._nodes.values():
            if node.state and node.state.failure and (gpu_node := node.managed_node.gpu_node):
                # Until the annotation is written, the next decision has to restore it again.
                is_stored = self._operation.name in parse_states(gpu_node)
                failures.append(
                    ChangeFailure(
                        node=node.name,
                        record_uid=gpu_node.uid if is_stored else "",
                        operation=self._operation.name,
                        change=node.change,
                        product=node.status.product,
                        working_gpus=node.state.working_gpus,
                        retry=node.state.retry,
                        message=node.state.failure,
                    )
                )
        return failures

    def _create_node(self, managed_node: ManagedNode) -> _OperationNode:
        operation, policy, gpu_node = self._operation, self._inputs.policy, managed_node.gpu_node
        pool = disruption_budget.get_pool_name(policy, managed_node.node.labels)
        change = operation.describe_change(policy.pools[pool], managed_node)
        is_spec_written = bool(
            gpu_node
            and gpu_node.spec
            and operation.describe_change(gpu_node.spec, managed_node) == change
        )
        return _OperationNode(
            managed_node,
            pool,
            policy.pools[pool].rollout,
            compute_digest(change),
            is_observed=is_spec_written and operation.is_observed(managed_node),
            is_requested=operation.is_requested(policy, managed_node),
            has_permit=gpu_node is not None and operation.has_permit(gpu_node),
        )

    def _restore_state(self, node: _OperationNode, stored: OperationState | None) -> None:
        """Failures and timeouts hold for one change, and until the retry annotation changes."""
        retry = self._inputs.retry
        if stored is None or (stored.change, stored.retry) == (node.change, retry):
            node.state = stored
            return
        # A failure is stored only when the permit ends, but the status shows it before that.
        if stored.retry != retry and (
            stored.failure or self._operation.find_failure(node.managed_node)
        ):
            self._set_annotation(node, names.RETRY_ANNOTATION, retry)
        if node.has_permit:
            self._update_state(node, working_gpus=stored.working_gpus)

    def _reconcile_holder(self, node: _OperationNode) -> None:
        operation, status = self._operation, node.status
        if not operation.is_in_progress(self._inputs.policy, node.managed_node):
            self._revoke_permit(node)
            self._set_failure(node, self._find_failure(node))
        elif operation is DRAIN and status.rearrangement == ReconfigurationStage.DRAINING:
            self._reconcile_drain(node)
        else:
            # Its agent is about to start the drain, so the watch on pods must not stop.
            self._result.needs_pods |= status.rearrangement == ReconfigurationStage.WAITING
            self._check_timeout(node)

    def _check_timeout(self, node: _OperationNode) -> None:
        """On a timeout the node keeps its permit, as it may still be working, but leaves the
        budget.
        """
        wait, rollout = waits.ensure_started(node.wait, self._now), node.rollout
        elapsed = waits.get_elapsed_seconds(wait.since, self._now)
        if self._operation is REMOVAL:  # It evicts nothing, so pods may keep it waiting for ever.
            if elapsed >= rollout.drain_timeout_seconds and not wait.timed_out_at:
                wait = wait.model_copy(
                    update={"timed_out_at": conditions.format_timestamp(self._now)}
                )
        elif elapsed >= (
            timeout := waits.get_timeout_seconds(wait, rollout) + rollout.install_timeout_seconds
        ):
            self._update_state(node, failure=f"It did not finish within {timeout} seconds.")
        self._update_state(node, wait=wait)

    def _reconcile_drain(self, node: _OperationNode) -> None:
        status, rollout, gpu_node = node.status, node.rollout, node.managed_node.gpu_node
        self._result.needs_pods = True
        if status.occupants and disruption_budget.find_schedule_blocker(rollout, self._now):
            self._revoke_permit(node)
            node.state = None
            return
        if status.phase == Phase.UNKNOWN or (pods := self._get_pods(node)) is None:
            self._check_timeout(node)
            return
        drain_seconds = waits.get_elapsed_seconds(
            (gpu_node and gpu_node.drain_permit_time) or "", self._now
        )
        running = sorted((pod for pod in pods if not pod.is_terminating), key=str)
        jobs = drain.find_blocking_jobs(running, rollout, drain_seconds)
        blocker = jobs or drain.find_rejected_eviction(running, self._inputs.eviction_errors)
        detail = blocker.detail if blocker else status.message or ""
        wait = waits.update_wait(node.wait, pods, rollout, drain_seconds, detail, self._now)
        self._update_state(node, wait=wait, failure=None)
        if (wait and wait.timed_out_at) or waits.find_endless_wait(pods, rollout):
            self._revoke_permit(node)
        elif status.occupants:
            # While a job is waited for, evicting the others would gain nothing.
            self._result.evictions += [] if jobs else running
            self._result.in_progress += [blocker.with_subject(node.name)] if blocker else []

    def _reconcile_outcome(self, node: _OperationNode) -> None:
        """Keep the failure of a node that has no permit for as long as its status shows it."""
        status = node.status
        has_failed = node.failure or (self._operation is DRAIN and status.layout_failure)
        is_pending = (status.labels or {}).get(names.LAYOUT_STATE_LABEL) == "pending"
        if has_failed and (failure := self._find_failure(node)):
            self._set_failure(node, failure)
        elif (
            _is_status_complete(status)
            and node.is_observed
            and not (is_pending or node.is_requested)
        ):
            node.state = None

    def _find_failure(self, node: _OperationNode) -> str | None:
        if self._operation is REMOVAL:
            return None
        if node.is_observed and (failure := self._operation.find_failure(node.managed_node)):
            return failure
        expected = node.state.working_gpus if node.state else 0
        if (actual := _count_working_gpus(node.status)) < expected:
            return f"{actual} of {expected} GPUs worked afterwards."
        return None

    def _is_eligible(self, node: _OperationNode) -> bool:
        """Apply the conditions that depend on this node alone."""
        operation, inputs = self._operation, self._inputs
        self._result.needs_pods |= operation.needs_pods
        is_leaving = not is_selected(inputs.policy, node.managed_node.node)
        if not operation.can_start(node.managed_node) or (is_leaving and operation is not REMOVAL):
            return False
        if blocker := disruption_budget.find_schedule_blocker(node.rollout, self._now):
            if operation is not DRAIN or node.status.rearrangement == ReconfigurationStage.WAITING:
                self._blocked_nodes[blocker].append(node.name)
            return False
        pods = self._get_pods(node)
        if operation is DRAIN and self._check_blocked(node, pods):
            return False
        return pods is not None and not (operation is DRAIN and node.status.layout_failure)

    def _check_blocked(self, node: _OperationNode, pods: Sequence[GPUPod] | None) -> bool:
        """Return whether the node's drain could not finish, and report why."""
        rollout, known_pods = node.rollout, pods or ()
        endless = waits.find_endless_wait(known_pods, rollout)
        blocker = endless or waits.find_blocker(
            node.wait, pods, self._inputs.evictable_uids, rollout, self._now
        )
        self._result.dry_runs += waits.list_dry_runs(node.wait, known_pods, rollout)
        if blocker or (node.state and pods is not None):
            self._update_state(node, blocker=blocker and blocker.detail)
        if blocker:
            self._blocked_nodes[blocker].append(node.name)
        if endless and (jobs := drain.find_blocking_jobs(known_pods, rollout, 0)):
            self._result.in_progress.append(jobs.with_subject(node.name))
        return blocker is not None

    def _passes_gates(self, node: _OperationNode) -> bool:
        """Apply the conditions that depend on the other nodes that get the same change."""
        progress, rollout = self._progress_by_change[node.change, node.status.product], node.rollout
        # A failed node requests a permit again once the cause changes. The others wait for its
        # result.
        blocker = (None if node.failure else progress.find_stop(rollout)) or gates.find_pool_wait(
            self._inputs.policy, rollout, self._unfinished_pools[node.change]
        )
        if blocker:
            self._blocked_nodes[blocker].append(node.name)
            return False
        return not progress.is_waiting_for_canaries(rollout, is_idle=not node.status.affected_pods)

    @cached_property
    def _fleet(self) -> list[_OperationNode]:
        return [
            self._nodes.get(managed_node.node.name) or self._create_node(managed_node)
            for managed_node in self._inputs.nodes
            if disruption_budget.has_nvidia_gpus(managed_node.status)
            or managed_node.node.name in self._nodes
        ]

    @cached_property
    def _progress_by_change(self) -> dict[tuple[str, str | None], gates.Progress]:
        result: dict[tuple[str, str | None], gates.Progress] = defaultdict(
            lambda: gates.Progress(self._operation.uses_canary)
        )
        for node in self._fleet:
            progress = result[node.change, node.status.product]
            progress.node_count += 1
            if node.failure:
                progress.failures[node.name] = node.failure
            elif node.has_permit:
                progress.holder_count += 1
                progress.waiting_count += self._is_waiting_for_jobs(node)
            elif node.is_observed and not node.is_requested:
                progress.applied_count += self._operation.is_applied(node.managed_node)
        for failure in self._orphaned_failures.values():
            result[failure.change, failure.product].failures[failure.node] = failure.message
        return result

    @cached_property
    def _unfinished_pools(self) -> dict[str, set[str]]:
        """By change. A node that is down, blocked or failed does not delay later pools."""
        result: dict[str, set[str]] = defaultdict(set)
        for node in self._fleet if self._operation.uses_canary else ():
            is_skipped = node.status.phase == Phase.UNKNOWN or (node.state and node.state.blocker)
            is_pending = (node.is_requested or not node.is_observed) and not is_skipped
            if (node.has_permit or is_pending) and not node.failure:
                result[node.change].add(node.pool)
        return result

    def _is_waiting_for_jobs(self, node: _OperationNode) -> bool:
        pods = (node.status.occupants and self._get_pods(node)) or ()
        return drain.find_blocking_jobs(pods, node.rollout, 0) is not None

    def _get_pods(self, node: _OperationNode) -> list[GPUPod] | None:
        """Return the pods that the operation waits for. None while they are unknown."""
        status, pods_by_node = node.status, self._inputs.pods_by_node
        pod_names = {*(status.affected_pods or ()), *(status.occupants or ())}
        if not self._operation.needs_pods or (self._operation is DRAIN and not pod_names):
            return []
        if pods_by_node is None:
            return None
        pods = pods_by_node.get(node.name, ())
        return [pod for pod in pods if self._operation is not DRAIN or str(pod) in pod_names]

    def _try_grant(self, node: _OperationNode) -> bool:
        if not self._budget.try_acquire(node.name, node.pool):
            return False
        wait = waits.start_wait(self._now, node.wait)
        node.has_permit, node.state = True, None
        self._progress_by_change[node.change, node.status.product].holder_count += 1
        self._set_annotation(
            node, self._operation.annotation, conditions.format_timestamp(self._now)
        )
        working_gpus = _count_working_gpus(node.status)
        self._update_state(node, working_gpus=working_gpus, wait=wait)
        return True

    def _revoke_permit(self, node: _OperationNode) -> None:
        node.has_permit = False
        self._set_annotation(node, self._operation.annotation, None)

    def _set_failure(self, node: _OperationNode, failure: str | None) -> None:
        if failure:
            self._update_state(
                node, failure=conditions.truncate_message(failure), wait=None, blocker=None
            )
        else:
            node.state = None

    def _update_state(self, node: _OperationNode, **changes: Any) -> None:
        state = node.state or OperationState(change=node.change, retry=self._inputs.retry)
        node.state = state.model_copy(update=changes)

    def _set_annotation(self, node: _OperationNode, key: str, value: str | None) -> None:
        self._result.annotations.setdefault(node.name, {})[key] = value


def _is_status_complete(status: GPUNodeStatus) -> bool:
    return status.phase not in INDETERMINATE_PHASES and status.labels is not None


def _has_timed_out(state: OperationState | None) -> bool:
    return state is not None and bool(state.failure or (state.wait and state.wait.timed_out_at))


def _count_working_gpus(status: GPUNodeStatus) -> int:
    if status.phase in FAILED_PHASES:
        return 0
    return len(status.bound_passthrough_gpus) + sum(
        (gpu.healthy is not False and gpu.reason != Reason.DegradedRefused.name)
        or gpu.reason == Reason.WithdrawnByAdmin.name
        for gpu in status.gpus
    )
