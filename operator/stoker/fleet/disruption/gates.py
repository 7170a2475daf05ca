"""The conditions for starting a change that depend on the other nodes that get it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from stoker.api.rollout import Rollout
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet.disruption.budget import describe_pool_wait, exceeds_max_failures


@dataclass
class Progress:
    """The progress of one change across a group of nodes."""

    uses_canary: bool = True
    node_count: int = 0
    applied_count: int = 0
    holder_count: int = 0
    waiting_count: int = 0
    """The number of permit holders that are waiting for a job."""
    failures: dict[str, str] = field(default_factory=dict)
    """The message of each failure, by node."""

    def find_stop(self, rollout: Rollout) -> Diagnostic | None:
        """Return a diagnostic if a canary, or more nodes than rollout.maxFailures, have failed."""
        is_exceeded = exceeds_max_failures(rollout, len(self.failures), self.node_count)
        if not self.failures or not (is_exceeded or self._is_in_canary_stage(rollout)):
            return None
        name, failure = min(self.failures.items())
        return Diagnostic(Reason.ChangeStopped, f"It failed on {name}. {failure}")

    def is_waiting_for_canaries(self, rollout: Rollout, *, is_idle: bool = False) -> bool:
        """With `is_idle`, canaries that are waiting for a job do not count."""
        started_count = self.applied_count + self.holder_count - is_idle * self.waiting_count
        return self._is_in_canary_stage(rollout) and started_count >= rollout.canary.nodes

    def _is_in_canary_stage(self, rollout: Rollout) -> bool:
        return self.uses_canary and self.applied_count < rollout.canary.nodes


def find_pool_wait(
    policy: EffectivePolicy, rollout: Rollout, unfinished_pools: Iterable[str]
) -> Diagnostic | None:
    """Return a diagnostic if one of `unfinished_pools` has a lower order than `rollout`."""
    earlier = [
        pool for pool in unfinished_pools if policy.pools[pool].rollout.order < rollout.order
    ]
    return describe_pool_wait(min(earlier)) if earlier else None
