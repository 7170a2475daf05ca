"""A component's contribution to the GPUNode's status."""

from collections.abc import Mapping
from dataclasses import dataclass

from stoker.api.base import ConditionType
from stoker.core.conditions import ConditionState
from stoker.core.reasons import Diagnostic


@dataclass(frozen=True)
class ComponentStatus:
    conditions: Mapping[ConditionType, ConditionState] = frozendict()
    labels: Mapping[str, str] = frozendict()
    """Labels for the Node."""
    degradations: tuple[Diagnostic, ...] = ()
    """Faults and limitations of a node that still runs GPU pods. They set Degraded."""
    unmet_settings: tuple[Diagnostic, ...] = ()
    """Settings of the policy that cannot be applied. They set Stalled."""
    background_operations: tuple[Diagnostic, ...] = ()
    """Operations in progress that do not block the reconcile. They set Reconciling."""


def merge_statuses(*statuses: ComponentStatus) -> ComponentStatus:
    """Concatenate the diagnostics in order. Of conditions of the same type, the last one wins."""
    return ComponentStatus(
        frozendict(item for status in statuses for item in status.conditions.items()),
        frozendict(item for status in statuses for item in status.labels.items()),
        sum((status.degradations for status in statuses), ()),
        sum((status.unmet_settings for status in statuses), ()),
        sum((status.background_operations for status in statuses), ()),
    )


def make_condition_status(kind: ConditionType, condition: ConditionState) -> ComponentStatus:
    """Return a status that has only `condition`."""
    return ComponentStatus(conditions=frozendict({kind: condition}))
