"""Derives a GPU's faults from its Xids and NVML readings, according to spec.health."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from stoker.api.health import FaultResponse, Health
from stoker.core import xids
from stoker.core.nvml_results import NvmlFunction, NvmlResults, get_value
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.xids import Xid, XidAction

# The recovery actions of NVML field 230, from nvml.h. The CUDA check decides for other values.
_RESET_ACTIONS = {1: "a reset", 4: "a drain and a reset"}
_DRAIN_ACTIONS = {3: "its peer-to-peer traffic to be drained", 6: "a reset of its bus"}
_REBOOT_ACTIONS = (2, 7)


@dataclass(frozen=True)
class Fault:
    diagnostic: Diagnostic
    response: FaultResponse = "Withdraw"
    is_transient: bool = False
    """True for an event, whose end is never reported. Other faults last while they are observed."""
    needs_reset: bool = False
    xid: int | None = None
    function: NvmlFunction | None = None
    """The NVML function that reported the fault, and that must also report its end."""


@dataclass(frozen=True)
class Baseline:
    """The previous readings. A link that was never up, as on a single card, is not a fault."""

    ecc_errors: int | None = None
    links_up: int = 0

    def update(self, results: NvmlResults) -> Baseline:
        errors = get_value(results, NvmlFunction.ECC)
        updated = self if errors is None else replace(self, ecc_errors=errors)
        return replace(updated, links_up=max(self.links_up, _count_active_links(results) or 0))


def find_xid_faults(received: Iterable[Xid], policy: Health) -> Iterator[Fault]:
    for xid in received:
        action = xids.classify_xid(xid, policy.xids)
        if action in (XidAction.WITHDRAW, XidAction.RESET):
            reason = Reason.GPULost if xid.code == xids.FELL_OFF_THE_BUS else Reason.XidError
            diagnostic = Diagnostic(reason, xids.describe_xid(xid.code))
            yield Fault(
                diagnostic, is_transient=True, needs_reset=action is XidAction.RESET, xid=xid.code
            )


def find_nvml_faults(
    results: NvmlResults, baseline: Baseline, policy: Health, *, is_peer_lost: bool
) -> Iterator[Fault]:
    """Yield the faults in `results`, the most severe first."""
    rows = get_value(results, NvmlFunction.REMAPPED_ROWS) or {}
    if rows.get("failed"):
        yield Fault(
            Diagnostic(Reason.RowRemapFailed),
            policy.row_remapping,
            function=NvmlFunction.REMAPPED_ROWS,
        )
    yield from _find_recovery_faults(
        get_value(results, NvmlFunction.RECOVERY_ACTION),
        policy.driver_verdict,
        is_peer_lost=is_peer_lost,
    )

    errors = get_value(results, NvmlFunction.ECC)
    has_new_errors = errors and baseline.ecc_errors is not None and errors > baseline.ecc_errors
    if has_new_errors or (errors and policy.ecc == "Report"):
        yield Fault(Diagnostic(Reason.ECCError), policy.ecc, is_transient=True)

    links = _count_active_links(results)
    if links is not None and links < baseline.links_up:
        detail = f"Only {links} of {baseline.links_up} NVLinks are still up."
        diagnostic = Diagnostic(Reason.NVLinkDown, detail)
        yield Fault(diagnostic, policy.nvlink, needs_reset=True, function=NvmlFunction.NVLINKS)
    if rows.get("pending") and policy.row_remapping != "Ignore":
        yield Fault(Diagnostic(Reason.RowRemapPending), "Report")


def _find_recovery_faults(
    action: int | None, response: FaultResponse, *, is_peer_lost: bool
) -> Iterator[Fault]:
    if action in _REBOOT_ACTIONS:
        # After one GPU is lost, the driver reports this for all GPUs. The CUDA check decides for
        # the others.
        is_report_only = is_peer_lost and response == "Withdraw"
        diagnostic = Diagnostic(Reason.RebootRequired)
        yield Fault(
            diagnostic,
            "Report" if is_report_only else response,
            function=NvmlFunction.RECOVERY_ACTION,
        )
    elif description := (_RESET_ACTIONS | _DRAIN_ACTIONS).get(action or 0):
        diagnostic = Diagnostic(Reason.ResetRequired, f"The driver requests {description}.")
        yield Fault(
            diagnostic,
            response,
            needs_reset=action in _RESET_ACTIONS,
            function=NvmlFunction.RECOVERY_ACTION,
        )


def _count_active_links(results: NvmlResults) -> int | None:
    states = get_value(results, NvmlFunction.NVLINKS)
    return None if states is None else sum(map(bool, states))
