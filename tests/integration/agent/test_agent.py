"""The whole agent on a simulated machine, where the lab would be too slow or too coarse."""

import asyncio
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest

from stoker.cli.doctor.inspection import inspect_host
from stoker.components import checkpoint
from stoker.components.health.agent.cuda_checker import CudaChecker
from stoker.gpu import processes
from stoker.gpu.cuda import CudaClient
from stoker.gpu.kernel_log import KernelLog
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from stoker_lab.hardware.redirected_host import redirect_host
from stoker_lab.sim import cuda_check_program
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import run_agent
from tests.support.waiting import async_wait_until

HOST = HostFilesystem(Path("/"))


def match_advertised(*gpus):
    return lambda result: result.advertised == {gpu.uuid for gpu in gpus}


@pytest.mark.parametrize("source", ["NVML", "KernelLog"])
@run_on_machine("t4:2")
def test_xid_is_detected_through_either_source(node, source):
    async def scenario():
        async with run_agent() as agent:
            await agent.wait_for_result(
                lambda result: result.advertised and result.status.gpus[1].xid_source == source
            )
            node.set_fault("xid=777", gpu=1)
            return await agent.wait_for_result(match_advertised(node.gpus[0]))

    if source == "NVML":
        patch.object(KernelLog, "read_xids", lambda _: []).start()
    else:
        node.set_fault("unsupported=nvmlDeviceRegisterEvents")

    assert asyncio.run(scenario()).status.gpus[1].reason == "XidError"


@run_on_machine("t4:2")
def test_xid_is_detected_after_agent_downtime(node):
    async def scenario(host):
        async with run_agent(host) as agent:
            await agent.wait_for_result(match_advertised(*node.gpus))
        node.set_fault("xid=777", gpu=0)
        async with run_agent(host) as agent:
            await agent.wait_for_result(match_advertised(node.gpus[1]))
        return agent.results

    node.set_fault("unsupported=nvmlEventSetCreate")
    with tempfile.TemporaryDirectory() as directory:
        passes = asyncio.run(scenario(redirect_host(directory)))

    assert not any(node.gpus[0].uuid in result.advertised for result in passes)


@pytest.mark.parametrize("fault", ["nvml-hang", "nvml-crash", "nvml-missing"])
@run_on_machine("t4:2")
def test_gpu_stays_advertised_without_nvml_only_if_cuda_works(node, fault):
    async def scenario():
        async with run_agent(spec={"health": {"checkIntervalSeconds": 0}}) as agent:
            await agent.wait_for_result(match_advertised(*node.gpus))
            node.set_fault("cuda-wrong-answer", gpu=1)
            node.set_fault(fault)
            return await agent.wait_for_result(match_advertised(node.gpus[0]))

    assert asyncio.run(scenario()).status.gpus[1].reason == "CUDACheckFailed"


@run_on_machine("t4:2")
def test_lost_gpu_is_detected_on_pci_bus_without_nvml(node):
    async def scenario():
        async with run_agent(spec={"health": {"xids": {"ignore": [79]}}}) as agent:
            await agent.wait_for_result(match_advertised(*node.gpus))
            node.set_fault("gpu-lost", gpu=0)
            await agent.wait_for_result(lambda result: result.status.gpus[0].reason == "GPULost")
            node.set_fault("gpu-lost", clear=True)
            await agent.wait_for_result(match_advertised(*node.gpus))

    node.set_fault("nvml-missing")
    asyncio.run(scenario())


@pytest.mark.parametrize("fault", ["exclusive-mode", "nvml-missing"])
@run_on_machine("t4")
def test_busy_gpu_is_advertised_without_creating_context(node, fault):
    async def scenario():
        async with run_agent() as agent:
            return await agent.wait_for_result(match_advertised(*node.gpus))

    node.set_fault(fault)
    # Through a shell, or the agent would take it for one of its own workers.
    job = ["sh", "-c", '"$0" --hold; true', cuda_check_program()]
    with subprocess.Popen(job, stdout=subprocess.PIPE) as shell:
        assert b"GPU-" in shell.stdout.readline()
        node.set_fault("unsupported=cuDevicePrimaryCtxRetain")
        try:
            assert asyncio.run(scenario()).status.gpus[0].proof == "Workload"
        finally:
            shell.kill()


@run_on_machine("t4")
def test_allocation_cancels_running_cuda_check(node):
    (gpu,) = node.gpus

    def list_gpu_processes():
        return processes.list_device_processes(HOST, f"/dev/nvidia{gpu.minor}")

    async def scenario():
        devices, timing = (await inspect_host(HOST)).devices, Timing(initial_backoff=3600)
        checker = CudaChecker(
            HOST, CudaClient({}, timing), asyncio.Lock(), timing, {}, lambda: None
        )
        checker.set_target(devices)
        node.set_fault("cuda-hang", gpu=0)
        task = asyncio.create_task(checker.run())
        await async_wait_until(list_gpu_processes)
        checker.record_allocation([gpu.uuid])
        await async_wait_until(lambda: not list_gpu_processes())
        assert (checker.checks, task.done()) == ({}, False)

    asyncio.run(scenario())


@pytest.mark.parametrize("is_removing", [False, True])
@run_on_machine("t4")
def test_corrupt_checkpoint_is_rebuilt_and_leaves_no_cdi_spec(node, is_removing):
    spec_file = "/var/run/cdi/stoker.dev-gpu.json"

    async def scenario(host):
        async with run_agent(host) as agent:
            await agent.wait_for_result(match_advertised(*node.gpus))
        assert host.read_text(spec_file)
        host.resolve_path(checkpoint.PATH).write_bytes(bytes(512))
        removal = {"removalRequestedAt": "2026-01-01T00:00:00Z", "removalForced": True}
        spec = removal if is_removing else {}
        async with run_agent(host, spec) as agent:
            await agent.wait_for_result(
                lambda result: result.advertised or result.status.phase == "Removed"
            )

    with tempfile.TemporaryDirectory() as directory:
        host = redirect_host(directory)
        asyncio.run(scenario(host))

        state = checkpoint.CheckpointStore(host).state
        assert (
            bool(host.read_text(spec_file))
            == (spec_file in state.managed_paths)
            == (not is_removing)
        )
        assert list(state.passed_checks) == ([] if is_removing else [node.gpus[0].uuid])
