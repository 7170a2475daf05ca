"""Types for the result of a conversion, for each input field and overall."""

from enum import StrEnum
from typing import NamedTuple

from stoker.api.base import Object

Path = tuple[str | int, ...]


class ConversionError(Exception):
    """The input is invalid or contradictory. The message gives the location and the fix."""


class FieldStatus(StrEnum):
    CONVERTED = "Carried"
    NOT_NEEDED = "NotNeeded"
    CHART_VALUE = "ChartValue"
    UNSUPPORTED = "Unsupported"


class FieldResult(NamedTuple):
    status: FieldStatus
    detail: str
    """The policy field, the reason that it is not needed, the chart value, or a remedy."""


EMPTY_RESULT = FieldResult(FieldStatus.NOT_NEEDED, "It is empty.")
UNKNOWN_RESULT = FieldResult(
    FieldStatus.UNSUPPORTED,
    "Stoker does not know this field. Check its spelling and its indentation, and look "
    "for an equivalent in docs/policy.md.",
)


class ReportEntry(NamedTuple):
    """The result for one input value. The value is omitted, because it may be a secret."""

    source: str
    path: Path
    field: str
    group: tuple[str, ...]
    """Name parts of the largest enclosing section whose fields all have this result."""
    result: FieldResult


class ConversionResult(NamedTuple):
    policy: Object
    entries: list[ReportEntry]
    notes: list[str]
    """Steps to take before applying the policy, and differences that no field reports."""
