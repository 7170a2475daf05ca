"""Containers' memory cgroups, read and killed without a call to the container runtime."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stoker.host.filesystem import HostFilesystem

_V1_ROOT, _V2_ROOT = "/sys/fs/cgroup/memory", "/sys/fs/cgroup"
_UNLIMITED_BYTES = 2**62


@dataclass(frozen=True)
class MemoryUsage:
    """The memory counters of a cgroup, in bytes."""

    working_set: int
    """Usage less inactive file pages, as the kubelet computes it."""
    limit: int | None
    kernel: int
    """The part of `working_set` that the kernel and its drivers have allocated."""


@dataclass(frozen=True)
class Cgroup:
    directory: Path

    def read_memory(self) -> MemoryUsage | None:
        """Return None if the cgroup has been removed."""
        try:
            lines = (self.directory / "memory.stat").read_text().splitlines()
            stat = {name: int(value) for name, value in map(str.split, lines)}
            if "total_inactive_file" in stat:  # cgroup v1
                usage, inactive = (
                    self._read_byte_count("memory.usage_in_bytes"),
                    stat["total_inactive_file"],
                )
                limit = self._read_byte_count("memory.limit_in_bytes")
                kernel = self._read_byte_count("memory.kmem.usage_in_bytes")
            else:
                usage, inactive = self._read_byte_count("memory.current"), stat["inactive_file"]
                limit = self._read_byte_count("memory.max")
                # The `kernel` key exists only from Linux 5.18.
                kernel = usage - stat["anon"] - stat["file"] - stat["slab"]
        except OSError:
            return None
        return MemoryUsage(
            max(usage - inactive, 0), limit if limit < _UNLIMITED_BYTES else None, max(kernel, 0)
        )

    def list_pids(self) -> set[int]:
        """Return the processes of this cgroup and its descendants."""
        pids = set[int]()
        for directory, _, _ in self.directory.walk():
            with suppress(OSError):
                pids.update(map(int, (directory / "cgroup.procs").read_text().split()))
        # 0 is a process outside our PID namespace, but to kill(2) it is our own process group.
        return pids - {0}

    def kill_processes(self) -> bool:
        """Send SIGKILL to every process, including new forks. Return whether there was any."""
        killed_pids = set[int]()
        while pids := self.list_pids() - killed_pids:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            killed_pids |= pids
        return bool(killed_pids)

    def _read_byte_count(self, name: str) -> int:
        text = (self.directory / name).read_text().strip()
        return _UNLIMITED_BYTES if text == "max" else int(text)


def find_cgroups(host: HostFilesystem, container_ids: Collection[str]) -> dict[str, Cgroup]:
    """Return the cgroup of each container that has one, by container id.

    The path in /proc/PID/cgroup is not used: it is relative to the reader's cgroup namespace.
    """
    cgroups, missing_ids = {}, set(container_ids)
    root = host.resolve_path(_V1_ROOT if host.resolve_path(_V1_ROOT).is_dir() else _V2_ROOT)
    for parent, names, _ in root.walk() if missing_ids else ():
        for name in names:
            # ID, or RUNTIME-ID.scope under systemd. crio-conmon-ID has only CRI-O's monitor.
            container_id = name.removesuffix(".scope").replace(":", "-").rpartition("-")[2]
            if container_id in missing_ids and not name.startswith("crio-conmon-"):
                cgroups[container_id] = Cgroup(parent / name)
                missing_ids.remove(container_id)
        if not missing_ids:
            break
    return cgroups
