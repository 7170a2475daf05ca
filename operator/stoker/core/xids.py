"""Parses Xids, the driver's error reports, from the kernel log and classifies them."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from stoker.api.health import Xids

FELL_OFF_THE_BUS = 79


class XidAction(StrEnum):
    IGNORE = "ignore"
    RECHECK = "recheck"
    """Run the CUDA check again, and keep the GPU advertised meanwhile."""
    WITHDRAW = "withdraw"
    RESET = "reset"
    """Mark the GPU unhealthy, and reset it if the policy allows."""


# By the immediate action that NVIDIA's Xid catalogue gives for each. From 162 on, by the severity
# in open-gpu-kernel-modules 620.85.02, src/nvidia/generated/g_*_events_nvoc.c.
APPLICATION_XIDS = frozenset(
    {8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 75, 76, 77, 80, 88, 89, 94, 139}.union(
        range(68, 73), range(82, 87), range(96, 106), range(126, 136)
    )
)
INFORMATIONAL_XIDS = frozenset(
    {14, 37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157}
) | {160, 161, 162, 163, 164, 165, 176, 177}
RESET_XIDS = frozenset(
    {46, 48, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158, 167, 182}
)
RECOVERABLE_XIDS = frozenset({178, 185})
"""A read of another GPU's poisoned memory, and a sparing event. The CUDA check decides."""
NVLINK_XIDS = frozenset(range(144, 151))
"""NVLink errors, whose log line says whether they are fatal."""
RECOVERY_ACTION_CHANGED = 154

_DESCRIPTIONS = {
    48: "a double-bit memory error",
    62: "a halted microcontroller",
    64: "a failed row remapping",
    74: "an NVLink error",
    FELL_OFF_THE_BUS: "fallen off the bus",
    95: "a memory error that was not contained",
    109: "a context switch that timed out",
    119: "GSP firmware that does not answer",
    120: "a GSP firmware error",
    140: "a memory error that was not recovered from",
    167: "a fatal PCIe timeout",
    182: "a failed PCIe reset",
    **dict.fromkeys(NVLINK_XIDS, "an NVLink error"),
}

# Anchored, because the line also contains a name that any process can choose.
_ADDRESS = r"(?P<address>[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2})"
_XID_PATTERN = re.compile(rf"NVRM: Xid \((?:PCI:)?{_ADDRESS}[^)]*\): (?P<code>[0-9]{{1,4}}),")
_OFF_BUS_PATTERN = re.compile(rf"NVRM: GPU (?:at )?{_ADDRESS}\.0:? .*has fallen off the bus")
_SEVERITY_PATTERN = re.compile(r" (Fatal|Nonfatal) +XC[0-9] +i[0-9] +Link [^,]*$")


@dataclass(frozen=True)
class Xid:
    gpu: str
    """The GPU's PCI address, or else its UUID."""
    code: int
    fatal: bool | None = None
    """None if the report has no severity."""


class XidCounter:
    """Counts each GPU's Xids.

    NVML and the kernel log report the same ones, so the maximum is used.
    """

    def __init__(self) -> None:
        self._counts: dict[bool, Counter[tuple[str, int]]] = {False: Counter(), True: Counter()}
        self._last: dict[str, int] = {}

    def add(self, xid: Xid, *, from_kernel_log: bool) -> None:
        counts, key = self._counts[from_kernel_log], (xid.gpu, xid.code)
        # The kernel logs two lines when a GPU falls off the bus, which happens only once.
        counts[key] = 1 if xid.code == FELL_OFF_THE_BUS else counts[key] + 1
        if xid.code != RECOVERY_ACTION_CHANGED:  # It only follows another Xid.
            self._last.pop(xid.gpu, None)
            self._last[xid.gpu] = xid.code

    def get_counts(self, gpu_ids: Collection[str | None]) -> dict[int, int]:
        """Return the count by Xid for the GPU whose address and UUID are `gpu_ids`."""
        counts: dict[int, int] = {}
        for (gpu, code), count in (self._counts[False] | self._counts[True]).items():
            if gpu in gpu_ids:
                counts[code] = max(count, counts.get(code, 0))
        return counts

    def get_last_xid(self, gpu_ids: Collection[str | None]) -> int | None:
        return next((code for gpu, code in reversed(self._last.items()) if gpu in gpu_ids), None)


def parse_xid(message: str) -> Xid | None:
    if match := _XID_PATTERN.match(message):
        severity = _SEVERITY_PATTERN.search(message)
        fatal = severity[1] == "Fatal" if severity else None
        return Xid(f"{match['address']}.0", int(match["code"]), fatal)
    if match := _OFF_BUS_PATTERN.match(message):
        return Xid(f"{match['address']}.0", FELL_OFF_THE_BUS)
    return None


def classify_xid(xid: Xid, policy: Xids) -> XidAction:
    """Return the action for `xid`.

    An unknown Xid makes the GPU unhealthy until it passes the CUDA check.
    """
    if xid.code in policy.ignore:
        return XidAction.IGNORE
    if xid.code in RESET_XIDS or (xid.code in NVLINK_XIDS and xid.fatal):
        return XidAction.RESET
    if xid.code in policy.withdraw:
        return XidAction.WITHDRAW
    if xid.code in NVLINK_XIDS:  # NVML omits the severity. The log or a recovery action follows.
        return XidAction.RECHECK if xid.fatal is None else XidAction.IGNORE
    if xid.code == RECOVERY_ACTION_CHANGED or xid.code in RECOVERABLE_XIDS:
        return XidAction.RECHECK
    return (
        XidAction.IGNORE
        if xid.code in APPLICATION_XIDS | INFORMATIONAL_XIDS
        else XidAction.WITHDRAW
    )


def describe_xid(code: int) -> str:
    description = f" ({_DESCRIPTIONS[code]})" if code in _DESCRIPTIONS else ""
    return f"It had Xid {code}{description}."
