"""Atomic file replacement: a reader sees the old or the new content, even after a crash."""

import os
import shutil
from pathlib import Path


def get_temp_path(target: Path) -> Path:
    """Return the temporary file for `target`.

    Its suffix is neither .json nor .yaml, because runtimes load all such files in a CDI directory.
    """
    return target.with_name(f".{target.name}.stoker-tmp")


def write_atomically(target: Path, content: bytes | Path, mode: int) -> None:
    """Replace `target` with `content`, which is either bytes or a file to copy."""
    temp_path = get_temp_path(target)
    try:
        with temp_path.open("wb") as stream:
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, stream)
            else:
                stream.write(content)
            stream.flush()
            os.fchmod(stream.fileno(), mode)
            os.fsync(stream.fileno())
        temp_path.replace(target)
    finally:
        _unlink_if_exists(temp_path)


def remove_file(target: Path) -> None:
    """Delete `target`, and the temporary file of an interrupted write."""
    _unlink_if_exists(target)
    _unlink_if_exists(get_temp_path(target))


def _unlink_if_exists(path: Path) -> None:
    """On a read-only file system, unlink fails even if `path` does not exist."""
    if os.path.lexists(path):
        path.unlink(missing_ok=True)
