"""Runs on a lab node: closes the given processes' accepted connections on a plugin socket."""

import ctypes
import socket
import sys
from pathlib import Path

from stoker_lab import pidfd

PIDFD_GETFD = 438

closed_count = 0
for pid in map(int, sys.argv[1:]):
    process = pidfd.open_process(pid)
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        try:
            descriptor = ctypes.CDLL(None).syscall(PIDFD_GETFD, process, int(entry.name), 0)
            connection = socket.socket(fileno=descriptor)
            connection.getpeername()
        except OSError, ValueError:
            continue
        if "device-plugins/stoker-" in str(connection.getsockname()):
            connection.shutdown(socket.SHUT_RDWR)
            closed_count += 1
print(closed_count)
