"""Decides the next driver step of every node, within the disruption budget that all pools share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from stoker.api.installer import InstallerSpec, InstallerStep
from stoker.api.rollout import ChangeFailure, PoolStatus, Stage
from stoker.core import conditions
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list
from stoker.fleet.disruption import waits
from stoker.fleet.disruption.budget import Budget
from stoker.fleet.node_summary import format_other_nodes
from stoker.fleet.rollout import drain, failures, node_upgrade, stages
from stoker.fleet.rollout.node import RolloutNode
from stoker.fleet.rollout.pool import PoolRollout


@dataclass
class RolloutDecision:
    """Store `pools` before `specs`, because losing a stop would let a faulty driver spread."""

    pools: list[PoolStatus] = field(default_factory=list)
    change_failures: list[ChangeFailure] = field(default_factory=list)
    specs: dict[str, InstallerSpec | None] = field(default_factory=dict)
    """The installer specs that change, by node.

    None means that Stoker no longer manages the driver.
    """
    evictions: list[GPUPod] = field(default_factory=list)
    in_progress: list[Diagnostic] = field(default_factory=list)
    blockers: list[Diagnostic] = field(default_factory=list)
    dry_runs: list[GPUPod] = field(default_factory=list)
    """The pods whose eviction is to be tested, after a drain has timed out."""
    needs_polling: bool = False
    """Whether the next decision depends on the time and on the GPU pods."""

    @property
    def is_complete(self) -> bool:
        """Whether every node has its pool's driver, with nothing to do or to report."""
        is_idle = not (
            self.specs or self.evictions or self.in_progress or self.blockers or self.needs_polling
        )
        return is_idle and all(
            pool.stage == Stage.COMPLETE
            and pool.updated_nodes == pool.nodes
            and not pool.failed_nodes
            for pool in self.pools
        )


def decide_rollout(
    policy: EffectivePolicy | None,
    nodes: Sequence[RolloutNode],
    stored: Iterable[PoolStatus],
    retry: str | None,
    now: datetime,
    budget: Budget | None = None,
) -> RolloutDecision:
    """`budget` has the fleet's other disruptions. Each node that starts is acquired from it."""
    decision = RolloutDecision()
    specs = {
        node.name: node_upgrade.advance_removal(node, node.spec, now)
        for node in nodes
        if node.spec and node.pool is None
    }
    pools = evaluate_pools(policy, nodes, stored, retry, now) if policy else []
    budget = add_pools_to_budget(budget or Budget(policy), pools) if policy else None
    for pool in pools:
        assert budget is not None
        pool.start_upgrades(budget)
        blocked = pool.find_blocked_nodes()
        _report_blocked_nodes(pool, blocked, decision)
        specs |= {
            name: _add_notice(pool, node, blocked.get(name), now)
            for name, node in pool.nodes.items()
        }
        if pool.specs or pool.status.last_good:
            _summarize_pool(pool, decision, now)
    for node in nodes:
        if (spec := specs.get(node.name)) != node.spec:
            decision.specs[node.name] = spec
        decision.needs_polling |= spec is not None and spec.step != InstallerStep.SERVE
    return decision


def evaluate_pools(
    policy: EffectivePolicy,
    nodes: Sequence[RolloutNode],
    stored: Iterable[PoolStatus],
    retry: str | None,
    now: datetime,
) -> list[PoolRollout]:
    """Return each pool that has nodes with a managed driver, before any new upgrade is started."""
    nodes_by_pool, statuses = defaultdict(list), {status.name: status for status in stored}
    for node in nodes:
        if node.spec or (node.platform and node.platform.needs_managed_driver):
            nodes_by_pool[node.pool].append(node)
    pools = [
        PoolRollout(name, spec, nodes_by_pool[name], statuses.get(name), retry, now)
        for name, spec in policy.pools.items()
        if name in nodes_by_pool
        or name in statuses  # A pool that has scaled to zero keeps its status.
    ]
    for pool in pools:
        pool.advance_nodes()
        stages.evaluate_stage(pool)
    stages.propagate_stops(pools)
    stages.block_later_pools(pools)
    return pools


def add_pools_to_budget(budget: Budget, pools: Sequence[PoolRollout]) -> Budget:
    """Add the nodes of `pools` to `budget`, mark those that are upgrading, and return it."""
    for pool in pools:
        for name in pool.specs:
            budget.add_node(name, pool.status.name)
        for name in pool.disrupted_nodes:
            budget.mark_disrupted(name, pool.status.name)
    return budget


def get_upgrade_event(previous: InstallerSpec | None, spec: InstallerSpec) -> Diagnostic | None:
    """Return an Event's diagnostic if `spec` takes the node out of service or rolls it back."""
    if spec.failure and not (previous and previous.failure):
        return Diagnostic(Reason.DriverRolledBack, spec.failure.detail)
    if (
        previous
        and previous.step == InstallerStep.SERVE
        and spec.step == InstallerStep.DRAIN
        and spec.next
    ):
        if spec.replaces_unloaded_driver and spec.next.image == spec.current.image:
            return None
        detail = f"Changing the driver from {spec.current.image} to {spec.next.image}."
        return Diagnostic(Reason.RollingOut, detail)
    return None


def _report_blocked_nodes(
    pool: PoolRollout, blocked: Mapping[str, Diagnostic], decision: RolloutDecision
) -> None:
    decision.needs_polling |= bool(blocked or pool.list_canaries_to_roll_back())
    if blocked and not pool.blocker:
        first, *others = sorted(blocked)
        decision.blockers.append(
            blocked[first].with_subject(first).with_detail(format_other_nodes(others))
        )
    for name, spec in pool.specs.items():
        pods = pool.nodes[name].gpu_pods or ()
        decision.dry_runs += waits.list_dry_runs(spec.wait, pods, pool.spec.rollout)


def _add_notice(
    pool: PoolRollout, node: RolloutNode, blocker: Diagnostic | None, now: datetime
) -> InstallerSpec | None:
    if (spec := pool.specs.get(node.name)) is None:
        return None
    diagnostic = drain.find_upgrade_blocker(node, spec, pool.spec.rollout, now)
    if (
        not diagnostic
        and spec.step == InstallerStep.SERVE
        and spec.current.recipe != pool.status.target
    ):
        diagnostic = build if isinstance(build := pool.get_build(node), Diagnostic) else None
    diagnostic = diagnostic or (None if pool.blocker else blocker)
    if node.gpu_pods is None and spec.step == InstallerStep.DRAIN:
        return spec  # A newly started controller does not know the pods yet.
    if (
        diagnostic
        and diagnostic.reason is Reason.ImageUnavailable
        and spec.notice
        and spec.notice.detail.startswith(diagnostic.detail)
    ):
        return spec  # Older kubelets report the cause only intermittently.
    return spec.model_copy(update={"notice": drain.build_notice(diagnostic)})


def _summarize_pool(pool: PoolRollout, decision: RolloutDecision, now: datetime) -> None:
    status = pool.status
    is_stopped, is_complete = status.stage == Stage.STOPPED, status.stage == Stage.COMPLETE
    updated_count = sum(
        pool.serves_target(spec) and bool(spec.proved_gpus) for spec in pool.specs.values()
    )
    progress = _describe_progress(pool, now)
    counts = {
        "nodes": len(pool.specs),
        "updated_nodes": updated_count,
        "failed_nodes": len(pool.failed_nodes),
    }
    message = status.message if is_stopped else "" if is_complete else progress.detail
    fields = {"message": message, "failures": failures.collect_failures(status, pool.specs)}
    decision.pools.append(status.model_copy(update={**counts, **fields}))

    subject = f"Pool {status.name}, driver {status.target.version}"
    if is_stopped:
        decision.blockers.append(Diagnostic(Reason.RolloutStopped, message).with_subject(subject))
    elif not is_complete and (pool.list_queue() or status.canaries or pool.disrupted_nodes):
        decision.in_progress.append(
            progress.with_subject(f"{subject}, on {updated_count} of {len(pool.specs)}")
        )
    decision.needs_polling |= pool.can_progress or bool(status.canaries and not is_stopped)
    for name, spec in pool.specs.items():
        node = pool.nodes[name]
        if (
            node.spec and node.spec.step == InstallerStep.DRAIN
        ):  # Evict only once the step is stored.
            decision.evictions += drain.list_evictions(node, spec, pool.spec.rollout, now)


def _describe_progress(pool: PoolRollout, now: datetime) -> Diagnostic:
    status, rollout = pool.status, pool.spec.rollout
    upgrading = {
        name: spec for name, spec in sorted(pool.specs.items()) if spec.step != InstallerStep.SERVE
    }
    for name, spec in upgrading.items():
        blocker = drain.find_upgrade_blocker(pool.nodes[name], spec, rollout, now)
        if blocker and blocker.reason in (Reason.EvictionRefused, Reason.WaitingForJobs):
            return blocker.with_subject(name)
    if upgrading:
        return Diagnostic(Reason.RollingOut, f"Changing {format_list(list(upgrading))}.")
    if status.soaking_since:
        end = datetime.fromisoformat(status.soaking_since)
        end += timedelta(seconds=rollout.canary.soak_seconds)
        detail = (
            f"Soaking on {format_list(status.canaries)} until {conditions.format_timestamp(end)}."
        )
        return Diagnostic(Reason.RollingOut, detail)
    if not pool.list_queue():
        return Diagnostic(
            Reason.RollingOut, "No node has validated this driver, and none is queued for it."
        )
    if not pool.can_progress:
        return Diagnostic(Reason.RollingOut, "No pending node can pull its image.")
    return pool.blocker or Diagnostic(
        Reason.RollingOut, "Waiting for its image, or for the disruption budget."
    )
