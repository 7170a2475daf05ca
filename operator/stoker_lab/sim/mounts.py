"""Make directories writable in one mount namespace, without writing to the host's files."""

import ctypes
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from stoker_lab.sim.file_tree import make_directory

MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
_OPEN_TREE, _MOVE_MOUNT = 428, 429  # The same on every architecture.
_AT_FDCWD, _OPEN_TREE_CLONE, _FROM_DESCRIPTOR = -100, 1, 4

# A real driver's files in the directories that the simulator writes to, the loader cache that lists
# them, and the interfaces to the real kernel's log and modules.
_DRIVER_FILE_PATTERN = re.compile(
    r"(lib)?nvidia.*|lib(cuda|cudadebugger|nvcuvid|nvoptix)\.so.*|\.simulated-.*|ld\.so\.cache"
    r"|kmsg|modprobe|rmmod|insmod|nouveau|mlx5_core|ib_umad|vfio|vfio_pci|iommu"
    r"|xe|i915|habanalabs(_ib)?|intel_qat|qat_4xxx|mei[0-9]+"
)

libc = ctypes.CDLL(None, use_errno=True)


def mount(
    source: str | Path, target: Path, filesystem: str = "", flags: int = 0, data: str = ""
) -> None:
    arguments = (os.fsencode(source), bytes(target), filesystem.encode(), ctypes.c_ulong(flags))
    _check_result(libc.mount(*arguments, data.encode()), target)


def bind_into_namespace(pid: int, source: Path, target: Path) -> None:
    """Bind-mount `source` on `target` in the mount namespace of the process `pid`."""
    with Path("/proc/self/ns/mnt").open() as original, Path(f"/proc/{pid}/ns/mnt").open() as other:
        cloned_mount = libc.syscall(_OPEN_TREE, _AT_FDCWD, bytes(source), _OPEN_TREE_CLONE)
        _check_result(cloned_mount, source)
        try:
            _check_result(libc.setns(other.fileno(), 0), target)
            arguments = (cloned_mount, b"", _AT_FDCWD, bytes(target), _FROM_DESCRIPTOR)
            _check_result(libc.syscall(_MOVE_MOUNT, *arguments), target)
        finally:
            os.close(cloned_mount)
            _check_result(libc.setns(original.fileno(), 0), source)


def _check_result(result: int, path: Path) -> None:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"mount: {os.strerror(code)}", str(path))


def get_filesystem_types() -> dict[str, str]:
    """Return the type of the topmost file system at each mount point."""
    lines = Path("/proc/self/mounts").read_text(errors="replace").splitlines()
    return {fields[1]: fields[2] for fields in map(str.split, lines)}


class PrivateMounts:
    """The file systems that only this namespace has. More are mounted where they are needed."""

    def __init__(self, private: Iterable[str]) -> None:
        self._devices = {Path(path).stat().st_dev for path in private}

    def make_writable(self, directory: Path) -> None:
        """Create `directory` if necessary, and make it accept new entries."""
        directory = directory.resolve()
        existing = next(path for path in (directory, *directory.parents) if path.is_dir())
        if not self._is_private(existing):
            self._mirror_directory(existing)
        make_directory(directory)

    def mask_directory(self, directory: Path) -> None:
        """Mount an empty directory over `directory`."""
        if not directory.is_dir():
            self.make_writable(directory)
        self._mount_tmpfs(directory)

    def hide_driver(self, directory: Path) -> None:
        """Hide a real driver's files in `directory`."""
        if not os.access(directory, os.R_OK | os.X_OK) or not directory.is_dir():
            return
        driver_files = [
            path for path in directory.iterdir() if _DRIVER_FILE_PATTERN.fullmatch(path.name)
        ]
        if driver_files and not self._is_private(directory):
            self._mirror_directory(directory.resolve())
            return
        for path in driver_files:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _is_private(self, directory: Path) -> bool:
        return directory.stat().st_dev in self._devices

    def _mount_tmpfs(self, directory: Path) -> None:
        mount("tmpfs", directory, "tmpfs", data="mode=755")
        self._devices.add(directory.stat().st_dev)

    def _mirror_directory(self, directory: Path) -> None:
        """Mount a tmpfs over `directory`, and bind-mount its entries into it.

        An overlay would be simpler, but sysfs cannot be a layer, and a user namespace may not
        overlay a directory that has mounts below it.
        """
        descriptor = os.open(directory, os.O_PATH)
        try:
            originals = list(Path(f"/proc/self/fd/{descriptor}").iterdir())
            self._mount_tmpfs(directory)
            for original in originals:
                if not _DRIVER_FILE_PATTERN.fullmatch(original.name):
                    _bind_entry(original, directory / original.name)
        finally:
            os.close(descriptor)


def _bind_entry(original: Path, copy: Path) -> None:
    if original.is_symlink():
        copy.symlink_to(original.readlink())
        return
    if original.is_dir():
        copy.mkdir()
    else:
        copy.touch()
    mount(original, copy, flags=MS_BIND | MS_REC)
