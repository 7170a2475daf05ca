"""Lists the pods that block a removal, from the API server."""

from collections.abc import Mapping

from stoker.api.gpunode import GPUNodeStatus
from stoker.core.gpu_pods import UNFINISHED_POD_QUERY
from stoker.core.removal import is_blocking_pod
from stoker.kube.client import Client
from stoker.kube.resources import PODS


async def list_blocking_pods(
    client: Client, statuses: Mapping[str, GPUNodeStatus]
) -> dict[str, list[str]]:
    """Return the blocking pods as namespace/name, by node. `statuses` has the nodes to check."""
    if not statuses:
        return {}
    selector = UNFINISHED_POD_QUERY["fieldSelector"]
    if len(statuses) == 1:
        selector += f",spec.nodeName={next(iter(statuses))}"
    pods_by_node: dict[str, list[str]] = {}
    async for pod in client.iter_objects(PODS, {"fieldSelector": selector}):
        metadata, node = pod["metadata"], pod["spec"]["nodeName"]
        if node in statuses and is_blocking_pod(pod, statuses[node]):
            pods_by_node.setdefault(node, []).append(f"{metadata['namespace']}/{metadata['name']}")
    return pods_by_node
