"""Unpack Debian packages without dpkg. Their maintainer scripts do not run."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

# The offline archive has no python-debian.
lazy from debian.debfile import DebFile

from stoker_lab import prebuilt
from stoker_lab.downloads.architecture import Architecture, get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_or_create_entry
from stoker_lab.downloads.http import download_file
from stoker_lab.progress import ProgressCallback, report_step
lazy from stoker_lab.downloads.debian_index import Package, PackageIndex

_PARALLEL_DOWNLOADS = 4


def unpack_packages(
    *specs: str,
    suite: str = "trixie",
    components: Sequence[str] = ("main",),
    architecture: Architecture | None = None,
    dependencies: bool = False,
    without: Sequence[str] = (),
) -> Path:
    """Return a root directory with the packages `specs`, each "name" or "name series"."""
    target = (architecture or get_host_architecture()).name

    def populate(root: Path) -> None:
        prebuilt.require_downloads(specs[0])
        with report_step(f"Downloading {specs[0]} from Debian") as report:
            index = PackageIndex.fetch(suite, components, target, report)
            if dependencies:
                _download_and_extract(index.resolve_dependencies(specs, without), root, report)
            else:
                _download_and_extract([index.find_package(spec) for spec in specs], root, report)

    digest = compute_fingerprint(specs, suite, target, dependencies, tuple(without))
    return get_or_create_entry(f"debian/{specs[0].replace(' ', '-')}-{digest}", populate)


def _download_and_extract(
    packages: Sequence[Package], root: Path, report: ProgressCallback
) -> None:
    with (
        TemporaryDirectory(dir=root) as temp_directory,
        ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool,
    ):

        def download_package(package: Package) -> Path:
            path = Path(temp_directory, package.name)
            download_file(
                package.url,
                path,
                sha256=package.sha256,
                report=lambda detail: report(f"{package.name}, {detail}"),
            )
            return path

        for path in pool.map(download_package, packages):
            with DebFile(path) as deb:
                deb.data.tgz().extractall(root, filter="tar")
