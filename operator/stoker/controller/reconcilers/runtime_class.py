"""Maintains the RuntimeClass nvidia while a node's settings require it."""

from collections.abc import Iterable

from stoker.api import names
from stoker.components.toolkit import manifests as toolkit_manifests
from stoker.controller.cluster_cache import ClusterCache
from stoker.fleet.desired_node import ManagedNode
from stoker.kube.apply import apply_and_prune
from stoker.kube.client import Client


async def reconcile_runtime_class(
    client: Client, cache: ClusterCache, nodes: Iterable[ManagedNode] | None = None
) -> None:
    """Keep the RuntimeClass nvidia while a node needs it.

    One from K3s or an admin is not modified.
    """
    informer = cache.runtime_classes
    specs = (
        node.gpu_node and node.gpu_node.spec
        for node in (cache.iter_managed_nodes() if nodes is None else nodes)
    )
    if not (cache.effective_policy and any(spec and spec.toolkit.nvidia_source for spec in specs)):
        await apply_and_prune(client, informer, [])
    elif informer.get(names.NVIDIA_RUNTIME_CLASS) is None:
        informer.record_write(
            await client.apply(informer.resource, toolkit_manifests.build_runtime_class())
        )
