"""Selects a Kubernetes release for the lab, and provides its binaries.

A release is a version that conda-forge has, any other published version, or a directory of
binaries. `resolve_version` turns each into a semantic version that identifies its cache entry.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from stoker_lab.downloads import conda, kubernetes_release
from stoker_lab.downloads.architecture import AMD64, get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_cache_directory, get_or_create_entry
from stoker_lab.errors import InputError

CONDA_VERSIONS = ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3")
OLDEST_MINOR = 29
# The conda-forge package of each binary.
PACKAGES = {
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
    "kubelet": "kubernetes-node",
    "kubectl": "kubernetes-client",
}

_LOCAL_SUFFIX = "+local."  # Semantic versioning's build metadata, followed by a fingerprint.
_VERSION_PATTERN = re.compile(
    r"v?(?P<series>1\.\d+)(?P<patch>\.\d+(-[a-z]+\.\d+)?(\+local\.\w+)?)?"
)
_VERSION_OUTPUT = re.compile(r"Kubernetes v(1\.\d+\.\d+)")


def resolve_version(release: str) -> str:
    """Return the full version for a `release` such as "1.30", "v1.37.4" or "./bin".

    The result resolves to itself. A directory's binaries are copied into the cache, which is
    where the lab's nodes can read them.
    """
    if match := _VERSION_PATTERN.fullmatch(release):
        series, patch = match["series"], match["patch"]
        _check_supported(series)
        if patch:
            return series + patch
        pinned = (version for version in CONDA_VERSIONS if version.startswith(f"{series}."))
        return next(pinned, None) or kubernetes_release.fetch_latest_version(series)
    if release and Path(release).is_dir():
        return _import_directory(Path(release))
    raise InputError(
        f"the Kubernetes release {release!r} is neither a version, such as 1.34 or 1.37.4, "
        "nor a directory of binaries."
    )


def get_minor(version: str) -> int:
    return int(version.split(".")[1])


def get_binary(name: str, version: str) -> Path:
    """Return the path of the binary `name` in a resolved `version`, downloading it if needed."""
    if _LOCAL_SUFFIX in version:
        return get_cache_directory() / "kubernetes" / version / name
    if version in CONDA_VERSIONS and get_host_architecture() == AMD64:
        return conda.unpack_packages(f"{PACKAGES[name]} {version}") / "bin" / name
    return kubernetes_release.download_binary(name, version)


def _check_supported(version: str) -> None:
    if get_minor(version) < OLDEST_MINOR:
        raise InputError(f"the lab needs Kubernetes 1.{OLDEST_MINOR} or later, not {version}.")


def _import_directory(directory: Path) -> str:
    binaries = [directory.absolute() / name for name in PACKAGES]
    if missing := [
        path.name for path in binaries if not (path.is_file() and os.access(path, os.X_OK))
    ]:
        raise InputError(
            f"{directory} has no executable {', '.join(missing)}. A Kubernetes directory needs "
            f"{', '.join(PACKAGES)}, as kubernetes/server/bin in a release's server archive has."
        )
    version = _read_version(directory.absolute() / "kube-apiserver")
    _check_supported(version)
    identities = [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, binaries)]
    version += _LOCAL_SUFFIX + compute_fingerprint(identities)

    def copy_binaries(entry: Path) -> None:
        for binary in binaries:
            shutil.copy(binary, entry)

    get_or_create_entry(f"kubernetes/{version}", copy_binaries)
    return version


def _read_version(binary: Path) -> str:
    try:
        output = subprocess.run([binary, "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        raise InputError(
            f"cannot run {binary}: {error.strerror}. The lab needs binaries for "
            f"linux/{get_host_architecture().name}."
        ) from error
    if not (match := _VERSION_OUTPUT.match(output)):
        raise InputError(
            f"`{binary} --version` printed {output.strip()[:80]!r}, which is not a release's "
            "version, such as 'Kubernetes v1.37.4'."
        )
    return match[1]
