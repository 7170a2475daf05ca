"""Start, find and kill the init process (PID 1) of the lab or of a node.

No PID is stored. Each init process holds a lock for its lifetime, and the kernel reports the lock's
owner, so a reused PID is never mistaken for an init process.
"""

import fcntl
import os
import select
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from stoker_lab import pidfd
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.downloads.cache import get_cache_directory
from stoker_lab.errors import LabError
from stoker_lab.locks import find_lock_owner

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def build_module_command(module: str, *args: Path | str | int) -> list[str]:
    return [sys.executable, "-P", "-m", f"stoker_lab.cluster.{module}", *map(str, args)]


def build_environment() -> dict[str, str]:
    """Return the variables that Python needs to import the lab, without proxies or credentials."""
    import_path = filter(None, os.environ.get("PYTHONPATH", "").split(":"))
    return {
        "PATH": SYSTEM_PATH,
        "HOME": str(Path.home()),
        "PYTHONPATH": ":".join(str(Path(entry).resolve()) for entry in import_path),
        "STOKER_LAB_CACHE": str(get_cache_directory()),
    }


def acquire_lock(lock: Path) -> None:
    fcntl.lockf(os.open(lock, os.O_WRONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX)


def get_lock_owner(lock: Path) -> int | None:
    """Return the PID, in the caller's PID namespace, of the process that holds `lock`."""
    try:
        return find_lock_owner(lock)
    except FileNotFoundError, NotADirectoryError:
        return None


def find_util_linux_program(name: str) -> str:
    if path := shutil.which(name, path=SYSTEM_PATH):
        return path
    raise LabError(f"the lab needs {name}. Install util-linux.")


def build_nsenter_command(
    lock: Path, variables: Mapping[str, str], command: Sequence[str]
) -> list[str]:
    """Return a command line that runs `command`, with only `variables`, in the lock owner's
    namespaces.
    """
    nsenter = find_util_linux_program("nsenter")
    pid = get_lock_owner(lock)
    if pid is None:
        raise LabError(f"{lock.parent.name} is not running. If it is rebooting, try again.")
    namespaces = ["--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"]
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return [nsenter, f"--target={pid}", *namespaces, "/usr/bin/env", "-i", *assignments, *command]


@contextmanager
def kill_lock_owner(lock: Path) -> Iterator[None]:
    """Kill the owner of `lock`. On exit, wait until its whole PID namespace has ended."""
    descriptor = _open_lock_owner(lock)
    if descriptor is None:
        yield
        return
    try:
        with suppress(ProcessLookupError):
            pidfd.send_signal(descriptor, signal.SIGKILL)
        yield
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        wait_until(lambda: poller.poll(0), f"the processes of {lock.parent} to end")
    finally:
        os.close(descriptor)


def _open_lock_owner(lock: Path) -> int | None:
    pid = get_lock_owner(lock)
    if pid is None:
        return None
    try:
        descriptor = pidfd.open_process(pid)
    except ProcessLookupError:
        return None
    if get_lock_owner(lock) == pid:  # Otherwise the PID was reused by another process.
        return descriptor
    os.close(descriptor)
    return None
