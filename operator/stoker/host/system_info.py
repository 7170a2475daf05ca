"""Reads the properties of the host that can prevent a GPU driver from loading."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

from stoker.api import names
from stoker.core.hardware import COMMUNITY_DRIVERS
from stoker.host.filesystem import HostFilesystem
from stoker.host.os_release import read_kernel_release, read_os_release, read_secure_boot_state

_MODULE_TREES = ("/lib/modules", "/usr/lib/modules")
# Debian names it nvidia-current.ko, nvidia-current-open.ko or nvidia-tesla-470.ko.
_NVIDIA_MODULE = re.compile(rb"(^|/)nvidia(-current|-tesla|-legacy|-open|-\d+x*)*\.ko(\.\w+)?$")


@dataclass(frozen=True)
class SystemInfo:
    """Properties of the operating system. One that cannot be read is None."""

    distribution: str | None = None
    """PRETTY_NAME from os-release."""
    distribution_ids: tuple[str, ...] = ()
    """The distribution's ID, followed by the IDs of those that it derives from."""
    kernel: str | None = None
    kernel_arguments: tuple[str, ...] = ()
    cpu_vendor: str | None = None
    secure_boot: bool | None = None
    has_kernel_headers: bool | None = None
    kernels_with_driver: tuple[str, ...] = ()
    """The installed kernels for which there is an nvidia module."""
    community_modules: tuple[str, ...] = ()
    """nouveau or its successor, if loaded."""
    is_tegra: bool = False
    has_stoker: bool = False
    is_root: bool = False


def read_system_info(host: HostFilesystem) -> SystemInfo:
    release = read_os_release(host)
    kernel = read_kernel_release(host)
    vendor = re.search(r"^vendor_id\s*: (\w+)", host.read_text("/proc/cpuinfo") or "", re.MULTILINE)
    dgx = ["dgx"] if host.find_file("/etc/dgx-release") else []
    return SystemInfo(
        distribution=release.get("PRETTY_NAME"),
        distribution_ids=(
            *dgx,
            *release.get("ID", "").split(),
            *release.get("ID_LIKE", "").split(),
        ),
        kernel=kernel,
        kernel_arguments=tuple((host.read_text("/proc/cmdline") or "").split()),
        cpu_vendor=vendor[1] if vendor else None,
        secure_boot=read_secure_boot_state(host),
        has_kernel_headers=_has_headers(host, kernel),
        kernels_with_driver=_find_kernels_with_driver(host),
        community_modules=tuple(
            name for name in host.list_directory("/sys/module") if name in COMMUNITY_DRIVERS
        ),
        is_tegra=bool(host.find_file("/etc/nv_tegra_release")),
        has_stoker=bool(host.find_file(names.CHECKPOINT_FILE)),
        is_root=os.geteuid() == 0,
    )


def _has_headers(host: HostFilesystem, kernel: str | None) -> bool | None:
    """Check for the Makefile, because the `build` symlink outlives its package."""
    if kernel is None:
        return None
    return any(host.find_file(f"{tree}/{kernel}/build/Makefile") for tree in _MODULE_TREES)


def _find_kernels_with_driver(host: HostFilesystem) -> tuple[str, ...]:
    """Stream modules.dep, which can exceed the read limit and lists add-on modules last."""
    kernels = set()
    for tree in _MODULE_TREES:
        for kernel in host.list_directory(tree):
            if path := host.find_file(f"{tree}/{kernel}/modules.dep"):
                with suppress(OSError), host.resolve_path(path).open("rb") as lines:
                    if any(_NVIDIA_MODULE.search(line.partition(b":")[0]) for line in lines):
                        kernels.add(kernel)
    return tuple(sorted(kernels))
