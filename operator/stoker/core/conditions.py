"""Builds Kubernetes conditions from diagnostics."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from stoker.api.base import Condition, ConditionType
from stoker.core.reasons import Diagnostic, Reason

MAX_MESSAGE_LENGTH = 2000
COMPONENT_CONDITIONS = (
    ConditionType.DRIVER,
    ConditionType.TOOLKIT,
    ConditionType.DEVICE_PLUGIN,
    ConditionType.NODE_FEATURES,
    ConditionType.MONITORING,
)


class ConditionState(NamedTuple):
    """A condition without its type and transition time."""

    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str

    @property
    def is_true(self) -> bool:
        return self.status == "True"


ConditionStates = Mapping[ConditionType, ConditionState]


def make_true_condition(diagnostic: Diagnostic) -> ConditionState:
    return ConditionState("True", diagnostic.reason.name, diagnostic.message)


def make_false_condition(diagnostic: Diagnostic) -> ConditionState:
    return ConditionState("False", diagnostic.reason.name, diagnostic.message)


def make_unknown_condition(diagnostic: Diagnostic) -> ConditionState:
    return ConditionState("Unknown", diagnostic.reason.name, diagnostic.message)


AS_EXPECTED = make_false_condition(Diagnostic(Reason.AsExpected))


def make_abnormal_condition(diagnostics: Sequence[Diagnostic]) -> ConditionState:
    """Return an abnormal-true condition, with the reason of the first of `diagnostics`."""
    if not diagnostics:
        return AS_EXPECTED
    first_reason = diagnostics[0].reason
    messages = dict.fromkeys(
        diagnostic.message
        if diagnostic.reason is first_reason
        else f"{diagnostic.reason.name}: {diagnostic.message}"
        for diagnostic in diagnostics
    )
    return ConditionState("True", first_reason.name, " ".join(messages))


def get_primary_condition(states: ConditionStates) -> ConditionState:
    """Return the condition that supplies the status's top-level reason and message."""
    ready, stalled, degraded = (
        states[condition_type]
        for condition_type in (ConditionType.READY, ConditionType.STALLED, ConditionType.DEGRADED)
    )
    if stalled.is_true and (ready.is_true or states[ConditionType.RECONCILING].is_true):
        return stalled
    if ready.is_true and states[ConditionType.RECONCILING].reason == Reason.WaitingForVM.name:
        return states[ConditionType.RECONCILING]
    return degraded if ready.is_true and degraded.is_true else ready


def format_timestamp(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def truncate_message(message: str) -> str:
    return (
        message if len(message) <= MAX_MESSAGE_LENGTH else message[: MAX_MESSAGE_LENGTH - 3] + "..."
    )


def build_conditions(
    states: ConditionStates, previous: Sequence[Condition], generation: int | None, now: datetime
) -> list[Condition]:
    """Return the conditions for `states`.

    If nothing changed they equal `previous`, so no write follows.
    """
    return [
        build_condition(condition_type.value, state, previous, generation, now)
        for condition_type in ConditionType
        if (state := states.get(condition_type))
    ]


def build_condition(
    condition_type: str,
    state: ConditionState,
    previous: Sequence[Condition],
    generation: int | None,
    now: datetime,
) -> Condition:
    """Keep the transition time of the condition in `previous` that has the same type and status."""
    unchanged = (
        condition
        for condition in previous
        if condition.type == condition_type and condition.status == state.status
    )
    return Condition(
        type=condition_type,
        status=state.status,
        reason=state.reason,
        message=truncate_message(state.message),
        last_transition_time=next((condition.last_transition_time for condition in unchanged), None)
        or format_timestamp(now),
        observed_generation=generation,
    )
