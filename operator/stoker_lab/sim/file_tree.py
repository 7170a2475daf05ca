"""Declarative file trees, and the functions that write them into a node."""

import errno
import os
import stat
from dataclasses import dataclass
from pathlib import Path

_MAX_PATH_STEPS = 200


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class HardLink:
    """A hard link to a file in the same directory."""

    sibling: str


@dataclass(frozen=True)
class Copy:
    source: Path


@dataclass(frozen=True)
class Device:
    major: int
    minor: int
    mode: int = 0o666


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class BlockingFile:
    """A file whose readers block until it is replaced, and then receive `text`."""

    text: str


@dataclass(frozen=True)
class WritableFile:
    """A regular file that root may write."""

    text: str


@dataclass(frozen=True)
class CommandPipe:
    """A FIFO that root writes commands to."""


Entry = (
    str
    | bytes
    | Link
    | HardLink
    | Copy
    | Device
    | Script
    | BlockingFile
    | WritableFile
    | CommandPipe
)
Tree = dict[str, Entry]


def update_tree(root: Path, old: Tree, new: Tree) -> None:
    """Change the files under `root` from `old` to `new`, writing only those that differ."""
    for name in old.keys() - new.keys():
        path = resolve_path(root, name)
        path.unlink(missing_ok=True)
        _remove_if_empty(path.parent)
    for name, entry in new.items():
        if (previous := old.get(name)) == entry:
            continue
        path = resolve_path(root, name)
        if isinstance(previous, BlockingFile):
            with os.fdopen(os.open(path, os.O_RDWR), "w") as waiting_readers:
                _write_entry(path, entry)
                waiting_readers.write(previous.text)
        elif not _is_existing_device(path, entry):
            _write_entry(path, entry)


def resolve_path(root: Path, name: str) -> Path:
    """Resolve the parent of `name` as the node would, so absolute symlinks stay within `root`."""
    resolved, remaining = Path("/"), list(Path(name).parent.parts)
    for _ in range(_MAX_PATH_STEPS):
        if not remaining:
            return root / resolved.relative_to("/") / Path(name).name
        step = Path(os.path.normpath(resolved / remaining.pop(0)))
        if (host_path := root / step.relative_to("/")) != root and host_path.is_symlink():
            remaining[:0] = host_path.readlink().parts
        else:
            resolved = step
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)


def make_directory(path: Path) -> None:
    """Create `path` with mode 755 regardless of the umask, because non-root pods read it too."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir()
        path.chmod(0o755)


def _remove_if_empty(directory: Path) -> None:
    """Remove `directory` and its parents while they are empty, as for an unloaded module.

    Mount points stay: from another namespace, rmdir would remove the directory under the mount, and
    the mount with it.
    """
    if not directory.is_dir() or any(directory.iterdir()):
        return
    if directory.stat().st_dev == directory.parent.stat().st_dev:
        directory.rmdir()
        _remove_if_empty(directory.parent)


def _is_existing_device(path: Path, entry: Entry) -> bool:
    """A matching, manually created device node is kept, since processes may have it open."""
    if not isinstance(entry, Device) or not path.is_char_device():
        return False
    status = path.stat()
    expected = (os.makedev(entry.major, entry.minor), entry.mode)
    return (status.st_rdev, stat.S_IMODE(status.st_mode)) == expected


def _write_entry(path: Path, entry: Entry) -> None:
    make_directory(path.parent)
    temp_path = path.with_name(".draft")
    temp_path.unlink(missing_ok=True)
    match entry:
        case Link(target):
            temp_path.symlink_to(target)
        case HardLink(sibling):
            temp_path.hardlink_to(path.with_name(sibling))
        case Device(major, minor, mode):
            os.mknod(temp_path, stat.S_IFCHR, os.makedev(major, minor))
            temp_path.chmod(mode)
        case Copy(source):
            temp_path.write_bytes(source.read_bytes())
            temp_path.chmod(0o755)
        case Script(text):
            temp_path.write_text(text)
            temp_path.chmod(0o755)
        case WritableFile(text):
            temp_path.write_text(text)
            temp_path.chmod(0o644)
        case CommandPipe():
            os.mkfifo(temp_path, 0o600)
        case BlockingFile():
            os.mkfifo(temp_path)
            temp_path.chmod(0o644)
        case _:
            temp_path.write_bytes(entry.encode() if isinstance(entry, str) else entry)
            temp_path.chmod(0o444)
    temp_path.replace(path)
