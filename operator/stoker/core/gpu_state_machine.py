"""The health state machine of one GPU: when it becomes unhealthy, recovers or is quarantined."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from stoker.api.gpunode import GPUState
from stoker.api.health import Health
from stoker.core import xids
from stoker.core.faults import Baseline, Fault
from stoker.core.hardware import CudaCheck, CudaCheckResult
from stoker.core.nvml_results import NvmlFunction, NvmlResults, get_value
from stoker.core.reasons import Diagnostic, Reason

_FAULT_WINDOW_SECONDS = 3600
_UNRESETTABLE_REASONS = (Reason.GPULost.name, Reason.RebootRequired.name)


class HealthEvent(StrEnum):
    VALIDATED = auto()
    INVALIDATED = auto()
    FAULT = auto()
    FAULT_CLEARED = auto()
    FLAPPED = auto()
    RESTORED = auto()


HEALTH_TRANSITIONS: dict[GPUState, dict[HealthEvent, GPUState]] = {
    GPUState.ON_TRIAL: {
        HealthEvent.VALIDATED: GPUState.SERVING,
        HealthEvent.FAULT: GPUState.WITHDRAWN,
    },
    GPUState.SERVING: {
        HealthEvent.INVALIDATED: GPUState.ON_TRIAL,
        HealthEvent.FAULT: GPUState.WITHDRAWN,
        HealthEvent.FLAPPED: GPUState.KEPT_OUT,
    },
    GPUState.WITHDRAWN: {
        HealthEvent.FAULT_CLEARED: GPUState.ON_TRIAL,
    },
    GPUState.KEPT_OUT: {
        HealthEvent.RESTORED: GPUState.WITHDRAWN,
    },
}


@dataclass(frozen=True)
class Incident:
    """The period from a fault until the GPU is validated again."""

    reason: str
    detail: str = ""
    xid: int | None = None
    """The first Xid, because later ones are usually its consequences."""
    noisy_at: float | None = None
    """The time of the last transient fault, from which health.quietSeconds counts."""
    queries: tuple[NvmlFunction, ...] = ()
    """The NVML functions that reported the fault. It lasts for as long as one of them fails."""
    needs_kernel: bool = True
    """Whether only the check kernel can validate the GPU, and not another process's CUDA work."""
    needs_reset: bool = False
    reset_tried: bool = False
    reset_failure: str = ""

    @property
    def diagnostic(self) -> Diagnostic:
        reason = Reason.__members__.get(self.reason, Reason.XidError)
        cause = xids.describe_xid(self.xid) if self.xid else ""
        detail = self.detail or reason.meaning
        diagnostic = Diagnostic(reason, detail if cause in detail else f"{cause} {detail}")
        if self.reset_failure:
            return Diagnostic(Reason.ResetFailed, diagnostic.detail).with_detail(self.reset_failure)
        return diagnostic


@dataclass(frozen=True)
class HealthHistory:
    """A GPU's stored health state.

    Times are Unix times, because it survives restarts and reboots.
    """

    state: GPUState = GPUState.ON_TRIAL
    incident: Incident | None = None
    faults: tuple[float, ...] = ()
    """The times in the last hour at which the GPU failed while in service."""
    baseline: Baseline = field(default_factory=Baseline)
    restored: str | None = None
    """The token of the last restore request, so that each request is applied once."""

    def apply_event(self, event: HealthEvent) -> HealthHistory:
        """Return the history after `event`.

        An event with no transition leaves the state unchanged.
        """
        return replace(self, state=HEALTH_TRANSITIONS[self.state].get(event, self.state))

    @property
    def blocking_fault(self) -> Diagnostic | None:
        """The fault that prevents even the CUDA check."""
        cause = self.incident.diagnostic if self.incident else None
        if self.state is GPUState.KEPT_OUT:
            last_fault = f"Last fault: {cause.detail}" if cause else ""
            return Diagnostic(Reason.GPUFlapping).with_detail(last_fault)
        return cause if self.state is GPUState.WITHDRAWN else None

    @property
    def is_reset_pending(self) -> bool:
        incident = self.incident
        if self.state is not GPUState.WITHDRAWN or incident is None or incident.reset_tried:
            return False
        return incident.needs_reset and incident.reason not in _UNRESETTABLE_REASONS

    def record_reset(self, failure: str) -> HealthHistory:
        incident = self.incident and replace(self.incident, reset_tried=True, reset_failure=failure)
        return replace(self, incident=incident)

    def record_reboot(self) -> HealthHistory:
        """A reboot or driver change clears every fault that a reset would, but not a quarantine."""
        if self.state is GPUState.KEPT_OUT:
            return replace(self, baseline=Baseline())
        return HealthHistory(faults=self.faults, restored=self.restored)

    def apply_restore(self, token: str | None) -> HealthHistory:
        """Clear the fault count if `token` is new. The GPU must still pass the CUDA check."""
        if token is None or token == self.restored:
            return self
        previous = self.incident
        incident = previous and Incident(
            previous.reason, previous.detail, previous.xid, needs_kernel=False
        )
        return HealthHistory(self.apply_event(HealthEvent.RESTORED).state, incident, restored=token)


def update_history(
    history: HealthHistory,
    faults: Sequence[Fault],
    results: NvmlResults,
    check: CudaCheck | None,
    policy: Health,
    now: float,
) -> HealthHistory:
    """Make at most one transition, so an unhealthy GPU is invalidated before its next check."""
    if history.state is GPUState.KEPT_OUT:
        return history
    if severe := [fault for fault in faults if fault.response == "Withdraw"]:
        return _record_fault(
            history, _update_incident(history.incident, severe, now), HealthEvent.FAULT, policy, now
        )
    if history.state is GPUState.WITHDRAWN:
        return (
            history
            if _is_recovery_blocked(history, results, policy, now)
            else history.apply_event(HealthEvent.FAULT_CLEARED)
        )
    if check and check.passed:
        return replace(history.apply_event(HealthEvent.VALIDATED), incident=None)
    if check and check.result is CudaCheckResult.FAILED:
        incident = history.incident or Incident(
            Reason.CUDACheckFailed.name, check.detail, needs_kernel=False
        )
        incident = replace(incident, needs_kernel=incident.needs_kernel or check.ran_kernel)
        if check.ran_kernel:
            return _record_fault(history, incident, HealthEvent.INVALIDATED, policy, now)
        # A failure to initialize CUDA is a node fault, and does not count against the GPU.
        history = replace(history, incident=incident)
    return history.apply_event(HealthEvent.INVALIDATED)


def _record_fault(
    history: HealthHistory, incident: Incident, event: HealthEvent, policy: Health, now: float
) -> HealthHistory:
    """An incident counts as one fault, regardless of its duration and its number of Xids."""
    if history.state is GPUState.SERVING:
        faults = (
            *(time for time in history.faults if abs(now - time) < _FAULT_WINDOW_SECONDS),
            now,
        )
        history = replace(history, faults=faults)
        if len(faults) > policy.max_faults_per_hour:
            event = HealthEvent.FLAPPED
    return replace(history.apply_event(event), incident=incident)


def _update_incident(current: Incident | None, faults: Sequence[Fault], now: float) -> Incident:
    """A persistent fault is more informative than a transient one, so it supplies the reason."""
    persistent = next((fault.diagnostic for fault in faults if not fault.is_transient), None)
    first = persistent or faults[0].diagnostic
    incident = current or Incident(first.reason.name, first.detail)
    if persistent:
        incident = replace(incident, reason=persistent.reason.name, detail=persistent.detail)
    return replace(
        incident,
        xid=incident.xid or next((fault.xid for fault in faults if fault.xid), None),
        noisy_at=now if any(fault.is_transient for fault in faults) else incident.noisy_at,
        queries=tuple(
            sorted({*incident.queries, *(fault.function for fault in faults if fault.function)})
        ),
        needs_kernel=True,
        needs_reset=incident.needs_reset or any(fault.needs_reset for fault in faults),
    )


def _is_recovery_blocked(
    history: HealthHistory, results: NvmlResults, policy: Health, now: float
) -> bool:
    if (incident := history.incident) is None:
        return False
    # abs(), so that setting the clock back does not extend the quiet period.
    is_in_quiet_period = (
        incident.noisy_at is not None and abs(now - incident.noisy_at) < policy.quiet_seconds
    )
    is_unconfirmed = any(get_value(results, function) is None for function in incident.queries)
    return (
        is_in_quiet_period or is_unconfirmed or (history.is_reset_pending and policy.reset.enabled)
    )
