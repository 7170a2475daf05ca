"""System calls that `os` lacks."""

import ctypes
import enum
import errno
import os
import re
import signal
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_MNT_DETACH = 2

# The GPU driver's entries in /proc. A container runtime may have mounted over these.
DRIVER_PROC_PATHS = tuple(Path("/proc", n) for n in ("devices", "driver", "meminfo", "modules"))

_libc = ctypes.CDLL(None, use_errno=True)


class Namespace(enum.IntFlag):
    MOUNT = 0x00020000
    CGROUP = 0x02000000
    UTS = 0x04000000
    IPC = 0x08000000
    PID = 0x20000000
    NETWORK = 0x40000000


class Mount(enum.IntFlag):
    DEFAULT = 0
    READ_ONLY = 1
    REMOUNT = 1 << 5
    BIND = 1 << 12
    RECURSIVE = 1 << 14
    PRIVATE = 1 << 18
    SHARED = 1 << 20


def mount(
    source: Path | str,
    target: Path | str,
    filesystem: str = "",
    options: str = "",
    flags: Mount = Mount.DEFAULT,
) -> None:
    paths = map(os.fsencode, (source, target, filesystem))
    result = _libc.mount(*paths, ctypes.c_ulong(flags), os.fsencode(options))
    _check_result(result, f"mount {source} on {target}")


def make_read_only(mountpoint: Path) -> None:
    mount("", mountpoint, flags=Mount.BIND | Mount.REMOUNT | Mount.READ_ONLY)


def bind_read_only(source: Path, target: Path) -> None:
    """Bind `source` and the mounts below it on `target`, all read-only."""
    mount(source, target, flags=Mount.BIND | Mount.RECURSIVE)
    make_read_only(target)
    for mountpoint in list_mounts(target) if target.is_dir() else ():
        try:
            make_read_only(mountpoint)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EINVAL):  # Another mount hides this one.
                raise


def list_mounts(path: Path) -> list[Path]:
    """Return the mount points at or below `path`."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    fields = (line.split(b" ")[4] for line in lines)
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), f) for f in fields)
    prefix = bytes(path).rstrip(b"/") + b"/"
    return [Path(os.fsdecode(name)) for name in unescaped if (name + b"/").startswith(prefix)]


def detach_mount(target: Path) -> None:
    _check_result(_libc.umount2(bytes(target), _MNT_DETACH), f"unmount {target}")


def pivot_root(new: Path, put_old: Path) -> None:
    _check_result(_libc.pivot_root(bytes(new), bytes(put_old)), f"make {new} the root")


def fork_init(namespaces: Namespace) -> int:
    """Like `os.fork`, but the child is process 1 of a new PID namespace, with its own mounts."""
    os.unshare(Namespace.PID)
    child = os.fork()
    if child == 0:
        os.unshare(Namespace.MOUNT | namespaces)
        mount("", "/", flags=Mount.PRIVATE | Mount.RECURSIVE)
        _replace_proc()
    return child


def _replace_proc() -> None:
    """Mount this PID namespace's /proc, and keep the previous one's view of the GPU driver."""
    previous = os.open("/proc", os.O_PATH)
    mount("proc", "/proc", "proc")
    for path in filter(Path.exists, DRIVER_PROC_PATHS):
        mount(f"/proc/self/fd/{previous}/{path.name}", path, flags=Mount.BIND | Mount.RECURSIVE)
    os.close(previous)


def set_parent_death_signal() -> None:
    """Have the kernel kill this process when the thread that started it ends."""
    _check_result(
        _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)), "set the death signal"
    )


def _check_result(result: int, action: str) -> None:
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot {action}: {os.strerror(code)}")
