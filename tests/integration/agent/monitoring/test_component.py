"""The metrics of a complete agent, on a simulated machine with no kubelet."""

import asyncio
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import patch

from stoker.components.monitoring.agent.usage_collector import UsageCollector
from stoker.components.monitoring.snapshot import MetricsSnapshot
from stoker.gpu import processes
from stoker.host.filesystem import HostFilesystem
from stoker_lab.sim import cuda_check_program
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import run_agent
from tests.support.metrics import MIB, Scrape
from tests.support.waiting import async_wait_until

TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP"


@asynccontextmanager
async def run_monitored_agent(settings=None, **timing):
    async with run_agent(
        spec={"monitoring": {"intervalSeconds": 1, **(settings or {})}}, **timing
    ) as agent:
        await agent.wait_for_result(lambda result: result.advertised)
        yield agent


async def wait_for_scrape(agent, predicate):
    return await async_wait_until(lambda: predicate(scrape := Scrape(agent.scrape())) and scrape)


def get_monitoring_condition(result):
    return result.status.get_condition("MonitoringReady")


@run_on_machine("t4:2")
def test_readings_are_dropped_while_nvml_hangs_and_then_return(node):
    async def run_scenario():
        async with run_monitored_agent() as agent:
            await wait_for_scrape(agent, lambda scrape: len(scrape.list_series(TEMPERATURE)) == 2)
            node.set_fault("nvml-hang")
            hung_scrape = await wait_for_scrape(
                agent,
                lambda scrape: (
                    scrape.get_value("stoker_collection_up") == 0 and not scrape.dcgm_names
                ),
            )
            result = await agent.wait_for_result(
                lambda result: get_monitoring_condition(result).status == "False"
            )
            errors = "stoker_collection_errors_total"
            await wait_for_scrape(agent, lambda scrape: scrape.list_series(errors, outcome="Hang"))
            node.set_fault("nvml-hang", clear=True)
            await wait_for_scrape(agent, lambda scrape: len(scrape.list_series(TEMPERATURE)) == 2)
            return hung_scrape, result

    hung_scrape, result = asyncio.run(run_scenario())

    assert hung_scrape.get_label_values("stoker_gpu_info", "gpu") == {"0", "1"}
    assert [item.value for item in hung_scrape.list_series("stoker_gpu_healthy")] == [1, 1]
    assert (get_monitoring_condition(result).reason, len(result.advertised)) == (
        "MetricsUnavailable",
        2,
    )


@run_on_machine("t4:2")
def test_reading_goes_stale_before_hung_call_times_out(node):
    async def run_scenario():
        async with run_monitored_agent(nvml_init_timeout=3600, nvml_call_timeout=2) as agent:
            await wait_for_scrape(agent, lambda scrape: scrape.list_series(TEMPERATURE))
            node.set_fault("hang=nvmlInit")
            node.set_fault("hang=nvmlDeviceGetTemperature")
            return await wait_for_scrape(
                agent, lambda scrape: scrape.get_value("stoker_collection_up") == 0
            )

    assert not asyncio.run(run_scenario()).dcgm_names


@run_on_machine("h100")
def test_crashing_sensor_does_not_degrade_node(node):
    node.set_fault("crash=nvmlDeviceGetPowerUsage")

    async def run_scenario():
        async with run_monitored_agent(
            nvml_call_timeout=30,
            nvml_init_timeout=30,
            poll_timeout=60,
            initial_backoff=3600,
            circuit_open_duration=3600,
        ) as agent:
            scrape = await wait_for_scrape(
                agent, lambda scrape: "DCGM_FI_PROF_DRAM_ACTIVE" in scrape.dcgm_names
            )
            return scrape, await agent.wait_for_result(
                lambda result: get_monitoring_condition(result).reason == "MetricsPartial"
            )

    scrape, result = asyncio.run(run_scenario())

    assert "DCGM_FI_DEV_POWER_USAGE" not in scrape.dcgm_names
    assert scrape.get_value("stoker_collection_errors_total", source="nvmlDeviceGetPowerUsage") > 0
    assert result.degraded.status == "False"
    assert "nvmlDeviceGetPowerUsage" in get_monitoring_condition(result).message


@run_on_machine("t4")
def test_collector_exception_keeps_gpus_advertised(node):
    async def run_scenario():
        with patch.object(UsageCollector, "collect", side_effect=KeyError) as collect:
            async with run_monitored_agent() as agent:
                await async_wait_until(lambda: collect.call_count > 2)
                await agent.wait_for_result(lambda result: result.advertised)
                collect.side_effect, collect.return_value = None, MetricsSnapshot()
                assert {item["event"] for item in agent.pop_errors()} == {"monitoring failed"}

    asyncio.run(run_scenario())


@run_on_machine("t4:2")
def test_lost_gpu_keeps_xid_and_labels_and_other_gpu_keeps_readings(node):
    xid, lost = "DCGM_FI_DEV_XID_ERRORS", node.gpus[1].uuid

    async def run_scenario():
        async with run_monitored_agent() as agent:
            before = await wait_for_scrape(
                agent, lambda scrape: scrape.get_value(xid, UUID=lost) == 0
            )
            node.set_fault("gpu-lost", gpu=1)
            return before, await wait_for_scrape(
                agent,
                lambda scrape: (
                    scrape.get_value("stoker_gpu_healthy", UUID=lost) == 0
                    and len(scrape.list_series(TEMPERATURE)) == 1
                    and scrape.get_value(
                        xid, UUID=lost
                    )  # A poll can detect the loss before the Xid.
                ),
            )

    before, after = asyncio.run(run_scenario())

    (series,) = after.list_series(xid, UUID=lost)
    assert series.value == 79
    assert series.labels == before.list_series(TEMPERATURE, UUID=lost)[0].labels | {
        "err_code": "79",
        "err_msg": "GPU has fallen off the bus",
    }
    assert after.get_value("stoker_gpu_xid_errors_total", UUID=lost, xid="79") == 1
    assert after.get_label_values("stoker_gpu_state", "reason") == {"NodeNotReady", "GPULost"}


@run_on_machine("gb10")
def test_gb10_memory_comes_from_processes_and_system(node):
    def has_used_mib(size):
        return lambda scrape: scrape.get_value("DCGM_FI_DEV_FB_USED") == size

    async def run_scenario():
        async with run_monitored_agent() as agent:
            idle = await wait_for_scrape(agent, has_used_mib(0))
            with subprocess.Popen([cuda_check_program(), "--allocate", "9700"]) as job:
                try:
                    free = idle.get_value("DCGM_FI_DEV_FB_FREE") - 10000
                    return await wait_for_scrape(
                        agent,
                        lambda scrape: (
                            has_used_mib(10000)(scrape)
                            and scrape.get_value("DCGM_FI_DEV_FB_FREE") == free
                        ),
                    )
                finally:
                    job.kill()

    scrape = asyncio.run(run_scenario())

    assert scrape.get_label_values("stoker_gpu_memory_source", "source") == {"system"}
    assert scrape.get_value("stoker_unified_memory_reserve_bytes") == 4096 * MIB
    assert scrape.get_label_values("stoker_node_degraded", "expected", reason="UnifiedMemory") == {
        "true"
    }
    unavailable_fields = scrape.get_label_values(
        "stoker_field_unavailable", "field", reason="NotSupported"
    )
    assert {"DCGM_FI_DEV_FB_RESERVED", "DCGM_FI_DEV_MEM_CLOCK"} <= unavailable_fields
    assert not unavailable_fields & scrape.dcgm_names


@run_on_machine("gb10")
def test_low_memory_is_reported_without_eviction_candidate(node):
    def has_message(text):
        return lambda result: (
            result.degraded.reason == "HostMemoryLow" and text in result.degraded.message
        )

    async def run_scenario():
        async with run_monitored_agent() as agent:
            node.set_readings(host_memory_mib=116000)
            await agent.wait_for_result(has_message("No pod is the cause"))
            node.set_fault("error=nvmlDeviceGetComputeRunningProcesses")
            await agent.wait_for_result(has_message("NVML does not report which pod"))
        async with run_monitored_agent({"memoryGuard": {"reserveMiB": 65536}}) as agent:
            return await agent.wait_for_result(
                lambda result: result.status.is_condition_true("Stalled")
            )

    result = asyncio.run(run_scenario())

    assert result.status.get_condition("Stalled").reason == "ReserveTooLarge"
    assert "HostMemory" not in result.degraded.message


@run_on_machine("t4")
def test_disabled_monitoring_serves_nothing_and_starts_no_sensor_worker(node):
    async def count_nvml_processes(settings):
        async with run_monitored_agent(settings) as agent:
            result = await agent.wait_for_result(
                lambda result: get_monitoring_condition(result).status != "Unknown"
            )
            open_processes = processes.list_device_processes(
                HostFilesystem(Path("/")), "/dev/nvidiactl"
            )
            return (
                get_monitoring_condition(result).reason,
                bool(agent.scrape()),
                sum(not process.computing for process in open_processes),
            )

    assert asyncio.run(count_nvml_processes({"enabled": False})) == ("Disabled", False, 1)
    assert asyncio.run(count_nvml_processes({})) == ("ServingMetrics", True, 2)
