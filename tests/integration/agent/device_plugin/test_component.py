"""Changes of a GPU's replicas while the kubelet's listing is late or unavailable."""

from dataclasses import replace
from unittest.mock import patch

import pytest

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.names import GPU_RESOURCE
from stoker.api.sharing import Sharing
from stoker.components.device_plugin.agent.component import DevicePluginComponent
from stoker.core.hardware import Container
from stoker.core.sharing import DeviceReplica
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.device_plugin_service import ContainerAllocation
from tests.support.agent import make_context
from tests.support.factories import make_node_state, make_nvml_gpu

RENAMED_REPLICAS = {"replicas": 2, "rename": True}


class FakePodResources:
    def __init__(self):
        self.allocations, self.last_allocations, self.request_count = {}, None, 0
        self.on_request = lambda: None
        self.stop_count, self.allocations_after_stop = 0, None

    async def stop_scheduling(self):
        self.stop_count += 1
        self.allocations = self.allocations_after_stop or self.allocations

    async def list_allocations(self):
        self.request_count += 1
        self.last_allocations = self.allocations
        self.on_request()
        return self.last_allocations


@pytest.fixture
def kubelet():
    return FakePodResources()


@pytest.fixture
def allocate_callbacks():
    """The Allocate callback of each resource's plugin."""
    return {}


@pytest.fixture
def observe_sharing(kubelet, allocate_callbacks, tmp_path):
    with patch(
        "stoker.components.device_plugin.agent.component.DevicePluginServer",
        lambda _, resource, allocate, __: allocate_callbacks.update({resource: allocate}),
    ):
        component = DevicePluginComponent(
            make_context(HostFilesystem(tmp_path), pod_resources=kubelet),
            lambda _: ContainerAllocation({}),
            kubelet.stop_scheduling,
        )

    async def observe_sharing(**settings):
        spec = GPUNodeSpec(sharing=Sharing(**settings))
        state = make_node_state(spec=spec, gpus=[make_nvml_gpu(0)])
        return replace(state, device_plugin=await component.observe(spec, state.health, ()))

    return observe_sharing


async def test_allocation_counts_before_kubelet_lists_it(
    observe_sharing, kubelet, allocate_callbacks
):
    await observe_sharing()
    kubelet.on_request = lambda: allocate_callbacks[GPU_RESOURCE](["GPU-0"])

    assert (await observe_sharing(**RENAMED_REPLICAS)).allocatable_gpus == []


async def test_change_waits_and_is_reported_while_kubelet_is_unavailable(observe_sharing, kubelet):
    await observe_sharing()
    kubelet.allocations = None
    without_kubelet = await observe_sharing(**RENAMED_REPLICAS)
    kubelet.allocations = {}
    with_kubelet = await observe_sharing(**RENAMED_REPLICAS)

    assert without_kubelet.sharing["GPU-0"].replicas == (DeviceReplica(GPU_RESOURCE, "GPU-0"),)
    assert "paths.kubelet" in without_kubelet.status.unmet_settings[0].detail
    assert (len(with_kubelet.sharing["GPU-0"].replicas), with_kubelet.status.unmet_settings) == (
        2,
        (),
    )


async def test_guessed_replicas_are_corrected_by_next_listing(observe_sharing, kubelet):
    kubelet.allocations = None
    assert (await observe_sharing(**RENAMED_REPLICAS)).allocatable_gpus
    kubelet.allocations = kubelet.last_allocations = {
        DeviceReplica(GPU_RESOURCE, "GPU-0"): [Container("ml", "a", "main")]
    }

    assert (await observe_sharing(**RENAMED_REPLICAS)).sharing["GPU-0"].blocking_pods == ("ml/a",)


async def test_scheduling_stops_only_before_replica_is_dropped(observe_sharing, kubelet):
    await observe_sharing(replicas=2)
    await observe_sharing(replicas=4)
    assert kubelet.stop_count == 0

    await observe_sharing(replicas=2, strategy="MPS")
    assert kubelet.stop_count == 1


async def test_pod_admitted_while_scheduling_stops_keeps_its_replica(observe_sharing, kubelet):
    await observe_sharing(replicas=4)
    replica = DeviceReplica(GPU_RESOURCE, "GPU-0::3")
    kubelet.allocations_after_stop = {replica: [Container("ml", "late", "main")]}

    assert replica in (await observe_sharing(replicas=2)).sharing["GPU-0"].replicas


async def test_kubelet_is_not_queried_while_nothing_changes(observe_sharing, kubelet):
    for _ in range(3):
        await observe_sharing(replicas=4)

    assert kubelet.request_count == 1
