"""The real agent on simulated A100s whose MIG layout fails or is blocked."""

import asyncio
from unittest.mock import AsyncMock, patch

import pytest

from stoker.agent.node_client import NodeClient
from stoker.components.device_state import DeviceStateStore, LayoutChange
from stoker.components.mig.agent.layout_applier import LayoutApplier
from stoker.kubelet.pod_resources import PodResourcesClient
from stoker.process.timeouts import Timing
from tests.lab.sim.namespace_runner import run_on_machine
from tests.lab.sim.partitions import create_mig_layout
from tests.support.agent import run_agent


def get_layout_state(result):
    return (result.status.labels or {}).get("nvidia.com/mig.config.state")


@run_on_machine("a100")
def test_gpu_without_instances_is_unhealthy_if_cuda_does_not_initialize(node):
    async def run_scenario():
        async with run_agent() as agent:
            return await agent.wait_for_result(
                lambda result: result.status.gpus and result.status.gpus[0].healthy is not None
            )

    create_mig_layout(node)
    (gpu,) = asyncio.run(run_scenario()).status.gpus
    assert (gpu.healthy, gpu.proof, gpu.reason) == (True, None, "NoMIGInstances")

    node.set_fault("cuda-broken")
    (gpu,) = asyncio.run(run_scenario()).status.gpus
    assert (gpu.healthy, gpu.reason) == (False, "CUDACheckFailed")


@pytest.mark.long
@run_on_machine("a100")
def test_failed_layout_is_retried_once_cuda_works(node):
    async def run_scenario():
        spec = {"mig": {"layout": "all-7g.40gb"}, "health": {"maxFaultsPerHour": 100}}
        async with run_agent(spec=spec) as agent:
            await agent.wait_for_result(
                lambda result: (
                    get_layout_state(result) == "failed"
                    and not result.status.rearrangement
                    and result.status.gpus[0].healthy is False
                )
            )
            node.set_fault("cuda-broken", clear=True)
            return await agent.wait_for_result(lambda result: result.advertised)

    create_mig_layout(node)
    node.set_fault("cuda-broken")
    patch.object(PodResourcesClient, "list_containers_by_gpu", AsyncMock(return_value={})).start()

    (gpu,) = asyncio.run(run_scenario()).status.gpus

    assert [instance.profile for instance in gpu.instances] == ["7g.40gb"]


@pytest.mark.parametrize(
    ("driver", "retry", "expected_failure"),
    [
        ("580/a", "1", "refused"),
        ("580/a", None, "refused"),
        ("580/b", "1", None),
        ("580/a", "2", None),
    ],
)
def test_saved_failure_lasts_until_the_driver_or_the_retry_annotation_changes(
    host, driver, retry, expected_failure
):
    change = LayoutChange(key="key", old={}, new={}, failure="refused", driver="580/a", retry="1")
    DeviceStateStore(host, "boot").update(layout_change=change)
    layouts = LayoutApplier(None, DeviceStateStore(host, "boot"), Timing(), lambda: None)

    layouts.clear_outdated_failure(driver, retry, {})

    assert layouts.get_failure("key") == expected_failure


@run_on_machine("a100:2")
def test_node_without_a_permit_advertises_every_gpu_and_reports_what_blocks_its_drain(node):
    async def run_scenario():
        async with run_agent(spec={"mig": {"layout": "all-7g.40gb"}}) as agent:
            return await agent.wait_for_result(
                lambda result: result.advertised and result.status.rearrangement
            )

    pods = AsyncMock(return_value={node.gpus[0].uuid: ["ml/notebook"]})
    patch.object(PodResourcesClient, "list_pods_by_gpu", pods).start()
    patch.object(NodeClient, "get_drain_blocker", lambda _: "ml/notebook may run.").start()

    result = asyncio.run(run_scenario())

    assert result.advertised == {gpu.uuid for gpu in node.gpus}
    assert (result.status.affected_pods, result.status.mig_layout) == (
        ["ml/notebook"],
        "all-7g.40gb",
    )
    assert result.status.get_condition("Stalled").reason == "DrainBlocked"
