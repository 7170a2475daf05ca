"""Install packages from conda-forge without conda.

There is no dependency resolution: a caller names a program and the libraries that it links to.
Other declared dependencies (for buildah, a whole container stack) are never downloaded.
"""

import asyncio
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

# The offline archive has no rattler.
lazy import rattler
lazy from rattler.exceptions import GatewayError, InstallerError

from stoker_lab import prebuilt
from stoker_lab.downloads.architecture import Architecture, get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_cache_directory, get_or_create_entry
from stoker_lab.downloads.http import NETWORK_ADVICE, download_file
from stoker_lab.errors import LabError
from stoker_lab.progress import ProgressCallback, report_step

DEFAULT_CHANNEL = "https://conda.anaconda.org/conda-forge"
# Free-threaded and debug interpreters, which wheels are not built for.
_NONSTANDARD_PYTHON = re.compile(r"_cp\d+t$|_debug")


def unpack_packages(
    *specs: str, architecture: Architecture | None = None, prefix: Path | None = None
) -> Path:
    """Return a directory with the packages `specs`, each "name version" or "name series".

    Installing writes the prefix into programs, so they work only at `prefix`. By default that is
    the returned directory.
    """
    subdir = (architecture or get_host_architecture()).conda
    digest = compute_fingerprint(specs, subdir, str(prefix or get_cache_directory()))
    name = f"conda/{specs[0].replace(' ', '-')}-{digest}"

    def populate(partial: Path) -> None:
        prebuilt.require_downloads(specs[0])
        # In a new thread, because the caller's may already run an event loop.
        with (
            report_step(f"Downloading {specs[0]} from conda-forge") as report,
            ThreadPoolExecutor() as pool,
        ):
            pool.submit(
                asyncio.run,
                _install_packages(
                    specs, subdir, partial, prefix or get_cache_directory() / name, report
                ),
            ).result()

    return get_or_create_entry(name, populate)


async def _install_packages(
    specs: Sequence[str], subdir: str, partial: Path, prefix: Path, report: ProgressCallback
) -> None:
    records = await _find_packages(specs, subdir)
    with TemporaryDirectory(dir=partial) as temp_directory:
        for record in records:
            if record.sha256 is None:
                raise LabError(f"{record.url} has no checksum in its index. {NETWORK_ADVICE}")
            archive = Path(temp_directory, record.file_name)
            download_file(record.url, archive, sha256=record.sha256.hex(), report=report)
            record.url = archive.as_uri()
        try:
            await rattler.install(
                records,
                partial,
                alternative_target_prefix=prefix,
                cache_dir=Path(temp_directory, "packages"),
                execute_link_scripts=False,
                show_progress=False,
            )
        except InstallerError as error:
            raise OSError(str(error)) from error


async def _find_packages(specs: Sequence[str], subdir: str) -> list[rattler.RepoDataRecord]:
    channel = os.environ.get("STOKER_LAB_CONDA_CHANNEL") or DEFAULT_CHANNEL
    gateway = rattler.Gateway(
        cache_dir=get_cache_directory() / "indexes" / "conda",
        client=rattler.Client.default_client(),
    )
    records = []
    for spec in specs:
        try:
            results = await gateway.query(
                [channel],
                [rattler.Subdir(subdir), "noarch"],
                [f"{spec}.*"],
                recursive=False,
            )
        except GatewayError as error:
            raise LabError(
                f"cannot read the index of {channel}: {error}. {NETWORK_ADVICE}"
            ) from error
        builds = [
            build
            for result in results
            for build in result
            if not _NONSTANDARD_PYTHON.search(str(build.build))
        ]
        if not builds:
            raise LabError(
                f"{channel} has no {spec} for {subdir}. "
                "If it is a partial mirror, unset STOKER_LAB_CONDA_CHANNEL."
            )
        records.append(max(builds, key=lambda build: (build.version, build.build_number)))
    return records
