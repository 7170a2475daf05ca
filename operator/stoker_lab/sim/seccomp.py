"""Redirect selected ioctls to another process, which handles them in place of a driver."""

import ctypes
import errno
import fcntl
import os
import platform
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stoker_lab.errors import LabError
from stoker_lab.sim.mounts import libc

# The audit architecture, and the numbers of seccomp and ioctl.
_SYSTEM_CALLS = {"x86_64": (0xC000003E, 317, 16), "aarch64": (0xC00000B7, 277, 29)}
_SET_MODE_FILTER, _SPEC_ALLOW, _NEW_LISTENER = 1, 4, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _REQUEST_OFFSET = 0, 4, 24
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND, _IS_VALID, _CONTINUE = 0xC0502100, 0xC0182101, 0x40082102, 1
_NOTIFICATION, _RESPONSE = struct.Struct("=QI20xi4xI4xQ24x"), struct.Struct("=QqiI")


@dataclass(frozen=True)
class ProcessMemory:
    """The memory of a calling process. An unmapped address raises EFAULT."""

    descriptor: int

    def read(self, address: int, layout: str) -> tuple[Any, ...]:
        with suppress(OSError, OverflowError, struct.error):
            return struct.unpack(
                layout, os.pread(self.descriptor, struct.calcsize(layout), address)
            )
        raise OSError(errno.EFAULT, "cannot read the caller's memory")

    def write(self, address: int, data: bytes) -> None:
        with suppress(OSError, OverflowError):
            if os.pwrite(self.descriptor, data, address) == len(data):
                return
        raise OSError(errno.EFAULT, "cannot write the caller's memory")


@dataclass(frozen=True)
class IoctlCall:
    """An intercepted ioctl. Its caller is blocked until there is a response."""

    listener: int
    id: int
    thread: int
    descriptor: int
    request: int
    argument: int

    @property
    def file(self) -> Path:
        return Path(f"/proc/{self.thread}/fd/{self.descriptor}")

    @contextmanager
    def open_memory(self) -> Iterator[ProcessMemory]:
        with Path(f"/proc/{self.thread}/mem").open("r+b", buffering=0) as file:
            # If the caller has exited, its PID may have been reused.
            fcntl.ioctl(self.listener, _IS_VALID, struct.pack("=Q", self.id))
            yield ProcessMemory(file.fileno())

    def respond(self, error: int = 0) -> None:
        self._send_response(-error, 0)

    def pass_to_kernel(self) -> None:
        self._send_response(0, _CONTINUE)

    def _send_response(self, error: int, flags: int) -> None:
        with suppress(FileNotFoundError):  # A signal interrupted the call.
            fcntl.ioctl(self.listener, _SEND, _RESPONSE.pack(self.id, 0, error, flags))


def intercept_ioctls(requests: Sequence[int]) -> int:
    """Intercept `requests` in this thread and its future descendants.

    Return the listener descriptor.
    """
    architecture, seccomp, ioctl = _SYSTEM_CALLS[platform.machine()]
    count = len(requests)
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, count + 3, architecture),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_JUMP_IF_EQUAL, 0, count + 1, ioctl),
        (_LOAD, 0, 0, _REQUEST_OFFSET),
        *((_JUMP_IF_EQUAL, count - index, 0, request) for index, request in enumerate(requests)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    code = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", *instruction) for instruction in program)
    )
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    listener = int(libc.syscall(seccomp, _SET_MODE_FILTER, _SPEC_ALLOW | _NEW_LISTENER, header))
    if listener < 0:
        raise LabError(
            "Intel's GPUs are simulated with a seccomp listener, which this system refuses "
            f"({os.strerror(ctypes.get_errno())}). It takes Linux 5.5, and no other listener"
        )
    return listener


def receive_calls(listener: int) -> list[IoctlCall]:
    """Return the next call, or an empty list if it was interrupted."""
    with suppress(FileNotFoundError):
        notification = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
        return [IoctlCall(listener, *_NOTIFICATION.unpack(notification))]
    return []
