"""Small root file systems in the layouts of Debian and of RHEL."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from stoker_lab.downloads import conda, debian
from stoker_lab.downloads.architecture import AMD64, Architecture, get_host_architecture
from stoker_lab.programs import program

_DEBIAN_BASE = ("dash", "coreutils", "grep", "sed", "libc-bin")
_INSTALL_ONLY_PACKAGES = ("dpkg", "debconf", "debianutils")
_UNUSED_DIRECTORIES = ("doc", "man", "info", "locale", "lintian", "gconv")


def add_debian(root: Path, *packages: str, architecture: Architecture | None = None) -> None:
    """Add Debian with a shell, the core utilities and `packages`."""
    _add_skeleton(root)
    source = debian.unpack_packages(
        *packages,
        *_DEBIAN_BASE,
        architecture=architecture,
        dependencies=True,
        without=_INSTALL_ONLY_PACKAGES,
    )
    add_tree(root, source)
    if architecture in (None, get_host_architecture()):
        _write_linker_cache(root)


def add_rhel(root: Path) -> None:
    """Add BusyBox and the glibc of RHEL 9's family, which searches only /lib64 and /usr/lib64."""
    _add_skeleton(root)
    prefix = conda.unpack_packages(f"sysroot_{get_host_architecture().conda} 2.34")
    sysroot = prefix / f"{get_host_architecture().machine}-conda-linux-gnu/sysroot"
    for library in (sysroot / "lib64").glob("*.so.*"):
        shutil.copy(library, root / "usr/lib64")
    if get_host_architecture() != AMD64:
        (root / "usr/lib64" / get_host_architecture().loader).rename(
            root / "usr/lib" / get_host_architecture().loader
        )
    shutil.copy(sysroot / "sbin/ldconfig", root / "usr/sbin")
    shutil.copy(sysroot / "etc/ld.so.conf", root / "etc")
    (root / "etc/ld.so.conf.d").mkdir()
    busybox = shutil.copy(program("busybox"), root / "usr/bin")
    for tool in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "usr/bin" / tool).symlink_to("busybox")
    _write_linker_cache(root)


def add_tools(root: Path, tools: Iterable[str]) -> None:
    """Add a minimal Debian: ldconfig, `tools`, and only the libraries that they load."""
    _add_skeleton(root)
    source = debian.unpack_packages(
        "mount", "util-linux", *_DEBIAN_BASE, dependencies=True, without=_INSTALL_ONLY_PACKAGES
    )
    libraries = source / f"usr/lib/{get_host_architecture().machine}-linux-gnu"
    loader = libraries / get_host_architecture().loader
    files = {
        loader,
        libraries / "libdl.so.2",
        source / "usr/sbin/ldconfig",
        source / "etc/ld.so.conf",
    }
    for tool in tools:
        (file,) = source.glob(f"usr/*bin/{tool}")
        listing = (loader, "--library-path", libraries, "--list", file)
        needed = re.findall(r"(lib\S+) => ", subprocess.check_output(listing, text=True))
        files |= {file, *(libraries / name for name in needed if "/" not in name)}
    for file in {*files, *source.glob(f"usr/lib*/{get_host_architecture().loader}")}:
        copy = root / file.relative_to(source)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(file, copy)


def add_tree(root: Path, source: Path) -> None:
    """Copy the unpacked packages in `source`, without their manuals and translations."""

    def list_ignored(directory: str, names: list[str]) -> list[str]:
        return [] if "python3" in directory.removeprefix(str(source)) else list(_UNUSED_DIRECTORIES)

    shutil.copytree(source, root, symlinks=True, ignore=list_ignored, dirs_exist_ok=True)


def _add_skeleton(root: Path) -> None:
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for name in ("dev", "etc", "proc", "root", "run", "sys", "tmp", "usr/local/bin", "var/tmp"):
        (root / name).mkdir(parents=True)
    (root / "var/run").symlink_to("/run")
    (root / "etc/passwd").write_text(
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    )
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")


def _write_linker_cache(root: Path) -> None:
    # The image's ldconfig is static, and has the image's default search path.
    subprocess.run([root / "usr/sbin/ldconfig", "-r", root], check=True)
    shutil.rmtree(root / "var/cache/ldconfig", ignore_errors=True)
