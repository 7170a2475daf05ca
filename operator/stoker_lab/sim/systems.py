"""The operating systems that a node can report. Its programs are always the host's."""

import platform
import re
from typing import NamedTuple, Self

from stoker_lab.errors import InputError
from stoker_lab.sim.machine import FrozenModel

DEFAULT_OS = "ubuntu24.04"

_KERNEL_PATTERN = re.compile(r"[0-9]+\.[0-9]+[-\w.]{0,60}", re.ASCII)


class _Release(NamedTuple):
    id: str
    version: str
    like: str
    title: str
    kernel: str


def _build_rhel_release(minor: int, build: str) -> _Release:
    title = f"Red Hat Enterprise Linux 9.{minor} (Plow)"
    kernel = f"5.14.0-{build}.el9_{minor}.{platform.machine()}"
    return _Release("rhel", f"9.{minor}", "fedora", title, kernel)


# Named as in the tags of NVIDIA's images.
_RELEASES = {
    "ubuntu22.04": _Release(
        "ubuntu", "22.04", "debian", "Ubuntu 22.04.5 LTS", "5.15.0-161-generic"
    ),
    "ubuntu24.04": _Release("ubuntu", "24.04", "debian", "Ubuntu 24.04.3 LTS", "6.8.0-87-generic"),
    "rhel9": _build_rhel_release(6, "570.12.1"),
    "rhel9.4": _build_rhel_release(4, "427.13.1"),
    "rhel9.6": _build_rhel_release(6, "570.12.1"),
    "buildroot": _Release("buildroot", "2025.02", "", "Buildroot 2025.02", "6.6.95"),
}


class System(FrozenModel):
    os: str
    kernel: str

    @classmethod
    def from_name(cls, os: str = DEFAULT_OS, kernel: str | None = None) -> Self:
        if os not in _RELEASES:
            raise InputError(f"unknown OS {os!r}: use one of {', '.join(_RELEASES)}")
        if kernel is not None and not _KERNEL_PATTERN.fullmatch(kernel):
            raise InputError(f"{kernel!r} is not a kernel release, such as {_RELEASES[os].kernel}")
        return cls(os=os, kernel=kernel or _RELEASES[os].kernel)

    @property
    def is_rhel(self) -> bool:
        return _RELEASES[self.os].id == "rhel"

    @property
    def os_release(self) -> str:
        release = _RELEASES[self.os]
        like = f"ID_LIKE={release.like}\n" if release.like else ""
        return (
            f'PRETTY_NAME="{release.title}"\nID={release.id}\n{like}'
            f'VERSION_ID="{release.version}"\n'
        )

    def has_packages_for(self, other: System) -> bool:
        """RHEL's repositories serve every minor release; each Ubuntu has an archive of its own."""
        return self.os == other.os or (self.is_rhel and other.is_rhel)
