"""Finds the GPU pods that a kubelet restart would fail.

A starting kubelet admits every container again, init containers included, before a device plugin
has registered. It skips only running containers (devicesToAllocate in its
pkg/kubelet/cm/devicemanager/manager.go).
"""

import json
from typing import NamedTuple

from stoker.api import names
from stoker.core.hardware import Container
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.cri import (
    CONTAINER_LABEL,
    NAMESPACE_LABEL,
    POD_LABEL,
    POD_UID_LABEL,
    SANDBOX_READY,
    CRIClient,
    get_pod_key,
)
from stoker.kubelet.device_plugin import PLUGIN_DIRECTORY
from stoker.kubelet.pod_resources import PodResourcesClient

CHECKPOINT_PATH = f"{PLUGIN_DIRECTORY}/kubelet_internal_checkpoint"
_RUNNING, _EXITED = 1, 2


class PodsAtRisk(NamedTuple):
    """Pods as namespace/name, by the state of the container that has their GPU."""

    starting: list[str]
    exited: list[str]
    """A finished init container, or one in back-off."""


async def find_pods_at_risk(host: HostFilesystem, runtime: CRIClient) -> PodsAtRisk | None:
    """Return None if the kubelet has allocated GPUs and the runtime does not respond."""
    if not (allocations := _read_allocations(host)):
        return PodsAtRisk([], [])
    sandboxes, states = await runtime.list_sandboxes(), await _get_states(runtime)
    if sandboxes is None or states is None:
        return None
    # Only the checkpoint has init containers, and only PodResources pods with no sandbox yet.
    pods = {
        sandbox.labels.get(POD_UID_LABEL): get_pod_key(sandbox)
        for sandbox in sandboxes
        if sandbox.state == SANDBOX_READY
    }
    containers = {Container(*pods[uid], name) for uid, name in allocations if uid in pods}
    containers |= await _list_gpu_containers(host, runtime)
    starting, exited = set[str](), set[str]()
    for container in containers:
        if _RUNNING not in (container_states := states.get(container, set())):
            group = exited if _EXITED in container_states else starting
            group.add(f"{container.namespace}/{container.pod}")
    return PodsAtRisk(sorted(starting), sorted(exited))


def _read_allocations(host: HostFilesystem) -> list[tuple[str, str]]:
    """Return each pod UID and container name that has a GPU. The file also lists ended pods."""
    try:
        entries = (
            json.loads(host.read_text(CHECKPOINT_PATH) or "")["Data"]["PodDeviceEntries"] or ()
        )
    except ValueError, KeyError:
        return []
    return [
        (entry["PodUID"], entry["ContainerName"])
        for entry in entries
        if names.is_gpu_resource(entry["ResourceName"])
    ]


async def _list_gpu_containers(host: HostFilesystem, runtime: CRIClient) -> set[Container]:
    client = PodResourcesClient(host, runtime.list_sandboxes)
    try:
        allocations = await client.list_allocations() or {}
    finally:
        await client.close()
    return {
        container
        for replica, containers in allocations.items()
        if names.is_gpu_resource(replica.resource)
        for container in containers
    }


async def _get_states(runtime: CRIClient) -> dict[Container, set[int]] | None:
    """Return the CRI state of every attempt of each container."""
    if (attempts := await runtime.list_containers({})) is None:
        return None
    states: dict[Container, set[int]] = {}
    for attempt in attempts:
        keys = (NAMESPACE_LABEL, POD_LABEL, CONTAINER_LABEL)
        container = Container(*(attempt.labels.get(key, "") for key in keys))
        states.setdefault(container, set()).add(attempt.state)
    return states
