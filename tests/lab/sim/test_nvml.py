"""NVML, through NVIDIA's own pynvml."""

import os
from ctypes import byref

import pynvml as nvml
import pytest

from tests.lab.sim.libraries import (
    allocate_memory,
    create_context,
    cuda,
    get_fabric_state,
    get_handle,
    get_nvml_status,
)
from tests.lab.sim.namespace_runner import run_on_machine, run_process

MIB = 2**20


@run_on_machine("h100:8")
def test_h100_values_match_recording(host):
    device = get_handle(5)
    assert nvml.nvmlSystemGetDriverVersion() == "580.105.08"
    assert nvml.nvmlSystemGetNVMLVersion() == "13.580.105.08"
    assert nvml.nvmlSystemGetCudaDriverVersion_v2() == 13000
    assert nvml.nvmlDeviceGetCount() == 8
    assert nvml.nvmlDeviceGetName(device) == "NVIDIA H100 80GB HBM3"
    assert nvml.nvmlDeviceGetUUID(device) == host.gpus[5].uuid
    assert nvml.nvmlDeviceGetMinorNumber(device) == host.gpus[5].minor != 5
    assert nvml.nvmlDeviceGetBrand(device) == nvml.NVML_BRAND_NVIDIA
    assert nvml.nvmlDeviceGetArchitecture(device) == nvml.NVML_DEVICE_ARCH_HOPPER
    assert nvml.nvmlDeviceGetCudaComputeCapability(device) == (9, 0)
    assert nvml.nvmlDeviceGetMigMode(device) == [0, 0]
    assert nvml.nvmlDeviceGetEccMode(device) == [1, 1]
    assert nvml.nvmlDeviceGetComputeMode(device) == nvml.NVML_COMPUTEMODE_DEFAULT
    assert nvml.nvmlDeviceGetAddressingMode(device) == nvml.NVML_DEVICE_ADDRESSING_MODE_HMM
    assert nvml.nvmlDeviceGetPowerUsage(device) == 68_920
    assert nvml.nvmlDeviceGetPowerManagementLimit(device) == 700_000
    assert nvml.nvmlDeviceGetTemperatureV(device, nvml.NVML_TEMPERATURE_GPU) == 29
    assert get_fabric_state(device) == nvml.NVML_GPU_FABRIC_STATE_COMPLETED
    assert get_nvml_status(nvml.nvmlDeviceGetFanSpeed, device) == nvml.NVML_ERROR_NOT_SUPPORTED


@run_on_machine("h100:8")
def test_handle_lookup_by_uuid_and_either_bus_id_format(host):
    pci = nvml.nvmlDeviceGetPciInfo(get_handle(5))
    assert (pci.busId, pci.busIdLegacy) == ("00000000:A8:00.0", "0000:A8:00.0")
    assert (pci.bus, pci.pciDeviceId, pci.pciSubSystemId) == (0xA8, 0x233010DE, 0x16C110DE)
    extended = nvml.nvmlPciInfoExt_v1_t(version=nvml.nvmlPciInfoExt_v1)
    nvml.nvmlDeviceGetPciInfoExt(get_handle(5), byref(extended))
    assert (extended.baseClass, extended.subClass, extended.busId) == (3, 2, pci.busId)
    handles = [nvml.nvmlDeviceGetHandleByUUID(host.gpus[5].uuid)]
    handles += map(nvml.nvmlDeviceGetHandleByPciBusId, (pci.busId, host.gpus[5].pci_address))
    assert [nvml.nvmlDeviceGetIndex(device) for device in handles] == [5, 5, 5]
    assert get_nvml_status(nvml.nvmlDeviceGetHandleByUUID, "GPU-0") == nvml.NVML_ERROR_NOT_FOUND
    assert get_nvml_status(nvml.nvmlDeviceGetHandleByIndex, 8) == nvml.NVML_ERROR_INVALID_ARGUMENT


@run_on_machine("gb10")
def test_gb10_unsupported_queries_match_real_hardware(host):
    device = get_handle()
    assert nvml.nvmlDeviceGetPciInfo(device).busId == "0000000F:01:00.0"
    assert nvml.nvmlDeviceGetCudaComputeCapability(device) == (12, 1)
    assert nvml.nvmlDeviceGetAddressingMode(device) == nvml.NVML_DEVICE_ADDRESSING_MODE_ATS
    assert nvml.nvmlDeviceGetCurrPcieLinkGeneration(device) == 1
    assert nvml.nvmlDeviceGetCurrPcieLinkWidth(device) == 1
    for query, *arguments in [
        (nvml.nvmlDeviceGetMemoryInfo,),
        (nvml.nvmlDeviceGetMemoryInfo, nvml.nvmlMemory_v2),
        (nvml.nvmlDeviceGetBAR1MemoryInfo,),
        (nvml.nvmlDeviceGetPowerManagementLimit,),
        (nvml.nvmlDeviceGetFanSpeed,),
        (nvml.nvmlDeviceGetEccMode,),
        (nvml.nvmlDeviceGetMigMode,),
        (get_fabric_state,),
        (nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
    ]:
        assert get_nvml_status(query, device, *arguments) == nvml.NVML_ERROR_NOT_SUPPORTED


@run_on_machine("h100")
def test_numa_node_id_is_unsupported_on_discrete_gpu(host):
    assert (
        get_nvml_status(nvml.nvmlDeviceGetNumaNodeId, get_handle()) == nvml.NVML_ERROR_NOT_SUPPORTED
    )


@run_on_machine(lambda arguments: arguments["shared_data"] / "machines/qx-gb200.xml")
def test_recorded_gb200_has_clique_and_memory_numa_node(host, shared_data):
    info = nvml.c_nvmlGpuFabricInfoV_t()
    nvml.nvmlDeviceGetGpuFabricInfoV(get_handle(), byref(info))
    assert (info.cliqueId, bytes(info.clusterUuid).hex()) == (2, f"{1:08}{1:024}")
    assert nvml.nvmlDeviceGetNumaNodeId(get_handle()) not in {gpu.numa_node for gpu in host.gpus}


@run_on_machine("h100:2")
def test_context_is_reported_as_process_and_memory_until_destroyed(host):
    idle = nvml.nvmlDeviceGetMemoryInfo(get_handle(1), nvml.nvmlMemory_v2)
    assert (idle.total, idle.reserved, idle.used) == (81559 * MIB, 480 * MIB, 0)
    assert nvml.nvmlDeviceGetMemoryInfo(get_handle(1)).used == idle.reserved
    context = create_context(1)
    allocate_memory(1024 * MIB)
    (process,) = nvml.nvmlDeviceGetComputeRunningProcesses(get_handle(1))
    assert (process.pid, process.usedGpuMemory) == (os.getpid(), 1324 * MIB)
    smi_result = run_process("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader")
    assert smi_result == (0, "0 MiB\n1324 MiB\n")
    cuda.cuCtxDestroy_v2(context)
    assert nvml.nvmlDeviceGetComputeRunningProcesses(get_handle(1)) == []


@run_on_machine("t4")
def test_calls_fail_after_last_shutdown(host):
    nvml.nvmlInit()
    nvml.nvmlInit()
    nvml.nvmlShutdown()
    assert nvml.nvmlDeviceGetCount() == 1
    nvml.nvmlShutdown()
    assert get_nvml_status(nvml.nvmlDeviceGetCount) == nvml.NVML_ERROR_UNINITIALIZED


@run_on_machine("t4")
def test_wrong_struct_version_is_rejected(host):
    status = get_nvml_status(nvml.nvmlDeviceGetMemoryInfo, get_handle(), 2)
    assert status == nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH


@pytest.mark.parametrize(
    ("arguments", "code", "expected"),
    [
        ([], 0, "Not Supported"),
        (["-L"], 0, "GPU 0: NVIDIA GB10 (UUID: GPU-"),
        (
            ["--query-gpu=index,name,memory.total,memory.free", "--format=csv"],
            0,
            "index, name, memory.total [MiB], memory.free [MiB]\n0, NVIDIA GB10, [N/A], [N/A]\n",
        ),
        (["--query-gpu=power.draw,compute_cap", "--format=csv,noheader,nounits"], 0, "3.00, 12.1"),
        (["--query-gpu=colour"], 2, 'Field "colour" is not a valid field'),
        (["--reset"], 2, "no option --reset"),
    ],
)
@run_on_machine("gb10")
def test_nvidia_smi_output_and_exit_code(host, arguments, code, expected):
    status, output = run_process("nvidia-smi", *arguments)
    assert status == code
    assert expected in output
