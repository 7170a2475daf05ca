"""Lists GPU allocations through the kubelet's PodResources API.

An older kubelet, such as 1.29, still lists the devices of the last admitted pod after it has
finished. The runtime's sandboxes are therefore used to filter out finished pods.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from stat import S_ISSOCK

import grpc

from stoker.api import names
from stoker.core.hardware import Container
from stoker.core.passthrough import parse_vfio_address
from stoker.core.sharing import DeviceReplica, get_replica_uuid
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet import podresources_pb2 as api
from stoker.kubelet.cri import SANDBOX_READY, Sandbox, get_pod_key
from stoker.kubelet.rpc import call_channel, create_channel

# Unlike the device plugins' directory, this one follows the kubelet's --root-dir.
_DEFAULT_ROOTS = (
    "/var/lib/kubelet",
    "/var/lib/k0s/kubelet",
    "/var/snap/microk8s/common/var/lib/kubelet",
)
_NVIDIA_CDI_PREFIX = f"k8s.{names.DRA_DRIVER}/"
_RUNTIME_TIMEOUT_SECONDS = 2
LISTING_DELAY_SECONDS = 2
"""The kubelet lists an allocation only after it has received the Allocate response."""

SandboxLister = Callable[[], Awaitable[Sequence[Sandbox] | None]]
ContainersByReplica = dict[DeviceReplica, list[Container]]
ContainersByGPU = dict[str, list[Container]]
"""By the GPU's UUID."""


def list_kubelet_roots(host: HostFilesystem) -> list[str]:
    return list(dict.fromkeys(filter(None, (host.paths.kubelet, *_DEFAULT_ROOTS))))


class PodResourcesClient:
    """A PodResources client that reuses its channel, because connecting costs more than a call."""

    def __init__(self, host: HostFilesystem, list_sandboxes: SandboxLister | None = None) -> None:
        self.last_allocations: ContainersByReplica | None = None
        self.claim_keys: set[tuple[str, str]] = set()
        """The namespace and name of each claim in the last listing."""
        self.pods_by_claim: dict[tuple[str, str], list[str]] = {}
        """The pods, as namespace/name, that use each of those claims."""
        self.unmatched_pods: list[str] = []
        """The pods that have a GPU from another stack, under an ID that is not a UUID."""
        self.mig_parents: dict[str, str] = {}
        """The GPU UUID of each MIG instance."""
        self._host = host
        self._list_sandboxes = list_sandboxes
        self._allocated_at_ns = 0
        self._passthrough_pods: dict[DeviceReplica, list[str]] = {}
        self._passthrough_allocated_at: dict[DeviceReplica, float] = {}
        self._listed_by = -math.inf
        self._roots = list_kubelet_roots(host)
        self._channel: grpc.aio.Channel | None = None
        self._lock = asyncio.Lock()
        self._listed = asyncio.Event()

    def record_allocation(self) -> None:
        self._allocated_at_ns = time.time_ns()

    def record_passthrough_allocation(self, replica: DeviceReplica) -> None:
        self._passthrough_allocated_at[replica] = time.monotonic()

    def get_passthrough_pods(self, address: str) -> dict[str, list[str]]:
        """Return, by resource name, the pods that have the GPU at `address` for passthrough.

        Allocations that are too recent for the last listing are included.
        """
        recent = (
            replica
            for replica, allocated_at in self._passthrough_allocated_at.items()
            if allocated_at > self._listed_by
        )
        pods_by_replica = {replica: ["a new pod"] for replica in recent} | self._passthrough_pods
        return {
            replica.resource: pods
            for replica, pods in pods_by_replica.items()
            if replica.id == address
        }

    @property
    def seconds_since_allocation(self) -> float:

        return abs(time.time_ns() - self._allocated_at_ns) / 1e9

    async def list_allocations(self) -> ContainersByReplica | None:
        """Return the containers of each replica, or None if the kubelet is unavailable."""
        async with self._lock:
            self.last_allocations = await self._call_list() if self._channel else None
            for socket in (f"{root}/pod-resources/kubelet.sock" for root in self._roots):
                if self.last_allocations is None and self._host.stat(socket, S_ISSOCK):
                    self._channel = create_channel(self._host.resolve_path(socket))
                    self.last_allocations = await self._call_list()
        self._listed.set()
        return self.last_allocations

    async def list_allocatable_resources(self) -> list[str]:
        """Return the GPU resources that any plugin advertises. Call `list_allocations` first."""
        request, response_type = api.AllocatableResourcesRequest(), api.AllocatableResourcesResponse
        with suppress(grpc.aio.AioRpcError):
            if self._channel:
                method = "/v1.PodResourcesLister/GetAllocatableResources"
                devices = (
                    await call_channel(self._channel, method, request, response_type)
                ).devices
                return sorted(
                    filter(names.is_gpu_resource, {device.resource_name for device in devices})
                )
        return []

    async def list_containers_by_gpu(self) -> ContainersByGPU | None:
        """Return `list_allocations` grouped by GPU UUID."""
        return _group_by_gpu(await self.list_allocations(), self.mig_parents)

    async def list_pods_by_gpu(self) -> dict[str, list[str]] | None:
        """Return each GPU's pods as namespace/name, or None if the kubelet is unavailable."""
        if (containers_by_gpu := await self.list_containers_by_gpu()) is None:
            return None
        return {
            uuid: list(
                dict.fromkeys(f"{container.namespace}/{container.pod}" for container in containers)
            )
            for uuid, containers in containers_by_gpu.items()
        }

    async def wait_for_next_listing(self, timeout_seconds: float) -> ContainersByGPU | None:
        """Return the result of another caller's next listing, or None after `timeout_seconds`."""
        self._listed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._listed.wait()
                return _group_by_gpu(self.last_allocations, self.mig_parents)
        return None

    async def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            await channel.close()

    async def _call_list(self) -> ContainersByReplica | None:
        assert self._channel is not None
        request, response_type = api.ListPodResourcesRequest(), api.ListPodResourcesResponse
        listed_by = time.monotonic() - LISTING_DELAY_SECONDS
        try:
            listing = await call_channel(
                self._channel, "/v1.PodResourcesLister/List", request, response_type
            )
        except grpc.aio.AioRpcError:
            await self.close()
            return None
        if not listing.pods:  # The agent's own pod is missing, so the kubelet is still starting.
            return None
        allocations: ContainersByReplica = {}
        finished_pods = (
            await self._list_finished_pods() if any(map(_has_devices, listing.pods)) else ()
        )
        self._passthrough_pods, self._listed_by, self.unmatched_pods = {}, listed_by, []
        for pod in listing.pods:
            for container in () if (pod.namespace, pod.name) in finished_pods else pod.containers:
                for replica in set(_iter_gpu_replicas(container)):
                    owner = Container(pod.namespace, pod.name, container.name)
                    allocations.setdefault(replica, []).append(owner)
                if _is_unmatched(container):
                    self.unmatched_pods.append(f"{pod.namespace}/{pod.name}")
                for replica in _iter_passthrough_replicas(container):
                    self._passthrough_pods.setdefault(replica, []).append(
                        f"{pod.namespace}/{pod.name}"
                    )
        containers = (entry for pod in listing.pods for entry in pod.containers)
        self.claim_keys = {
            (claim.namespace, claim.name) for entry in containers for claim in entry.claims
        }
        self.pods_by_claim = _group_pods_by_claim(listing)
        return allocations

    async def _list_finished_pods(self) -> set[tuple[str, str]]:
        with suppress(TimeoutError):
            async with asyncio.timeout(_RUNTIME_TIMEOUT_SECONDS):
                if self._list_sandboxes and (sandboxes := await self._list_sandboxes()):
                    return find_finished_pods(sandboxes, self._allocated_at_ns)
        return set()


def find_finished_pods(sandboxes: Sequence[Sandbox], allocated_at_ns: int) -> set[tuple[str, str]]:
    """Return the namespace and name of each pod whose sandboxes have all stopped.

    A sandbox from before the boot is ignored, because its pod is about to restart. So is one from
    before `allocated_at_ns`, because that allocation may be for a new pod of the same name.
    """
    running = [sandbox for sandbox in sandboxes if sandbox.state == SANDBOX_READY]
    if not running:
        return set()
    since = max(allocated_at_ns, min(sandbox.created_at for sandbox in running))
    recent = {get_pod_key(sandbox) for sandbox in sandboxes if sandbox.created_at > since}
    return recent.difference(map(get_pod_key, running))


def _group_pods_by_claim(listing: api.ListPodResourcesResponse) -> dict[tuple[str, str], list[str]]:
    pods_by_claim: dict[tuple[str, str], list[str]] = {}
    for pod in listing.pods:
        for claim in (claim for container in pod.containers for claim in container.claims):
            pod_names = pods_by_claim.setdefault((claim.namespace, claim.name), [])
            pod_names.append(f"{pod.namespace}/{pod.name}")
    return pods_by_claim


def _has_devices(pod: api.ListPodResourcesResponse.Pod) -> bool:
    return any(container.devices or container.claims for container in pod.containers)


def _iter_gpu_replicas(
    container: api.ListPodResourcesResponse.Container,
) -> Iterator[DeviceReplica]:
    for entry in container.devices:
        if names.is_gpu_resource(entry.resource_name):
            yield from (
                DeviceReplica(entry.resource_name, device_id) for device_id in entry.device_ids
            )
    for device in (device for claim in container.claims for device in claim.devices):
        for kind, _, uuid in (entry.name.partition("=") for entry in device.cdi_devices):
            if kind == names.CDI_KIND:
                yield DeviceReplica(names.DRA_DRIVER, uuid)


def _is_unmatched(container: api.ListPodResourcesResponse.Container) -> bool:
    """GKE's plugin identifies GPUs by device name, and NVIDIA's DRA driver by claim."""
    devices = (device for claim in container.claims for device in claim.devices)
    cdi_names = (cdi_device.name for device in devices for cdi_device in device.cdi_devices)
    return any(name.startswith(_NVIDIA_CDI_PREFIX) for name in cdi_names) or any(
        not replica.id.startswith(("GPU-", "MIG-")) for replica in _iter_gpu_replicas(container)
    )


def _iter_passthrough_replicas(
    container: api.ListPodResourcesResponse.Container,
) -> Iterator[DeviceReplica]:
    """Include the devices of other plugins, such as KubeVirt's, which also uses PCI addresses."""
    for entry in container.devices:
        if not names.is_gpu_resource(entry.resource_name):
            yield from (
                DeviceReplica(entry.resource_name, device_id) for device_id in entry.device_ids
            )
    for device in (device for claim in container.claims for device in claim.devices):
        for address in filter(
            None, (parse_vfio_address(entry.name) for entry in device.cdi_devices)
        ):
            yield DeviceReplica(names.DRA_DRIVER, address)


def _group_by_gpu(
    allocations: ContainersByReplica | None, parents: Mapping[str, str]
) -> ContainersByGPU | None:
    if allocations is None:
        return None
    containers_by_gpu: ContainersByGPU = {}
    for replica, containers in allocations.items():
        unit = get_replica_uuid(replica.id)
        gpu_containers = containers_by_gpu.setdefault(parents.get(unit, unit), [])
        gpu_containers += [container for container in containers if container not in gpu_containers]
    return containers_by_gpu


async def fetch_pods_by_gpu(
    host: HostFilesystem, list_sandboxes: SandboxLister | None = None
) -> dict[str, list[str]] | None:
    """Call `PodResourcesClient.list_pods_by_gpu` on a temporary connection."""
    client = PodResourcesClient(host, list_sandboxes)
    try:
        return await client.list_pods_by_gpu()
    finally:
        await client.close()
