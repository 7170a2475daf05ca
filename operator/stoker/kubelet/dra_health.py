"""The gRPC service that streams the health of a DRA driver's devices to the kubelet."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

import grpc

from stoker.core.device_health import DeviceHealth
from stoker.kubelet import dra_pb2 as api
from stoker.kubelet.device_plugin_service import Context

# Kubelets up to 1.36 call v1alpha1. Both versions have the same messages.
SERVICE_NAMES = ("v1.DRAResourceHealth", "v1alpha1.DRAResourceHealth")
# The kubelet resets a device to Unknown 30 seconds after the last response that listed it.
_RESEND_INTERVAL_SECONDS = 10
_STATUS_BY_HEALTH = {
    True: api.HealthResponse.HEALTHY,
    False: api.HealthResponse.UNHEALTHY,
    None: api.HealthResponse.UNKNOWN,
}


class DRAHealthService:
    def __init__(self, pool_name: str) -> None:
        self._pool_name = pool_name
        self._health_by_device: Mapping[str, DeviceHealth] = {}
        self._updated_at = 0
        self._stream_events: set[asyncio.Event] = set()

    def set_health(self, health_by_device: Mapping[str, DeviceHealth]) -> None:
        """Replace the health of all devices. Open streams send a change immediately."""
        self._updated_at = int(time.time())
        if health_by_device != self._health_by_device:
            self._health_by_device = health_by_device
            self._notify_streams()

    def close_streams(self) -> None:
        """End the open streams, which would otherwise delay the server's graceful shutdown."""
        self._notify_streams()
        self._stream_events.clear()

    def create_handlers(self) -> list[grpc.GenericRpcHandler]:
        return [
            grpc.method_handlers_generic_handler(
                name,
                {"NodeWatchResources": grpc.unary_stream_rpc_method_handler(self._stream_health)},
            )
            for name in SERVICE_NAMES
        ]

    def _notify_streams(self) -> None:
        for event in self._stream_events:
            event.set()

    async def _stream_health(self, _: bytes, context: Context) -> AsyncIterator[bytes]:
        changed = asyncio.Event()
        self._stream_events.add(changed)
        try:
            while changed in self._stream_events:
                changed.clear()
                yield self._build_response().SerializeToString()
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _RESEND_INTERVAL_SECONDS)
        finally:
            self._stream_events.discard(changed)

    def _build_response(self) -> api.HealthResponse:
        response = api.HealthResponse()
        for device_name, health in self._health_by_device.items():
            response.devices.add(
                id=api.HealthResponse.DeviceID(pool_name=self._pool_name, device_name=device_name),
                status=_STATUS_BY_HEALTH[health.healthy],
                last_updated_time=self._updated_at,
                message=health.message,
            )
        return response
