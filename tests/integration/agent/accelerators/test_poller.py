"""Intel devices, their memory and their faults, on the simulated kernel."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from stoker.components.accelerators.agent.poller import AcceleratorPoller
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from stoker.vendors import load_families
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.waiting import async_wait_until

TIMING = Timing(poll_interval=0.05, poll_timeout=0.05, nvml_call_timeout=3)


@asynccontextmanager
async def run_poller():
    """Yield a function that waits until each device's blocker has the given text."""
    poller = AcceleratorPoller(HostFilesystem(Path("/")), TIMING, lambda: None)
    task = asyncio.create_task(poller.run())

    async def wait_for_messages(*fragments):
        def get_matching_devices():
            devices = poller.get_devices(sorted(load_families()), 0.05) or []
            messages = [
                device.blocker.message if device.blocker else "healthy" for device in devices
            ]
            return (
                len(messages) == len(fragments)
                and all(map(str.__contains__, messages, fragments, strict=True))
                and devices
            )

        return await async_wait_until(get_matching_devices)

    try:
        yield wait_for_messages
    finally:
        task.cancel()
        await asyncio.wait([task])


@pytest.mark.lab
@pytest.mark.parametrize(
    ("machine", "fault", "cause"),
    [
        ("arc:2", "gpu-removed", "fallen off the bus"),
        ("arc:2", "drm-hang", "The xe device query hangs"),
        ("arc:2", "survivability-boot", "survivability mode"),
        ("arc:2", "driver-unbound", "no kernel driver. Load i915 or xe"),
        ("gaudi:2", "driver-unbound", "Load habanalabs"),
        ("gaudi:2", "in-reset", "Its status is In reset"),
    ],
)
@run_on_machine(lambda arguments: arguments["machine"])
def test_faulty_device_reports_its_cause_and_recovers(node, machine, fault, cause):
    async def run_scenario():
        async with run_poller() as wait_for_messages:
            await wait_for_messages("healthy", "healthy")
            node.set_fault(fault, gpu=0)
            await wait_for_messages(cause, "healthy")
            node.set_fault(fault, gpu=0, clear=True)
            await wait_for_messages("healthy", "healthy")

    asyncio.run(run_scenario())


@pytest.mark.lab
@run_on_machine("flex")
def test_each_function_reports_memory_from_its_driver(node):
    async def run_scenario():
        async with run_poller() as wait_for_messages:
            return await wait_for_messages("healthy", "healthy", "healthy")

    parent, *functions = asyncio.run(run_scenario())

    assert parent.probe.memory_mib == 14248
    assert {(function.function.parent, function.probe.memory_mib) for function in functions} == {
        (parent.function.address, 6612)
    }


@pytest.mark.lab
@pytest.mark.parametrize(
    ("fault", "causes"),
    [("no-iommu", ["intel_iommu=on"]), ("no-vfio", ["Install the kernel's vfio-pci module"] * 16)],
)
@run_on_machine("qat")
def test_qat_setup_failure_names_missing_prerequisite(node, fault, causes):
    async def run_scenario():
        async with run_poller() as wait_for_messages:
            return await wait_for_messages(*causes)

    node.set_fault(fault)

    assert all(device.fault for device in asyncio.run(run_scenario()))
