"""Executes node migrations step by step, until each node has finished or cannot continue."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import structlog

from stoker.api.adoption import AdoptionPreview
from stoker.cli.adopt.cluster_state import ClusterState
from stoker.cli.adopt.report import AdoptReport, NodeReport, Outcome
from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import format_suggestion
from stoker.cli.common.partial_results import MissingDataLog
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Reason
from stoker.core.text import format_list
from stoker.fleet.adoption import eligibility, migration
from stoker.fleet.adoption.migration import Direction, MigratingNode, MigrationStep
from stoker.fleet.disruption import waits
from stoker.kube import events
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import NODES, PODS

_NOT_NEEDED_MESSAGES = {
    "Adopt": "No other GPU stack runs on it.",
    "GiveBack": "It has not been adopted.",
}


@dataclass(frozen=True)
class AdoptOptions:
    direction: Direction
    nodes: Sequence[str] = ()
    """The nodes to migrate. Empty means all that need it."""
    dry_run: bool = False
    timeout: int | None = None


async def migrate_nodes(
    client: Client, options: AdoptOptions, report_progress: Callable[[str], None]
) -> AdoptReport:
    # Discard the log lines of recorded Events: stdout is reserved for the report.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    state, missing_data = (
        ClusterState(client, needs_policy=options.direction == "Adopt"),
        MissingDataLog(),
    )
    async with state.watch_cluster():
        policy, fleet = state.effective_policy, state.get_nodes()
        for name in (requested for requested in options.nodes if requested not in fleet):
            hint = format_suggestion(name, fleet, "See `kubectl get nodes`.")
            raise InputError(f"there is no node {name}. {hint}")
        pending_names = (
            name
            for name, item in fleet.items()
            if eligibility.needs_migration(item, options.direction)
        )
        names = list(dict.fromkeys(options.nodes or pending_names))
        if options.dry_run:
            nodes = [
                await _preview_migration(state, fleet[name], policy, options) for name in names
            ]
        else:
            nodes = await _MigrationRun(
                client, state, options, report_progress, names
            ).run_to_completion()
        return AdoptReport(
            direction=options.direction,
            dry_run=options.dry_run,
            canary_nodes=policy.spec.rollout.canary.nodes,
            max_unavailable=policy.spec.rollout.max_unavailable,
            nodes=nodes,
            remaining=[name for name, item in state.get_nodes().items() if item.has_conflict],
            leftovers=await state.find_unreplaced_components(missing_data)
            if options.direction == "Adopt"
            else [],
            gaps=missing_data,
        )


def _check_preconditions(
    state: ClusterState, node: MigratingNode, policy: EffectivePolicy, direction: Direction
) -> tuple[Outcome, str] | None:
    """Return the outcome and message if `node` must not start migrating, or None."""
    if not eligibility.needs_migration(node, direction):
        if direction == "Adopt" and not (node.gpu_node and node.status.is_inspected):
            return "Refused", "No agent has reported GPUs on it. See `stoker explain`."
        return "NotNeeded", _NOT_NEEDED_MESSAGES[direction]
    if message := eligibility.check_eligibility(node, direction, policy, state.daemon_sets):
        return "Refused", message
    is_starting = direction == "Adopt" and not node.migration
    if is_starting and (
        message := eligibility.describe_schedule_blocker(node, policy, datetime.now(UTC))
    ):
        return "NotStarted", message
    return None


def _find_drain_blocker(
    node: MigratingNode, pods: Sequence[GPUPod], policy: EffectivePolicy
) -> str | None:
    rollout = policy.pools[eligibility.get_node_pool(node, policy)].rollout
    blocker = waits.find_endless_wait([pod for pod in pods if not pod.is_daemon], rollout)
    return migration.format_abort_message(blocker) if blocker else None


async def _preview_migration(
    state: ClusterState, node: MigratingNode, policy: EffectivePolicy, options: AdoptOptions
) -> NodeReport:
    is_adopting, drain = options.direction == "Adopt", node.get_drain_reason(options.direction)
    default_result: tuple[Outcome, str] = (
        "Due",
        "Would be adopted." if is_adopting else "Would be migrated back.",
    )
    outcome, message = (
        _check_preconditions(state, node, policy, options.direction) or default_result
    )
    preview = node.status.observation or AdoptionPreview()
    pods = await state.list_gpu_pods(node) if drain else ()
    if outcome == "Due" and (blocker := _find_drain_blocker(node, pods, policy)):
        outcome, message = "Stalled", blocker
    return NodeReport(
        node=node.node.name,
        outcome=outcome,
        message=message,
        rivals=preview.rivals,
        drain=drain,
        pods=sorted(map(str, pods)),
        jobs=sorted(str(pod) for pod in pods if pod.is_job or pod.is_static),
        steps=preview.steps if is_adopting else [],
    )


@dataclass
class _MigrationRun:
    client: Client
    state: ClusterState
    options: AdoptOptions
    report_progress: Callable[[str], None]
    names: Sequence[str]
    reports: dict[str, NodeReport] = field(default_factory=dict)
    last_messages: dict[str, str] = field(default_factory=dict)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    async def run_to_completion(self) -> list[NodeReport]:
        while True:
            await self._advance_nodes(self.state.get_nodes(), self.state.effective_policy)
            if len(self.reports) == len(self.names):
                return [self.reports[name] for name in self.names]
            await self.state.wait_for_change()

    async def _advance_nodes(
        self, fleet: Mapping[str, MigratingNode], policy: EffectivePolicy
    ) -> None:
        direction, waiting, is_busy = self.options.direction, [], False
        run = eligibility.RunState()
        for name in (node_name for node_name in self.names if node_name not in self.reports):
            if not (node := fleet.get(name)):
                self._record_outcome(name, "NotNeeded", "The Node has been deleted.")
            elif rejection := _check_preconditions(self.state, node, policy, direction):
                self._record_outcome(name, *rejection)
            elif not node.migration:
                waiting.append(node)
            elif node.migration.direction != direction:  # Already counted in the budget.
                is_busy = True
                await self._execute_step(
                    node, migration.begin_migration(node, direction, datetime.now(UTC))
                )
            else:
                is_busy = True
                if await self._advance_node(node, policy):
                    run.failures[name] = self.last_messages.get(name, "")
        if waiting:
            self._update_run_state(run, fleet, policy)
            await self._start_nodes(waiting, fleet, policy, run, is_busy=is_busy)

    async def _start_nodes(
        self,
        waiting: Sequence[MigratingNode],
        fleet: Mapping[str, MigratingNode],
        policy: EffectivePolicy,
        run: eligibility.RunState,
        *,
        is_busy: bool,
    ) -> None:
        direction = self.options.direction
        starts = eligibility.decide_starts(waiting, list(fleet.values()), policy, direction, run)
        for node in starts.nodes:
            await self._start_node(node, policy)
        if not (starts.nodes or is_busy):  # Nothing in this run can unblock them.
            for name in (node.node.name for node in waiting):
                diagnostic = starts.blockers.get(name)
                message = (
                    f"Not started. {diagnostic.detail}"
                    if diagnostic
                    else _format_budget_exhausted(fleet)
                )
                self._record_outcome(name, "NotStarted", message)

    def _update_run_state(
        self, run: eligibility.RunState, fleet: Mapping[str, MigratingNode], policy: EffectivePolicy
    ) -> None:
        direction, daemon_sets = self.options.direction, self.state.daemon_sets
        for name, node in fleet.items():
            outcome = self.reports[name].outcome if name in self.reports else None
            if outcome == "Done":
                run.finished.add(name)
            elif outcome == "Unfinished":
                run.failures[name] = self.last_messages.get(name, "")
            elif outcome == "Stalled" or (
                eligibility.needs_migration(node, direction)
                and eligibility.check_eligibility(node, direction, policy, daemon_sets)
            ):
                run.skipped.add(name)

    async def _start_node(self, node: MigratingNode, policy: EffectivePolicy) -> None:
        direction = self.options.direction
        pods = await self.state.list_gpu_pods(node) if node.get_drain_reason(direction) else ()
        if blocker := _find_drain_blocker(node, pods, policy):
            self._record_outcome(node.node.name, "Stalled", blocker)
        else:
            await self._execute_step(
                node, migration.begin_migration(node, direction, datetime.now(UTC))
            )

    async def _advance_node(self, node: MigratingNode, policy: EffectivePolicy) -> bool:
        """Execute the next step for `node`, and return whether the node has a failure."""
        assert node.migration is not None
        rollout, now = (
            policy.pools[eligibility.get_node_pool(node, policy)].rollout,
            datetime.now(UTC),
        )
        pods = await self.state.list_gpu_pods(node) if node.migration.drain else ()
        step = migration.advance_migration(node, pods, rollout, now)
        await self._execute_step(node, step)
        timeout_seconds = self.options.timeout or (
            not step.is_draining and rollout.install_timeout_seconds
        )
        elapsed_seconds = (now - max(node.migration.since, self.started_at)).total_seconds()
        if timeout_seconds and not step.patch and elapsed_seconds > timeout_seconds:
            name = node.node.name
            self._record_outcome(
                name,
                "Unfinished",
                f"Not finished after {timeout_seconds} seconds, and still "
                f"cordoned. {self.last_messages[name]} Run this again to "
                "continue, or with --undo to roll it back.",
            )
        return step.has_error

    async def _evict_pod(self, pod: GPUPod) -> None:
        pods = PODS.in_namespace(pod.namespace)
        await self.client.evict(pods, pod.name, pod.uid)
        detail = f"Evicted from {pod.node}, as `stoker adopt` is changing the node's GPU stack."
        await events.record_event(
            self.client, pods, pod.name, pod.uid, Reason.PodEvicted.name, detail
        )

    async def _execute_step(self, node: MigratingNode, step: MigrationStep) -> None:
        name, nodes, message = node.node.name, self.state.nodes, step.message
        for pod in step.evictions:
            try:
                await self._evict_pod(pod)
            except ApiError as error:
                if not error.is_stale:
                    cause = error.causes.get("DisruptionBudget") or str(error)
                    message = f"{pod} cannot be evicted yet: {cause.rstrip('.')}."
        if step.patch:
            current = nodes.get(name)
            if current is None or replace(current, gpu_node=node.gpu_node) != node:
                return  # The Node changed after the step was computed.
            try:
                nodes.record_write(
                    await self.client.merge_patch(NODES, name, step.patch, nodes.get_version(name))
                )
            except ApiError as error:
                if error.is_stale:
                    return
                raise
        if self.last_messages.get(name) != message:
            self.last_messages[name] = message
            self.report_progress(f"{name}: {message}")
        if step.is_final:
            self._record_outcome(name, "Stalled" if step.is_aborted else "Done", message)

    def _record_outcome(self, name: str, outcome: Outcome, message: str) -> None:
        self.reports[name] = NodeReport(node=name, outcome=outcome, message=message)


def _format_budget_exhausted(fleet: Mapping[str, MigratingNode]) -> str:
    if migrating := [name for name, node in fleet.items() if node.migration]:
        return (
            f"Not started, as the migration of {format_list(migrating)} has to be "
            "finished or undone first."
        )
    return "Not started, as other changes use all of spec.rollout.maxUnavailable. Try again later."
