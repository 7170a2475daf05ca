"""stoker withdraw and stoker restore: annotate the Node with a request for its agent."""

from collections.abc import Mapping
from datetime import UTC, datetime

from stoker.api import names
from stoker.api.base import Model
from stoker.api.gpunode import GPUNodeStatus, Phase
from stoker.cli.common.cluster import get_name
from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import escape_control_characters, format_suggestion
from stoker.kube.client import Client
from stoker.kube.resources import GPU_NODES, NODES

# A high threshold: all UUIDs are similar, and a wrong suggestion would withdraw a healthy GPU.
_MIN_UUID_SIMILARITY = 0.9


class WithdrawRequest(Model):
    uuid: str
    node: str
    withdrawn: bool
    message: str

    def to_text(self) -> str:
        return "\n".join(map(escape_control_characters, self.message.splitlines()))


async def withdraw_gpu(client: Client, uuid_argument: str, reason: str) -> WithdrawRequest:
    node_by_uuid, unresponsive_nodes = await _fetch_reported_gpus(client)
    uuid = _resolve_uuid(uuid_argument, node_by_uuid)
    node = node_by_uuid[uuid]
    await client.annotate(NODES, node, {names.WITHDRAW_PREFIX + uuid: reason})
    message = (
        f"Withdrawing {uuid} on {node}.\n"
        "A pod that has it keeps running, and no new pod gets it until `stoker restore`.\n"
        f"{_format_next_step(node, unresponsive_nodes)}"
    )
    return WithdrawRequest(uuid=uuid, node=node, withdrawn=True, message=message)


async def restore_gpu(client: Client, uuid_argument: str) -> WithdrawRequest:
    reported, unresponsive_nodes = await _fetch_reported_gpus(client)
    node_by_uuid = await _fetch_withdrawn_gpus(client) | reported
    uuid = _resolve_uuid(uuid_argument, node_by_uuid)
    node, now = node_by_uuid[uuid], datetime.now(UTC).isoformat()
    annotations = {names.WITHDRAW_PREFIX + uuid: None, names.RESTORE_PREFIX + uuid: now}
    await client.annotate(NODES, node, annotations)
    message = (
        f"Restoring {uuid} on {node}.\nIt becomes allocatable once it has no "
        "faults and passes "
        f"validation.\n{_format_next_step(node, unresponsive_nodes)}"
    )
    return WithdrawRequest(uuid=uuid, node=node, withdrawn=False, message=message)


async def _fetch_reported_gpus(client: Client) -> tuple[dict[str, str], set[str]]:
    """Return the node of each GPU UUID, and the nodes whose agent is not running.

    A node with a running agent takes precedence, because a GPU may have been moved to it.
    """
    node_by_uuid: dict[str, str] = {}
    unresponsive_nodes: set[str] = set()
    async for gpu_node in client.iter_objects(GPU_NODES):
        node, status = get_name(gpu_node), GPUNodeStatus.from_object(gpu_node)
        uuids = {gpu.uuid: node for gpu in status.gpus if gpu.uuid}
        if status.phase == Phase.UNKNOWN:
            unresponsive_nodes.add(node)
            uuids = {uuid: node for uuid in uuids if uuid not in node_by_uuid}
        node_by_uuid |= uuids
    return node_by_uuid, unresponsive_nodes


async def _fetch_withdrawn_gpus(client: Client) -> dict[str, str]:
    """Return the node of each withdrawn UUID, including GPUs that are no longer reported."""
    return {
        key.removeprefix(names.WITHDRAW_PREFIX): get_name(node)
        async for node in client.iter_objects(NODES)
        for key in node["metadata"].get("annotations", ())
        if key.startswith(names.WITHDRAW_PREFIX)
    }


def _resolve_uuid(uuid_argument: str, node_by_uuid: Mapping[str, str]) -> str:
    normalized = uuid_argument.strip().lower().removeprefix("gpu-")
    for uuid in node_by_uuid:
        if uuid.lower().removeprefix("gpu-") == normalized:
            return uuid
    if normalized.startswith("mig-"):
        raise InputError(
            f"{uuid_argument} is a MIG instance. Give its GPU, which `stoker explain NODE` lists."
        )
    hint = format_suggestion(
        uuid_argument,
        node_by_uuid,
        "`stoker explain NODE` lists a node's UUIDs.",
        _MIN_UUID_SIMILARITY,
    )
    raise InputError(f"no node has a GPU with the UUID {uuid_argument}. {hint}")


def _format_next_step(node: str, unresponsive_nodes: set[str]) -> str:
    if node in unresponsive_nodes:
        return "The node's agent is not running, and applies this when it restarts."
    return f"See `stoker explain {node}`."
