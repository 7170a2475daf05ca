"""Reads NVIDIA's configuration from a cluster. It reads no Secret and writes nothing."""

from http import HTTPStatus

from stoker.api.base import Object
from stoker.cli.common.cluster import is_valid_name
from stoker.cli.common.errors import InputError
from stoker.cli.convert.nvidia.converter import find_referenced_config_maps
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import CONFIG_MAPS, Resource

RESOURCES = (
    Resource("nvidia.com/v1", "ClusterPolicy", "clusterpolicies"),
    Resource("nvidia.com/v1alpha1", "GPUCluster", "gpuclusters"),
    Resource("nvidia.com/v1alpha1", "NVIDIADriver", "nvidiadrivers"),
)


async def fetch_nvidia_objects(client: Client, namespace: str | None) -> list[Object]:
    """Return NVIDIA's objects and the ConfigMaps that they reference.

    `namespace` is that of NVIDIA's operator, and defaults to the one in the objects' status.
    """
    objects = [item for resource in RESOURCES for item in await _list_if_served(client, resource)]
    if not objects:
        raise InputError(
            "the cluster has no ClusterPolicy, GPUCluster or NVIDIADriver of nvidia.com. For a "
            "device plugin that runs alone, convert what `helm get values RELEASE -o yaml` prints."
        )
    names = sorted(filter(is_valid_name, find_referenced_config_maps(objects)))
    reported_namespaces = (
        (nvidia_object.get("status") or {}).get("namespace") for nvidia_object in objects
    )
    namespace = namespace or next(filter(None, reported_namespaces), None)
    if not namespace:
        if names:
            raise InputError(
                f"NVIDIA's operator has not reported its namespace, where the ConfigMap {names[0]} "
                "is. Name it with --namespace."
            )
        return objects
    config_maps = [await client.get(CONFIG_MAPS.in_namespace(namespace), name) for name in names]
    return [*objects, *filter(None, config_maps)]


async def _list_if_served(client: Client, resource: Resource) -> list[Object]:
    """List `resource` if the API server serves it. Older releases lack the newer kinds.

    Discovery comes first, because listing a missing kind returns 403 rather than 404.
    """
    try:
        is_served = await client.get_discovery_entry(resource)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return []
        raise
    return await client.list_objects(resource) if is_served else []
