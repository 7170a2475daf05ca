"""Moves a pool through the Canary, Soaking and Rolling stages, or stops it."""

from collections.abc import Sequence
from datetime import datetime

from stoker.api.installer import InstallerStep
from stoker.api.rollout import Stage
from stoker.core import conditions
from stoker.fleet.disruption.budget import describe_pool_wait, exceeds_max_failures
from stoker.fleet.rollout import pool_status, verification
from stoker.fleet.rollout.pool import PoolRollout

# Autoscalers delete idle nodes, such as canaries, and node repair deletes nodes that a driver
# crashed.
_MAX_LOST_CANARIES = 3


def evaluate_stage(pool: PoolRollout) -> None:
    if pool.status.stage in pool_status.CANARY_STAGES and not _stop_if_canaries_failed(pool):
        _evaluate_soak(pool)
    if pool.status.stage in (Stage.ROLLING, Stage.COMPLETE):
        _evaluate_rolling(pool)


def propagate_stops(pools: Sequence[PoolRollout]) -> None:
    """Stop each pool whose target has failed in another, unless that is its last good driver."""
    stopped = [pool.status for pool in pools if pool.status.stage == Stage.STOPPED]
    for pool in pools:
        status = pool.status
        source = next((other for other in stopped if other.target == status.target), None)
        if source and status.stage != Stage.STOPPED and status.target != status.last_good:
            _stop_pool(pool, f"The same driver stopped pool {source.name}. {source.message}")
            pool.cancel_drains()


def block_later_pools(pools: Sequence[PoolRollout]) -> None:
    """Block each pool until those with a lower rollout.order have completed the same target."""
    unfinished = [pool for pool in pools if pool.specs and pool.status.stage != Stage.COMPLETE]
    for pool in pools:
        status, order = pool.status, pool.spec.rollout.order
        earlier = (
            other.status.name
            for other in unfinished
            if other.spec.rollout.order < order and other.status.target == status.target
        )
        if not pool.blocker and status.target != status.last_good and (name := next(earlier, None)):
            pool.blocker = describe_pool_wait(name)


def _stop_if_canaries_failed(pool: PoolRollout) -> bool:
    status = pool.status
    present = [name for name in status.canaries if name in pool.specs]
    _roll_back_failing_nodes(pool, present)
    pool.update_status(lost_canaries=status.lost_canaries + len(status.canaries) - len(present))
    if failed := pool.failed_nodes:
        pool.update_status(canaries=sorted({*present, failed[0]}))
        _stop_pool(pool, f"The canary {failed[0]} failed.")
    elif pool.status.lost_canaries >= _MAX_LOST_CANARIES:
        _stop_pool(pool, f"{_MAX_LOST_CANARIES} canaries left the pool before they had passed.")
    return pool.status.stage == Stage.STOPPED


def _evaluate_soak(pool: PoolRollout) -> None:
    settings, canaries = pool.spec.rollout.canary, _select_canaries(pool)
    node_specs = [(pool.nodes[name], pool.specs[name]) for name in canaries]
    has_enough = len(canaries) >= settings.nodes or (
        pool.spec.driver.enabled and not pool.can_progress
    )
    is_stable = all(
        spec.step == InstallerStep.SERVE and not verification.is_out_of_service(node, spec)
        for node, spec in node_specs
    )
    if not (node_specs and has_enough and is_stable):
        pool.update_status(stage=Stage.CANARY.value, canaries=canaries, soaking_since=None)
        return
    since = pool.status.soaking_since or conditions.format_timestamp(pool.now)
    pool.update_status(stage=Stage.SOAKING.value, canaries=canaries, soaking_since=since)
    is_soak_complete = (
        pool.now - datetime.fromisoformat(since)
    ).total_seconds() >= settings.soak_seconds
    if is_soak_complete and all(verification.has_passed(node, spec) for node, spec in node_specs):
        pool.status = pool_status.start_rolling(pool.status)


def _select_canaries(pool: PoolRollout) -> list[str]:
    """Return the current canaries, then nodes that have the target and need no disruption."""
    status = pool.status
    candidates = [
        name
        for name, spec in pool.specs.items()
        if (spec.next or spec.current).recipe in pool.targets
        and (name in status.canaries or spec.attempt or pool.nodes[name].working_gpus)
    ]
    candidates.sort(key=lambda name: (name not in status.canaries, name))
    return candidates[: pool.spec.rollout.canary.nodes]


def _evaluate_rolling(pool: PoolRollout) -> None:
    status, specs = pool.status, pool.specs
    if status.stage == Stage.ROLLING:
        # A driver may fail only under load. A single GPU's fault is too common to indicate that.
        upgraded = (name for name, spec in specs.items() if spec.attempt == status.attempt)
        _roll_back_failing_nodes(
            pool, [name for name in upgraded if not pool.nodes[name].working_gpus]
        )
    # A node that was already broken is no evidence against the driver.
    failed = [name for name in pool.failed_nodes if specs[name].proved_gpus]
    if exceeds_max_failures(pool.spec.rollout, len(failed), len(specs)):
        _stop_pool(pool, f"{len(failed)} nodes failed, including {pool.failed_nodes[0]}.")
    elif pool.can_progress or pool.disrupted_nodes:
        pool.update_status(stage=Stage.ROLLING.value)
    elif pool.spec.driver.enabled:
        pool.update_status(stage=Stage.COMPLETE.value, last_good=status.target)


def _roll_back_failing_nodes(pool: PoolRollout, names: list[str]) -> None:
    for name in names:
        node, spec = pool.nodes[name], pool.specs[name]
        is_under_test = pool.serves_target(spec) and not spec.failure
        if is_under_test and (
            cause := verification.find_failure(node, spec, pool.timeout, pool.now)
        ):
            pool.roll_back_node(name, cause)


def _stop_pool(pool: PoolRollout, cause: str) -> None:
    failures = (pool.specs[name].failure for name in pool.failed_nodes)
    detail = next((failure.detail for failure in failures if failure), "")
    message = conditions.truncate_message(f"{cause} {detail}".strip())
    pool.update_status(stage=Stage.STOPPED.value, soaking_since=None, message=message)
