"""ComputeDomain builders, and DomainMembership run with a node agent's permissions."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from stoker.components.compute_domains.agent.membership import DomainMembership
from stoker.kube.client import Client
from stoker.kube.resources import GPU_NODES, Resource

_TOKENS = Resource("v1", "ServiceAccount", "serviceaccounts", "stoker")


def make_domain(name, namespace="default", template=None, mode=None, **spec):
    channel = {"resourceClaimTemplate": {"name": template or name}}
    return {
        "apiVersion": "stoker.dev/v1",
        "kind": "ComputeDomain",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"channel": channel | ({"allocationMode": mode} if mode else {}), **spec},
    }


async def create_agent_client(admin, connection, node):
    """Return a client whose token is bound to `node`, as an agent pod's token is."""
    bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": node}}
    path = _TOKENS.get_path("stoker-agent", "token")
    token = (await admin._request("POST", path, {"spec": bound}))["status"]["token"]
    return Client(replace(connection, get_authorization=lambda: f"Bearer {token}"))


@asynccontextmanager
async def run_membership(admin, connection, node, on_change=lambda: None):
    async with await create_agent_client(admin, connection, node) as client:
        membership = DomainMembership(client, node, on_change)
        task = asyncio.create_task(membership.run())
        try:
            yield membership
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


async def report_clique(admin, node, clique):
    """Write `clique` to the GPUNode's status as its agent would, once the GPUNode exists."""
    async with asyncio.timeout(600):
        while not await admin.get(GPU_NODES, node):
            await asyncio.sleep(0.2)
    status = {"clique": clique, "labels": {}} if clique else {"labels": {}}
    await admin.json_patch(
        GPU_NODES, node, [{"op": "add", "path": "/status", "value": status}], "status"
    )
