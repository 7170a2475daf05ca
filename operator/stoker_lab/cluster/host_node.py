"""The boot steps that give a host node this machine's GPUs and driver, read-only."""

import os
import stat
import subprocess
from pathlib import Path

from stoker_lab.cluster import init_process, linux
from stoker_lab.cluster.host_driver import HostDriver

# This covers privileged containers too: containerd grants only the capabilities that it has.
_SETPRIV_OPTIONS = ("--bounding-set=-sys_module", "--inh-caps=-sys_module")
_MODULE_COMMANDS = ("insmod", "modprobe", "rmmod")
_MODULE_COMMAND_SCRIPT = """\
#!/bin/sh
echo "${0##*/}: refused: a lab's host node never loads or unloads this machine's kernel modules" >&2
exit 1
"""
_DEVICE_PATTERNS = ("nvidia*", "nvidia-caps*/*", "dri/card*", "dri/renderD*")
_MIG_CONFIG_DEVICE = Path("/dev/nvidia-caps/nvidia-cap1")  # Fixed in the driver's nv-caps.c.
_LOADER_CONFIG = Path("/etc/ld.so.conf.d/stoker-lab-host.conf")
_KERNEL_LOG = Path("/dev/kmsg")


def drop_module_capability(command: list[str]) -> list[str]:
    """Wrap `command` so that neither it nor any descendant has CAP_SYS_MODULE."""
    return [init_process.find_util_linux_program("setpriv"), *_SETPRIV_OPTIONS, *command]


def import_kernel_interfaces(host_root: Path) -> None:
    """Call inside the node's root, while the host's is still mounted at `host_root`."""
    _copy_device_nodes(host_root)
    _import_kernel_log(host_root)
    # A new sysfs lacks what is mounted on the host's. The node mounts its own cgroups in /sys/fs.
    sys_mounts = {
        Path("/", path.relative_to(host_root)) for path in linux.list_mounts(host_root / "sys")
    } - {Path("/sys")}
    outermost = [path for path in sys_mounts if sys_mounts.isdisjoint(path.parents)]
    for path in (*linux.DRIVER_PROC_PATHS, *outermost):
        if path.exists() and not path.is_relative_to("/sys/fs"):
            linux.bind_read_only(host_root / path.relative_to("/"), path)


def configure_loader(driver: HostDriver) -> None:
    """Register the driver's libraries, which the host may find only through LD_LIBRARY_PATH."""
    _LOADER_CONFIG.parent.mkdir(exist_ok=True)
    _LOADER_CONFIG.write_text("".join(f"{path}\n" for path in driver.library_directories))
    subprocess.run(["ldconfig", "-X"], check=True)


def disable_module_commands() -> None:
    """Replace the kmod commands with a script that explains why they would fail."""
    for name in _MODULE_COMMANDS:
        copies = [Path(directory, name) for directory in init_process.SYSTEM_PATH.split(":")]
        for path in {Path("/usr/sbin", name), *filter(os.path.lexists, copies)}:
            if not path.is_symlink() and linux.list_mounts(path.resolve()):
                linux.detach_mount(path)
            path.unlink(missing_ok=True)
            path.write_text(_MODULE_COMMAND_SCRIPT)
            path.chmod(0o755)


def _import_kernel_log(host_root: Path) -> None:
    """The kubelet requires /dev/kmsg, so it is an empty file where the host's is unreadable."""
    _KERNEL_LOG.touch()
    source = host_root / _KERNEL_LOG.relative_to("/")
    try:
        os.close(os.open(source, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return
    linux.bind_read_only(source, _KERNEL_LOG)


def _copy_device_nodes(host_root: Path) -> None:
    """Create new inodes, so that a chmod or unlink on the node does not affect the host's."""
    for pattern in _DEVICE_PATTERNS:
        for source in filter(Path.is_char_device, (host_root / "dev").glob(pattern)):
            target, status = Path("/", source.relative_to(host_root)), source.stat()
            if target != _MIG_CONFIG_DEVICE:
                target.parent.mkdir(exist_ok=True)
                os.mknod(target, stat.S_IFCHR, status.st_rdev)
                os.chown(target, status.st_uid, status.st_gid)
                target.chmod(stat.S_IMODE(status.st_mode))
