"""The lab's cache. An entry is a directory that is created atomically."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stoker_lab import prebuilt
from stoker_lab.errors import LabError

# More than one, because another process may still be reading an older version.
MAX_VERSIONS = 3


def get_cache_directory() -> Path:
    """Return $STOKER_LAB_CACHE, or stoker-lab in the user's XDG cache."""
    if configured := os.environ.get("STOKER_LAB_CACHE"):
        return Path(configured).absolute()
    xdg = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (xdg if xdg.is_absolute() else Path.home() / ".cache") / "stoker-lab"


def compute_fingerprint(*parts: object) -> str:
    """Return a short digest of an entry's inputs, so that changed inputs give a new entry."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@contextmanager
def lock_entry(name: str) -> Iterator[None]:
    """Lock `name` against other threads and processes. The lock is released if its owner dies."""
    path = get_cache_directory() / "locks" / name.replace("/", "-")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("w")
    except OSError as error:
        raise LabError(
            f"cannot write to the cache at {get_cache_directory()}: {error.strerror}. "
            "Set STOKER_LAB_CACHE to a directory of your own."
        ) from error
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def get_or_create_entry(name: str, populate: Callable[[Path], object]) -> Path:
    """Return the entry `name`. If it is missing, call `populate` on an empty directory first."""
    entry = prebuilt.find_entry(name) or get_cache_directory() / name
    if entry.is_dir():
        return entry
    with lock_entry(name):
        if entry.is_dir():
            return entry
        partial = _get_partial_path(entry)
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            populate(partial)
            partial.rename(entry)
        except OSError as error:
            raise LabError(
                f"cannot make {entry}: {error}. "
                "Set STOKER_LAB_CACHE to a directory of your own, on a disk with room."
            ) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return entry


def get_or_create_version(group: str, version: str, populate: Callable[[Path], object]) -> Path:
    """Return the entry `group`/`version`, and evict the least recently used ones in `group`."""
    name = f"{group}/{version}"
    if entry := prebuilt.find_entry(name):
        return entry
    entry = get_cache_directory() / name
    with suppress(OSError):  # An existing version does not wait for another's build.
        os.utime(entry)
        return entry
    with lock_entry(group):
        os.utime(get_or_create_entry(name, populate))
        by_last_use = sorted(entry.parent.iterdir(), key=lambda path: -path.stat().st_mtime_ns)
        for old in by_last_use[MAX_VERSIONS:]:
            delete_entry(f"{group}/{old.name}")
    return entry


def delete_entry(name: str) -> None:
    """Delete the entry `name` atomically, so that no reader finds it incomplete."""
    entry = get_cache_directory() / name
    with lock_entry(name):
        shutil.rmtree(_get_partial_path(entry), ignore_errors=True)
        if entry.is_dir():
            shutil.rmtree(entry.rename(_get_partial_path(entry)))


def _get_partial_path(entry: Path) -> Path:
    return entry.with_name(f".{entry.name}.partial")
