"""The agent's ResourceSlices, with its own RBAC, on a server with DRA's optional gates off."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from stoker.components.dra import slices
from stoker.components.dra.agent.slice_publisher import ResourceSlicePublisher
from stoker.components.dra.slices import FeatureGates
from stoker.core.reasons import Diagnostic, Reason
from stoker.kube.client import ApiError, Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import RESOURCE_SLICES
from stoker.process.timeouts import Timing
from tests.integration.controller.fake_nodes import FakeNodes
from tests.support import gpus
from tests.support.cluster import MINOR
from tests.support.waiting import async_wait_until, wait_until

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")

FIRST, SECOND = "gpu-0000-00-00", "gpu-0000-01-00"


@pytest.fixture(scope="module")
def cluster_and_token(plane, set_dra_gates):
    """A cluster with an agent pod on the node `mine`, and that pod's service account token."""
    set_dra_gates(enabled=False)
    cluster = FakeNodes(plane)
    cluster.add_node("mine")
    spec = {
        "nodeName": "mine",
        "serviceAccountName": "stoker-agent",
        "containers": [{"name": "a", "image": "any"}],
    }
    metadata = {"name": "agent", "namespace": "stoker"}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    bound = "--bound-object-kind=Pod", "--bound-object-name=agent"
    token = cluster.kubectl("create", "token", "stoker-agent", "-nstoker", *bound).stdout.strip()
    unbound = "--as=system:serviceaccount:stoker:stoker-agent", "--dry-run=server", "--server-side"
    wait_until(lambda: "no node" in cluster.apply(make_slice("mine"), *unbound, check=False).stderr)
    yield cluster, token
    cluster.delete_test_objects()


@pytest.fixture
async def admin(plane):
    async with Client(load_connection(str(plane.kubeconfig))) as client:
        yield client
        for resource_slice in await client.list_objects(RESOURCE_SLICES):
            await client.delete(
                RESOURCE_SLICES,
                resource_slice["metadata"]["name"],
                resource_slice["metadata"]["uid"],
            )


@pytest.fixture
async def agent(plane, cluster_and_token, admin):
    connection = replace(
        load_connection(str(plane.kubeconfig)),
        get_authorization=lambda: f"Bearer {cluster_and_token[1]}",
    )
    async with Client(connection) as client:
        yield client


def make_slice(node, **spec):
    (body,) = slices.render_slices(node, "uid", [{"devices": [{"name": "gpu"}]}], 1)
    return body | {"spec": body["spec"] | spec}


async def test_agent_may_write_only_slices_of_its_node(admin, agent):
    theirs = await admin.create(RESOURCE_SLICES, make_slice("theirs"))
    name, uid = theirs["metadata"]["name"], theirs["metadata"]["uid"]
    mine = (await agent.apply(RESOURCE_SLICES, make_slice("mine")))["metadata"]
    await agent.delete(RESOURCE_SLICES, mine["name"], mine["uid"])

    for request in (
        agent.create(RESOURCE_SLICES, make_slice("another")),
        agent.create(RESOURCE_SLICES, make_slice("mine", pool=theirs["spec"]["pool"])),
        agent.create(RESOURCE_SLICES, make_slice("mine", driver="gpu.example.com")),
        agent.create(RESOURCE_SLICES, make_slice("mine", nodeName=None, allNodes=True)),
        agent.apply(RESOURCE_SLICES, make_slice("theirs", devices=[])),
        agent.delete(RESOURCE_SLICES, name, uid),
    ):
        with pytest.raises(ApiError, match="the agent on mine may write only its own Resource"):
            await request
    assert [
        resource_slice["metadata"] for resource_slice in await admin.list_objects(RESOURCE_SLICES)
    ] == [theirs["metadata"]]


@asynccontextmanager
async def run_publisher(client, node="mine"):
    publisher = ResourceSlicePublisher(client, node, Timing(), lambda: None)
    publisher.start("uid", needs_counters=True)
    async with asyncio.TaskGroup() as group:
        task = group.create_task(publisher.run())
        yield publisher
        task.cancel()


async def publish_and_wait(publisher, groups):
    publisher.publish(groups)
    await async_wait_until(lambda: publisher.feature_gates and publisher.is_synced)


def list_device_names(cluster):
    """Assert that the pool is complete, as the scheduler requires, and return its device names."""
    specs = [item["spec"] for item in cluster.list_objects("resourceslice")]
    assert len({item["pool"]["generation"] for item in specs}) <= 1
    assert all(item["pool"]["resourceSliceCount"] == len(specs) for item in specs)
    return [device["name"] for item in specs for device in item["devices"]]


def mark_faulty(group):
    return replace(group, blocker=Diagnostic(Reason.XidError), is_faulty=True)


async def test_faulty_device_is_omitted_without_taint_gate(cluster_and_token, agent):
    cluster, groups = (
        cluster_and_token[0],
        [gpus.make_device_group(), gpus.make_device_group(index=1)],
    )
    async with run_publisher(agent) as publisher:
        await publish_and_wait(publisher, groups)
        assert (publisher.feature_gates, list_device_names(cluster)) == (
            FeatureGates(),
            [FIRST, SECOND],
        )

        await publish_and_wait(publisher, [mark_faulty(groups[0]), groups[1]])
        assert list_device_names(cluster) == [SECOND]

        await publish_and_wait(publisher, [])
        assert cluster.list_objects("resourceslice") == []


@pytest.mark.parametrize("gate", ["counters", "taints"])
async def test_publisher_adapts_when_gate_is_turned_off_after_detection(
    cluster_and_token, agent, gate, monkeypatch
):
    monkeypatch.setattr("stoker.components.dra.agent.slice_publisher._RETRY_INTERVAL_SECONDS", 0.05)
    partitionable = gpus.make_device_group(gpus.make_geometry("h100"), on_demand=True)
    first = partitionable if gate == "counters" else mark_faulty(gpus.make_device_group())
    async with run_publisher(agent) as publisher:
        await async_wait_until(lambda: publisher.feature_gates)
        publisher.feature_gates = FeatureGates(**{gate: True})

        await publish_and_wait(publisher, [first, gpus.make_device_group(index=1)])
        await async_wait_until(lambda: not publisher.error)

        assert (publisher.feature_gates, list_device_names(cluster_and_token[0])) == (
            FeatureGates(),
            [SECOND],
        )


async def test_multi_slice_pool_grows_shrinks_and_is_restored(cluster_and_token, admin, agent):
    small = gpus.get_profile("h100", "1g.10gb")
    group = gpus.make_device_group(
        gpus.make_geometry("h100", *((small, start) for start in range(7)))
    )
    groups = [
        replace(
            group,
            devices=tuple(replace(device, name=f"{n}-{device.name}") for device in group.devices),
        )
        for n in range(10)
    ]
    cluster = cluster_and_token[0]
    async with run_publisher(agent) as publisher:
        await publish_and_wait(publisher, groups)
        first, _ = (
            resource_slice["metadata"] for resource_slice in cluster.list_objects("resourceslice")
        )
        await admin.delete(RESOURCE_SLICES, first["name"], first["uid"])
        await async_wait_until(
            lambda: cluster.get("resourceslice", first["name"]) and publisher.is_synced
        )
        assert len(list_device_names(cluster)) == 70

        await publish_and_wait(publisher, groups[:1])
        assert len(list_device_names(cluster)) == 7


async def test_new_agent_keeps_up_to_date_slices(cluster_and_token, agent):
    stored = []
    for _ in range(2):
        async with run_publisher(agent) as publisher:
            await publish_and_wait(publisher, [gpus.make_device_group()])
        stored.append(cluster_and_token[0].list_objects("resourceslice"))

    assert stored[0] == stored[1] != []


async def test_api_server_rejection_message_is_reported(agent):
    async with run_publisher(agent, "another") as publisher:
        assert "may write only its own ResourceSlices" in await async_wait_until(
            lambda: publisher.error
        )
