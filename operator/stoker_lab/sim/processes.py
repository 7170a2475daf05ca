"""A PID namespace for a simulated machine.

With the host's /proc, a search for the processes that have /dev/nvidia0 open would also find those
of a real GPU, and of every other simulated one.
"""

import ctypes
import os
import signal
from pathlib import Path
from typing import NoReturn

from stoker_lab.sim.mounts import libc, mount

_CLONE_NEWNS, _CLONE_NEWPID = 0x20000, 0x20000000
_PR_SET_PDEATHSIG = 1
_NO_SUID_DEV_OR_EXEC = 0xE
_FORWARDED_SIGNALS = {signal.SIGTERM, signal.SIGHUP}
# The terminal sends SIGINT and SIGQUIT to the command directly.
_BLOCKED_SIGNALS = {signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, *_FORWARDED_SIGNALS}


def enter_new_pid_namespace() -> None:
    """Return as PID 2 of a new PID namespace. The original process stays to forward its exit code.

    Do nothing if the kernel rejects a new /proc, as it does under a container's masked /proc.
    """
    if not _can_mount_proc():
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED_SIGNALS)
    libc.unshare(_CLONE_NEWPID)
    set_parent_death_signal()
    if init := os.fork():
        _supervise_child(init)
    set_parent_death_signal()
    _mount_proc()
    if command := os.fork():  # PID 1 would ignore signals that it does not handle.
        _supervise_child(command)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def set_parent_death_signal() -> None:
    libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _can_mount_proc() -> bool:
    """Test in a child, because unsharing the PID namespace cannot be undone."""
    if not (child := os.fork()):
        try:
            if libc.unshare(_CLONE_NEWNS | _CLONE_NEWPID) == 0:
                if init := os.fork():
                    os._exit(os.waitpid(init, 0)[1] != 0)
                _mount_proc()
                os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _mount_proc() -> None:
    mount("proc", Path("/proc"), "proc", flags=_NO_SUID_DEV_OR_EXEC)


def _supervise_child(child: int) -> NoReturn:
    """Forward signals and reap orphans, then exit with the shell-style status of `child`."""
    while True:
        if (received := signal.sigwait(_BLOCKED_SIGNALS)) in _FORWARDED_SIGNALS:
            os.kill(child, received)
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            if reaped[0] == child:
                code = os.waitstatus_to_exitcode(reaped[1])
                os._exit(128 - code if code < 0 else code)
