"""Readers for the last lines of the host's kubelet, kernel and driver installer logs."""

import asyncio
import os
from collections.abc import Callable
from contextlib import closing

from stoker.cli.bundle.limits import MAX_LOG_BYTES, MAX_LOG_LINES, truncate_log
from stoker.gpu.kernel_log import KernelLog
from stoker.host import commands
from stoker.host.filesystem import HostFilesystem

_INSTALLER_LOG = "/var/log/nvidia-installer.log"
# RKE2 logs to the journal, but its kubelet is a subprocess that logs to a file.
_RKE2_LOG = "/var/lib/rancher/rke2/agent/logs/kubelet.log"
_KUBELET_UNITS = (
    *("kubelet", "k3s", "k3s-agent", "k0sworker", "k0scontroller"),
    "snap.microk8s.daemon-kubelite",
)
_KUBELET_LOGS = ("/var/log/kubelet.log", "/var/log/k3s.log", "/var/log/k3s-agent.log")
_JOURNALCTL = ("/usr/bin/journalctl", "/bin/journalctl", "/run/current-system/sw/bin/journalctl")
_JOURNAL_TIMEOUT_SECONDS = 15
_DRIVER_KEYWORDS = ("NVRM", "nvidia", "nouveau")


class LogNotFoundError(Exception):
    """A log does not exist. The message lists the locations that were searched."""


def read_installer_log(host: HostFilesystem) -> bytes:
    if log := _read_file_tail(host, _INSTALLER_LOG):
        return log
    raise LogNotFoundError(f"there is no {_INSTALLER_LOG}, as with a driver from a package")


def read_kubelet_log(host: HostFilesystem) -> bytes:
    journal_error = "The journal has nothing."
    try:
        if log := _read_file_tail(host, _RKE2_LOG) or _read_journal(host):
            return log
    except commands.HostCommandError as error:
        journal_error = str(error)
    for path in _KUBELET_LOGS:
        if log := _read_file_tail(host, path):
            return log
    raise LogNotFoundError(
        f"there is none in {', '.join((*_KUBELET_LOGS, _RKE2_LOG))}. {journal_error}"
    )


def read_kernel_log(host: HostFilesystem) -> bytes:
    """Return the GPU driver's kernel messages in dmesg format."""
    with closing(KernelLog(host, None)) as kernel_log:
        lines = [
            f"[{microseconds / 1e6:12.6f}] {message}\n"
            for _, microseconds, message in kernel_log.iter_records()
            if any(keyword in message for keyword in _DRIVER_KEYWORDS)
        ]
        if not kernel_log.is_readable:
            raise LogNotFoundError("/dev/kmsg cannot be read")
    return truncate_log("".join(lines).encode())


LOG_READERS: dict[str, Callable[[HostFilesystem], bytes]] = {
    "kubelet": read_kubelet_log,
    "kernel": read_kernel_log,
    "nvidia-installer": read_installer_log,
}


def _read_file_tail(host: HostFilesystem, path: str) -> bytes:
    if not host.find_file(path):
        return b""
    with host.resolve_path(path).open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - MAX_LOG_BYTES - 1))
        return truncate_log(stream.read(MAX_LOG_BYTES + 1))


def _read_journal(host: HostFilesystem) -> bytes:
    program = next(filter(host.find_file, _JOURNALCTL), None)
    if program is None:
        return b""
    options = ["--quiet", "--no-pager", "--output=short-iso-precise", f"--lines={MAX_LOG_LINES}"]
    options += [f"--unit={unit}" for unit in _KUBELET_UNITS]
    return truncate_log(
        asyncio.run(
            commands.run_command(host, program, *options, timeout_seconds=_JOURNAL_TIMEOUT_SECONDS)
        )
    )
