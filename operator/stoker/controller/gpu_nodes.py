"""Writing a GPUNode's spec, which both the policy and the driver's rollout have a part in."""

from stoker.api import names
from stoker.api.base import API_VERSION
from stoker.api.gpunode import GPUNodeSpec
from stoker.controller.cluster_cache import ClusterCache
from stoker.core.views import GPUNodeView, NodeView
from stoker.kube.client import Client
from stoker.kube.resources import GPU_NODES


async def write_gpu_node_spec(
    client: Client,
    cache: ClusterCache,
    node: NodeView,
    gpu_node: GPUNodeView | None,
    spec: GPUNodeSpec,
) -> None:
    """Create or update the GPUNode. Fails with 409 if it has changed since `gpu_node` was read.

    The node reconciler and the rollout each write a part of the spec, and must not undo the
    other's.
    """
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
    metadata = {"name": node.name, "labels": names.MANAGED, "ownerReferences": [owner]}
    body = {
        "apiVersion": API_VERSION,
        "kind": GPU_NODES.kind,
        "spec": spec.to_wire_without_defaults(),
    }
    if gpu_node is None:
        result = await client.create(GPU_NODES, body | {"metadata": metadata})
    else:
        version = {"resourceVersion": gpu_node.resource_version}
        result = await client.apply(GPU_NODES, body | {"metadata": metadata | version})
    cache.gpu_nodes.record_write(result)
