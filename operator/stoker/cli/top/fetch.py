"""Selects the nodes for `stoker top`, and scrapes their agents."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from stoker.api import names
from stoker.api.base import Object
from stoker.cli.common import pod_requests
from stoker.cli.common.agent_exec import AgentPod, check_monitoring_enabled, is_running_agent
from stoker.cli.common.cluster import (
    NON_TERMINAL_POD_FIELDS,
    build_field_query,
    check_namespace,
    find_node,
    get_name,
    list_names,
)
from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import format_suggestion
from stoker.cli.common.partial_results import DataUnavailableError, MissingDataLog
from stoker.cli.top.options import NodeFilter
from stoker.cli.top.report import NodeScrape
from stoker.cli.top.samples import Samples
from stoker.core import pod_claims
from stoker.core.views import GPUNodeView
from stoker.kube.client import ApiError, Client, select_by_labels
from stoker.kube.resources import GPU_NODES, NAMESPACES, NODES, PODS

_MAX_CONCURRENCY = 25
_AGENT_QUERY = select_by_labels(names.AGENT_SELECTOR)


@dataclass(frozen=True)
class NodeSelection:
    gpu_nodes: dict[str, GPUNodeView | None]
    """None for a node that was requested by name and has no GPUNode."""
    agents: dict[str, AgentPod]
    matching_count: int


async def validate_filter(client: Client, node_filter: NodeFilter) -> None:
    """Raise InputError for a node or namespace that does not exist, if RBAC allows the lookup."""
    with suppress(ApiError):
        for name in node_filter.nodes:
            await find_node(client, name)
    if (namespace := node_filter.namespace) is not None:
        check_namespace(namespace)
        with suppress(ApiError):
            if not await client.get(NAMESPACES, namespace):
                namespaces = await list_names(client, NAMESPACES)
                hint = format_suggestion(namespace, namespaces, "See `kubectl get namespaces`.")
                raise InputError(f"there is no namespace {namespace}. {hint}")


async def select_nodes(client: Client, node_filter: NodeFilter) -> NodeSelection:
    """Return the nodes that match `node_filter`. Only their objects are kept in memory."""
    allowed_names = await _resolve_filter(client, node_filter)
    single_name = next(iter(allowed_names)) if allowed_names and len(allowed_names) == 1 else None
    matching: set[str] = set(allowed_names or ()) if node_filter.nodes else set()
    gpu_nodes: dict[str, GPUNodeView] = {}
    async for item in client.iter_objects(
        GPU_NODES, build_field_query(f"metadata.name={single_name}") if single_name else {}
    ):
        if allowed_names is None or get_name(item) in allowed_names:
            matching.add(get_name(item))
            if len(gpu_nodes) < node_filter.max_nodes:  # The server lists by name.
                gpu_nodes[get_name(item)] = GPUNodeView.from_object(item)
    # Match by UID, because any pod can carry the agent's labels.
    node_by_agent_uid = {
        gpu_node.status.agent.pod_uid: node
        for node, gpu_node in gpu_nodes.items()
        if gpu_node.status.agent
    }
    query = {
        **_AGENT_QUERY,
        **(build_field_query(f"spec.nodeName={single_name}") if single_name else {}),
    }
    agents = {
        node: AgentPod(client, pod)
        async for pod in client.iter_objects(PODS, query)
        if (node := node_by_agent_uid.get(pod["metadata"]["uid"])) and is_running_agent(pod)
    }
    selected = sorted(matching)[: node_filter.max_nodes]
    return NodeSelection({node: gpu_nodes.get(node) for node in selected}, agents, len(matching))


async def _resolve_filter(client: Client, node_filter: NodeFilter) -> Collection[str] | None:
    """Return the node names that `node_filter` allows, or None if it allows all."""
    name_sets = [set(node_filter.nodes)] if node_filter.nodes else []
    if node_filter.selector:
        name_sets.append(await _list_nodes_by_selector(client, node_filter.selector))
    if node_filter.namespace:
        pods = client.iter_objects(
            PODS.in_namespace(node_filter.namespace),
            build_field_query("spec.nodeName!=", *NON_TERMINAL_POD_FIELDS),
        )
        name_sets.append({pod["spec"]["nodeName"] async for pod in pods if _may_use_gpu(pod)})
    return set.intersection(*name_sets) if name_sets else None


def _may_use_gpu(pod: Object) -> bool:
    """Return whether `pod` requests a GPU, has any ResourceClaim, or is privileged."""
    contexts = (container.get("securityContext", {}) for container in pod["spec"]["containers"])
    is_privileged = any(context.get("privileged") for context in contexts)
    return (
        is_privileged
        or bool(pod_requests.get_gpu_requests(pod["spec"]))
        or pod_claims.uses_dra(pod)
    )


async def _list_nodes_by_selector(client: Client, selector: str) -> set[str]:
    try:
        return {
            get_name(node) async for node in client.iter_objects(NODES, {"labelSelector": selector})
        }
    except ApiError as error:
        if error.status != HTTPStatus.BAD_REQUEST:
            raise
        raise InputError(f"--selector: {error}. Write it as in team=ml,zone!=b.") from None


async def scrape_nodes(selection: NodeSelection) -> list[NodeScrape]:
    semaphore = asyncio.Semaphore(_MAX_CONCURRENCY)

    async def scrape_node(node: str, gpu_node: GPUNodeView | None) -> NodeScrape:
        missing_data = MissingDataLog()
        with missing_data.record_errors(node):
            async with semaphore:
                return NodeScrape(
                    node, gpu_node, await _fetch_samples(gpu_node, selection.agents.get(node))
                )
        return NodeScrape(node, gpu_node, failure=missing_data[0].why)

    return await asyncio.gather(*(scrape_node(*entry) for entry in selection.gpu_nodes.items()))


async def _fetch_samples(gpu_node: GPUNodeView | None, agent: AgentPod | None) -> Samples:
    if gpu_node is None:
        raise DataUnavailableError("Stoker manages no GPU there; see `stoker explain NODE`")
    check_monitoring_enabled(gpu_node)
    if agent is None:
        raise DataUnavailableError("no agent runs there; see `stoker explain NODE`")
    # Parse in a thread, so that it does not consume the timeout of the other scrapes.
    samples = await asyncio.to_thread(Samples.parse, await agent.fetch_metrics())
    return samples.exclude_mps(agent.namespace)
