"""The CUDA driver API, through ctypes and through an ordinary program."""

import ctypes
import os
import re
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

import pytest

from tests.lab.sim.libraries import (
    allocate_memory,
    call_with_output,
    create_context,
    cuda,
    get_cuda_status,
    load_module,
    render_kernel,
)
from tests.lab.sim.namespace_runner import run_on_machine, run_process

INTEGRATED = 18


@pytest.mark.parametrize("machine", ["gb10", "b200", "h100:8", "a100", "t4", "rtx5090", "m4000"])
@run_on_machine(lambda arguments: arguments["machine"])
def test_cuda_check_passes_on_every_gpu(host, cuda_check, machine):
    assert run_process(cuda_check) == (
        0,
        "".join(f"{gpu.uuid} {gpu.name}: ok\n" for gpu in host.gpus),
    )


@run_on_machine("cpu")
def test_cuda_check_fails_to_load_libcuda_on_cpu_machine(host, cuda_check):
    status, output = run_process(cuda_check)
    assert status != 0
    assert "libcuda.so.1: cannot open" in output


@run_on_machine(lambda arguments: arguments["shared_data"] / "machines/a100-sxm4-v12.xml")
def test_cuinit_finds_no_device_in_mig_mode_without_instances(host, shared_data):
    assert get_cuda_status(cuda.cuInit, 0) == "NO_DEVICE"


@run_on_machine("gb10")
def test_gb10_reports_system_memory_as_device_memory(host):
    cuda.cuInit(0)
    total_kib = int(re.match(r"MemTotal: +(\d+) kB", Path("/proc/meminfo").read_text())[1])
    assert call_with_output(cuda.cuDeviceGetAttribute, c_int, INTEGRATED, 0) == 1
    assert (
        call_with_output(cuda.cuDeviceTotalMem_v2, c_size_t, 0)
        == total_kib * 1024
        == 128_501_256_192
    )


@run_on_machine("h100:2")
def test_discrete_gpu_memory_excludes_driver_reserve(host):
    create_context(1)
    bus_id = ctypes.create_string_buffer(32)
    cuda.cuDeviceGetPCIBusId(bus_id, len(bus_id), 1)
    assert bus_id.value == b"0000:64:00.0"
    assert call_with_output(cuda.cuDeviceGetAttribute, c_int, INTEGRATED, 1) == 0
    assert call_with_output(cuda.cuDeviceTotalMem_v2, c_size_t, 1) == (81559 - 480) * 2**20
    free = call_with_output(cuda.cuMemGetInfo_v2, c_size_t, None)
    assert get_cuda_status(allocate_memory, free + 1) == "OUT_OF_MEMORY"
    block = allocate_memory(2**20)
    assert call_with_output(cuda.cuMemGetInfo_v2, c_size_t, None) == free - 2**20
    too_large = c_size_t(2**20 + 1)
    assert (
        get_cuda_status(cuda.cuMemcpyHtoD_v2, block, bytes(too_large.value), too_large)
        == "INVALID_VALUE"
    )


@run_on_machine("h100:4")
def test_cuda_visible_devices_selects_and_orders_gpus(host, cuda_check):
    uuids = [gpu.uuid for gpu in host.gpus]
    for setting, expected in {
        "2,0": [2, 0],
        f"{uuids[3]},{uuids[1][:12]}": [3, 1],
        "1,7,2": [1],
        "0,-1,1": [0],
        "": [],
        "GPU-none": [],
        "1,1": [],
    }.items():
        status, output = run_process(cuda_check, CUDA_VISIBLE_DEVICES=setting)
        assert re.findall(r"GPU-\S+", output) == [uuids[index] for index in expected]
        assert status == (0 if expected else 1)


@run_on_machine("t4")
def test_calls_fail_without_init_or_current_context(host):
    assert get_cuda_status(cuda.cuDeviceGetCount, byref(c_int())) == "NOT_INITIALIZED"
    cuda.cuInit(0)
    assert get_cuda_status(cuda.cuDeviceGet, byref(c_int()), 1) == "INVALID_DEVICE"
    primary = c_void_p(call_with_output(cuda.cuDevicePrimaryCtxRetain, c_void_p, 0))
    assert get_cuda_status(allocate_memory, 4) == "INVALID_CONTEXT"
    cuda.cuCtxSetCurrent(primary)
    assert get_cuda_status(allocate_memory, 4) == "SUCCESS"
    cuda.cuDevicePrimaryCtxRelease_v2(0)
    assert get_cuda_status(allocate_memory, 4) == "CONTEXT_IS_DESTROYED"


@run_on_machine("t4")
def test_cuinit_fails_in_forked_child(host):
    cuda.cuInit(0)
    if not (child := os.fork()):
        os._exit(cuda.library.cuInit(0))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


@run_on_machine("t4")
def test_kernel_lookup_and_launch_fail_for_unknown_name_or_unloaded_module(host):
    create_context()
    module, function = load_module(render_kernel("")), c_void_p()
    assert (
        get_cuda_status(cuda.cuModuleGetFunction, byref(function), module, b"other") == "NOT_FOUND"
    )
    cuda.cuModuleGetFunction(byref(function), module, b"test")
    launch = (cuda.cuLaunchKernel, function, 1, 1, 1)
    assert get_cuda_status(*launch, 1025, 1, 1, 0, None, byref(c_void_p()), None) == "INVALID_VALUE"
    cuda.cuModuleUnload(module)
    assert get_cuda_status(*launch, 1, 1, 1, 0, None, None, None) == "INVALID_HANDLE"
