"""Kubernetes' release binaries, for the versions and architectures that conda-forge lacks."""

import os
from pathlib import Path

from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.downloads.cache import get_or_create_entry
from stoker_lab.downloads.http import download_file, read_text
from stoker_lab.errors import LabError
from stoker_lab.progress import report_step

DEFAULT_SITE = "https://dl.k8s.io/release"


def fetch_latest_version(series: str) -> str:
    """Return the latest patch release of a `series` such as "1.37"."""
    return _fetch_text(f"{_get_site()}/stable-{series}.txt", series).removeprefix("v")


def download_binary(name: str, version: str) -> Path:
    url = f"{_get_site()}/v{version}/bin/linux/{get_host_architecture().name}/{name}"

    def populate(directory: Path) -> None:
        with report_step(f"Downloading {name} {version}") as report:
            sha256 = _fetch_text(f"{url}.sha256", version)
            download_file(url, directory / name, sha256=sha256, report=report)
        (directory / name).chmod(0o755)

    return (
        get_or_create_entry(f"kubernetes/{name}-{version}-{get_host_architecture().name}", populate)
        / name
    )


def _get_site() -> str:
    return (os.environ.get("STOKER_LAB_KUBERNETES_RELEASES") or DEFAULT_SITE).rstrip("/")


def _fetch_text(url: str, version: str) -> str:
    try:
        return read_text(url).strip()
    except LabError as error:
        raise LabError(
            f"cannot download Kubernetes {version} from {url}: {error.__cause__}. Check that the "
            "release exists. Set STOKER_LAB_KUBERNETES_RELEASES for a mirror, or pass its binaries "
            "as --kubernetes DIRECTORY."
        ) from error
