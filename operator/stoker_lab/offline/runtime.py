"""Builds the hardware archive's relocatable interpreter, with Stoker's dependencies installed."""

import shutil
import sys
from importlib import metadata
from pathlib import Path

from stoker_lab import project
from stoker_lab.build_tools import run_tool
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.downloads.cache import compute_fingerprint, get_or_create_version
from stoker_lab.images import python
from stoker_lab.progress import report_step

INTERPRETER = f"bin/python{python.VERSION}"
STANDARD_LIBRARY = f"lib/python{python.VERSION}"
SITE_PACKAGES = f"{STANDARD_LIBRARY}/site-packages"

# The `lab` extra without its download clients. These are pure Python, so they are copied from
# the building environment.
_LAB_DISTRIBUTIONS = ("defusedxml", "rich", "markdown-it-py", "mdurl", "pygments")
_UNUSED_FILES = (
    *python.UNUSED_FILES,
    *("cmake", "pkgconfig", "ensurepip", "pydoc_data", "test", "_test*", "tkinter", "turtle*"),
    *("_tkinter.*", "_curses*", "_sqlite3.*", "readline.*"),  # Their libraries are not included.
)
_UNUSED_PACKAGE_DIRECTORIES = ("bin", "kubernetes/aio")
# Large packages of which Stoker imports few modules.
_UNCOMPILED = r"/(kubernetes/client/(api|models)|pygments/lexers)/(?!__init__)"


def build_runtime() -> Path:
    """Return a directory that works as `sys.prefix` at any path."""
    interpreter = python.unpack_interpreter(get_host_architecture())
    requirements = (project.get_root() / "deploy/image/requirements.txt").read_bytes()
    wheels = python.download_wheels(requirements, get_host_architecture())
    distributions = [metadata.distribution(name) for name in _LAB_DISTRIBUTIONS]

    def fill(prefix: Path) -> None:
        with report_step("Installing the archive's Python and dependencies"):
            _copy_interpreter(interpreter, prefix)
            _install_wheels(wheels, prefix / SITE_PACKAGES)
            for distribution in distributions:
                _copy_distribution(distribution, prefix / SITE_PACKAGES)
            compile_bytecode(prefix, prefix)

    versions = [distribution.version for distribution in distributions]
    version = compute_fingerprint(
        Path(__file__).read_bytes(), interpreter.name, wheels.name, versions
    )
    return get_or_create_version("archive-runtime", version, fill)


def compile_bytecode(runtime: Path, prefix: Path) -> None:
    """Compile the modules under `prefix`, because lab nodes mount the archive read-only."""
    run_tool(
        *(runtime / INTERPRETER, "-IB", "-m", "compileall", "-q", "-j0", "-x", _UNCOMPILED),
        *("--invalidation-mode=checked-hash", "-s", prefix, prefix / STANDARD_LIBRARY),
    )


def _copy_interpreter(source: Path, prefix: Path) -> None:
    ignore = shutil.ignore_patterns(*_UNUSED_FILES)
    shutil.copytree(source / "lib", prefix / "lib", symlinks=True, ignore=ignore)
    (prefix / "bin").mkdir()
    shutil.copy(source / INTERPRETER, prefix / INTERPRETER)
    python.strip_interpreter(prefix)


def _install_wheels(wheels: Path, site_packages: Path) -> None:
    run_tool(
        *(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"),
        *(f"--target={site_packages}", f"--find-links={wheels}"),
        f"--requirement={wheels / 'requirements.txt'}",
    )
    for name in _UNUSED_PACKAGE_DIRECTORIES:
        shutil.rmtree(site_packages / name, ignore_errors=True)


def _copy_distribution(distribution: metadata.Distribution, site_packages: Path) -> None:
    for file in distribution.files or ():
        if not {"..", "__pycache__"} & set(file.parts):
            (site_packages / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.locate(), site_packages / file)
