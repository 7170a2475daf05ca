"""The NVML client and the CUDA check, on simulated machines."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from stoker.cli.doctor.inspection import inspect_host
from stoker.core.hardware import CudaCheckResult
from stoker.core.nvml_results import NvmlFunction, NvmlOutcome
from stoker.core.reasons import Reason
from stoker.gpu.cuda import CudaClient
from stoker.gpu.nvml import NvmlClient
from stoker.gpu.worker_process import WorkerProcess, WorkerTimeoutError
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.waiting import async_wait_until


def run_inspection(**timing):
    return asyncio.run(inspect_host(HostFilesystem(Path("/")), timing=Timing(**timing)))


@pytest.mark.parametrize(
    ("machine", "layout", "memory", "capability"),
    [
        ("gb10", "ubuntu", (122548, "System"), (12, 1)),
        ("b200:8", "ubuntu", (183359, "NVML"), (10, 0)),
        ("h100:8", "rhel", (81559, "NVML"), (9, 0)),
        ("a100:2", "debian", (40960, "NVML"), (8, 0)),
        ("t4", "ubuntu", (15360, "NVML"), (7, 5)),
        ("rtx5090", "ubuntu", (32607, "NVML"), (12, 0)),
        ("m4000", "debian", (8192, "NVML"), (5, 2)),
    ],
)
@run_on_machine(
    lambda arguments: arguments["machine"], layout=lambda arguments: arguments["layout"]
)
def test_each_machine_is_discovered_and_validated(node, machine, layout, memory, capability):
    inspection = run_inspection()

    assert [
        (
            device.info.uuid,
            device.info.minor,
            device.name,
            device.info.compute_capability,
            device.blocker,
        )
        for device in inspection.devices
    ] == [(gpu.uuid, gpu.minor, gpu.name, capability, None) for gpu in node.gpus]
    assert {device.get_memory(inspection.hardware) for device in inspection.devices} == {memory}
    expected = [Reason.UnifiedMemory] if machine == "gb10" else []
    assert [diagnostic.reason for diagnostic in inspection.degradations] == expected


@pytest.mark.parametrize(
    ("fault", "result", "detail"),
    [
        ("cuda-wrong-answer", CudaCheckResult.FAILED, "wrong answer"),
        ("cuda-broken", CudaCheckResult.FAILED, "CUDA_ERROR_UNKNOWN (999)"),
        ("cuda-busy", CudaCheckResult.BUSY, "CUDA_ERROR_OUT_OF_MEMORY"),
        ("fabric-down", CudaCheckResult.FABRIC_DOWN, "cuInit"),
        ("unsupported=cuLaunchKernel", CudaCheckResult.FAILED, "cuLaunchKernel"),
    ],
)
@run_on_machine("h100:2")
def test_cuda_check_distinguishes_failed_from_busy(node, fault, result, detail):
    node.set_fault(fault, gpu=1)

    check = run_inspection().devices[1].check

    assert check.result is result
    assert detail in check.detail


@run_on_machine("t4")
def test_cuda_check_fails_on_hang(node):
    node.set_fault("cuda-hang")

    check = asyncio.run(CudaClient({}, Timing(cuda_timeout=0.2)).check_device(node.gpus[0].uuid))

    assert (check.result, check.detail) == (CudaCheckResult.FAILED, "The CUDA check hangs.")


@run_on_machine("h100:2")
def test_cuda_provides_uuids_without_nvml_and_procfs(node):
    node.set_fault("nvml-missing")
    node.set_fault("procfs-no-uuid")

    devices = run_inspection().devices

    assert [(device.info.uuid, device.info.minor, device.blocker) for device in devices] == [
        (gpu.uuid, gpu.minor, None) for gpu in node.gpus
    ]
    assert [devices[0].info.sources[name] for name in ("uuid", "minor")] == ["CUDA", "procfs"]


@run_on_machine("t4")
def test_device_node_is_not_guessed_without_nvml_and_procfs(node):
    node.set_fault("nvml-missing")
    node.set_fault("procfs-hang")

    (device,) = run_inspection(nvml_call_timeout=0.2).devices

    assert device.blocker.reason is Reason.NVMLUnavailable
    assert "device node" in device.blocker.message


@run_on_machine("h100:2")
def test_crashed_call_is_not_retried_before_backoff_and_others_succeed(node):
    async def scenario():
        nvml = NvmlClient({}, Timing(initial_backoff=3600), print)
        node.set_fault("crash=nvmlDeviceGetName", gpu=0)
        await nvml.query_all()
        node.set_fault("crash=nvmlDeviceGetName", clear=True)
        report = await nvml.query_all()
        await nvml.close()
        return report

    report = asyncio.run(scenario())

    assert [
        {query: call.outcome for query, call in calls.items() if not call.is_success}
        for calls in report.gpus
    ] == [{NvmlFunction.NAME: NvmlOutcome.CRASH}, {}]


async def test_unkillable_workers_do_not_accumulate(monkeypatch):
    """A test cannot block a process in a driver, so `kill` is replaced with a no-op."""
    killed = []
    monkeypatch.setattr(asyncio.subprocess.Process, "kill", lambda process: killed.append(process))
    monkeypatch.setattr("stoker.gpu.worker_process._REAP_TIMEOUT_SECONDS", 0)
    worker = WorkerProcess("stoker.gpu.workers.procfs")
    try:
        for _ in range(2):
            await worker.start({})
        with pytest.raises(WorkerTimeoutError, match="hangs in the kernel"):
            await worker.start({})
        assert len(killed) == worker.stuck_count == 2
    finally:
        for process in killed:
            process.terminate()
            await process.wait()

    assert worker.stuck_count == 0


async def test_worker_start_failure_is_not_a_gpu_fault(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nonexistent")

    check = await CudaClient({}, Timing()).check_device("GPU-0")
    report = await NvmlClient({}, Timing(), print).query_all()

    assert check.result is CudaCheckResult.BUSY
    assert report.failure.startswith("NVML cannot be started")


async def test_run_once_waits_for_previous_worker_to_exit(monkeypatch):
    def kill_later(process):
        asyncio.get_running_loop().call_later(0.05, process.terminate)

    monkeypatch.setattr(asyncio.subprocess.Process, "kill", kill_later)
    monkeypatch.setattr("stoker.gpu.worker_process._REAP_TIMEOUT_SECONDS", 0)
    worker = WorkerProcess("stoker.gpu.workers.procfs", max_stuck_count=1)

    assert [await worker.run_once("/dev/null", {}, 60) for _ in range(2)] == ["", ""]
    await async_wait_until(lambda: not worker.stuck_count)


def test_kepler_gpu_gets_compatible_kernel(tmp_path):
    report = tmp_path / "k80.xml"
    report.write_text(
        "<nvidia_smi_log><driver_version>470.256.02</driver_version>"
        '<gpu id="00000000:01:00.0"><product_name>Tesla K80</product_name>'
        "<fb_memory_usage><total>11441 MiB</total></fb_memory_usage></gpu></nvidia_smi_log>"
    )
    doctor = [sys.executable, "-m", "stoker.cli", "doctor"]

    subprocess.run([sys.executable, "-m", "stoker_lab", "sim", report, "--", *doctor], check=True)


def test_workers_import_neither_pydantic_nor_asyncio():
    """Workers are started often or run permanently, so their imports cost time and memory."""
    modules = "stoker.gpu.workers.nvml, stoker.gpu.workers.cuda, stoker.gpu.workers.procfs"
    script = f"import sys, {modules}; print({{'pydantic', 'asyncio'}} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
