"""MPS: the control daemon, its server, and CUDA as their client."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pynvml as nvml
import pytest

from stoker_lab.cluster.waiting import wait_until
from stoker_lab.sim.node import TRIPLET
from tests.lab.sim.libraries import (
    allocate_memory,
    create_context,
    cuda,
    get_cuda_status,
    get_handle,
)
from tests.lab.sim.namespace_runner import NOBODY, enter_as_non_root, run_on_machine, run_process
from tests.lab.sim.partitions import PROFILE_1G, PROFILE_3G, create_mig_layout

CONTROL, SERVER = "nvidia-cuda-mps-control", "nvidia-cuda-mps-server"
NO_DAEMON = (1, "Cannot find MPS control daemon process\n")
NO_CONNECTION = (1, "cuInit failed: CUDA_ERROR_MPS_CONNECTION_FAILED (805)\n")


def send_commands(*commands):
    result = subprocess.run(
        [CONTROL], input="\n".join(commands), capture_output=True, text=True, check=False
    )
    return result.returncode, result.stdout + result.stderr


@contextmanager
def start_process(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def create_pipe_directory():
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        os.environ.update(CUDA_MPS_PIPE_DIRECTORY=directory, CUDA_MPS_LOG_DIRECTORY=directory)
        yield Path(directory)


@contextmanager
def start_daemon(*flags, **environment):
    with (
        create_pipe_directory(),
        start_process(CONTROL, "-f", *flags, env=os.environ | environment) as process,
    ):
        assert "Starting control daemon" in process.stdout.readline()
        yield process


def read_limits(*command, **environment):
    status, output = run_process(*command, "--limits", **environment)
    assert status == 0, output
    return re.findall(r"limits: (.*)", output)


def get_memory_by_process():
    processes = nvml.nvmlDeviceGetComputeRunningProcesses(get_handle())
    return {process.pid: process.usedGpuMemory >> 20 for process in processes}


@run_on_machine("t4", enter=enter_as_non_root)
def test_mps_needs_root_only_for_multiuser_server(host):
    with start_daemon(CUDA_MPS_PINNED_DEVICE_MEM_LIMIT="0=1G"):
        create_context()
        assert get_cuda_status(allocate_memory, 2**30) == "OUT_OF_MEMORY"
        assert run_process(CONTROL, "-f", "-M") == (
            1,
            "Only root can start a server for all users\n",
        )


@run_on_machine("gb10")
def test_clients_share_exclusive_gpu_and_non_clients_are_rejected(host, cuda_check):
    host.set_fault("exclusive-mode")
    with start_daemon() as control:
        assert send_commands("get_server_list") == (0, "")
        with start_process(cuda_check, "--allocate", "1000") as job:
            assert job.stdout.readline().endswith(": ok\n")
            assert job.stdout.readline() == "holding 1000 MiB\n"
            assert run_process(cuda_check)[0] == 0
            server = int(send_commands("get_server_list")[1])
            assert get_memory_by_process() == {server: 300, job.pid: 1300}
        assert run_process(cuda_check, CUDA_MPS_PIPE_DIRECTORY="")[1].endswith("(46)\n")
        control.terminate()
        assert (control.wait(), get_memory_by_process(), send_commands()) == (0, {}, NO_DAEMON)
        assert run_process(cuda_check)[0] == 0


@run_on_machine("gb10")
def test_server_keeps_initial_limits_and_clients_can_only_lower_them(host, cuda_check):
    with start_daemon():
        assert send_commands(
            "get_default_active_thread_percentage",
            "set_default_active_thread_percentage 25",
            f"set_default_device_pinned_mem_limit {host.gpus[0].uuid} 2G",
            "get_default_device_pinned_mem_limit 0",
        ) == (0, "100.0\n25.0\n2048M\n")
        assert read_limits(cuda_check) == ["12 SMs, 1748 MiB"]
        send_commands(
            "set_default_active_thread_percentage 50", "set_default_device_pinned_mem_limit 0 9G"
        )
        for percent, size, expected in (
            ("90", "8G", "12 SMs, 1748"),
            ("15", "500MB", "6 SMs, 200"),
        ):
            assert read_limits(
                cuda_check,
                CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=percent,
                CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=f"1=1M,0={size}",
            ) == [f"{expected} MiB"]
        create_context()
        allocate_memory(1748 << 20)
        assert get_cuda_status(allocate_memory, 1) == "OUT_OF_MEMORY"
    assert get_cuda_status(cuda.cuCtxSynchronize) == "MPS_RPC_FAILURE"
    assert read_limits(cuda_check, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE="10")[0].startswith("48 SMs")


@run_on_machine("a100:3")
def test_clients_get_daemon_devices_including_mig_devices(host, cuda_check):
    create_mig_layout(host, (PROFILE_3G, 2), (PROFILE_1G, 0))
    (instance,) = re.findall(r"3g\.20gb .*UUID: (.*)\)", run_process("nvidia-smi", "-L")[1])
    with start_daemon(CUDA_VISIBLE_DEVICES=f"{host.gpus[2].uuid},{instance}"):
        assert send_commands(
            "set_default_active_thread_percentage 50",
            "set_default_device_pinned_mem_limit 0 1300M",
            f"set_default_device_pinned_mem_limit {instance} 2300M",
        ) == (0, "50.0\n")
        assert read_limits(cuda_check) == ["54 SMs, 1000 MiB", "20 SMs, 2000 MiB"]
        assert read_limits(cuda_check, CUDA_VISIBLE_DEVICES="1") == ["20 SMs, 2000 MiB"]
        assert run_process(cuda_check, CUDA_VISIBLE_DEVICES=host.gpus[1].uuid)[1].endswith(
            "(100)\n"
        )


@run_on_machine("t4")
def test_pipe_directory_allows_one_daemon_and_recovers_after_kill(host, cuda_check):
    host.set_fault("exclusive-mode")
    with start_daemon() as killed:
        assert run_process(CONTROL, "-d") == (1, "An instance of this daemon is already running\n")
        assert run_process(cuda_check)[0] == 0
        killed.kill()
        killed.wait()
        wait_until(lambda: run_process(cuda_check)[0] == 0, "the server to leave the GPU")
        assert send_commands("get_server_list") == NO_DAEMON
        assert run_process(CONTROL, "-d") == (0, "")
        try:
            assert run_process(cuda_check)[0] == 0
            os.kill(int(send_commands("get_server_list")[1]), signal.SIGTERM)
            wait_until(lambda: send_commands("get_server_list") == (0, ""), "the server to end")
            assert run_process(cuda_check)[0] == 0
        finally:
            assert send_commands("quit") == (0, "")
        assert (send_commands(), get_memory_by_process()) == (NO_DAEMON, {})
        assert "Cmd:quit" in Path(os.environ["CUDA_MPS_LOG_DIRECTORY"], "control.log").read_text()


@run_on_machine("t4")
def test_invalid_commands_are_rejected_and_server_fails_on_busy_gpu(host, cuda_check):
    host.set_fault("exclusive-mode")
    with start_daemon():
        for command in (
            "x" * 1000,
            "quit now",
            "set_default_active_thread_percentage 101",
            "set_default_device_pinned_mem_limit 1 1G",
            "set_default_device_pinned_mem_limit 0 1024",
        ):
            assert send_commands(command)[1].startswith("Invalid ")
        assert send_commands("get_default_device_pinned_mem_limit 0") == (0, "0M\n")
        without_mps = os.environ | {"CUDA_MPS_PIPE_DIRECTORY": ""}
        with start_process(cuda_check, "--hold", env=without_mps) as job:
            assert job.stdout.readline().endswith(": ok\n")
            assert run_process(cuda_check) == NO_CONNECTION
        assert run_process(cuda_check)[0] == 0


@pytest.mark.lab
@run_on_machine("t4")
def test_container_needs_pipe_directory_and_server_shared_memory(host, cuda_check):
    links, inside = host.directory / "links", host.directory / "inside"
    links.mkdir()
    inside.mkdir()
    for path in (f"/usr/bin/{CONTROL}", f"/usr/bin/{SERVER}", f"/usr/lib/{TRIPLET}/libcuda.so.1"):
        (links / Path(path).name).symlink_to(path)

    def build_container_command(preparation):
        script = (
            f"mount --bind -o ro $CUDA_MPS_PIPE_DIRECTORY {inside} && {preparation} && "
            f'CUDA_MPS_PIPE_DIRECTORY={inside} exec {cuda_check} "$@"'
        )
        return "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"

    with start_daemon(PATH=str(links), LD_LIBRARY_PATH=str(links)):
        send_commands(
            "set_default_active_thread_percentage 50", "set_default_device_pinned_mem_limit 0 1G"
        )
        assert read_limits(*build_container_command("true")) == ["20 SMs, 724 MiB"]
        assert (
            run_process(*build_container_command("mount -t tmpfs tmpfs /dev/shm")) == NO_CONNECTION
        )


@pytest.mark.lab
@pytest.mark.parametrize("flags", [[], ["-M"]])
@run_on_machine("t4")
def test_second_user_waits_unless_server_is_multiuser(host, cuda_check, flags):
    with start_daemon(*flags) as control:
        program = shutil.copy(cuda_check, os.environ["CUDA_MPS_PIPE_DIRECTORY"])
        with start_process(program, "--hold") as first:
            assert first.stdout.readline().endswith(": ok\n")
            server = send_commands("get_server_list")
            with start_process(program, user=NOBODY) as second:
                next(line for line in control.stdout if f"from user {NOBODY}" in line)
                assert send_commands("get_server_list") == server
                if not flags:
                    assert second.poll() is None
                    first.terminate()
                assert second.wait() == 0
        assert (send_commands("get_server_list") == server) == bool(flags)
