"""A node's file system. No write to it, even by a privileged pod, reaches the host's.

/usr and /etc are overlays of the host's, /var starts empty, and /run and /dev are recreated at each
boot.
"""

import os
import stat
import uuid
from collections.abc import Iterable
from pathlib import Path

from stoker_lab.cluster import host_node
from stoker_lab.cluster.linux import Mount, detach_mount, make_read_only, mount, pivot_root
from stoker_lab.cluster.overlays import mount_overlay, replicate_submounts
from stoker_lab.cluster.state import NodeDirectory

_SYSTEM_TREES = ("bin", "etc", "lib", "lib32", "lib64", "sbin", "usr")
_DIRECTORIES = ("dev", "home", "opt", "proc", "root", "run", "sys", "var/lib", "var/log")
_HOST_ROOT = Path("/.host")

_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "fuse": (10, 229),
}
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
# The kubelet always sets these, and they are not namespaced.
_KUBELET_SYSCTLS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)


def create_disk(node: NodeDirectory) -> None:
    """Mount a node's disk. Call it in the lab's mount namespace, so that it survives reboots.

    The disk is a tmpfs for two reasons: containerd syncs everything that it unpacks, which on a
    real disk takes most of the time of an install, and not every file system can hold an overlay's
    upper layer.
    """
    node.disk.mkdir()
    mount("disk", node.disk, "tmpfs", "mode=755")


def switch_root(node: NodeDirectory, *, read_only: Iterable[Path], is_host: bool) -> None:
    """Enter the node's root. Its simulator, and the host's `read_only` trees, keep their paths."""
    real_paths = {path: path.resolve() for path in read_only}
    _prepare_root(node, is_host=is_host)
    pivot_root(node.root, node.root / _HOST_ROOT.name)
    os.chdir("/")
    mount("tmpfs", "/run", "tmpfs", "mode=755")
    _mount_proc()
    _mount_dev()
    mount("sysfs", "/sys", "sysfs")
    make_read_only(Path("/sys"))
    for path, real_path in sorted(real_paths.items()):
        if not _is_overlaid(path, real_path):
            for target in {path, real_path}:
                _bind_host_directory(real_path, target)
                make_read_only(target)
    if is_host:
        host_node.import_kernel_interfaces(_HOST_ROOT)
    else:
        _bind_host_directory(node.simulator, node.simulator)
    detach_mount(_HOST_ROOT)
    _HOST_ROOT.rmdir()


def share_mounts() -> None:
    """Make all mounts shared, as systemd does, for mount propagation. All peers are on the node."""
    mount("", "/", flags=Mount.SHARED | Mount.RECURSIVE)


def _prepare_root(node: NodeDirectory, *, is_host: bool) -> None:
    is_first_boot = not node.root.exists()
    for name in (*_DIRECTORIES, _HOST_ROOT.name):
        (node.root / name).mkdir(parents=True, exist_ok=True)
    for name in ("tmp", "var/tmp"):
        (node.root / name).mkdir(exist_ok=True)
        (node.root / name).chmod(0o1777)
    _ensure_symlink(node.root / "var/run", "../run")
    mount(node.root, node.root, flags=Mount.BIND)
    kubelet_log = node.root / "var/log/kubelet.log"  # Its path on a node without journald.
    kubelet_log.touch()
    mount(node.get_log_path("kubelet"), kubelet_log, flags=Mount.BIND)
    for name in _SYSTEM_TREES:
        tree = Path("/", name)
        if tree.is_symlink():
            _ensure_symlink(node.root / name, tree.readlink())
        elif tree.is_dir():
            mount_overlay(tree, node.overlays / name, node.root / name)
            if is_host and (is_first_boot or name != "etc"):
                # The node rewrites files in /etc, so it gets copies there, which persist.
                replicate_submounts(tree, node, copy=name == "etc")


def _mount_proc() -> None:
    mount("proc", "/proc", "proc")
    # Only the network sysctls are namespaced.
    for path in map(Path, ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")):
        if path.exists():
            mount(path, path, flags=Mount.BIND)
            make_read_only(path)
    mount("/proc/sys/net", "/proc/sys/net", flags=Mount.BIND)
    mount("", "/proc/sys/net", flags=Mount.BIND | Mount.REMOUNT)
    for name in _KUBELET_SYSCTLS:
        if (setting := Path("/proc/sys", name)).exists():
            _mask_sysctl(setting, setting.read_text())
    _mask_sysctl(Path("/proc/sys/kernel/random/boot_id"), f"{uuid.uuid4()}\n")


def _mask_sysctl(path: Path, text: str) -> None:
    replacement = Path("/run/sysctl", path.name)
    replacement.parent.mkdir(exist_ok=True)
    replacement.write_text(text)
    mount(replacement, path, flags=Mount.BIND)


def _mount_dev() -> None:
    dev = Path("/dev")
    mount("tmpfs", dev, "tmpfs", "mode=755")
    for name, numbers in _DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    for name, target in _DEVICE_LINKS.items():
        _ensure_symlink(dev / name, target)
    for name, filesystem, options in (
        ("pts", "devpts", "newinstance,ptmxmode=0666,mode=0620"),
        ("shm", "tmpfs", "mode=1777"),
    ):
        (dev / name).mkdir()
        mount(filesystem, dev / name, filesystem, options)


def _is_overlaid(path: Path, real_path: Path) -> bool:
    """Whether an overlay already exposes `path`.

    It omits what is mounted inside the host's tree.
    """
    in_system_tree = path.parts[1] in _SYSTEM_TREES and real_path.parts[1] in _SYSTEM_TREES
    return in_system_tree and path.is_dir() and any(path.iterdir())


def _bind_host_directory(real_path: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    mount(_HOST_ROOT / real_path.relative_to("/"), target, flags=Mount.BIND)


def _ensure_symlink(path: Path, target: Path | str) -> None:
    if not path.is_symlink():
        path.symlink_to(target)
