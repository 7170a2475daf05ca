"""Processes that have a GPU open, and the operations that they block."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pynvml as nvml
import pytest

from tests.lab.sim.libraries import (
    create_context,
    cuda,
    get_handle,
    read_ecc_errors,
    read_recovery_action,
)
from tests.lab.sim.namespace_runner import enter_as_non_root, run_on_machine, run_process

IN_USE = "could not be reset:\n  GPU 00000000:64:00.0: In use by another client\n"
USAGE = "usage: cuda-check [--hold] [--allocate MIB] [--grow MIB] [--limits]\n"


def list_open_devices(pid):
    names = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            names.add(str(descriptor.readlink()))
    return {name.removeprefix("/dev/") for name in names if name.startswith("/dev/nvidia")}


@contextmanager
def start_gpu_job(cuda_check, index):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": str(index)}
    with subprocess.Popen([cuda_check, "--hold"], env=environment, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline().endswith(b": ok\n")
            yield job
        finally:
            job.terminate()


def run_smi(*arguments):
    return run_process("env", "-i", "/usr/bin/nvidia-smi", *arguments)


@run_on_machine("h100:2", enter=enter_as_non_root)
def test_libraries_keep_placeholder_devices_open(host):
    nvml.nvmlInit()
    assert list_open_devices("self") == {"nvidiactl", "nvidia0", "nvidia1"}
    nvml.nvmlShutdown()
    assert list_open_devices("self") == set()
    os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    cuda.cuInit(0)
    assert list_open_devices("self") == {"nvidiactl", "nvidia-uvm", f"nvidia{host.gpus[0].minor}"}


@run_on_machine("h100:2")
def test_job_keeps_gpu_open_until_killed(host, cuda_check):
    with start_gpu_job(cuda_check, 1) as job:
        assert f"nvidia{host.gpus[1].minor}" in list_open_devices(job.pid)
        assert [p.pid for p in nvml.nvmlDeviceGetComputeRunningProcesses(get_handle(1))] == [
            job.pid
        ]
    assert nvml.nvmlDeviceGetComputeRunningProcesses(get_handle(1)) == []
    assert run_process(cuda_check, "--held") == (2, USAGE)


@run_on_machine("h100:2")
def test_exclusive_mode_allows_one_process(host, cuda_check):
    with start_gpu_job(cuda_check, 1):
        assert run_process(cuda_check)[0] == 0
        host.set_fault("exclusive-mode")
        first, second = run_process(cuda_check)[1].splitlines()
        assert first.endswith("ok")
        assert second.endswith("CUDA_ERROR_DEVICE_UNAVAILABLE (46)")
    assert nvml.nvmlDeviceGetComputeMode(get_handle(1)) == nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
    assert run_process(cuda_check)[0] == 0
    assert create_context(1).value != create_context(1).value


@run_on_machine("h100:2")
def test_reset_clears_recoverable_faults_on_its_gpu_only(host):
    def read_health(device):
        return (
            read_recovery_action(device),
            read_ecc_errors(device),
            nvml.nvmlDeviceGetRemappedRows(device),
        )

    for fault in ("xid=48", "xid=145:fatal", "ecc-error", "row-remap-pending", "row-remap-failed"):
        host.set_fault(fault)
    expected = "GPU 00000000:64:00.0 was successfully reset.\nAll done.\n"
    assert run_smi("--gpu-reset", "-i", host.gpus[1].uuid) == (0, expected)
    assert read_health(get_handle(0)) == (1, 1, (0, 1, 1, 1))
    assert read_health(get_handle(1)) == (0, 0, (0, 0, 0, 1))


@run_on_machine("h100:2")
def test_reset_fails_while_gpu_is_open(host, cuda_check):
    host.set_fault("xid=48")
    with start_gpu_job(cuda_check, 1):
        status, output = run_smi("-r", "-i", "0000:64:00.0")
        assert (status, IN_USE in output) == (255, True)
        assert run_smi("-r", "-i", "0")[0] == 0
    assert [read_recovery_action(get_handle(index)) for index in (0, 1)] == [0, 1]
    assert IN_USE in run_smi("-r", "--id=1")[1]


@pytest.mark.parametrize(
    ("fault", "gpu", "status", "message"),
    [
        ("reset-fails", "0", 255, "GPU 00000000:00:1E.0: Unknown Error"),
        ("gpu-lost", "0", 15, "GPU is lost"),
        ("nonsense=nvmlDeviceGetPciInfo", "0", 6, "No devices were found"),
        ("xid=48", "1", 6, "No devices were found"),
        ("xid=48", "GPU-0", 6, "No devices were found"),
    ],
)
@run_on_machine("t4")
def test_failed_reset_reports_status_and_message(host, fault, gpu, status, message):
    host.set_fault(fault)
    code, output = run_smi("-r", "-i", gpu)
    assert (code, message in output) == (status, True)
