"""On a GB10, CUDA allocations reduce the system's available memory."""

import re
import signal
import subprocess
from pathlib import Path

import pynvml as nvml
import pytest

from stoker_lab.cluster.waiting import wait_until
from tests.lab.sim.libraries import allocate_memory, create_context, cuda, get_handle
from tests.lab.sim.namespace_runner import enter_as_non_root, run_on_machine, run_process

CONTEXT_MIB = 300


def read_kib(name, path="/proc/meminfo"):
    return int(re.search(rf"(?m)^{name}:\s+(\d+) kB$", Path(path).read_text())[1])


def wait_for_available(expected_kib):
    wait_until(
        lambda: read_kib("MemAvailable") == expected_kib, f"{expected_kib} kB to be available"
    )


@run_on_machine("gb10")
def test_job_memory_reduces_available_memory_until_job_is_killed(host, cuda_check):
    available, free = read_kib("MemAvailable"), read_kib("MemFree")
    command = [cuda_check, "--allocate", "10000", "--grow", "40000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            assert job.stdout.readline().endswith(": ok\n")
            for allocated_mib in (10000, 50000):
                assert job.stdout.readline() == f"holding {allocated_mib} MiB\n"
                (process,) = nvml.nvmlDeviceGetComputeRunningProcesses(get_handle())
                assert process.usedGpuMemory >> 20 == allocated_mib + CONTEXT_MIB
                wait_for_available(available - process.usedGpuMemory // 1024)
                assert read_kib("MemFree") == free - process.usedGpuMemory // 1024
                job.send_signal(signal.SIGUSR1)
            assert job.stdout.readline() == "holding 90000 MiB\n"
            wait_until(lambda: read_kib("MemFree") == 0, "MemFree to reach 0")
            assert read_kib("VmRSS", f"/proc/{job.pid}/status") < 20 * 1024
        finally:
            job.kill()
    wait_for_available(available)


@run_on_machine("gb10", enter=enter_as_non_root)
def test_host_memory_usage_can_be_overridden(host):
    available, total = read_kib("MemAvailable"), read_kib("MemTotal")
    host.set_readings(host_memory_mib=120_000)
    wait_for_available(total - 120_000 * 1024)
    context = create_context()
    allocate_memory(2**34)
    wait_for_available(0)
    cuda.cuCtxDestroy_v2(context)
    host.reset_readings()
    wait_for_available(available)


@run_on_machine("t4")
def test_oversized_allocation_fails(host, cuda_check):
    status, output = run_process(cuda_check, "--allocate", "16000")
    assert (status, "CUDA_ERROR_OUT_OF_MEMORY" in output) == (1, True)


@pytest.mark.parametrize("size", [[], ["0"], ["-1"], ["1G"], ["9" * 20]])
@run_on_machine("t4")
def test_invalid_size_prints_usage(host, cuda_check, size):
    status, output = run_process(cuda_check, "--grow", *size)
    assert (status, output.startswith("usage: ")) == (2, True)
