"""The result of one check."""

from collections.abc import Sequence
from enum import StrEnum

from stoker.api.base import Model

NEEDS_ROOT_HINT = "Run this with sudo to see."


class CheckStatus(StrEnum):
    OK = "ok"
    NOTE = "note"
    """Informational: nothing needs to be fixed."""
    WARNING = "warn"
    FAILED = "fail"
    UNKNOWN = "unknown"


class CheckResult(Model):
    name: str
    status: CheckStatus
    summary: str
    steps: Sequence[str] = ()
    """Remediation steps. They are optional if the status is NOTE."""
