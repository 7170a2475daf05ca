"""The programs that the lab runs, each pinned here and downloaded on first use."""

import os
import platform
import shlex
from collections.abc import Callable
from pathlib import Path

from stoker_lab import kubernetes_releases, prebuilt
from stoker_lab.downloads import conda, debian
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_cache_directory, get_or_create_entry
from stoker_lab.errors import InputError, LabError

DEFAULT_KUBERNETES = "1.34"  # The latest release that conda-forge has.
# Makes Go programs collect garbage less often: a lab is limited by CPU, not memory.
GO_GC_ENVIRONMENT = {"GOGC": "300"}
# A lab runs several Go programs at once. With a thread per core, each wastes CPU on scheduling.
LAB_GO_ENVIRONMENT = GO_GC_ENVIRONMENT | {
    "GOMAXPROCS": str(max(1, (os.process_cpu_count() or 1) // 2))
}

IPROUTE2 = "iproute2 6"
CNI_ENTRY = "cni"  # The directory of the CNI plugins in the cluster archive.

_SECCOMP = "libseccomp 2.6"
_BUILDAH_LIBRARIES = (
    _SECCOMP,
    "gpgme 1.18",
    "libassuan 2",
    "libgpg-error 1",
    "libsqlite 3.46",
    "libzlib 1",
)
_MIN_GLIBC = (2, 34)

_PROGRAMS: dict[str, Callable[[], Path]] = {
    "actionlint": lambda: conda.unpack_packages("actionlint 1.7.12") / "bin/actionlint",
    "buildah": lambda: conda.unpack_packages("buildah 1.43.0", *_BUILDAH_LIBRARIES) / "bin/buildah",
    "busybox": lambda: debian.unpack_packages("busybox-static 1") / "usr/bin/busybox",
    "containerd": lambda: _unpack_for_host_glibc("containerd 1.7", "containerd"),
    "containerd-shim-runc-v2": lambda: _unpack_for_host_glibc(
        "containerd 1.7", "containerd-shim-runc-v2"
    ),
    "containerd2": lambda: _unpack_for_host_glibc("containerd 2", "containerd", suite="forky"),
    "ctr": lambda: _unpack_for_host_glibc("containerd 1.7", "ctr"),
    "docker-registry": lambda: _unpack_for_host_glibc("docker-registry 2.8", "docker-registry"),
    "etcd": lambda: _unpack_for_host_glibc("etcd-server 3.5", "etcd"),
    "helm": lambda: conda.unpack_packages("kubernetes-helm 4.2.0") / "bin/helm",
    "ip": lambda: _create_launcher(IPROUTE2, "ip"),
    "lua5.1": lambda: _create_launcher("lua5.1 5.1", "lua5.1"),
    "prometheus": lambda: _unpack_for_host_glibc("prometheus 2", "prometheus"),
    "promtool": lambda: _unpack_for_host_glibc("promtool 2", "promtool"),
    "ptxas": lambda: conda.unpack_packages("cuda-nvcc-tools 13.0.88", "libgcc 15") / "bin/ptxas",
    "runc": lambda: conda.unpack_packages("runc 1.4.1", _SECCOMP) / "bin/runc",
    "shellcheck": lambda: _create_launcher("shellcheck 0.10", "shellcheck"),
}


def program(name: str, *, kubernetes: str = DEFAULT_KUBERNETES) -> Path:
    """Return the path of the program `name`.

    `kubernetes` selects the version of Kubernetes programs.
    """
    if name in kubernetes_releases.PACKAGES:
        version = kubernetes_releases.resolve_version(kubernetes)
        path = prebuilt.find_entry(get_entry_name(name, version))
        path = path or kubernetes_releases.get_binary(name, version)
    elif name in _PROGRAMS:
        path = prebuilt.find_entry(get_entry_name(name, kubernetes)) or _PROGRAMS[name]()
    else:
        names = ", ".join(sorted([*kubernetes_releases.PACKAGES, *_PROGRAMS]))
        raise InputError(f"the lab has no program {name!r}. It has: {names}.")
    if not os.access(path, os.X_OK):
        raise LabError(
            f"{path} is missing or cannot be run. Remove {get_cache_directory()} to download it "
            "again, or set STOKER_LAB_CACHE if that file system is mounted noexec."
        )
    return path


def get_entry_name(name: str, kubernetes_version: str) -> str:
    """Return the path of the program `name` in the cluster archive."""
    is_versioned = name in kubernetes_releases.PACKAGES
    return f"kubernetes-{kubernetes_version}/{name}" if is_versioned else f"bin/{name}"


def get_cni_directory() -> Path:
    return prebuilt.find_entry(CNI_ENTRY) or conda.unpack_packages("cni-plugins 1.3.0") / "lib/cni"


def unpack_nvidia_packages() -> Path:
    """Return a root with Debian's real NVIDIA driver libraries, nvidia-smi and GSP firmware.

    The files are as the packages ship them, without the links that update-alternatives adds.
    """
    names = ("libnvidia-ml1", "libcuda1", "libnvidia-ptxjitcompiler1", "nvidia-smi")
    return debian.unpack_packages(
        *(f"{name} 550" for name in (*names, "firmware-nvidia-gsp")),
        components=("non-free", "non-free-firmware"),
    )


def get_cuda_compat_directory() -> Path:
    """Return the directory of a real libcuda.so.1, newer than Debian's, and its dependencies."""
    return conda.unpack_packages("cuda-compat-impl 595.45.04") / "cuda-compat"


def check_host_glibc(name: str) -> None:
    """Raise LabError if this machine's C library cannot run Debian's Go program `name`."""
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < _MIN_GLIBC:
        raise LabError(
            f"the lab's {name} needs glibc 2.34 or later, and this machine has "
            f"{version or 'another C library'}. Use Ubuntu 22.04, Debian 12, RHEL 9 or later."
        )


def unpack_with_glibc(spec: str, name: str) -> tuple[Path, Path, Path]:
    """Return the loader, the library directory and the binary of Debian's program `name`."""
    root = debian.unpack_packages(spec, dependencies=True, without=("debconf", "libcap2-bin"))
    libraries = root / f"usr/lib/{get_host_architecture().machine}-linux-gnu"
    return libraries / get_host_architecture().loader, libraries, root / "usr/bin" / name


def _unpack_for_host_glibc(spec: str, name: str, suite: str = "trixie") -> Path:
    """Return a Go program from Debian.

    These re-execute themselves, so they cannot use a launcher.
    """
    check_host_glibc(name)
    return debian.unpack_packages(spec, suite=suite) / "usr/bin" / name


def _create_launcher(spec: str, name: str) -> Path:
    """Return a script that runs a Debian program with Debian's libraries instead of the host's."""
    loader, libraries, binary = unpack_with_glibc(spec, name)
    command = [loader, "--library-path", libraries, binary]
    script = f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'

    def populate(directory: Path) -> None:
        (directory / name).write_text(script)
        (directory / name).chmod(0o755)

    return get_or_create_entry(f"launchers/{name}-{compute_fingerprint(script)}", populate) / name
