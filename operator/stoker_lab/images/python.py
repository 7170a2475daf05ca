"""Local replacements for the Dockerfile's python:slim image and for PyPI, to build offline."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from stoker_lab.build_tools import strip_symbols
from stoker_lab.downloads import conda
from stoker_lab.downloads.architecture import Architecture, get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_or_create_entry
from stoker_lab.errors import LabError
from stoker_lab.images.archive import PATH_VARIABLE, build_archive
from stoker_lab.images.image import Image, format_reference, get_or_build_image
from stoker_lab.images.rootfs import add_debian
from stoker_lab.images.source_digest import get_source_digest
from stoker_lab.progress import report_step

VERSION = "3.15"
# The interpreter, and the libraries of the standard modules that Stoker and pip import.
PACKAGES = (
    f"python {VERSION}",
    "bzip2 1",
    "libexpat 2",
    "libffi 3.7",
    "liblzma 5",
    "libmpdec 4",
    "libuuid 2",
    "libzlib 1",
    "openssl 3",
    "zstd 1",
)
_PREFIX = Path("/usr/local")  # As in python:slim.
UNUSED_FILES = (
    "conda-meta",
    "include",
    "share",
    "man",
    "*.a",
    "__pycache__",
    "idlelib",
    "config-3*",
)
_BUILDER_NAME = "python-pip"
_CONFIG = {"Env": [PATH_VARIABLE], "Cmd": ["python3"]}


def build_base_image(architecture: Architecture) -> Image:
    return _assemble_image(_get_base_name(architecture), architecture, PACKAGES)


def build_builder_image() -> Image:
    """Build the base image plus pip, so that the operator's image does not need pip."""
    return _assemble_image(_BUILDER_NAME, get_host_architecture(), (*PACKAGES, "pip 26"))


def get_references(architecture: Architecture) -> tuple[str, str]:
    """Return the references of the base image and the builder image without building either."""
    version = get_source_digest(__file__)
    base = format_reference(_get_base_name(architecture), version)
    return base, format_reference(_BUILDER_NAME, version)


def unpack_interpreter(architecture: Architecture, packages: Sequence[str] = PACKAGES) -> Path:
    """Return a conda prefix with the interpreter, which finds its libraries by relative paths."""
    return conda.unpack_packages(*packages, architecture=architecture, prefix=_PREFIX)


def strip_interpreter(prefix: Path) -> None:
    """Remove the symbols of the interpreter under `prefix` and of its extension modules."""
    modules = prefix.glob(f"lib/python{VERSION}/lib-dynload/*.so")
    strip_symbols(prefix / f"bin/python{VERSION}", *modules)


def _get_base_name(architecture: Architecture) -> str:
    return f"python-{architecture.name}"


def _assemble_image(name: str, architecture: Architecture, packages: Sequence[str]) -> Image:
    """Debian has no Python of this version, so the interpreter is conda-forge's."""

    def write_image(image: Image) -> None:
        with build_archive(image, _CONFIG, architecture) as root:
            add_debian(root, "libstdc++6", architecture=architecture)
            shutil.copytree(
                unpack_interpreter(architecture, packages),
                root / _PREFIX.relative_to("/"),
                symlinks=True,
                ignore=shutil.ignore_patterns(*UNUSED_FILES),
                dirs_exist_ok=True,
            )
            if (
                architecture == get_host_architecture()
            ):  # As in python:slim. Every node unpacks 55 MiB less.
                strip_interpreter(root / _PREFIX.relative_to("/"))

    return get_or_build_image(name, get_source_digest(__file__), write_image)


def download_wheels(requirements: bytes, architecture: Architecture) -> Path:
    """Return a directory with the wheels that deploy/image/assemble.py installs."""
    tags = [f"manylinux_2_{minor}" for minor in range(28, 16, -1)] + ["manylinux2014"]

    def populate(directory: Path) -> None:
        (directory / "requirements.txt").write_bytes(requirements)
        pip = [sys.executable, "-m", "pip", "download", "--no-cache-dir", "--quiet", "--no-deps"]
        pip += ["--only-binary=:all:", f"--python-version={VERSION}", "-r", "requirements.txt"]
        pip += [f"--platform={tag}_{architecture.machine}" for tag in tags]
        with report_step(f"Downloading the operator's wheels for {architecture.name}"):
            result = subprocess.run(pip, cwd=directory, capture_output=True, text=True)
            if result.returncode:
                raise LabError(
                    "pip cannot download what deploy/image/requirements.txt names. Check the "
                    f"network, or set PIP_INDEX_URL for another index.\n{result.stderr.strip()}"
                )

    return get_or_create_entry(
        f"wheels/{architecture.name}-{compute_fingerprint(requirements, VERSION)}", populate
    )
