"""The outcome of one hardware check."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Outcome:
    """What a check that ran has found. It has passed if `errors` is empty."""

    summary: str
    errors: Sequence[str] = ()
    notes: Sequence[str] = ()


class CheckSkipped(Exception):
    """The check cannot or must not run on this machine. The message gives the reason."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Status
    outcome: Outcome
    seconds: float
