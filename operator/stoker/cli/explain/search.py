"""Looks up a pod by name, with a hint if it does not exist."""

from contextlib import suppress

from stoker.api.base import Object
from stoker.cli.common.cluster import build_field_query, check_namespace, is_valid_name, list_names
from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import format_suggestion
from stoker.cli.explain.inputs import Event
from stoker.core.reasons import Reason
from stoker.core.text import format_list
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import EVENTS, PODS


async def find_pod(client: Client, namespace: str, name: str) -> Object:
    check_namespace(namespace)
    if is_valid_name(name) and (pod := await client.get(PODS.in_namespace(namespace), name)):
        return pod
    hint = f"See `kubectl get pods -n {namespace}`."
    with suppress(ApiError):
        hint = format_suggestion(name, await list_names(client, PODS.in_namespace(namespace)), hint)
        hint = await _find_creation_failure(client, namespace, name) or hint
        hint = await _find_eviction(client, namespace, name) or hint
        hint = await _find_other_namespaces(client, name) or hint
    raise InputError(f"there is no pod {name} in the namespace {namespace}. {hint}")


async def _find_creation_failure(client: Client, namespace: str, name: str) -> str | None:
    """Find the Event of a Job or ReplicaSet whose pod the API server rejected."""
    failures = [
        Event.from_object(event)
        async for event in client.iter_objects(
            EVENTS.in_namespace(namespace), build_field_query("reason=FailedCreate")
        )
        if f"{event['involvedObject'].get('name')}-".startswith(f"{name}-")
    ]
    latest = max(failures, key=lambda event: event.time, default=None)
    return (
        f'A workload of that name could not create its pods: "{latest.message}"' if latest else None
    )


async def _find_eviction(client: Client, namespace: str, name: str) -> str | None:
    """Find the memory guard's Event, which is the only record of a pod that it evicted."""
    if not is_valid_name(name):
        return None
    object_fields = ("involvedObject.kind=Pod", f"involvedObject.name={name}")
    query = build_field_query(*object_fields, f"reason={Reason.EvictedForMemory.name}")
    events = [
        Event.from_object(event)
        async for event in client.iter_objects(EVENTS.in_namespace(namespace), query)
    ]
    latest = max(events, key=lambda event: event.time, default=None)
    return f"{latest.reason} at {latest.time}: {latest.message}" if latest else None


async def _find_other_namespaces(client: Client, name: str) -> str | None:
    if not is_valid_name(name):
        return None
    pods = client.iter_objects(PODS, build_field_query(f"metadata.name={name}"))
    options = [f"-n {pod['metadata']['namespace']}" async for pod in pods]
    return f"There is one with {format_list(options)}." if options else None
