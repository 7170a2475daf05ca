"""Access to the node's file system from a container in which it is mounted."""

import errno
import fnmatch
import os
import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from stoker.core.node_paths import NodePaths

_MAX_LINKS = 40
_MAX_TEXT_BYTES = 2**20


@lru_cache(maxsize=512)
def _join_root(root: Path, path: str) -> Path:
    """Cached, because constructing a Path takes longer than the system call that uses it."""
    return root / path.lstrip("/")


@dataclass(frozen=True)
class ProcessTable:
    """The host's /proc. It is read often, so it uses strings: a Path costs more than the read."""

    directory: str

    def list_pids(self) -> list[int]:
        try:
            return sorted(
                int(entry.name) for entry in os.scandir(self.directory) if entry.name.isdigit()
            )
        except OSError:
            return []

    def read_text(self, pid: int, name: str) -> str:
        """Return /proc/`pid`/`name`. Raises OSError if the process has exited."""
        with open(f"{self.directory}/{pid}/{name}", errors="replace") as stream:  # noqa: PTH123
            return stream.read(_MAX_TEXT_BYTES)

    def list_open_files(self, pid: int) -> set[str]:
        files = set()
        for descriptor in os.scandir(f"{self.directory}/{pid}/fd"):
            with suppress(OSError):
                files.add(os.readlink(descriptor.path).removesuffix(" (deleted)"))  # noqa: PTH115
        return files


@dataclass(frozen=True)
class HostFilesystem:
    """The node's file system, mounted at `root`.

    A `str` path is absolute on the host. A `Path` is one that this process can open.
    """

    root: Path
    paths: NodePaths = field(default=NodePaths(), kw_only=True)

    def resolve_symlinks(self, path: str) -> str:
        """Return the canonical host path of `path`.

        The kernel would resolve an absolute symlink relative to the container's root instead.
        """
        root, resolved, link_count = str(self.root), "/", 0
        pending = path.split("/")[::-1]
        while pending:
            if (part := pending.pop()) in ("", "."):
                continue
            if part == "..":
                resolved = posixpath.dirname(resolved)
                continue
            candidate = f"{resolved.rstrip('/')}/{part}"
            try:
                target = os.readlink(root + candidate)  # noqa: PTH115 - a hot path
            except OSError:
                resolved = candidate
                continue
            if (link_count := link_count + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            if target.startswith("/"):
                resolved = "/"
            pending.extend(target.split("/")[::-1])
        return resolved

    def resolve_path(self, path: str) -> Path:
        """Return the local Path for the host's `path`, with all symlinks resolved."""
        return _join_root(self.root, self.resolve_symlinks(path))

    def get_process_table(self) -> ProcessTable:
        return ProcessTable(str(self.resolve_path("/proc")))

    def with_root(self, root: str) -> HostFilesystem:
        """Return the file system that is mounted at `root`, or this one if `root` is empty."""
        return HostFilesystem(self.resolve_path(root)) if root else self

    def resolve_entry(self, path: str) -> Path:
        """Like `resolve_path`, but do not follow a symlink in the last component."""
        directory, name = posixpath.split(path)
        return self.resolve_path(directory) / name

    def stat(self, path: str, is_type: Callable[[int], bool]) -> os.stat_result | None:
        """Return the status of `path` if it passes `is_type`, such as `S_ISSOCK`, else None."""
        try:
            status = self.resolve_path(path).stat()
        except OSError, ValueError:
            return None
        return status if is_type(status.st_mode) else None

    def stat_directory(
        self, directory: str, pattern: str, is_type: Callable[[int], bool]
    ) -> dict[str, os.stat_result]:
        """Return `stat` for each entry that matches `pattern`, resolving `directory` only once."""
        statuses, local_directory = {}, self.resolve_path(directory)
        for name in self.list_directory(directory, pattern):
            with suppress(OSError):
                status: os.stat_result | None = os.lstat(f"{local_directory}/{name}")
                if status and S_ISLNK(status.st_mode):
                    status = self.stat(f"{directory}/{name}", is_type)
                if status and is_type(status.st_mode):
                    statuses[name] = status
        return statuses

    def find_file(self, path: str) -> str | None:
        """Return the canonical host path if `path` is a regular file, else None."""
        return self.resolve_symlinks(path) if self.stat(path, S_ISREG) else None

    def read_text(self, path: str) -> str | None:
        """Return up to 1 MiB of `path`, stripped, or None if it cannot be read."""
        try:
            with self.resolve_path(path).open(errors="replace") as stream:
                return stream.read(_MAX_TEXT_BYTES).strip()
        except OSError, ValueError:
            return None

    def format_error(self, error: BaseException) -> str:
        """Return the message for a failed write, with the host's path if `error` is an OSError."""
        if not isinstance(error, OSError):
            return str(error)
        path = str(error.filename or "a file").removeprefix(str(self.root))
        return f"Cannot change {path} on the node: {error.strerror}."

    def list_directory(self, directory: str, pattern: str = "*") -> list[str]:
        """Return the sorted names that match `pattern`, or [] if `directory` cannot be read.

        fnmatch caches every pattern, so `pattern` must not contain a pod name or a pid.
        """
        try:
            return sorted(fnmatch.filter(os.listdir(self.resolve_path(directory)), pattern))  # noqa: PTH208
        except OSError, ValueError:
            return []
