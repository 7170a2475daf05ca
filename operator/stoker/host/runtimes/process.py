"""The process that listens on a CRI socket. Its command line names the config that it reads."""

import posixpath
import re
import socket
import struct
from dataclasses import dataclass
from typing import Self

from stoker.host.filesystem import HostFilesystem

_CREDENTIALS = struct.Struct("3i")
_MAX_ANCESTORS = 3


@dataclass(frozen=True)
class RuntimeProcess:
    arguments: tuple[str, ...]
    program: str = ""
    working_directory: str = "/"
    ancestry_pids: tuple[int, ...] = ()
    """Its pid, followed by those of its ancestors, such as K3s."""
    units: tuple[str, ...] = ()
    """The systemd services that its cgroups are named after."""

    @classmethod
    def from_socket(cls, host: HostFilesystem, path: str) -> Self | None:
        try:
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(1)
                client.connect(str(host.resolve_path(path)))
                peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        except OSError:
            return None
        return cls.from_pid(host, _CREDENTIALS.unpack(peer)[0])

    @classmethod
    def from_pid(cls, host: HostFilesystem, pid: int) -> Self | None:
        try:
            program, directory = (
                str(host.resolve_entry(f"/proc/{pid}/{link}").readlink()).removesuffix(" (deleted)")
                for link in ("exe", "cwd")
            )
        except OSError:
            return None
        arguments = (host.read_text(f"/proc/{pid}/cmdline") or "").rstrip("\0").split("\0")
        units = re.findall(
            r"/([^/\n]+\.service)$", host.read_text(f"/proc/{pid}/cgroup") or "", re.M
        )
        return cls(
            tuple(arguments),
            program,
            directory,
            _read_ancestry(host, pid),
            tuple(dict.fromkeys(units)),
        )

    def get_option(self, *names: str) -> str | None:
        """Parse as Go does: one or two dashes, `=` or a space, and the last occurrence wins."""
        value = None
        for argument, next_argument in zip(self.arguments, (*self.arguments[1:], ""), strict=True):
            name, equals, inline_value = argument.lstrip("-").partition("=")
            if argument.startswith("-") and name in names:
                value = inline_value if equals else next_argument
        return value

    def get_path_option(self, *names: str, default: str) -> str:
        return posixpath.normpath(
            posixpath.join(self.working_directory, self.get_option(*names) or default)
        )


def _read_ancestry(host: HostFilesystem, pid: int) -> tuple[int, ...]:
    pids: list[int] = []
    while pid > 1 and len(pids) <= _MAX_ANCESTORS:
        pids.append(pid)
        parent = re.search(r"^PPid:\s*(\d+)", host.read_text(f"/proc/{pid}/status") or "", re.M)
        pid = int(parent[1]) if parent else 0
    return tuple(pids)
