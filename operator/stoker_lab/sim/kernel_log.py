"""The node's /dev/kmsg: a regular file with the records that the driver would log."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from stoker_lab.errors import LabError
from stoker_lab.sim.health import NO_ACTION, RESET, get_recovery_action
from stoker_lab.sim.machine import Gpu
from stoker_lab.sim.node import Node
from stoker_lab.sim.xids import FELL_OFF_THE_BUS, NVLINK_XIDS, Xid

_PATH = "dev/kmsg"
_WARNING = 4
_ACTION_CHANGED, _ACTION_CHANGED_SINCE = 154, 565
_ACTIONS = dict(
    enumerate(
        ("None", "GPU Reset Required", "Node Reboot Required", "Drain P2P", "Drain and Reset")
    )
)
_NVLINK_UNITS = ("SAW_MVB", "RLW_REMAP", "TLW_RX_PIPE1", "TREX", "NVLPW_CTRL", "NETIR", "MSE")
_PROCESS = "pid=4242, name=python3"
_XID_TEXTS = {
    13: f"{_PROCESS}, Graphics Exception: ESR 0x404600=0x80000002",
    31: f"{_PROCESS}, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 "
    "faulted @ 0x0_00000000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ",
    48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at "
    "partition 0, subpartition 0.",
    FELL_OFF_THE_BUS: "GPU has fallen off the bus.",
    94: f"{_PROCESS}, Contained: CE User Channel (0x9). RST: No, D-RST: No",
    95: f"{_PROCESS}, Uncontained: LTC TAG (0x2, 0x1). RST: Yes, D-RST: No",
}
_DEFAULT_XID_TEXT = f"{_PROCESS}, Ch 00000008"


def create_log(root: Path) -> None:
    """Create the log. Fail if the path exists, since that would be the real kernel's log."""
    (root / _PATH).touch(exist_ok=False)
    (root / _PATH).chmod(0o644)


def log_new_xids(root: Path, old: Node, new: Node) -> None:
    """Log the Xids that `new` has and `old` does not, in one write."""
    messages = [
        message
        for xid in new.faults.xids
        if xid.sequence > old.faults.last_xid
        for message in _render_xid_messages(xid, old, new)
    ]
    append_messages(root, messages)


def append_messages(root: Path, messages: Sequence[str]) -> None:
    if not messages:
        return
    if not stat.S_ISREG((root / _PATH).lstat().st_mode):
        raise LabError("the node's /dev/kmsg is no longer a plain file: reboot the node")
    first, microseconds = (root / _PATH).read_bytes().count(b"\n"), time.monotonic_ns() // 1000
    records = (f"{_WARNING},{n},{microseconds},-;{m}\n" for n, m in enumerate(messages, first))
    with (root / _PATH).open("ab", buffering=0) as log:
        os.write(log.fileno(), "".join(records).encode())


def _render_xid_messages(xid: Xid, old: Node, new: Node) -> Iterator[str]:
    gpu = new.machine.gpus[xid.gpu]
    before, after = get_recovery_action(old, gpu), get_recovery_action(new, gpu)
    if xid.code == _ACTION_CHANGED:  # Injected directly, it reports the current action.
        yield _format_action_change(gpu, NO_ACTION if after else RESET, after)
        return
    yield _format_xid_line(gpu, xid.code, _get_xid_text(xid))
    if xid.code == FELL_OFF_THE_BUS:
        yield f"NVRM: GPU {gpu.pci_address}: {_get_xid_text(xid)}"
    if before != after and new.driver and new.driver.branch >= _ACTION_CHANGED_SINCE:
        yield _format_action_change(gpu, before, after)


def _get_xid_text(xid: Xid) -> str:
    if xid.code not in NVLINK_XIDS:
        return _XID_TEXTS.get(xid.code, _DEFAULT_XID_TEXT)
    unit = _NVLINK_UNITS[NVLINK_XIDS.index(xid.code)]
    severity, registers = "Fatal" if xid.fatal else "Nonfatal", " 0x00000000" * 4
    return f"{unit} {severity:7} XC0 i0 Link 02 (0x00000004 0x00000001{registers})"


def _format_action_change(gpu: Gpu, before: int, after: int) -> str:
    old, new = (f"{action:#x} ({_ACTIONS.get(action, 'Unknown')})" for action in (before, after))
    return _format_xid_line(
        gpu, _ACTION_CHANGED, f"GPU recovery action changed from {old} to {new}"
    )


def _format_xid_line(gpu: Gpu, code: int, text: str) -> str:
    return f"NVRM: Xid (PCI:{gpu.pci_address.partition('.')[0]}): {code}, {text}"
