"""An agent removes its Node's devices-changing taint when no controller does."""

import asyncio
from dataclasses import replace

import pytest

from stoker.agent import stale_taint
from stoker.agent.node_client import NodeClient
from stoker.api.names import DEVICES_CHANGING_TAINT
from stoker.kube.client import ApiError, Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import NODES
from tests.support.factories import AGENT_INFO
from tests.support.waiting import async_wait_until, wait_until

BARRIER = {"key": DEVICES_CHANGING_TAINT, "effect": "NoSchedule"}
DEDICATED = {"key": "dedicated", "effect": "NoSchedule"}


@pytest.fixture
async def agent_client(cluster, plane):
    """A client with the token of an agent's pod on the node `mine`."""
    for name in ("mine", "other"):
        cluster.add_node(name, taints=[DEDICATED, BARRIER])
    cluster.add_gpu_pod("agent", "mine")
    binding = "--bound-object-kind=Pod", "--bound-object-name=agent"
    token = cluster.kubectl("create", "token", "stoker-agent", "-nstoker", *binding).stdout.strip()
    unbound = "--as=system:serviceaccount:stoker:stoker-agent", "--dry-run=server"
    command = "patch", "--type=merge", "-p{}", "--filename=-", *unbound
    node = '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "mine"}}'
    wait_until(lambda: "forbidden" in cluster.kubectl(*command, input=node, check=False).stderr)
    connection = replace(
        load_connection(str(plane.kubeconfig)), get_authorization=lambda: f"Bearer {token}"
    )
    async with Client(connection) as client:
        yield client


async def test_agent_removes_taint_when_controller_is_down(cluster, agent_client, monkeypatch):
    monkeypatch.setattr(stale_taint, "TIMEOUT_SECONDS", 0.01)
    expected = cluster.get_taint_keys("mine") - {DEVICES_CHANGING_TAINT}
    node_client = NodeClient(agent_client, "mine", AGENT_INFO, lambda: None)
    task = asyncio.create_task(node_client.run())
    await async_wait_until(lambda: DEVICES_CHANGING_TAINT in node_client.get_node().taint_keys)

    node_client.set_devices_changing(False)

    await async_wait_until(lambda: node_client.get_node().taint_keys == expected)
    task.cancel()


async def test_agent_cannot_change_other_node_fields(cluster, agent_client):
    taints = [taint for taint in cluster.get("node", "mine")["spec"]["taints"] if taint != BARRIER]
    removal = {"spec": {"taints": taints}}

    for name, patch in (
        ("other", removal),
        ("mine", {"spec": {"taints": None}}),
        ("mine", {"spec": {"taints": [*taints, DEDICATED | {"key": "added"}]}}),
        ("mine", {"spec": {"taints": taints, "unschedulable": True}}),
        ("mine", removal | {"metadata": {"labels": {"added": "true"}}}),
        ("mine", removal | {"metadata": {"annotations": None}}),
    ):
        version = cluster.get("node", name)["metadata"]["resourceVersion"]
        with pytest.raises(ApiError, match="may only remove the taint"):
            await agent_client.merge_patch(NODES, name, patch, version)
