"""Overlay mounts of the host's directories, whose writes go to a node's disk."""

import os
import shutil
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from stoker_lab.cluster import init_process, linux
from stoker_lab.cluster.state import NodeDirectory


def mount_overlay(lower: Path, changes: Path, target: Path) -> None:
    for directory in (changes / "upper", changes / "work", target):
        directory.mkdir(parents=True, exist_ok=True)
    with chdir(changes):  # Mount options could not hold a path with a comma in it.
        linux.mount("overlay", target, "overlay", f"lowerdir={lower},upperdir=upper,workdir=work")


def replicate_submounts(tree: Path, node: NodeDirectory, *, copy: bool) -> None:
    """Add what is mounted below the host's `tree` to the node's overlay of it, which omits that.

    The additions are read-only bind mounts, or copies if `copy` is set.
    """
    mount_parents = {parent for path in linux.list_mounts(tree) for parent in path.parents}
    if tree in mount_parents:
        lower = node.disk / f"lower-{len(tree.parts)}"
        lower.mkdir(exist_ok=True)
        linux.mount(tree, lower, flags=linux.Mount.BIND)  # Not recursive: what the overlay shows.
        _Replicator(node, mount_parents, copy).replicate_directory(tree, lower)
        linux.detach_mount(lower)


@dataclass(frozen=True)
class _Replicator:
    node: NodeDirectory
    mount_parents: set[Path]
    copy: bool

    def replicate_directory(self, directory: Path, lower: Path) -> None:
        """`lower` is the directory that the node's overlay shows in place of `directory`."""
        target = self._get_target(directory)
        if target.is_symlink():  # Before pivot_root, it could resolve to one of the host's files.
            target.unlink()
        target.mkdir(exist_ok=True)
        shutil.copymode(directory, target)
        for covered in lower.iterdir() if lower.is_dir() else ():
            if not (os.path.lexists(directory / covered.name) or covered.is_dir()):
                (target / covered.name).unlink(missing_ok=True)
        for source in directory.iterdir():
            covered = lower / source.name
            if not _is_same_inode(source, covered):
                self._replicate_entry(source, covered)
            elif source in self.mount_parents:
                self.replicate_directory(source, covered)

    def _replicate_entry(self, source: Path, covered: Path) -> None:
        target = self._get_target(source)
        if source.is_symlink() or source.is_file():
            target.unlink(missing_ok=True)
            if self.copy or source.is_symlink():
                shutil.copy(source, target, follow_symlinks=False)
            else:
                target.touch()
                linux.bind_read_only(source, target)
        elif not source.is_dir():
            return
        elif self.copy or _shares_entries(source, covered):
            self.replicate_directory(source, covered)
        elif any(Path(path).is_relative_to(source) for path in init_process.SYSTEM_PATH.split(":")):
            # The node installs programs here, so it must be writable.
            mount_overlay(source, self.node.overlays / "-".join(source.parts[1:]), target)
            replicate_submounts(source, self.node, copy=False)
        else:
            target.mkdir(exist_ok=True)
            linux.bind_read_only(source, target)

    def _get_target(self, source: Path) -> Path:
        return self.node.root / source.relative_to("/")


def _shares_entries(directory: Path, covered: Path) -> bool:
    """Whether `directory` has bind mounts of the entries that it covers, possibly thousands.

    Only the entries that differ are replicated then, since each mount slows every container start.
    """
    return any(_is_same_inode(entry, covered / entry.name) for entry in directory.iterdir())


def _is_same_inode(first: Path, second: Path) -> bool:
    return os.path.lexists(second) and os.path.samestat(first.lstat(), second.lstat())
