"""Process file descriptors.

`os.pidfd_open` exists only where Python was compiled against Linux 5.3's headers, which
conda-forge's builds are not. The system call numbers are the same on every architecture.
"""

import ctypes
import os
import signal

_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN = 424, 434

_libc = ctypes.CDLL(None, use_errno=True)


def open_process(pid: int) -> int:
    """Return a close-on-exec descriptor that becomes readable when process `pid` exits."""
    return _invoke_syscall(_SYS_PIDFD_OPEN, pid, 0)


def send_signal(descriptor: int, number: signal.Signals) -> None:
    """Raise ProcessLookupError if the process behind `descriptor` has been reaped."""
    _invoke_syscall(_SYS_PIDFD_SEND_SIGNAL, descriptor, number, 0, 0)


def _invoke_syscall(*arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
