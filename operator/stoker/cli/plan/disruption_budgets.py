"""Evaluates PodDisruptionBudgets as the Eviction API does.

Calling that API, even as a dry run, requires write permission and one request for each pod.
"""

from collections.abc import Iterable

from stoker.api.base import Object
from stoker.cli.common.cluster import get_name
from stoker.core import scheduling
from stoker.core.text import format_list


def check_disruption_budgets(pod: Object, budgets: Iterable[Object]) -> str | None:
    """Return why `budgets` would reject the eviction of `pod` now, or None."""
    metadata, status = pod["metadata"], pod.get("status", {})
    if status.get("phase") == "Pending" or "deletionTimestamp" in metadata:
        return None
    matching = [
        budget
        for budget in budgets
        if (selector := budget["spec"].get("selector")) is not None
        and scheduling.matches_selector(selector, metadata.get("labels", {}))
    ]
    budget_names = format_list(
        [f"{metadata['namespace']}/{get_name(budget)}" for budget in matching]
    )
    if len(matching) > 1:
        return f"The disruption budgets {budget_names} overlap, which forbids any eviction."
    is_ready = any(
        (condition["type"], condition["status"]) == ("Ready", "True")
        for condition in status.get("conditions", ())
    )
    if not matching or _allows_eviction(matching[0], is_ready=is_ready):
        return None
    return f"The disruption budget {budget_names} allows no eviction right now."


def _allows_eviction(budget: Object, *, is_ready: bool) -> bool:
    status = budget.get("status", {})
    is_satisfied = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    if not is_ready and (
        is_satisfied or budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
    ):
        return True
    is_current = status.get("observedGeneration", 0) >= budget["metadata"]["generation"]
    return bool(is_current and status.get("disruptionsAllowed", 0) > 0)
