"""Makes the API server rewrite every object of a kind in the current storage version."""

import asyncio
import hashlib
from base64 import b64encode

from stoker.api.base import Object
from stoker.core.managed_fields import convert_entries
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import Resource

_MAX_CONCURRENT_WRITES = 8
_POLL_SECONDS = 0.2
# API servers allow each other the same time to load a new CRD.
_PROPAGATION_SECONDS = 5


async def wait_for_storage_version(client: Client, resources: list[Resource]) -> None:
    """Wait until the API servers have loaded the new storage version.

    Until then they write the old.
    """
    async with asyncio.timeout(60):
        while not all([await _is_storage_version(client, resource) for resource in resources]):
            await asyncio.sleep(_POLL_SECONDS)
    await asyncio.sleep(_PROPAGATION_SECONDS)


async def rewrite_objects(client: Client, resource: Resource) -> None:
    """Rewrite all objects. A no-op write does not reach etcd, so repeating this is cheap."""
    semaphore = asyncio.Semaphore(_MAX_CONCURRENT_WRITES)

    async def rewrite_with_limit(item: Object) -> None:
        async with semaphore:
            await _rewrite_object(client, resource, item)

    async for page in client.iter_pages(resource):
        for error in await asyncio.gather(
            *map(rewrite_with_limit, page["items"]), return_exceptions=True
        ):
            if error:
                raise error


async def _is_storage_version(client: Client, resource: Resource) -> bool:
    identity = hashlib.sha256(f"{resource.api_version}/{resource.kind}".encode()).digest()
    entry = await client.get_discovery_entry(resource)
    return entry.get("storageVersionHash") == b64encode(identity[:8]).decode()


async def _rewrite_object(client: Client, resource: Resource, item: Object | None) -> None:
    while item:
        name, version = item["metadata"]["name"], item["metadata"]["resourceVersion"]
        patch = {
            "metadata": {"managedFields": convert_entries(item, resource.kind, resource.version)}
        }
        try:
            await client.merge_patch(resource, name, patch, version)
            return
        except ApiError as error:
            if not error.is_stale:
                raise
        item = await client.get(resource, name)
