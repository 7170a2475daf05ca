"""Separates faults from limitations that are permanent or that an admin has chosen."""

from collections.abc import Iterable

from stoker.api.alerts import INTENTIONAL_GPU_REASONS
from stoker.core.reasons import Diagnostic, Reason, needs_attention

_EXPECTED_REASONS = frozenset(INTENTIONAL_GPU_REASONS) | {
    reason.name
    for reason in (
        *(Reason.UnifiedMemory, Reason.NVMLPartial, Reason.NoGPUNodes),
        *(Reason.Disabled, Reason.DegradedRefused, Reason.ObserveOnly, Reason.OtherStack),
    )
}


def is_expected(reason: str) -> bool:
    """Whether `reason` can last indefinitely in a fleet that works as configured."""
    return reason in _EXPECTED_REASONS


def is_fault(reason: str) -> bool:
    """Whether `reason`, from a Degraded or Stalled condition, requires an admin to act."""
    return needs_attention(reason) and not is_expected(reason)


def sort_faults_first(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return `diagnostics` with the faults first, and otherwise in their original order."""
    return sorted(diagnostics, key=lambda diagnostic: not is_fault(diagnostic.reason.name))
