"""The processes that have a GPU open. This reads only /proc, so it works without NVML."""

import os
import re
import signal
from collections.abc import Callable, Collection
from contextlib import suppress

from stoker.api import names
from stoker.core.hardware import GPUProcess
from stoker.host.filesystem import HostFilesystem

_POD_UID_PATTERN = "([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})"
# With cgroupsPerQOS off there is no cgroup for a pod, but the kubelet still gives it a hosts file.
_POD_UID_PATTERN_BY_FILE = {
    "cgroup": f"pod{_POD_UID_PATTERN}",
    "mountinfo": f"/{_POD_UID_PATTERN}/etc-hosts /etc/hosts ",
}
_INSTALLER_MOUNTS = (names.DRIVER_RUN, "/host-etc/os-release")
_PENDING_SIGNALS_INDEX = 28  # The index in /proc/PID/stat, counted from the state.


def list_device_processes(host: HostFilesystem, device_node: str) -> list[GPUProcess]:
    """Return the processes that have `device_node` open. Only root sees those of other users."""
    return _find_processes(host, device_node.__eq__)


def list_processes_of_devices(
    host: HostFilesystem, device_nodes: Collection[str | None]
) -> list[GPUProcess]:
    """Return the processes that have any of `device_nodes` open, also under the driver root."""
    return _find_processes(host, lambda path: path.removeprefix(names.DRIVER_ROOT) in device_nodes)


def list_driver_processes(host: HostFilesystem) -> list[GPUProcess]:
    """Return the processes with any /dev/nvidia* open. Each prevents unloading the driver."""
    return _find_processes(
        host, lambda path: path.removeprefix(names.DRIVER_ROOT).startswith("/dev/nvidia")
    )


def list_unload_blockers(host: HostFilesystem) -> list[GPUProcess]:
    """Return the driver's processes that neither this process nor the installer would stop."""
    return list(filter(is_external, list_driver_processes(host)))


def is_external(process: GPUProcess) -> bool:
    return process.parent != os.getpid() and not process.installer


def list_other_processes(host: HostFilesystem, device_node: str) -> list[GPUProcess]:
    """Return the processes that have `device_node` open, except this process's workers."""
    return [
        process
        for process in list_device_processes(host, device_node)
        if process.parent != os.getpid()
    ]


def _find_processes(host: HostFilesystem, matches_path: Callable[[str], bool]) -> list[GPUProcess]:
    gpu_processes, process_table = [], host.get_process_table()
    for pid in process_table.list_pids():
        with suppress(OSError):  # The process has exited, or access is denied.
            files = process_table.list_open_files(pid)
            if any(map(matches_path, files)):
                gpu_processes.append(
                    _read_process(host, pid, is_computing="/dev/nvidia-uvm" in files)
                )
    return gpu_processes


def _read_process(host: HostFilesystem, pid: int, *, is_computing: bool) -> GPUProcess:
    """Do not read cmdline: it can contain secrets, and the read takes the process's mmap lock."""
    texts = {
        name: host.get_process_table().read_text(pid, name)
        for name in ("stat", *_POD_UID_PATTERN_BY_FILE)
    }
    name, _, rest = texts["stat"].rpartition(")")
    fields = rest.split()
    matches = (
        re.search(pattern, texts[file]) for file, pattern in _POD_UID_PATTERN_BY_FILE.items()
    )
    uid = next((match[1].replace("_", "-") for match in matches if match), None)
    return GPUProcess(
        pid=pid,
        command=re.sub(r"[^ -~]", "?", name.partition("(")[2]),
        pod_uid=uid,
        computing=is_computing,
        parent=int(fields[1]),
        pod_name=_find_pod_name(host, uid) if uid else None,
        installer=all(f" {path} " in texts["mountinfo"] for path in _INSTALLER_MOUNTS),
        unkillable=fields[0] == "D"
        and bool(int(fields[_PENDING_SIGNALS_INDEX]) >> (signal.SIGKILL - 1) & 1),
    )


def _find_pod_name(host: HostFilesystem, uid: str) -> str | None:
    """The kubelet names each pod's log directory NAMESPACE_NAME_UID."""
    log_directories = [
        name for name in host.list_directory("/var/log/pods") if name.endswith(f"_{uid}")
    ]
    return "/".join(log_directories[0].split("_")[:2]) if log_directories else None
