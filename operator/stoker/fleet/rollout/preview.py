"""Previews what a policy would do to each pool, by running the rollout logic itself.

Only the upgrades in progress are simulated to their end, assuming that every step succeeds. The
rest follows from the pool's queue and limit, because simulating each wave would take a decision
over the whole fleet.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from stoker.api.gpunode import Phase
from stoker.api.installer import DriverBuild, InstallerProgress, InstallerSpec, InstallerStep
from stoker.api.policy import ClusterPolicySpec
from stoker.api.rollout import PoolStatus, Rollout, Stage
from stoker.components.driver import preflight
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet.disruption.budget import Budget
from stoker.fleet.rollout import decision as rollout_decision
from stoker.fleet.rollout.node import RolloutNode
from stoker.fleet.rollout.pool import PoolRollout

# A rollback from the last step goes through every step again.
_MAX_SIMULATED_STEPS = 2 * len(InstallerStep)
_UNLIMITED_POLICY = EffectivePolicy(ClusterPolicySpec(rollout=Rollout(max_unavailable=10_000)))
_NODE_SPECIFIC_REASONS = (
    Reason.NodeNotReady,
    Reason.AgentUnavailable,
    Reason.DriverNotFound,
    Reason.Disabled,
)


@dataclass(frozen=True)
class NodeUpgradePreview:
    node: RolloutNode
    before: DriverBuild | None
    after: DriverBuild


@dataclass(frozen=True)
class PoolPreview:
    status: PoolStatus
    settings: Rollout
    limit: int
    schedule_blocker: Diagnostic | None
    first_installs: list[NodeUpgradePreview]
    immediate: list[NodeUpgradePreview]
    """These need no permit: they have started, are rolling back, or have no working driver."""
    canaries: list[NodeUpgradePreview]
    waves: list[list[NodeUpgradePreview]]
    skipped: dict[str, Diagnostic]
    unchanged: list[str]

    @property
    def blocker(self) -> Diagnostic | None:
        """Why the pool would never make progress."""
        if self.status.stage == Stage.STOPPED:
            return Diagnostic(Reason.RolloutStopped, self.status.message)
        if self.unchanged or self.immediate or self.canaries or self.waves:
            return None
        if any(upgrade.after.recipe == self.status.target for upgrade in self.first_installs):
            return None
        diagnostics = self.skipped.values()
        return next(
            (
                diagnostic
                for diagnostic in diagnostics
                if diagnostic.reason not in _NODE_SPECIFIC_REASONS
            ),
            None,
        )


@dataclass(frozen=True)
class RolloutPreview:
    limit: int
    """The number of nodes that may be upgraded at once, across all pools."""
    pools: list[PoolPreview]


def preview_rollout(
    policy: EffectivePolicy,
    nodes: Sequence[RolloutNode],
    stored: Sequence[PoolStatus],
    retry: str | None,
    now: datetime,
    budget: Budget | None = None,
) -> RolloutPreview:
    pools = rollout_decision.evaluate_pools(policy, nodes, stored, retry, now)
    started = {node.name: node for pool in pools for node, _ in _iter_upgrading_nodes(pool)}
    for _ in range(_MAX_SIMULATED_STEPS):
        if not any(any(_iter_upgrading_nodes(pool)) for pool in pools):
            break
        simulated = [_simulate_step(pool, node) for pool in pools for node in pool.nodes.values()]
        pools = rollout_decision.evaluate_pools(
            policy, simulated, [pool.status for pool in pools], retry, now
        )
    budget = rollout_decision.add_pools_to_budget(budget or Budget(policy), pools)
    return RolloutPreview(
        budget.get_limit(),
        [_preview_pool(pool, budget.get_limit(pool.status.name), started) for pool in pools],
    )


def _iter_upgrading_nodes(pool: PoolRollout) -> Iterator[tuple[RolloutNode, InstallerSpec]]:
    node_specs = ((pool.nodes[name], spec) for name, spec in pool.specs.items())
    return (
        (node, spec)
        for node, spec in node_specs
        if node.is_status_current and spec.step != InstallerStep.SERVE
    )


def _simulate_step(pool: PoolRollout, node: RolloutNode) -> RolloutNode:
    """Return `node` after it has successfully completed its current step."""
    spec = pool.specs.get(node.name)
    if spec is None or spec.step == InstallerStep.SERVE or not node.is_status_current:
        return replace(node, spec=spec) if node.is_upgrading else node
    return replace(
        node,
        spec=spec,
        platform=node.platform and node.platform.model_copy(update={"owner": "Stoker"}),
        phase=Phase.READY,
        progress=InstallerProgress.UNLOADED
        if spec.step == InstallerStep.UNLOAD
        else InstallerProgress.RELEASED,
        healthy_gpus=spec.proved_gpus or 1,
        allocatable_gpus=spec.allocatable_gpus or 0,
        layout_state=None,
        has_driver_label=False,
        installer_pods=(),
        gpu_pods=(),
    )


def _preview_pool(pool: PoolRollout, limit: int, started: Mapping[str, RolloutNode]) -> PoolPreview:
    schedule_blocker, nodes, specs = (
        pool.blocker,
        dict(sorted(pool.nodes.items())),
        dict(pool.specs),
    )
    queue = {
        node.name: NodeUpgradePreview(node, specs[node.name].current, build)
        for node, build in pool.list_queue()
        if node.is_status_current and not pool.find_pull_error(node, build)
    }
    immediate = [
        NodeUpgradePreview(
            original, original.spec.current if original.spec else None, specs[name].current
        )
        for name in specs
        if (original := started.get(name))
    ]
    first_installs = [
        NodeUpgradePreview(node, None, specs[name].current)
        for name, node in nodes.items()
        if name in specs and node.spec is None
    ]
    started_canaries = _simulate_canary_start(pool, list(queue.values()))
    immediate += [
        NodeUpgradePreview(nodes[key], specs[key].current, build)
        for key, build in started_canaries
        if key not in queue
    ]
    canaries = [queue.pop(name) for name, _ in started_canaries if name in queue]
    rest = list(queue.values())
    upgrading = {upgrade.node.name for upgrade in (*first_installs, *immediate, *canaries, *rest)}
    blocked = pool.find_blocked_nodes()
    remaining = {
        name: blocked.get(name) or _explain_skipped_node(pool, node)
        for name, node in nodes.items()
        if name not in upgrading
    }
    return PoolPreview(
        pool.status,
        pool.spec.rollout,
        limit,
        schedule_blocker,
        first_installs,
        immediate,
        canaries,
        waves=[rest[key : key + limit] for key in range(0, len(rest), limit or 1)],
        skipped={name: blocker for name, blocker in remaining.items() if blocker},
        unchanged=[name for name, blocker in remaining.items() if not blocker],
    )


def _simulate_canary_start(
    pool: PoolRollout, queue: Sequence[NodeUpgradePreview]
) -> list[tuple[str, DriverBuild]]:
    """Return the canaries that the pool starts or rolls back once nothing delays it."""
    if pool.status.stage not in (Stage.CANARY, Stage.STOPPED):
        return []
    for upgrade in queue:
        node = upgrade.node
        pull_pod = InstallerPod(
            "", "", node.name, upgrade.after.revision, is_pull_only=True, is_ready=True
        )
        pool.nodes[node.name] = replace(
            node, installer_pods=[pull_pod], gpu_pods=node.gpu_pods or ()
        )
    pool.blocker = None
    pool.start_upgrades(Budget(_UNLIMITED_POLICY))
    started = {node.name: spec.next for node, spec in _iter_upgrading_nodes(pool)}
    return [(name, build) for name in pool.status.canaries if (build := started.get(name))]


def _explain_skipped_node(pool: PoolRollout, node: RolloutNode) -> Diagnostic | None:
    """Return None for a node that already has its target driver."""
    spec, build, status = pool.specs.get(node.name), pool.get_build(node), pool.status
    if spec and pool.serves_target(spec):
        return None
    if spec and spec.failure:
        return preflight.parse_notice(spec.failure)
    if not pool.spec.driver.enabled:
        if spec:
            return Diagnostic(
                Reason.Disabled, "spec.driver.enabled is false, so it keeps its driver."
            )
        return Diagnostic(Reason.DriverNotFound, "spec.driver.enabled is false, so it gets none.")
    if isinstance(build, Diagnostic):
        return build
    if not node.is_status_current or build is None:
        return Diagnostic(Reason.AgentUnavailable if node.is_ready else Reason.NodeNotReady)
    if status.stage == Stage.STOPPED:
        return Diagnostic(Reason.RolloutStopped, "Its pool has stopped.")
    pull_error = Diagnostic(Reason.ImageUnavailable, f"Other nodes cannot pull {build.image}.")
    return pool.find_pull_error(node, build) or pull_error
