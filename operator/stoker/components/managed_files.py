"""Tracks the files that Stoker creates on a host.

Each path is checkpointed before it is created, so that it can always be removed.
"""

import filecmp
import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from stoker.components.checkpoint import CheckpointStore
from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.filesystem import HostFilesystem


@dataclass(frozen=True)
class ManagedSymlink:
    """A symlink that is created only if the path is free. One from udev or an admin is kept."""

    target: str


FileContent = bytes | Path | ManagedSymlink
"""A file's bytes, the path of an executable to copy, or a symlink."""


class ManagedFiles:
    def __init__(self, host: HostFilesystem, checkpoint: CheckpointStore) -> None:
        self._host = host
        self._checkpoint = checkpoint

    def sync_files(self, desired: Mapping[str, FileContent]) -> None:
        """Create or update `desired` in order, and delete every other managed path."""
        for path, content in desired.items():
            if not self._is_up_to_date(path, content):
                self._create_file(path, content)
        for path in sorted(self._checkpoint.state.managed_paths, reverse=True):
            if not self._is_required(path, desired):
                self._remove_path(path)

    def adopt_files(self, files: Iterable[str]) -> None:
        """Mark those of `files` that exist as managed, in case the checkpoint was lost."""
        for path in files:
            if self._host.resolve_entry(path).is_file():
                self._record_path(path)

    def erase(self) -> None:
        self.sync_files({})
        self._checkpoint.erase()

    def orphan_directory(self, directory: str) -> None:
        """Stop managing the paths under `directory`, and leave them on the host."""
        managed = self._checkpoint.state.managed_paths
        self._checkpoint.update(
            managed_paths={
                path: managed[path]
                for path in managed
                if not f"{path}/".startswith(f"{directory}/")
            }
        )

    def _is_required(self, path: str, desired: Collection[str]) -> bool:
        """Return whether `path` is or contains a desired path, even through a symlink."""
        if any(f"{desired_path}/".startswith(f"{path}/") for desired_path in desired):
            return True
        entry = self._host.resolve_entry(path)
        return any(
            self._host.resolve_entry(desired_path).is_relative_to(entry) for desired_path in desired
        )

    def _is_up_to_date(self, path: str, content: FileContent) -> bool:
        entry = self._host.resolve_entry(path)
        if isinstance(content, ManagedSymlink):
            return entry.is_symlink() or entry.exists()
        if path not in self._checkpoint.state.managed_paths or not entry.is_file():
            return False
        if isinstance(content, Path):
            return filecmp.cmp(content, entry)
        return entry.read_bytes() == content

    def _create_file(self, path: str, content: FileContent) -> None:
        self._create_directory(posixpath.dirname(path))
        self._record_path(path, content.target if isinstance(content, ManagedSymlink) else None)
        entry = self._host.resolve_entry(path)
        if isinstance(content, ManagedSymlink):
            entry.symlink_to(content.target)
        else:
            write_atomically(entry, content, 0o755 if isinstance(content, Path) else 0o644)

    def _create_directory(self, path: str) -> None:
        if not self._host.resolve_path(path).exists():
            self._create_directory(posixpath.dirname(path))
            self._record_path(path)
            self._host.resolve_path(path).mkdir(exist_ok=True)

    def _record_path(self, path: str, target: str | None = None) -> None:
        self._checkpoint.update(
            managed_paths={**self._checkpoint.state.managed_paths, path: target}
        )

    def _remove_path(self, path: str) -> None:
        managed = dict(self._checkpoint.state.managed_paths)
        entry, target = self._host.resolve_entry(path), managed.pop(path)
        if entry.is_symlink():
            # Device numbers change at each boot, so the link may now be another device's.
            if str(entry.readlink()) == target:
                remove_file(entry)
        elif not entry.is_dir():
            remove_file(entry)
        elif not any(entry.iterdir()):  # Otherwise it has unmanaged files.
            entry.rmdir()
        self._checkpoint.update(managed_paths=managed)
