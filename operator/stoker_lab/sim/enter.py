"""`python -m stoker_lab.sim.enter DIRECTORY COMMAND...` runs COMMAND on a simulated machine.

It is a separate process because only a single-threaded one may enter a user namespace.
"""

import ctypes
import os
import signal
import stat
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from stoker_lab.errors import LabError
from stoker_lab.sim.host import SimulatedHost
from stoker_lab.sim.mounts import MS_BIND, MS_PRIVATE, MS_REC, get_filesystem_types, libc, mount
from stoker_lab.sim.processes import enter_new_pid_namespace, set_parent_death_signal

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127

_NAMESPACES_FORBIDDEN_MESSAGE = (
    "this system does not let you make user and mount namespaces ({reason}). Run it with sudo, or "
    "allow them: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` on Ubuntu, "
    "`sudo sysctl user.max_user_namespaces=10000` elsewhere, `--privileged` in Docker"
)


def enter_machine(host: SimulatedHost) -> None:
    """Fork, and move the child permanently into new namespaces with the simulated machine."""
    is_privileged = _unshare_namespaces()
    enter_new_pid_namespace()
    host.attach_for_one_command(stand_in_devices=not (is_privileged and _can_create_devices(host)))
    _remount_devpts()


def main(directory: str, *command: str) -> NoReturn:
    try:
        enter_machine(SimulatedHost(Path(directory)))
    except (LabError, OSError) as error:
        _exit_with_error(str(error), LabError.exit_code)
    set_parent_death_signal()
    exec_command(command)


def exec_command(command: Sequence[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # So that `stoker` is found beside a stoker-lab that was called by its path.
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}"
    try:
        os.execvp(command[0], list(command))
    except FileNotFoundError, ValueError:
        _exit_with_error(f"cannot run {command[0]!r}: no such command on this machine", _NOT_FOUND)
    except OSError as error:
        _exit_with_error(f"cannot run {command[0]!r}: {error.strerror}", _NOT_EXECUTABLE)


def _unshare_namespaces() -> bool:
    """Return True if no user namespace was needed. In one, the user keeps their UID and GID."""
    user, group = os.geteuid(), os.getegid()
    is_privileged = bool(libc.unshare(_CLONE_NEWNS) == 0)
    try:
        if not is_privileged:
            if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        mount("none", Path("/"), flags=MS_REC | MS_PRIVATE)
    except OSError as error:
        raise LabError(_NAMESPACES_FORBIDDEN_MESSAGE.format(reason=error.strerror)) from None
    return is_privileged


def _can_create_devices(host: SimulatedHost) -> bool:
    """Root in a container may be allowed to mount, but not to create or open device nodes."""
    test_device = host.directory / "trial-device"
    try:
        os.mknod(test_device, stat.S_IFCHR | 0o600, os.makedev(120, 0))
    except PermissionError:
        return False
    is_usable = os.access(test_device, os.R_OK | os.W_OK)
    test_device.unlink()
    return is_usable


def _remount_devpts() -> None:
    """Mount a new devpts, because a bind-mounted /dev/ptmx cannot find its /dev/pts."""
    if "/dev/ptmx" in get_filesystem_types():
        mount("devpts", Path("/dev/pts"), "devpts", data="newinstance,ptmxmode=0666")
        mount("/dev/pts/ptmx", Path("/dev/ptmx"), flags=MS_BIND)


def _exit_with_error(message: str, code: int) -> NoReturn:
    print(f"stoker-lab sim: {message}", file=sys.stderr)
    sys.exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
