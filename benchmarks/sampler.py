"""Measures the process trees under the PIDs in argv. It runs on the node, as `python3 -c`.

It writes one line of JSON for each line on stdin, and exits at the end of stdin. The request
`sample` forces a measurement first. Reading smaps_rollup takes milliseconds and would disturb the
other measurements, so it is read at the polling rate only while a process is new. A process that
is younger than NEW_PROCESS_SECONDS counts as a short-lived worker, and any other as resident.
"""

import json
import math
import os
import re
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

POLL_SECONDS = 0.01
IDLE_SAMPLE_SECONDS = 1
NEW_PROCESS_SECONDS = 10


def read_proc_file(path: str) -> str:
    """Return "" if the process has exited."""
    try:
        return Path("/proc", path).read_text()
    except FileNotFoundError, ProcessLookupError:
        return ""


def list_process_trees(root_pids: list[str]) -> set[str]:
    pids, pending = set(), list(root_pids)
    while pending:
        pid = pending.pop()
        with suppress(FileNotFoundError, ProcessLookupError):
            for thread in Path("/proc", pid, "task").iterdir():
                pending += read_proc_file(f"{pid}/task/{thread.name}/children").split()
            pids.add(pid)
    return pids


def measure_pss_mib(pids: set[str]) -> float:
    text = "".join(read_proc_file(f"{pid}/smaps_rollup") for pid in pids)
    return sum(map(int, re.findall(r"^Pss: +(\d+) kB", text, re.MULTILINE))) / 1024


def measure_cpu_seconds(pids: set[str]) -> float:
    """Sum utime, stime, cutime and cstime, so that children that have exited are included."""
    rows = (read_proc_file(f"{pid}/stat").rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for row in rows for ticks in row[11:15]) / os.sysconf("SC_CLK_TCK")


def main(root_pids: list[str]) -> None:
    start_times = dict.fromkeys(list_process_trees(root_pids), -math.inf)
    mib = peak_mib = next_sample_time = 0.0
    resident_peak_mib = worker_peak_mib = 0.0
    peak_process_count = 0
    while True:
        readable, _, _ = select.select([sys.stdin], [], [], POLL_SECONDS)
        request = sys.stdin.readline() if readable else None
        if request == "":
            return
        pids, now = list_process_trees(root_pids), time.monotonic()
        start_times = {pid: start_times.get(pid, now) for pid in pids}
        new_pids = {pid for pid in pids if now - start_times[pid] < NEW_PROCESS_SECONDS}
        if request == "sample\n" or new_pids or now >= next_sample_time:
            resident_mib, worker_mib = measure_pss_mib(pids - new_pids), measure_pss_mib(new_pids)
            mib, next_sample_time = resident_mib + worker_mib, now + IDLE_SAMPLE_SECONDS
            resident_peak_mib = max(resident_peak_mib, resident_mib)
            worker_peak_mib = max(worker_peak_mib, worker_mib)
            peak_mib, peak_process_count = max(peak_mib, mib), max(peak_process_count, len(pids))
        if request:
            response = {
                "mib": mib,
                "peak_mib": peak_mib,
                "resident_peak_mib": resident_peak_mib,
                "worker_peak_mib": worker_peak_mib,
                "peak_process_count": peak_process_count,
                "cpu_seconds": measure_cpu_seconds(pids),
            }
            print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
