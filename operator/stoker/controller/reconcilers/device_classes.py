"""Maintains the DeviceClasses while the policy enables DRA, or a node still uses it."""

import time
from collections.abc import Iterable, Iterator

import structlog

from stoker.api import names
from stoker.api.base import Object
from stoker.components.dra import manifests as dra_manifests
from stoker.controller.cluster_cache import ClusterCache
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import parse_release
from stoker.fleet.desired_node import ManagedNode
from stoker.kube.apply import is_prunable, prune_objects
from stoker.kube.client import ApiError, Client

log = structlog.get_logger(__name__)

_FIELD = "extendedResourceName"
_RETRY_INTERVAL_SECONDS = 300
# These have DRA, but the feature gate DRAExtendedResource is off by default.
_ALPHA_RELEASES = ((1, 34), (1, 35))


class DeviceClassReconciler:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self._postponed_at: dict[str, float] = {}
        """By class name, the last time that the cluster did not support extendedResourceName."""

    async def reconcile(self, nodes: Iterable[ManagedNode] | None = None) -> list[Diagnostic]:
        """An existing class keeps its spec, except for an `extendedResourceName` of Stoker's."""
        cache, informer = self._cache, self._cache.device_classes
        bodies = _get_desired_classes(
            cache.effective_policy, cache.iter_managed_nodes() if nodes is None else nodes
        )
        desired = {body["metadata"]["name"]: body for body in bodies if informer.is_served}
        try:
            await prune_objects(self._client, informer, keep=desired)
            for name, body in desired.items():
                if informer.get(name) is None:
                    informer.record_write(await self._client.apply(informer.resource, body))
                    self._postponed_at.pop(name, None)
            for name in desired:
                if name == names.DRA_DRIVER and self._conflicts_with_device_plugin():
                    await self._remove_extended_resource(name)
                else:
                    await self._add_extended_resource(name)
        except ApiError as error:
            if not error.is_permanent:
                raise
            return [Diagnostic(Reason.ClassesRejected, f"{str(error).rstrip('.')}.")]
        return []

    def _conflicts_with_device_plugin(self) -> bool:
        """Return whether a pod could combine a device plugin's GPU with a ResourceClaim.

        While any class provides nvidia.com/gpu, the scheduler (1.34 to 1.38) leaves such a pod
        Pending. A node with the device plugin can satisfy only claims for other drivers' classes.
        """
        cache = self._cache
        return bool(cache.device_plugin_nodes) and any(
            name not in names.DEVICE_CLASSES for name, _ in cache.device_classes.items()
        )

    async def _remove_extended_resource(self, class_name: str) -> None:
        """Remove the field only if Stoker set its current value."""
        if not (current := self._cache.device_classes.get(class_name)):
            return
        own_value = (
            current["metadata"].get("annotations", {}).get(names.EXTENDED_RESOURCE_ANNOTATION)
        )
        if own_value and current["spec"].get(_FIELD) == own_value:
            await self._write_extended_resource(class_name, None)
            cause = "pods can combine a device plugin's GPU with a ResourceClaim"
            log.info("extendedResourceName removed", device_class=class_name, cause=cause)

    async def _write_extended_resource(self, class_name: str, resource_name: str | None) -> Object:
        informer = self._cache.device_classes
        patch = {
            "metadata": {"annotations": {names.EXTENDED_RESOURCE_ANNOTATION: resource_name}},
            "spec": {_FIELD: resource_name},
        }
        stored = await self._client.merge_patch(
            informer.resource, class_name, patch, informer.get_version(class_name)
        )
        informer.record_write(stored)
        return stored

    async def _add_extended_resource(self, class_name: str) -> None:
        """With the feature gate off, the API server drops the field and returns no error."""
        informer, resource_name = (
            self._cache.device_classes,
            dra_manifests.get_extended_resource(class_name),
        )
        current, postponed_at = informer.get(class_name), self._postponed_at.get(class_name)
        if not (resource_name and current and _is_managed(current)) or _FIELD in current["spec"]:
            return
        # The scheduler uses one class per resource, so a second could override the admin's.
        if any(
            device_class["spec"].get(_FIELD) == resource_name for device_class in informer.values()
        ):
            return
        if postponed_at is not None and time.monotonic() - postponed_at < _RETRY_INTERVAL_SECONDS:
            return
        if node_name := await self._find_outdated_node():
            cause = f"the kubelet of node {node_name} is older than 1.36"
        else:
            stored = await self._write_extended_resource(class_name, resource_name)
            if _FIELD in stored["spec"]:
                return
            cause = "the feature gate DRAExtendedResource is off in the API server"
        if postponed_at is None:
            log.info("extendedResourceName not set", device_class=class_name, cause=cause)
        self._postponed_at[class_name] = time.monotonic()

    async def _find_outdated_node(self) -> str | None:
        """Return a node that may have devices and, unlike the API server, has the gate off.

        Its kubelet would ignore the scheduler's claim and start the pod without a device. If the
        API server is an alpha release too, the admin sets the gate for the whole cluster.
        """
        cache = self._cache
        outdated_nodes = (
            name
            for name, node in cache.nodes.items()
            if node.kubelet_version in _ALPHA_RELEASES
            and (cache.gpu_nodes.get(name) or node.labels.get(names.PRESENT_LABEL) != "false")
        )
        node_name = next(outdated_nodes, None)
        if node_name and parse_release(await self._client.get_version()) not in _ALPHA_RELEASES:
            return node_name
        return None


def _is_managed(device_class: Object) -> bool:
    """Return whether Stoker created the class and no other tool has relabelled it."""
    labels = device_class["metadata"].get("labels", {})
    return is_prunable(device_class) and names.MANAGED.items() <= labels.items()


def _get_desired_classes(
    effective_policy: EffectivePolicy | None, nodes: Iterable[ManagedNode]
) -> Iterator[Object]:
    if not effective_policy:
        return
    if effective_policy.uses_dra or any(node.status.dra for node in nodes):
        yield from dra_manifests.build_gpu_device_classes()
    if effective_policy.uses_domains:
        yield dra_manifests.build_channel_device_class()
    yield from map(
        dra_manifests.build_accelerator_device_class, effective_policy.accelerator_drivers
    )
