"""Reading the soname of an ELF shared library."""

import functools
import platform
from pathlib import Path

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

_MACHINES = {"x86_64": "EM_X86_64", "aarch64": "EM_AARCH64"}


def read_soname(library: Path, machine: str = platform.machine()) -> str | None:
    """Return None if `library` is not a library for `machine`, like the driver's 32-bit copies."""
    try:
        status = library.stat()
    except OSError:
        return None
    return _parse_soname(library, machine, (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(maxsize=256)
def _parse_soname(library: Path, machine: str, _cache_key: object) -> str | None:
    try:
        with library.open("rb") as stream:
            elf = ELFFile(stream)
            if elf["e_machine"] != _MACHINES.get(machine):
                return None
            for segment in elf.iter_segments():
                if isinstance(segment, DynamicSegment):
                    for tag in segment.iter_tags("DT_SONAME"):
                        return str(vars(tag)["soname"])
            return library.name
    except Exception:  # pyelftools raises arbitrary exception types for a corrupt file.
        return None
