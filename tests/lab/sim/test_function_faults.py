"""Faults of a single NVML function."""

import ctypes
import os
import re
import signal
import sys
from ctypes import byref, c_uint, c_void_p

import pynvml as nvml
import pytest

from stoker_lab.sim import SimulatedHost, build, load_machine
from stoker_lab.sim.enter import enter_machine
from stoker_lab.sim.library_functions import get_function_family, is_per_gpu_function
from tests.lab.sim.libraries import (
    assert_hangs_until_cleared,
    build_gpm_query,
    get_handle,
    get_nvml_status,
    register_xid_events,
)
from tests.lab.sim.namespace_runner import run_on_machine, run_process
from tests.lab.sim.partitions import MIG_FUNCTIONS

FUNCTIONS = sorted(
    name
    for name in build.list_exported_functions() - MIG_FUNCTIONS  # test_mig.py covers those.
    if name.startswith("nvml") and name != "nvmlErrorString"
)
FAMILIES = sorted(set(map(get_function_family, FUNCTIONS)))
WITHOUT_OUTPUT = {
    "nvmlInit",
    "nvmlShutdown",
    "nvmlEventSetFree",
    "nvmlDeviceRegisterEvents",
    "nvmlGpmSampleFree",
    "nvmlGpmSampleGet",
}
STRUCT_VERSIONS = {
    "nvmlDeviceGetMemoryInfo_v2": nvml.nvmlMemory_v2,
    "nvmlDeviceGetPciInfoExt": nvml.nvmlPciInfoExt_v1,
    "nvmlDeviceGetAddressingMode": nvml.nvmlDeviceAddressingMode_v1,
    "nvmlDeviceGetTemperatureV": nvml.nvmlTemperature_v1,
    "nvmlDeviceGetGpuFabricInfoV": nvml.nvmlGpuFabricInfo_v3,
    "nvmlGpmQueryDeviceSupport": nvml.NVML_GPM_SUPPORT_VERSION,
}
BUFFER_SIZE = 256


class NvmlCaller:
    """Calls any function of the library with valid arguments, for one GPU."""

    def __init__(self, gpu):
        self.gpu, self.device = gpu, get_handle(gpu.index)
        self.library = ctypes.CDLL("libnvidia-ml.so.1")
        self.events = register_xid_events()
        self.spare_sets = [register_xid_events() for _ in range(4 * len(FAMILIES))]
        self.spare_samples = [nvml.nvmlGpmSampleAlloc() for _ in self.spare_sets]
        self.sample = nvml.nvmlGpmSampleGet(self.device, nvml.nvmlGpmSampleAlloc())
        for _ in self.spare_sets:
            nvml.nvmlInit()  # For nvmlShutdown to undo.

    def __call__(self, function):
        """Return the return code, and the start of the first output."""
        out, extra = (
            (c_uint * BUFFER_SIZE)(STRUCT_VERSIONS.get(function, 0)),
            (c_uint * BUFFER_SIZE)(),
        )
        gpu, device = self.gpu, self.device
        if function == "nvmlEventSetFree":
            return self.library.nvmlEventSetFree(self.spare_sets.pop()), b""
        if function == "nvmlGpmSampleFree":
            return self.library.nvmlGpmSampleFree(self.spare_samples.pop()), b""
        if function == "nvmlGpmMetricsGet":
            query = build_gpm_query(self.sample, self.sample, [nvml.NVML_GPM_METRIC_SM_UTIL])
            return self.library.nvmlGpmMetricsGet(byref(query)), bytes(query.metrics[0])
        by_name = {"nvmlDeviceGetFanSpeed_v2": (device, 0, out)}
        by_family = {
            "nvmlInit": (0,),
            "nvmlDeviceGetHandleByIndex": (gpu.index, out),
            "nvmlDeviceGetHandleByUUID": (gpu.uuid.encode(), out),
            "nvmlDeviceGetHandleByPciBusId": (gpu.pci_address.encode(), out),
            "nvmlDeviceGetName": (device, out, BUFFER_SIZE),
            "nvmlDeviceGetUUID": (device, out, BUFFER_SIZE),
            "nvmlDeviceGetVbiosVersion": (device, out, BUFFER_SIZE),
            "nvmlDeviceGetSerial": (device, out, BUFFER_SIZE),
            "nvmlDeviceGetInforomImageVersion": (device, out, BUFFER_SIZE),
            "nvmlDeviceGetInforomVersion": (device, 0, out, BUFFER_SIZE),
            "nvmlDeviceGetTemperatureThreshold": (device, 0, out),
            "nvmlDeviceGetProcessUtilization": (device, out, byref(c_uint(1)), ctypes.c_uint64()),
            "nvmlGpmSampleGet": (device, self.sample),
            "nvmlDeviceGetClockInfo": (device, 0, out),
            "nvmlDeviceGetMaxClockInfo": (device, 0, out),
            "nvmlDeviceGetNvLinkState": (device, 0, out),
            "nvmlDeviceGetTotalEccErrors": (device, 1, 0, out),
            "nvmlDeviceGetFieldValues": (device, 1, out),
            "nvmlDeviceRegisterEvents": (device, ctypes.c_uint64(8), self.events),
            "nvmlEventSetWait": (self.events, out, 0),
        }
        by_name["nvmlDeviceGetTemperature"] = (device, 0, out)
        default_arguments = (
            (device, out, extra, extra, extra)
            if is_per_gpu_function(function)
            else (out, BUFFER_SIZE)
        )
        arguments = by_name.get(function) or by_family.get(
            get_function_family(function), default_arguments
        )
        return getattr(self.library, function)(*arguments), bytes(out)[:12]

    def call_all(self):
        return {function: self(function)[0] for function in FUNCTIONS}


@pytest.mark.parametrize(("kind", "code"), [("denied", 4), ("error", 999)])
@run_on_machine("h100:2")
def test_fault_affects_all_versions_of_its_function_only(host, kind, code):
    faulty, unaffected = NvmlCaller(host.gpus[1]), NvmlCaller(host.gpus[0])
    healthy = faulty.call_all()
    assert set(healthy.values()) == {
        0,
        nvml.NVML_ERROR_NOT_SUPPORTED,
        nvml.NVML_ERROR_NOT_FOUND,
        nvml.NVML_ERROR_TIMEOUT,
    }
    for name in FAMILIES:
        gpu = 1 if is_per_gpu_function(name) else None
        host.set_fault(f"{kind}={name}", gpu=gpu)
        expected = healthy | {
            function: code for function in FUNCTIONS if get_function_family(function) == name
        }
        assert faulty.call_all() == expected
        assert unaffected.call_all() == (healthy if gpu else expected)
        host.set_fault(f"{kind}={name}", clear=True)


@run_on_machine("h100")
def test_nonsense_fault_corrupts_output_of_every_function(host):
    call = NvmlCaller(host.gpus[0])
    defined = {value for name, value in vars(nvml).items() if re.match("NVML_(ERROR|SUCC)", name)}
    for name in FAMILIES:
        host.set_fault(f"nonsense={name}")
    for function in FUNCTIONS:
        code, output = call(function)
        if get_function_family(function) in WITHOUT_OUTPUT:
            assert code not in defined, function
        else:
            assert (code, b"\xff" * 4 in output) == (0, True), function


@run_on_machine("h100")
def test_nonsense_output_stays_in_bounds_and_handles_are_rejected(host):
    device, library = get_handle(), ctypes.CDLL("libnvidia-ml.so.1")
    for name in ("nvmlDeviceGetName", "nvmlDeviceGetPciInfo_v3", "nvmlEventSetCreate"):
        host.set_fault(f"nonsense={name}")
    name, pci = ctypes.create_string_buffer(b"x" * 8), nvml.nvmlPciInfo_t()
    assert library.nvmlDeviceGetName(device, name, 4) == 0
    assert name.raw == b"\xff\xff\xff\0xxxx\0"
    assert library.nvmlDeviceGetPciInfo_v3(device, byref(pci)) == 0
    assert bytes(pci) == b"\xff" * 15 + b"\0" + b"\xff" * 51 + b"\0"
    assert get_nvml_status(register_xid_events, device) == nvml.NVML_ERROR_INVALID_ARGUMENT
    host.set_fault("nonsense=nvmlDeviceGetHandleByIndex")
    assert ctypes.cast(get_handle(), c_void_p).value == 2**64 - 1
    assert get_nvml_status(nvml.nvmlDeviceGetUUID, get_handle()) == nvml.NVML_ERROR_INVALID_ARGUMENT


@run_on_machine("h100:2")
def test_hang_and_crash_apply_to_one_function_of_one_gpu(host):
    device = get_handle(1)
    fault = "hang=nvmlDeviceGetName"
    assert_hangs_until_cleared(host, fault, lambda: nvml.nvmlDeviceGetName(device), gpu=1)
    host.set_fault(fault, gpu=1)
    host.set_fault("crash=nvmlDeviceGetUUID", gpu=1)
    assert run_process("nvidia-smi", "-L", "-i", "0")[0] == 0
    assert run_process("nvidia-smi", "--query-gpu=memory.total", "-i", "1")[0] == 0
    assert run_process("nvidia-smi", "--query-gpu=uuid", "-i", "1")[0] == -signal.SIGSEGV


def list_missing_symbols():
    script = """import ctypes, sys
library = ctypes.CDLL("libnvidia-ml.so.1")
print(*[name for name in sys.argv[1:] if not hasattr(library, name)])"""
    return run_process(sys.executable, "-c", script, *FUNCTIONS)[1].split()


@run_on_machine("t4")
def test_missing_fault_removes_symbol_until_cleared(host):
    host.set_fault("missing=nvmlDeviceGetMemoryInfo_v2")
    assert list_missing_symbols() == ["nvmlDeviceGetMemoryInfo", "nvmlDeviceGetMemoryInfo_v2"]
    status = get_nvml_status(nvml.nvmlDeviceGetMemoryInfo, get_handle())
    assert status == nvml.NVML_ERROR_FUNCTION_NOT_FOUND
    assert run_process("nvidia-smi", "-L")[0] == 0
    for name in FAMILIES:
        host.set_fault(f"missing={name}")
    assert list_missing_symbols() == FUNCTIONS
    for name in FAMILIES:
        host.set_fault(f"missing={name}", clear=True)
    assert list_missing_symbols() == []


def enter_machine_with_quirks(host):
    machine = load_machine("t4:2")
    second = machine.gpus[1].model_copy(update={"quirks": ("denied=nvmlDeviceGetPciInfo_v3",)})
    recorded = {
        "gpus": (machine.gpus[0], second),
        "quirks": ("missing=nvmlDeviceGetNvLinkState", "error=nvmlNotInTheSimulator"),
        "faults": (("no-uvm", None),),
    }
    directory = host.directory / "quirky"
    enter_machine(
        SimulatedHost.create(machine.model_copy(update=recorded), directory, name="quirky")
    )


@run_on_machine("cpu", enter=enter_machine_with_quirks)
def test_initial_faults_can_be_cleared_but_quirks_cannot(host):
    quirky_host = SimulatedHost(host.directory / "quirky")
    assert not os.access("/dev/nvidia-uvm", os.F_OK)
    for fault in ("no-uvm", "denied=nvmlDeviceGetPciInfo", "missing=nvmlDeviceGetNvLinkState"):
        quirky_host.set_fault(fault, clear=True)
    assert os.access("/dev/nvidia-uvm", os.F_OK)
    assert [get_nvml_status(nvml.nvmlDeviceGetPciInfo, get_handle(index)) for index in (0, 1)] == [
        0,
        4,
    ]
    assert list_missing_symbols() == ["nvmlDeviceGetNvLinkState"]
