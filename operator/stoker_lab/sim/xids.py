"""The syntax of Xid faults, and the Xids that require a GPU reset."""

import re

from stoker_lab.errors import InputError
from stoker_lab.sim.machine import FrozenModel

FELL_OFF_THE_BUS = 79
NVLINK_XIDS = range(144, 151)

_MAX_XID = 999
_RESET_REQUIRED_XIDS = (46, 48, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158)

RESET_REQUIRED_FAULTS = (
    *(f"xid={code}" for code in _RESET_REQUIRED_XIDS),
    *(f"xid={code}:fatal" for code in NVLINK_XIDS),
)


class Xid(FrozenModel):
    sequence: int
    gpu: int
    code: int
    fatal: bool = False
    gpu_instance: int | None = None
    compute_instance: int | None = None


def get_xid_code(fault: str) -> int | None:
    if fault == "gpu-lost":
        return FELL_OFF_THE_BUS
    return int(match[1]) if (match := re.match(r"xid=([0-9]+)", fault)) else None


def split_instance(fault: str) -> tuple[str, int | None, int | None]:
    """Split `xid=43:gi=1:ci=0` into the fault `xid=43`, a GPU instance and a compute instance."""
    match = re.fullmatch(r"(xid=.*?):gi=([0-9]{1,2})(?::ci=([0-9]))?", fault)
    if not match:
        return fault, None, None
    return match[1], int(match[2]), int(match[3]) if match[3] else None


def parse_xid(text: str) -> str:
    match = re.fullmatch(r"([0-9]{1,3})(:fatal)?", text)
    if not match or int(match[1]) == 0:
        raise InputError(f"xid={text}: an Xid is a number from 1 to {_MAX_XID}, as in xid=79")
    if match[2] and int(match[1]) not in NVLINK_XIDS:
        raise InputError(
            f"xid={text}: only Xids {NVLINK_XIDS[0]} to {NVLINK_XIDS[-1]} have a severity; "
            "leave out :fatal"
        )
    return f"{int(match[1])}{match[2] or ''}"
