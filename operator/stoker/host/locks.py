"""File locks that signal a pod's state to the agent, and are released when the pod exits."""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# struct flock: l_type, l_whence, l_start, l_len, l_pid and padding.
_FLOCK_STRUCT = struct.Struct("hhqqi4x")


@contextmanager
def hold_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path`. This blocks only briefly, while `is_locked` tests it."""
    with path.open("ab") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class TransferableLock:
    """An exclusive lock on an existing directory, which another process can request.

    It creates no file, and is released when its process exits or calls exec. Ownership is a flock.
    A request is a shared open file description lock, which Linux tracks independently.
    """

    def __init__(self, directory: Path) -> None:
        self._descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        self._is_requesting = False

    def request(self) -> None:
        """Ask the holder to release the lock, until `try_acquire` succeeds."""
        self._call_fcntl(fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
        self._is_requesting = True

    def is_requested(self) -> bool:
        """Whether another process is requesting the lock."""
        return self._call_fcntl(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK

    def try_acquire(self) -> bool:
        """A caller that has not requested the lock defers to one that has."""
        if self.is_requested() and not self._is_requesting:
            return False
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        self._call_fcntl(fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
        self._is_requesting = False
        return True

    def _call_fcntl(self, command: int, lock_type: int) -> int:
        """Return the l_type that fcntl reports for the whole directory."""
        argument = _FLOCK_STRUCT.pack(lock_type, os.SEEK_SET, 0, 0, 0)
        return int(_FLOCK_STRUCT.unpack(fcntl.fcntl(self._descriptor, command, argument))[0])
