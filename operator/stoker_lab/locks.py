"""Query the kernel for the record locks on a file."""

import fcntl
import os
import struct
from pathlib import Path

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def is_locked(path: Path, start: int, length: int = 0) -> bool:
    """Whether any process, including this one, locks the range. A `length` of 0 is unbounded."""
    return _query_lock(path, fcntl.F_OFD_GETLK, start, length) is not None


def find_lock_owner(path: Path) -> int | None:
    """Return the PID of another process that has a lock anywhere in the file."""
    return _query_lock(path, fcntl.F_GETLK, 0, 0)


def _query_lock(path: Path, command: int, start: int, length: int) -> int | None:
    request = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
    with path.open("rb") as file:
        lock_type, *_, pid = _FLOCK.unpack(fcntl.fcntl(file, command, request))
    return None if lock_type == fcntl.F_UNLCK else int(pid)
