"""The grace period in which a node may be unavailable because it applies an update."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from stoker.api.base import ConditionType
from stoker.api.policy import ClusterPolicyStatus
from stoker.core import conditions
from stoker.core.reasons import Reason
from stoker.fleet.node_summary import NodeSummary

GRACE_PERIOD = timedelta(minutes=3)
_RENEWAL_INTERVAL = timedelta(minutes=1)


def compute_update_time(
    nodes: Sequence[NodeSummary], previous: ClusterPolicyStatus, generation: int, now: datetime
) -> str | None:
    """Return status.lastUpdateTime, which is None outside of a grace period.

    A period starts when a Ready policy has a new `generation` or a running agent is outdated. It
    ends when no node is reconciling, or after GRACE_PERIOD. Between an old agent's exit and the
    new one's report, nothing else distinguishes an update from a crash.
    """
    states = [node.conditions[ConditionType.RECONCILING] for node in nodes]
    if not (
        previous.is_condition_true(ConditionType.READY) and any(state.is_true for state in states)
    ):
        return None
    stored_time = previous.last_update_time
    age = now - datetime.fromisoformat(stored_time) if stored_time else GRACE_PERIOD
    has_outdated_agent = any(state.reason == Reason.UpdatingAgent.name for state in states)
    is_new_generation = generation != previous.observed_generation
    if is_new_generation or (has_outdated_agent and age >= _RENEWAL_INTERVAL):
        return conditions.format_timestamp(now)
    return stored_time if age < GRACE_PERIOD else None
