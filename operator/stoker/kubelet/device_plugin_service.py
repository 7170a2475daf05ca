"""The device plugin's gRPC service, for the life of one registration."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import grpc

from stoker.core.sharing import select_preferred_devices
from stoker.kubelet import deviceplugin_pb2 as api

Context = grpc.aio.ServicerContext[Any, Any]


class PluginDevice(NamedTuple):
    """One device in a ListAndWatch response."""

    id: str
    healthy: bool
    numa_node: int | None = None


@dataclass(frozen=True)
class ContainerAllocation:
    """One container's Allocate response: either CDI devices, or device nodes and mounts."""

    environment: Mapping[str, str]
    cdi_devices: Sequence[str] = ()
    device_nodes: Sequence[str] = ()
    mounts: Mapping[str, str] = field(default_factory=dict)
    """Host paths by container path."""
    writable_mounts: Mapping[str, str] = field(default_factory=dict)


class AllocationError(Exception):
    """Rejects an allocation. The pod fails with the message."""


class DevicePluginService:
    """Responds from memory only, so that a kubelet call never waits for a GPU."""

    def __init__(self, allocate: Callable[[Sequence[str]], ContainerAllocation]) -> None:
        self.stream_opened = asyncio.Event()
        self.stream_ended = asyncio.Event()
        self._allocate = allocate
        self._devices: Sequence[PluginDevice] = ()
        self._changed = asyncio.Event()
        self._is_closing = False

    def publish(self, devices: Sequence[PluginDevice]) -> None:
        self._devices = devices
        self._changed.set()

    def close_stream(self) -> None:
        """Send an empty list, so that the kubelet removes the devices, and end the stream."""
        self._is_closing = True
        self.publish(())

    def create_handler(self) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(
            "v1beta1.DevicePlugin",
            {
                "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(self._get_options),
                "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
                "GetPreferredAllocation": grpc.unary_unary_rpc_method_handler(
                    self._get_preferred_allocation
                ),
                "Allocate": grpc.unary_unary_rpc_method_handler(self._handle_allocate),
            },
        )

    async def _get_options(self, _: bytes, context: Context) -> bytes:
        return api.DevicePluginOptions(get_preferred_allocation_available=True).SerializeToString()

    async def _list_and_watch(self, _: bytes, context: Context) -> AsyncIterator[bytes]:
        context.add_done_callback(self._on_done)  # type: ignore[arg-type]
        while True:
            self._changed.clear()
            is_last = self._is_closing
            yield _build_device_list(self._devices).SerializeToString()
            self.stream_opened.set()
            if is_last:
                return
            await self._changed.wait()

    def _on_done(self, context: Context) -> None:
        self.stream_ended.set()

    async def _get_preferred_allocation(self, request: bytes, context: Context) -> bytes:
        healthy_ids = [device.id for device in self._devices if device.healthy]
        response = api.PreferredAllocationResponse()
        for container in api.PreferredAllocationRequest.FromString(request).containers:
            ids = select_preferred_devices(
                healthy_ids, container.available_ids, container.must_include_ids, container.size
            )
            response.containers.add(device_ids=ids)
        return response.SerializeToString()

    async def _handle_allocate(self, request: bytes, context: Context) -> bytes:
        healthy = {device.id for device in self._devices if device.healthy}
        response = api.AllocateResponse()
        for container in api.AllocateRequest.FromString(request).containers:
            if unavailable := sorted(set(container.device_ids) - healthy):
                await context.abort(
                    grpc.StatusCode.FAILED_PRECONDITION,
                    f"{', '.join(unavailable)} is not allocatable; see `kubectl describe gpunode`",
                )
            try:
                response.containers.append(
                    _build_container_response(self._allocate(list(container.device_ids)))
                )
            except AllocationError as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return response.SerializeToString()


def _build_device_list(devices: Sequence[PluginDevice]) -> api.ListAndWatchResponse:
    response = api.ListAndWatchResponse()
    for device in devices:
        entry = response.devices.add(id=device.id)
        entry.health = "Healthy" if device.healthy else "Unhealthy"
        if device.numa_node is not None:
            entry.topology.nodes.add(id=device.numa_node)
    return response


def _build_container_response(allocation: ContainerAllocation) -> api.AllocateResponse.Container:
    container = api.AllocateResponse.Container(envs=allocation.environment)
    for name in allocation.cdi_devices:
        container.cdi_devices.add(name=name)
    for path in allocation.device_nodes:
        container.devices.add(container_path=path, host_path=path, permissions="rw")
    for container_path, host_path in allocation.mounts.items():
        container.mounts.add(container_path=container_path, host_path=host_path, read_only=True)
    for container_path, host_path in allocation.writable_mounts.items():
        container.mounts.add(container_path=container_path, host_path=host_path)
    return container
