"""The host files that control a driver installer pod, and the cleanup after it."""

import shutil
from contextlib import suppress
from stat import S_ISCHR

from stoker.api import names
from stoker.components.driver.preflight import InstallerState
from stoker.host import commands
from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.commands import HostCommandError
from stoker.host.driver_files import is_driver_root_mounted
from stoker.host.filesystem import HostFilesystem
from stoker.host.os_release import is_module_loaded

_RUN_DIRECTORY = names.DRIVER_RUN
_PID_FILE = f"{_RUN_DIRECTORY}/nvidia-driver.pid"
_STATE_FILES = (
    names.DRIVER_READY_FILE,
    f"{names.DRIVER_READY_FILE}.new",
    names.DRIVER_DAEMONS_FILE,
    f"{_RUN_DIRECTORY}/nvidia-driver.state",
    _PID_FILE,
)
# The kubelet makes these for the installer's volumes. Each one's parent comes after it.
_DIRECTORIES = (
    f"{names.DRIVER_ROOT}/lib",
    names.DRIVER_ROOT,
    f"{_RUN_DIRECTORY}/validations",
    _RUN_DIRECTORY,
    "/run/mellanox/drivers/usr/src",
    "/run/mellanox/drivers/usr",
    "/run/mellanox/drivers",
    "/run/mellanox",
)
_TEMP_DIRECTORIES = (f"{names.DRIVER_ROOT}/lib/firmware", "/run/nvidia-fabricmanager")
_FIRMWARE_PATH = "/sys/module/firmware_class/parameters/path"
# In unload order: each module precedes its dependencies.
_MODULES = (
    "nvidia_peermem",
    "nvidia_fs",
    "gdrdrv",
    "nvidia_drm",
    "nvidia_modeset",
    "nvidia_uvm",
    "nvidia",
)
_COMMUNITY_MODULES = ("nouveau", "nova", "nova_core")
_COMMAND_TIMEOUT_SECONDS = 60


def read_installer_state(host: HostFilesystem) -> InstallerState:
    is_loaded = host.find_file("/sys/module/nvidia/version") is not None
    if (permit := host.read_text(names.DRIVER_PERMIT_FILE)) is None:
        return InstallerState(
            is_loaded, is_abandoned=bool(host.find_file(_PID_FILE)) and not _get_installer_pid(host)
        )
    is_mounted, has_pid_file = is_driver_root_mounted(host), bool(host.find_file(_PID_FILE))
    # A killed installer leaves its ready file, and its successor starts by unmounting the root.
    is_stale = not is_mounted or (has_pid_file and not _get_installer_pid(host))
    ready_revision = None if is_stale else host.read_text(names.DRIVER_READY_FILE)
    return InstallerState(is_loaded, permit, is_mounted or has_pid_file, ready_revision, is_mounted)


def get_installer_pod_pid(host: HostFilesystem) -> int | None:
    """Return the installer's PID if it runs in a pod, or None if it is a service or absent."""
    with suppress(OSError):
        if (pid := _get_installer_pid(host)) and "kubepods" in host.get_process_table().read_text(
            pid, "cgroup"
        ):
            return pid
    return None


def _get_installer_pid(host: HostFilesystem) -> int | None:
    with suppress(OSError, ValueError):
        pid = int(host.read_text(_PID_FILE) or "")
        return (
            pid if "nvidia-driver" in host.get_process_table().read_text(pid, "cmdline") else None
        )
    return None


def write_permit(host: HostFilesystem, revision: str) -> None:
    """Allow the installer pod of `revision` to start. An empty `revision` blocks every pod."""
    target = host.resolve_path(names.DRIVER_PERMIT_FILE)
    target.parent.mkdir(exist_ok=True)
    write_atomically(target, revision.encode(), 0o644)


def restore_permit(host: HostFilesystem, revision: str) -> None:
    """Rewrite a deleted permit if the installer of `revision` has loaded the driver.

    Without the permit, that driver would count as the host's own, and never be changed or unloaded.
    """
    is_missing = host.read_text(names.DRIVER_PERMIT_FILE) is None
    if (
        is_missing
        and host.read_text(names.DRIVER_READY_FILE) == revision
        and _get_installer_pid(host)
    ):
        write_permit(host, revision)


async def unload_modules(host: HostFilesystem) -> None:
    """Unload the modules, which stay loaded if an installer is killed or its driver is in use."""
    if loaded := [name for name in _MODULES if is_module_loaded(host, name)]:
        await commands.run_system_command(
            host, "rmmod", *loaded, timeout_seconds=_COMMAND_TIMEOUT_SECONDS
        )
    for name in host.list_directory("/dev", "nvidia*"):
        if host.stat(f"/dev/{name}", S_ISCHR):
            remove_file(host.resolve_entry(f"/dev/{name}"))


async def unload_community_drivers(host: HostFilesystem) -> None:
    """Unload nouveau and nova. Raises ProgramFailed if a display or a process uses one."""
    if loaded := [name for name in _COMMUNITY_MODULES if is_module_loaded(host, name)]:
        await commands.run_system_command(
            host, "rmmod", *loaded, timeout_seconds=_COMMAND_TIMEOUT_SECONDS
        )


async def clean_up_installer(host: HostFilesystem) -> None:
    """Unmount the driver root and delete the installer's files.

    The permit stays while a module is loaded, to show that the driver is not preinstalled.
    """
    while mount_count := _count_root_mounts(host):
        unmount = ("umount", "-R", "-l", names.DRIVER_ROOT)
        await commands.run_system_command(
            host, "nsenter", "-t", "1", "-m", *unmount, timeout_seconds=_COMMAND_TIMEOUT_SECONDS
        )
        if _count_root_mounts(host) >= mount_count:
            raise HostCommandError(f"{names.DRIVER_ROOT} stays mounted.")
    if (host.read_text(_FIRMWARE_PATH) or "").startswith(names.DRIVER_ROOT):
        with suppress(OSError):
            host.resolve_path(_FIRMWARE_PATH).write_text("\n")
    for path in _STATE_FILES:
        remove_file(host.resolve_entry(path))
    for path in _TEMP_DIRECTORIES:
        shutil.rmtree(host.resolve_entry(path), ignore_errors=True)
    if not read_installer_state(host).is_loaded:
        remove_file(host.resolve_entry(names.DRIVER_PERMIT_FILE))
    _remove_empty_directories(host)


def delete_permit(host: HostFilesystem) -> None:
    remove_file(host.resolve_entry(names.DRIVER_PERMIT_FILE))
    _remove_empty_directories(host)


def _remove_empty_directories(host: HostFilesystem) -> None:
    for path in _DIRECTORIES:
        with suppress(OSError):  # The directory is not empty.
            host.resolve_entry(path).rmdir()


def _count_root_mounts(host: HostFilesystem) -> int:
    with host.resolve_path("/proc/1/mountinfo").open(errors="replace") as table:
        return sum(line.split()[4] == names.DRIVER_ROOT for line in table)
