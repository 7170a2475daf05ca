"""The disruption budget: how many nodes may be disrupted at once, and when."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from stoker.api import names
from stoker.api.gpunode import GPUNodeStatus
from stoker.api.rollout import Rollout
from stoker.core import conditions
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet.disruption import maintenance_windows


class Budget:
    """rollout.maxUnavailable during one decision. A node counts once, whatever it is doing."""

    def __init__(self, policy: EffectivePolicy) -> None:
        self._policy = policy
        self._nodes: set[str] = set()
        self._pool_sizes = Counter[str]()
        self._disrupted_nodes: set[str] = set()
        self._disrupted_counts = Counter[str]()

    def add_node(self, node: str, pool: str) -> None:
        """Include `node` in the total that a percentage refers to."""
        if node not in self._nodes:
            self._nodes.add(node)
            self._pool_sizes[pool] += 1

    def mark_disrupted(self, node: str, pool: str) -> None:
        if node not in self._disrupted_nodes:
            self._disrupted_nodes.add(node)
            self._disrupted_counts[pool] += 1

    def is_disrupted(self, node: str) -> bool:
        return node in self._disrupted_nodes

    def try_acquire(self, node: str, pool: str) -> bool:
        """Mark `node` as disrupted if the budget allows it. Return whether it does."""
        if not self.is_disrupted(node) and self.count_available(pool) <= 0:
            return False
        self.mark_disrupted(node, pool)
        return True

    def resolve_fleet_limit(self, limit: int | str) -> int:
        return resolve_limit(limit, len(self._nodes))

    def get_limit(self, pool: str | None = None) -> int:
        """Return the limit for `pool`, or for the fleet."""
        fleet_limit = self.resolve_fleet_limit(self._policy.spec.rollout.max_unavailable)
        if pool is None or (pool_limit := self._policy.get_pool_max_unavailable(pool)) is None:
            return fleet_limit
        return min(fleet_limit, resolve_limit(pool_limit, self._pool_sizes[pool]))

    def count_available(self, pool: str) -> int:
        """Return how many more nodes of `pool` may be disrupted. Negative if over the limit."""
        return min(
            self.get_limit() - len(self._disrupted_nodes),
            self.get_limit(pool) - self._disrupted_counts[pool],
        )


def resolve_limit(limit: int | str, node_count: int) -> int:
    """Return `limit` as a number of nodes. A percentage of `node_count` is rounded up."""
    return limit if isinstance(limit, int) else -(-node_count * int(limit.rstrip("%")) // 100)


def exceeds_max_failures(rollout: Rollout, failure_count: int, node_count: int) -> bool:
    return failure_count > resolve_limit(rollout.max_failures, node_count)


def find_schedule_blocker(rollout: Rollout, now: datetime) -> Diagnostic | None:
    """Return why no disruption may start at `now`: a pause, or a closed window."""
    if rollout.paused:
        return Diagnostic(Reason.RolloutPaused, "It is paused.")
    if opening := maintenance_windows.get_next_window_start(rollout.windows, now):
        return Diagnostic(
            Reason.OutsideWindow,
            f"Its next window opens at {conditions.format_timestamp(opening)}.",
        )
    return None


def describe_pool_wait(earlier_pool: str) -> Diagnostic:
    return Diagnostic(Reason.WaitingForPool, f"Pool {earlier_pool} gets the same change first.")


def get_pool_name(policy: EffectivePolicy, labels: Mapping[str, str]) -> str:
    return next(iter(policy.match_pools(labels)), names.DEFAULT_POOL)


def has_nvidia_gpus(status: GPUNodeStatus) -> bool:
    """Other vendors' nodes are never drained, so they must not count towards a percentage limit."""
    return (status.capacity or 0) > len(status.accelerators or ())
