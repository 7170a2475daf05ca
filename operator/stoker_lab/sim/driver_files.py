"""A driver's user-space files, at the paths that each distribution's packages use."""

import shlex
import shutil
import sys
from pathlib import Path

import stoker_lab
from stoker_lab.sim import build
from stoker_lab.sim.file_tree import Copy, HardLink, Link, Script, Tree
from stoker_lab.sim.machine import Driver
from stoker_lab.sim.node import TRIPLET, Layout, Libraries, Node

# The soname suffix of each library. None means the driver's full version.
_LIBRARIES = {
    "libcuda": 1,
    "libnvidia-ml": 1,
    "libnvidia-ptxjitcompiler": 1,
    "libnvidia-nvvm": 4,
    "libnvidia-gpucomp": None,
    "libcudadebugger": 1,
    "libnvidia-opencl": 1,
    "libnvidia-cfg": 1,
    "libnvidia-allocator": 1,
    "libnvcuvid": 1,
    "libnvidia-encode": 1,
    "libnvidia-opticalflow": 1,
}
_WITH_DEVELOPMENT_LINK = ("libcuda", "libnvidia-ml", "libnvcuvid", "libnvidia-encode")
_PROGRAMS = {
    "nvidia-smi": build.build_nvidia_smi,
    "nvidia-cuda-mps-control": build.build_mps_control,
    "nvidia-cuda-mps-server": build.build_mps_server,
}
_IMEX_PROGRAMS = {
    "nvidia-imex": build.build_imex_daemon,
    "nvidia-imex-ctl": build.build_imex_control,
}
_FIRMWARE = ("gsp_ga10x.bin", "gsp_tu10x.bin")

# The libraries that contain the state have a hidden hard link. It keeps the inode that containers
# have mounted reachable while `nvml-missing` has removed the public name.
_STATEFUL_LIBRARIES = {"libcuda": ".simulated-cuda", "libnvidia-ml": ".simulated-nvml"}


def build_common_binaries() -> dict[str, Path]:
    """Return the binaries that all driver versions share, by their staged names."""
    implemented = {
        "libcuda": build.build_cuda_library(),
        "libnvidia-ml": build.build_nvml_library(),
    }
    sonames = {name: f"{name}.so.{number}" for name, number in _LIBRARIES.items() if number}
    libraries = {
        so: implemented.get(name) or build.build_empty_library(so) for name, so in sonames.items()
    }
    return libraries | {name: program() for name, program in (_PROGRAMS | _IMEX_PROGRAMS).items()}


def build_versioned_binaries(version: str) -> dict[str, Path]:
    sonames = [_get_soname(name, version) for name, number in _LIBRARIES.items() if not number]
    return {soname: build.build_empty_library(soname) for soname in sonames}


def stage_binaries(driver: Driver, directory: Path) -> None:
    """Copy the binaries to `directory`, because a node may have no cache or compiler."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, binary in (
        build_common_binaries() | build_versioned_binaries(driver.version)
    ).items():
        shutil.copyfile(binary, directory / name)


def get_image_libraries(node: Node, driver: Driver, layout: Layout) -> Libraries:
    """Return where the node stores a driver container's libraries.

    Both module flavors share them.
    """
    prefix = f"{node.private_directory}/{driver.version}-{layout}"
    return Libraries(driver=driver.but(open_modules=True), layout=layout, prefix=prefix)


def list_stateful_libraries(libraries: Libraries) -> list[str]:
    return [f"{libraries.path}/{name}" for name in _STATEFUL_LIBRARIES.values()]


def get_nvml_path(libraries: Libraries) -> str:
    return f"{libraries.path}/{_STATEFUL_LIBRARIES['libnvidia-ml']}"


def get_cuda_path(libraries: Libraries) -> str:
    return f"{libraries.path}/{_STATEFUL_LIBRARIES['libcuda']}"


def render_command_scripts(directory: Path) -> Tree:
    """Return scripts that run commands.py on the machine in `directory`, in any environment."""
    source_root = shlex.quote(str(Path(stoker_lab.__file__).parents[1]))

    def render_script(name: str) -> Script:
        python = (sys.executable, "-BP", "-m", "stoker_lab.sim.commands")
        command = shlex.join([*python, name, str(directory.absolute())])
        return Script(f'#!/bin/sh\nPYTHONPATH={source_root} exec {command} "$@"\n')

    return {
        "/usr/sbin/modprobe": render_script("modprobe"),
        "/usr/sbin/rmmod": render_script("rmmod"),
        "/usr/bin/.simulated-gpu-reset": render_script("gpu-reset"),
        "/usr/bin/.simulated-gpu-setting": render_script("gpu-setting"),
        "/usr/bin/.simulated-mig": render_script("mig"),
        "/usr/bin/.simulated-container": render_script("container"),
    }


def render_driver_files(node: Node, staged: Path) -> Tree:
    """Return the files of the preinstalled driver, and the libraries of driver containers."""
    tree: Tree = {}
    for libraries in node.libraries:
        for name, file in _STATEFUL_LIBRARIES.items():
            tree[f"{libraries.path}/{file}"] = Copy(
                staged / _get_soname(name, libraries.driver.version)
            )
        for name in _LIBRARIES:
            if name != "libnvidia-ml" or not node.faults.is_active("nvml-missing"):
                tree |= _render_library(libraries, name, staged)
        if not libraries.prefix:
            tree |= render_programs_and_firmware(node, libraries, staged)
    return tree


def render_programs_and_firmware(node: Node, libraries: Libraries, staged: Path) -> Tree:
    # This layout's directory may not be on the loader's default path.
    library_directory = libraries.directory.removesuffix("/nvidia/current")
    tree: Tree = {"/etc/ld.so.conf.d/nvidia.conf": f"{library_directory}\n"}
    for name in _FIRMWARE:
        tree[f"/lib/firmware/nvidia/{libraries.driver.version}/{name}"] = f"simulated {name}\n"
    tree |= {f"/usr/bin/{name}": Copy(staged / name) for name in _PROGRAMS}
    if node.machine.has_multi_node_nvlink and not node.faults.is_active("imex-missing"):
        tree |= {f"/usr/bin/{name}": Copy(staged / name) for name in _IMEX_PROGRAMS}
    if libraries.layout == "debian":
        real = "/usr/lib/nvidia/current/nvidia-smi"
        tree[real] = Copy(staged / "nvidia-smi")
        tree |= _render_alternative("/usr/bin/nvidia-smi", "nvidia-smi", real)
    return tree


def _render_library(libraries: Libraries, name: str, staged: Path) -> Tree:
    directory, version = libraries.path, libraries.driver.version
    file, soname = f"{name}.so.{version}", _get_soname(name, version)
    content = (
        HardLink(_STATEFUL_LIBRARIES[name])
        if name in _STATEFUL_LIBRARIES
        else Copy(staged / soname)
    )
    if soname == file:  # Its name cannot clash with another driver's, so Debian needs no links.
        return {f"{directory.removesuffix('/nvidia/current')}/{file}": content}
    links = {soname: file} | ({f"{name}.so": soname} if name in _WITH_DEVELOPMENT_LINK else {})
    tree: Tree = {f"{directory}/{file}": content}
    for link, target in links.items():
        tree[f"{directory}/{link}"] = Link(target)
        if libraries.layout == "debian":
            public = f"/usr/lib/{TRIPLET}/{link}"
            tree |= _render_alternative(public, f"{link}-{TRIPLET}", f"{directory}/{link}")
    return tree


def _render_alternative(link: str, name: str, target: str) -> Tree:
    """Return Debian's two absolute symlinks, which do not resolve outside the node's root."""
    alternative = f"/etc/alternatives/nvidia--{name}"
    return {alternative: Link(target), link: Link(alternative)}


def _get_soname(name: str, version: str) -> str:
    return f"{name}.so.{_LIBRARIES[name] or version}"
