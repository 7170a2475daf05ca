"""Inject and clear each fault while processes run."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pynvml as nvml
import pytest

from stoker_lab.errors import InputError
from stoker_lab.sim import SimulatedHost, load_machine
from tests.lab.sim.libraries import (
    assert_hangs_until_cleared,
    create_context,
    cuda,
    get_cuda_status,
    get_fabric_state,
    get_handle,
    get_nvml_status,
    read_recovery_action,
    register_xid_events,
)
from tests.lab.sim.namespace_runner import enter_as_lab_node, run_on_machine, run_process


@pytest.mark.parametrize(
    ("fault", "smi", "check"),
    [
        ("nvml-crash", -signal.SIGSEGV, "ok"),
        ("nvml-missing", 127, "ok"),
        ("version-mismatch", 18, "cuInit failed: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)"),
        ("no-uvm", 0, "cuInit failed: CUDA_ERROR_UNKNOWN (999)"),
        ("uvm-unloaded", 0, "cuInit failed: CUDA_ERROR_UNKNOWN (999)"),
        ("no-device-nodes", 9, "cuInit failed: CUDA_ERROR_NO_DEVICE (100)"),
        ("fabric-down", 0, "cuInit failed: CUDA_ERROR_SYSTEM_NOT_READY (802)"),
        ("gpu-lost", 15, "cuInit failed: CUDA_ERROR_NO_DEVICE (100)"),
        ("cuda-broken", 0, "cuInit failed: CUDA_ERROR_UNKNOWN (999)"),
        ("cuda-busy", 0, "cuDevicePrimaryCtxRetain failed: CUDA_ERROR_OUT_OF_MEMORY (2)"),
        ("cuda-wrong-answer", 0, "wrong answer at element 0"),
        ("unsupported=cuMemAlloc", 0, "cuMemAlloc_v2 failed: CUDA_ERROR_NOT_SUPPORTED (801)"),
    ],
)
@run_on_machine("h100")
def test_fault_takes_effect_and_clears(host, cuda_check, fault, smi, check):
    host.set_fault(fault)
    status, output = run_process(cuda_check)
    assert output.endswith(f"{check}\n")
    assert (run_process("nvidia-smi")[0], status) == (smi, check != "ok")
    host.set_fault(fault, clear=True)
    assert (run_process("nvidia-smi")[0], run_process(cuda_check)[0]) == (0, 0)


@pytest.mark.parametrize("fault", ["cuda-broken", "cuda-busy", "cuda-wrong-answer", "gpu-lost"])
@run_on_machine("h100:3")
def test_gpu_fault_does_not_affect_other_gpus(host, cuda_check, fault):
    def list_passing_gpus():
        output = run_process(cuda_check)[1]
        return [gpu.index for gpu in host.gpus if f"{gpu.uuid} {gpu.name}: ok" in output]

    host.set_fault(fault, gpu=1)
    assert list_passing_gpus() == [0, 2]
    host.set_fault(fault)
    host.set_fault(fault, gpu=1, clear=True)
    assert list_passing_gpus() == [1]
    host.set_fault(fault, clear=True)
    assert list_passing_gpus() == [0, 1, 2]


@run_on_machine("h100:2")
def test_hung_call_returns_when_fault_is_cleared(host):
    device = get_handle(1)
    assert_hangs_until_cleared(host, "nvml-hang", nvml.nvmlInit)
    assert_hangs_until_cleared(host, "nvml-hang", lambda: nvml.nvmlDeviceGetName(device), gpu=1)
    assert_hangs_until_cleared(host, "cuda-hang", lambda: cuda.cuInit(0))
    assert_hangs_until_cleared(host, "cuda-hang", lambda: create_context(1), gpu=1)
    host.set_fault("nvml-hang", gpu=0)
    assert nvml.nvmlDeviceGetUUID(device) == host.gpus[1].uuid


@run_on_machine("h100:2")
def test_unsupported_fault_applies_to_all_function_versions(host):
    host.set_fault("unsupported=nvmlDeviceGetMemoryInfo_v2", gpu=1)
    host.set_fault("unsupported=nvmlDeviceGetTemperature", gpu=1)
    for query, argument in [
        (nvml.nvmlDeviceGetMemoryInfo, None),
        (nvml.nvmlDeviceGetMemoryInfo, nvml.nvmlMemory_v2),
        (nvml.nvmlDeviceGetTemperatureV, nvml.NVML_TEMPERATURE_GPU),
    ]:
        assert get_nvml_status(query, get_handle(0), argument) == nvml.NVML_SUCCESS
        assert get_nvml_status(query, get_handle(1), argument) == nvml.NVML_ERROR_NOT_SUPPORTED


@run_on_machine("h100:2")
def test_lost_gpu_is_counted_but_fails_every_call(host):
    device, address = get_handle(1), host.gpus[1].pci_address
    events = register_xid_events(device)
    create_context(1)
    host.set_fault("gpu-lost", gpu=1)
    assert nvml.nvmlDeviceGetCount() == 2
    assert get_nvml_status(get_handle, 1) == nvml.NVML_ERROR_GPU_IS_LOST
    assert get_nvml_status(nvml.nvmlDeviceGetName, device) == nvml.NVML_ERROR_GPU_IS_LOST
    assert nvml.nvmlEventSetWait(events, 0).eventData == 79
    assert get_cuda_status(cuda.cuCtxSynchronize) == "LAUNCH_FAILED"
    assert set(Path(f"/sys/bus/pci/devices/{address}/config").read_bytes()) == {0xFF}
    assert "GPU-????????-" in Path(f"/proc/driver/nvidia/gpus/{address}/information").read_text()


@run_on_machine("h100:3")
def test_xids_are_delivered_once_in_order_for_registered_gpus(host):
    events = register_xid_events(get_handle(0), get_handle(2))
    for code, gpu in [(48, 2), (13, 1), (31, 0), (31, 0), (79, 1)]:
        host.set_fault(f"xid={code}", gpu=gpu)
    received = [nvml.nvmlEventSetWait(events, 0) for _ in range(3)]
    assert [(event.eventData, nvml.nvmlDeviceGetIndex(event.device)) for event in received] == [
        (48, 2),
        (31, 0),
        (31, 0),
    ]
    assert get_nvml_status(nvml.nvmlEventSetWait, events, 20) == nvml.NVML_ERROR_TIMEOUT
    assert [read_recovery_action(get_handle(index)) for index in range(3)] == [0, 2, 1]
    host.set_fault("xid=48", clear=True)
    assert read_recovery_action(get_handle(2)) == 0


@pytest.mark.lab
@run_on_machine("t4", enter=enter_as_lab_node)
def test_lab_node_does_not_replay_xids_to_later_event_sets(host):
    host.set_fault("xid=48")
    events = register_xid_events(get_handle())
    assert get_nvml_status(nvml.nvmlEventSetWait, events, 0) == nvml.NVML_ERROR_TIMEOUT
    assert read_recovery_action(get_handle()) == 1
    with ThreadPoolExecutor() as pool:
        future = pool.submit(nvml.nvmlEventSetWait, events, 60_000)
        host.set_fault("xid=63")
        assert future.result().eventData == 63


@run_on_machine("h100")
def test_faults_change_kernel_and_driver_files(host):
    def get_health_indicators():
        return [
            Path("/sys/module/nvidia_uvm").exists(),
            Path("/dev/nvidia-uvm").exists(),
            Path("/dev/nvidia-uvm-tools").exists(),
            "nvidia-uvm" in Path("/proc/devices").read_text(),
            Path("/sys/module/nvidia/version").read_text() == "580.105.08\n",
            "580.105.08" in Path("/proc/driver/nvidia/version").read_text(),
            any(Path("/usr/lib").glob("*/libnvidia-ml.so*")),
            get_fabric_state(device) == nvml.NVML_GPU_FABRIC_STATE_COMPLETED,
        ]

    device, faults = get_handle(), ("no-uvm", "version-mismatch", "nvml-missing", "fabric-down")
    for fault in faults:
        host.set_fault(fault)
    assert not any(get_health_indicators())
    for fault in faults:
        host.set_fault(fault, clear=True)
    assert all(get_health_indicators())


def test_fault_injected_from_outside_affects_only_its_node(tmp_path, cuda_check):
    hosts = [SimulatedHost.create(load_machine("t4"), tmp_path / name, name="a") for name in "ab"]
    script = 'echo ready; read line; "$0" >/dev/null; echo $? /dev/nvidia-u* /dev/nvidia0*'
    launcher = (sys.executable, "-m", "stoker_lab.sim.enter")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        commands = [[*launcher, host.directory, "sh", "-c", script, cuda_check] for host in hosts]
        nodes = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in commands]
        assert [node.stdout.readline() for node in nodes] == ["ready\n", "ready\n"]
        hosts[1].set_fault("no-uvm")
        assert [node.communicate("\n")[0] for node in nodes] == [
            "0 /dev/nvidia-uvm /dev/nvidia-uvm-tools /dev/nvidia0\n",
            "1 /dev/nvidia-u* /dev/nvidia0\n",
        ]


@pytest.mark.parametrize(
    ("machine", "fault", "gpu", "message"),
    [
        ("t4", "on-fire", None, "use one of nvml-hang, .*xid=N.*no-uvm"),
        ("t4", "xid", None, "unknown fault"),
        ("t4", "xid=N", None, "from 1 to 999"),
        ("t4", "xid=0", None, "from 1 to 999"),
        ("t4", "unsupported=nvmlDeviceGetMemInfo", None, "try nvmlDeviceGetMemoryInfo"),
        ("t4", "unsupported=", None, "no such NVML or CUDA function"),
        ("t4", "xid=48:fatal", None, "only Xids 144 to 150"),
        ("t4", "denied=cuInit", None, "no such NVML function"),
        ("t4", "missing=nvmlDeviceGetName", 0, "omit --gpu"),
        ("t4", "hang=nvmlInit_v2", 0, "omit --gpu"),
        ("gb10", "ecc-error", None, "needs a GPU with ECC"),
        ("t4", "row-remap-failed", 0, "needs a GPU with row remapping"),
        ("t4", "nvlink-down", None, "needs a GPU with NVLinks"),
        ("t4", "gpu-lost", 1, "no GPU 1"),
        ("t4", "gpu-lost", -1, "no GPU -1"),
        ("t4", "no-uvm", 0, "omit --gpu"),
        ("t4", "fabric-down", None, "needs a machine with NVSwitches"),
        ("t4", "nvml-hang", None, "started bare"),
        ("cpu", "nvml-hang", None, "this machine has none"),
    ],
)
def test_invalid_fault_is_rejected(tmp_path, machine, fault, gpu, message):
    host = SimulatedHost.create(load_machine(machine), tmp_path, name="test", bare=True)
    with pytest.raises(InputError, match=message):
        host.set_fault(fault, gpu=gpu)
