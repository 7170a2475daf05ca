"""The measurement code of the benchmarks, on local processes and synthetic series."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks.idle import ResourceSampler
from benchmarks.soak import GROWTH_LIMIT_MIB, Sample, has_grown
from tests.support.waiting import wait_until

CHILD_MIB = 64
CHILD = f"data = b'x' * ({CHILD_MIB} << 20); input()"
# Starts the child from a thread, as asyncio.to_thread would, after one line of input.
PARENT = f"""
import os, subprocess, sys, threading
print(flush=True)
os.read(0, 1)
thread = threading.Thread(target=subprocess.run, args=([sys.executable, "-c", {CHILD!r}],))
thread.start()
thread.join()
print(flush=True)
os.read(0, 1)
"""
ROUND_COUNT = 80


def test_peak_memory_includes_a_child_that_starts_and_exits_between_samples():
    command = [sys.executable, "-c", PARENT]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        local_machine = SimpleNamespace(
            lab=SimpleNamespace(exec_command=lambda _, *command: list(command)),
            wait_for_stoker_pod=lambda *_: None,
            list_pids=lambda _: [parent.pid],
        )
        with ResourceSampler(local_machine, "agent", "local") as sampler:
            baseline_mib = sampler.measure_memory_mib()

            parent.stdin.write(b"\n")
            wait_until(lambda: sampler.peak_mib > CHILD_MIB)
            parent.stdin.write(b"\n")
            parent.stdout.readline()

            assert sampler.measure_memory_mib() == pytest.approx(baseline_mib, abs=CHILD_MIB / 4)
            assert sampler.peak_mib > CHILD_MIB
            assert sampler.resident_peak_mib < CHILD_MIB < sampler.worker_peak_mib
            assert sampler.peak_process_count == 2


@pytest.mark.parametrize(
    ("get_added_mib", "expected"),
    [
        pytest.param(lambda index: 0.3 * (index % 2), False, id="noise"),
        pytest.param(lambda index: 1.8 * (index >= 45) + index / 100, False, id="step and drift"),
        pytest.param(lambda index: 3.6 * (index >= 45), False, id="one step"),
        pytest.param(lambda index: 3.6 * (index >= 45) + 9 * (index == 25), False, id="and spike"),
        pytest.param(lambda index: index * GROWTH_LIMIT_MIB / 39, True, id="leak at the limit"),
        pytest.param(lambda index: index // 20, True, id="leak in steps"),
        pytest.param(lambda index: 1.8 * (index >= 45) + index / 18, True, id="step and leak"),
    ],
)
def test_soak_fails_on_a_leak_but_not_on_a_one_time_step(get_added_mib, expected):
    series = [Sample(64 + get_added_mib(index), 78, 3) for index in range(ROUND_COUNT)]

    assert has_grown("agent", series) is expected
