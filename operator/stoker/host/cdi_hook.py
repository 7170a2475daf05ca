"""Selection of NVIDIA's nvidia-cdi-hook, which creates a container's symlinks and linker cache.

Stoker does not implement a hook itself: hooks run as root on files that the container controls.
"""

import functools
import mmap
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stoker.host.driver_files import find_program
from stoker.host.filesystem import HostFilesystem

BUNDLED_PATH = Path("/usr/local/libexec/stoker/nvidia-cdi-hook")
# The runtime runs hooks on the host, so the image's copy has to be put there. /run is often noexec.
INSTALLED_PATH = "/var/lib/stoker/nvidia-cdi-hook"

_PROGRAM_NAME = "nvidia-cdi-hook"
_REQUIRED_COMMANDS = frozenset({"create-symlinks", "update-ldcache"})
_OPTIONAL_COMMANDS = frozenset({"enable-cuda-compat", "disable-device-node-modification"})

# The toolkit's Makefile sets the version with -ldflags, which Go records in the binary's build
# info. A build with -trimpath omits that record, so its version is unknown.
_VERSION_FLAG = re.compile(rb"container-toolkit/internal/info\.version=v?(\d+)\.(\d+)\.(\d+)")
_FIRST_WITHOUT_ESCAPE = (1, 17, 8)
_VERSION_WITH_RACE = (1, 20, 0)
# From this version, the hook also mounts the masked /proc/driver/nvidia/params read-only.
_FIRST_WITH_ALL_FIXES = (1, 20, 2)


@dataclass(frozen=True)
class CDIHook:
    path: str
    commands: frozenset[str]
    source: Path | None = None
    """The file that must first be copied to `path`, if any."""


@dataclass(frozen=True)
class _Binary:
    commands: frozenset[str] = frozenset()
    """A hook fails the container on a command that it does not support."""
    version: tuple[int, ...] = ()
    """Empty if unknown."""


def find_hook(
    host: HostFilesystem, search_paths: Sequence[str], bundled: Path = BUNDLED_PATH
) -> CDIHook | None:
    """Return the host's hook if it has every fix, else the image's, else a safe older host hook."""
    host_hook = None
    if path := find_program(host, _PROGRAM_NAME, search_paths):
        binary = _inspect_binary(host.resolve_path(path))
        if not _describe_host_defect(binary):
            host_hook = CDIHook(path, binary.commands)
            if binary.version >= _FIRST_WITH_ALL_FIXES:
                return host_hook
    binary = _inspect_binary(bundled)
    if not _describe_defect(binary) and is_executable_location(host.resolve_path(INSTALLED_PATH)):
        return CDIHook(INSTALLED_PATH, binary.commands, bundled)
    return host_hook


def describe_rejected_hook(host: HostFilesystem, search_paths: Sequence[str]) -> str:
    """Return why the host's hook must not be used, or "" if it is usable or absent."""
    path = find_program(host, _PROGRAM_NAME, search_paths)
    defect = path and _describe_host_defect(_inspect_binary(host.resolve_path(path)))
    return f"The host's {path} is not used: {defect}." if defect else ""


def is_executable_location(path: Path) -> bool:
    """Whether `path` is on a writable mount without noexec.

    Hardened hosts mount /var noexec, and a hook that cannot run fails every container.
    """
    existing = next(directory for directory in path.parents if directory.exists())
    return not os.statvfs(existing).f_flag & (os.ST_NOEXEC | os.ST_RDONLY)


def _describe_host_defect(binary: _Binary) -> str:
    """An unknown version is a defect only on the host: the image's is pinned at build time."""
    if not binary.version:
        return "it has an unknown version, which may allow a container escape"
    return _describe_defect(binary)


def _describe_defect(binary: _Binary) -> str:
    version = ".".join(map(str, binary.version))
    if binary.version and binary.version < _FIRST_WITHOUT_ESCAPE:
        return f"version {version} lets a container write to the host's files (CVE-2025-23267)"
    if binary.version == _VERSION_WITH_RACE:
        return f"version {version} has a race condition that intermittently fails container starts"
    if missing := _REQUIRED_COMMANDS - binary.commands:
        return f"it does not support {' or '.join(sorted(missing))}"
    return ""


def _inspect_binary(program: Path) -> _Binary:
    try:
        status = program.stat()
        return _scan_binary(program, (status.st_ino, status.st_size, status.st_mtime_ns))
    except OSError, ValueError:
        return _Binary()


@functools.lru_cache(maxsize=4)
def _scan_binary(program: Path, _cache_key: object) -> _Binary:
    """The commands and the version are plain strings, so an untrusted binary is never executed."""
    with program.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
        match = _VERSION_FLAG.search(data)
        return _Binary(
            frozenset(
                name
                for name in _REQUIRED_COMMANDS | _OPTIONAL_COMMANDS
                if data.find(name.encode()) >= 0
            ),
            tuple(map(int, match.groups())) if match else (),
        )
