"""Runs on a lab node: makes cuda-check allocate, and prints the seconds until its container exits.

Arguments: a timeout in seconds, then the container's pids. Prints `inf` after the timeout.
"""

import math
import os
import signal
import sys
import time
from pathlib import Path


def read_stat(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return ""


def is_running(pid):
    return read_stat(pid).rpartition(") ")[2][:1] not in ("", "Z", "X")


timeout_seconds, *pids = map(int, sys.argv[1:])
(cuda_pid,) = (pid for pid in pids if "(cuda-check)" in read_stat(pid))
started_at = time.monotonic()
os.kill(cuda_pid, signal.SIGUSR1)
while any(map(is_running, pids)) and time.monotonic() - started_at < timeout_seconds:
    time.sleep(0.005)
print(math.inf if any(map(is_running, pids)) else time.monotonic() - started_at)
