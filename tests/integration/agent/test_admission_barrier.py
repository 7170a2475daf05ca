"""Waiting for the devices-changing taint before a planned change, and releasing it."""

import asyncio
import math
from unittest.mock import patch

import pytest

from stoker.agent import admission_barrier
from stoker.agent.admission_barrier import SchedulingBarrier
from stoker.agent.node_client import NodeClient
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.names import DEVICES_CHANGING_TAINT
from stoker.components.device_plugin.agent.component import DevicePluginComponent
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.components.status import ComponentStatus
from stoker.core.views import NodeView
from tests.integration.agent.passthrough.test_vfio_binder import GPU, BinderHarness
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import run_agent


class FakeNodeClient:
    """It counts reads of the Node, so that a test can tell that `engage` keeps waiting."""

    def __init__(self):
        self.devices_changing, self.taints, self.read_count = False, (), 0

    def set_devices_changing(self, is_changing):
        self.devices_changing = is_changing

    def get_node(self):
        self.read_count += 1
        return NodeView("node", "uid", taints=self.taints)

    async def wait_for_reads(self, engaging):
        expected_count = self.read_count + 5
        while self.read_count < expected_count and not engaging.done():
            await asyncio.sleep(0)


@pytest.fixture
def node_client(monkeypatch):
    monkeypatch.setattr(admission_barrier, "QUIET_SECONDS", 0.04)
    return FakeNodeClient()


async def test_engage_waits_for_taint_and_then_for_last_admission(node_client):
    seconds_since_allocation = math.inf
    barrier = SchedulingBarrier(node_client, lambda: True, lambda: seconds_since_allocation)
    engaging = asyncio.create_task(barrier.engage())

    await node_client.wait_for_reads(engaging)
    assert (node_client.devices_changing, engaging.done()) == (True, False)

    node_client.taints, seconds_since_allocation = ({"key": DEVICES_CHANGING_TAINT},), 0
    await node_client.wait_for_reads(engaging)
    assert not engaging.done()

    seconds_since_allocation = math.inf
    await engaging
    barrier.update(is_needed=True)
    assert node_client.devices_changing
    barrier.update(is_needed=False)
    assert not node_client.devices_changing


async def test_node_that_can_admit_no_pod_is_not_tainted(node_client):
    await SchedulingBarrier(node_client, lambda: False, lambda: math.inf).engage()

    assert not node_client.devices_changing


@pytest.mark.parametrize("permanently", [False, True])
async def test_wait_and_taint_time_out_unless_agent_is_stopping(
    node_client, monkeypatch, permanently
):
    monkeypatch.setattr(admission_barrier, "ENGAGE_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(admission_barrier, "MAX_HOLD_SECONDS", 0)
    barrier = SchedulingBarrier(node_client, lambda: True, lambda: math.inf)

    await barrier.engage(permanently=permanently)
    barrier.update(is_needed=True)

    assert node_client.devices_changing is permanently


@run_on_machine("m4000:2")
def test_barrier_precedes_renaming_and_restoring_passthrough_gpu(node):
    harness = BinderHarness(node)
    harness.run_operation(VfioBinder.bind_vfio)
    settings = {"enabled": True, "addresses": [GPU], "resourceName": "nvidia.com/OLD"}
    specs, advertised, advertised_at_barrier = [{"passthrough": settings}], [], set()

    async def record_barrier(_):
        advertised_at_barrier.update(advertised)

    def record_plan(_, plan):
        advertised[:] = [device.resource for device in plan.passthrough_gpus if device.is_healthy]
        return ComponentStatus()

    async def run_scenario():
        async with run_agent(harness.host, specs[0]) as agent:
            await agent.wait_for_result(lambda _: advertised == ["nvidia.com/OLD"])
            assert advertised_at_barrier == set()

            specs.append({"passthrough": settings | {"resourceName": "nvidia.com/NEW"}})
            await agent.wait_for_result(lambda _: advertised == ["nvidia.com/NEW"])
            specs.append({})
            await agent.wait_for_result(lambda _: advertised == [])

    with (
        patch.object(NodeClient, "get_spec", lambda _: GPUNodeSpec.model_validate(specs[-1])),
        patch.object(SchedulingBarrier, "engage", record_barrier),
        patch.object(DevicePluginComponent, "apply", record_plan),
    ):
        asyncio.run(run_scenario())

    assert advertised_at_barrier == {"nvidia.com/OLD", "nvidia.com/NEW"}
