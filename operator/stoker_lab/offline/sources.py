"""Lists the files of this Stoker version, in a checkout or in an installation."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import stoker
import stoker_lab
from stoker_lab import project
from stoker_lab.downloads.cache import compute_fingerprint
from stoker_lab.sim import build, driver_files, load_machine
from stoker_lab.sim.catalog import list_machine_names

# Prefixes of the source files that determine the cluster archive's content.
_CLUSTER_SOURCES = (
    "stoker/",
    "stoker_lab/_project/Dockerfile",
    "stoker_lab/_project/deploy/image/",
    "stoker_lab/downloads/",
    "stoker_lab/images/",
    "stoker_lab/kubernetes_releases.py",
    "stoker_lab/offline/",
    "stoker_lab/programs.py",
)


def list_source_files() -> dict[str, Path]:
    """Return the files of the wheel, by their paths relative to site-packages."""
    directories = {
        "stoker": Path(stoker.__file__).parent,
        "stoker_lab": Path(stoker_lab.__file__).parent,
        "stoker_lab/_project/config": project.get_root() / "config",
        "stoker_lab/_project/deploy": project.get_root() / "deploy",
    }
    files = {"stoker_lab/_project/Dockerfile": project.get_root() / "Dockerfile"}
    for name, directory in directories.items():
        for path in directory.rglob("*"):
            relative_path = path.relative_to(directory)
            if path.is_file() and "__pycache__" not in relative_path.parts:
                files[f"{name}/{relative_path}"] = path
    return files


def build_simulator() -> list[Path]:
    """Return every binary that simulating a machine in the catalog needs."""
    binaries = [
        *driver_files.build_common_binaries().values(),
        *build.build_intermediates(),
        build.cuda_check_program(),
        build.build_daemon(),
    ]
    for name in list_machine_names():
        if driver := load_machine(name).driver:
            binaries += driver_files.build_versioned_binaries(driver.version).values()
    return sorted(set(binaries))


def compute_cluster_digest() -> str:
    """Return a digest that is equal for a cluster archive and the hardware archives it fits."""
    files = {
        name: path
        for name, path in list_source_files().items()
        if name.startswith(_CLUSTER_SOURCES)
    }
    files |= {binary.name: binary for binary in build_simulator()}  # The images contain these.
    return compute_fingerprint([(name, path.read_bytes()) for name, path in sorted(files.items())])


def copy_files(files: Mapping[str, Path], directory: Path) -> None:
    """Copy each of `files` to its key, a path relative to `directory`."""
    for name, path in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory / name)
