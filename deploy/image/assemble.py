"""Assembles in one directory the files that the Dockerfile copies onto the base image.

This runs on the build platform, which can differ from the image's, so it imports nothing that it
installs. All code is byte-compiled here, because a read-only root cannot cache it later.
"""

import compileall
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from py_compile import PycInvalidationMode

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
GLIBC_MINORS = range(28, 16, -1)
# Of the official client, Stoker uses only what reads a kubeconfig. The rest is large.
UNUSED_DIRECTORIES = ("bin", "kubernetes/aio", "kubernetes/client/api")
UNUSED_MODULES = "kubernetes/client/models/[!_]*.py"
COMMAND = """\
#!/usr/bin/env python3
from stoker.cli.main import main

raise SystemExit(main())
"""


def install_dependencies(output_directory: Path, architecture: str, requirements: str) -> None:
    if architecture not in MACHINES:
        sys.exit(f"cannot build for {architecture!r}: pass --platform linux/amd64 or linux/arm64")
    compile_standard_library(output_directory)
    tags = [f"manylinux_2_{minor}" for minor in GLIBC_MINORS] + ["manylinux2014"]
    packages = get_install_path(output_directory, "purelib")
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"]
    pip += ["--no-deps", "--no-compile", "--only-binary=:all:", "--root-user-action=ignore"]
    pip += [f"--platform={tag}_{MACHINES[architecture]}" for tag in tags]
    if subprocess.call([*pip, f"--target={packages}", f"--requirement={requirements}"]):
        sys.exit("pip failed. For another index, pass the build argument PIP_INDEX_URL.")
    for unused in UNUSED_DIRECTORIES:
        shutil.rmtree(packages / unused, ignore_errors=True)
    for module in packages.glob(UNUSED_MODULES):
        module.unlink()
    byte_compile(packages, output_directory, PycInvalidationMode.UNCHECKED_HASH)


def compile_standard_library(output_directory: Path) -> None:
    """Slim images ship it uncompiled, which would slow every start of the agent's probe."""
    library = get_install_path(output_directory, "stdlib")
    unused = ("site-packages", "__pycache__", "test", "idlelib", "tkinter", "turtle*", "lib2to3")
    shutil.copytree(
        sysconfig.get_path("stdlib"),
        library,
        ignore=shutil.ignore_patterns(*unused),
        ignore_dangling_symlinks=True,
    )
    copied = sorted(library.rglob("*"), reverse=True)
    # The base image provides the sources, so Python must check these files against them.
    byte_compile(library, output_directory, PycInvalidationMode.CHECKED_HASH)
    for path in copied:
        if not path.is_dir():
            path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()


def install_package(output_directory: Path, source: str) -> None:
    package = get_install_path(output_directory, "purelib") / "stoker"
    shutil.copytree(source, package, copy_function=shutil.copyfile)
    for directory, _, _ in os.walk(package):
        Path(directory).chmod(0o755)
    byte_compile(package, output_directory, PycInvalidationMode.CHECKED_HASH)
    command = output_directory / "usr/local/bin/stoker"
    command.parent.mkdir(parents=True)
    command.write_text(COMMAND)
    command.chmod(0o755)


def get_install_path(output_directory: Path, name: str) -> Path:
    return output_directory / Path(sysconfig.get_path(name)).relative_to("/")


def byte_compile(directory: Path, output_directory: Path, mode: PycInvalidationMode) -> None:
    if not compileall.compile_dir(
        directory,
        quiet=1,
        workers=0,
        stripdir=output_directory,
        prependdir="/",
        invalidation_mode=mode,
    ):
        sys.exit(f"cannot byte-compile {directory}")


if __name__ == "__main__":
    steps = {"dependencies": install_dependencies, "package": install_package}
    os.umask(0o022)
    steps[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
