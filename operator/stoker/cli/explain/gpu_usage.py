"""Queries a node's agent for GPU allocations and processes, which the API server lacks."""

from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from stoker.api.base import Object
from stoker.api.gpunode import GPU, AgentInfo
from stoker.cli.common.agent_exec import AgentPod, is_mps, is_running_agent
from stoker.cli.common.partial_results import DataUnavailableError
from stoker.cli.explain.inputs import ExternalProcess, NodeGPUUsage
from stoker.cli.explain.node_resources import get_namespaced_name
from stoker.core.hardware import GPUProcess
from stoker.kube.client import Client


class _UsageResponse(BaseModel):
    allocations: dict[str, list[str]] | None
    holders: dict[str, list[GPUProcess]]


async def fetch_gpu_usage(
    client: Client, agent_info: AgentInfo, gpus: Sequence[GPU], pods: Sequence[Object]
) -> NodeGPUUsage:
    by_uid = {pod["metadata"]["uid"]: pod for pod in pods}
    # Any pod can carry the agent's labels, but only the agent can write its UID to the status.
    agent_pod = by_uid.get(agent_info.pod_uid)
    if agent_pod is None or not is_running_agent(agent_pod):
        raise DataUnavailableError("the node's agent is not running")
    device_nodes = {gpu.device_node: gpu.identity for gpu in gpus if gpu.device_node}
    try:
        response = _UsageResponse.model_validate(
            await AgentPod(client, agent_pod).fetch_gpu_usage(list(device_nodes))
        )
    except ValidationError:
        raise DataUnavailableError(
            f"this command cannot read an agent of {agent_info.version}"
        ) from None
    owners = {uid: get_namespaced_name(pod) for uid, pod in by_uid.items()}
    stoker_uids = {
        agent_info.pod_uid,
        *(uid for uid, pod in by_uid.items() if is_mps(pod, agent_pod)),
    }
    processes = [
        ExternalProcess(
            gpu=gpu,
            pid=process.pid,
            command=process.command,
            computing=process.computing,
            pod=owners.get(process.pod_uid, process.pod_uid),
        )
        for device_node, gpu in device_nodes.items()
        for process in response.holders.get(device_node, ())
        if process.pod_uid not in stoker_uids
    ]
    return NodeGPUUsage(response.allocations or {}, processes)
