"""Keeps a device plugin registered with the kubelet.

The kubelet never reconnects to a plugin. When the ListAndWatch stream ends for any reason, the node
has no allocatable GPUs until the plugin registers again. The plugin therefore watches for the end
of the stream, of which a kubelet restart is only one cause.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import grpc
import structlog

from stoker.api import names
from stoker.core.digest import compute_digest
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet import deviceplugin_pb2 as api
from stoker.kubelet.device_plugin_service import (
    ContainerAllocation,
    DevicePluginService,
    PluginDevice,
)
from stoker.kubelet.rpc import call_socket
from stoker.process.backoff import Backoff

log = structlog.get_logger(__name__)

# The kubelet uses this directory whatever its --root-dir is.
PLUGIN_DIRECTORY = "/var/lib/kubelet/device-plugins"
# Pods fail if a restarted kubelet admits them before the plugin registers, so poll often.
_POLL_INTERVAL_SECONDS = 0.1
_SOCKET_CHECK_SECONDS = 1
_STREAM_TIMEOUT_SECONDS = 5
_MAX_NAME_LENGTH = 40  # A socket's whole path has 107 bytes at most.
# Streams that keep ending immediately indicate a conflict with another plugin, so back off.
_SHORT_LIVED_SECONDS = 2
_MAX_BACKOFF_SECONDS = 5


async def is_listening(socket: Path) -> bool:
    try:
        _, writer = await asyncio.open_unix_connection(socket)
    except OSError:
        return False
    writer.close()
    return True


class DevicePluginServer:
    def __init__(
        self,
        host: HostFilesystem,
        resource: str,
        allocate: Callable[[Sequence[str]], ContainerAllocation],
        on_change: Callable[[], None],
    ) -> None:
        self.is_streaming = False
        self._host = host
        self._resource = resource
        name = resource.removeprefix(names.GPU_RESOURCE).replace("nvidia.com/", ".")
        self._prefix = (
            f"stoker{name if len(name) <= _MAX_NAME_LENGTH else '.' + compute_digest(name)}"
        )
        self._allocate = allocate
        self._on_change = on_change
        self._devices: Sequence[PluginDevice] = ()
        self._enabled = asyncio.Event()
        self._is_suspended = False
        self._service: DevicePluginService | None = None

    @property
    def has_devices(self) -> bool:
        return bool(self._devices)

    @property
    def healthy_count(self) -> int:
        """How many devices the kubelet can allocate through this plugin."""
        return sum(device.healthy for device in self._devices) if self.is_streaming else 0

    @property
    def is_stopped(self) -> bool:
        return self._service is None

    def advertise(self, devices: Sequence[PluginDevice]) -> None:
        """Advertise `devices`. With none, the plugin ends its stream and removes its socket."""
        if self._is_suspended:  # The kubelet ignores the suspended stream.
            self._is_suspended = False
            self.reregister()
        if devices == self._devices:
            return
        self._devices = devices
        if devices:
            self._enabled.set()
        else:
            self._enabled.clear()
        if self._service and devices:
            self._service.publish(devices)
        elif self._service:
            self._service.close_stream()

    def suspend(self) -> None:
        """Stop sending updates, because a newer plugin has registered the same resource.

        The stream stays open: if it ended, a kubelet up to 1.36 would drop the other plugin's.
        """
        self._devices, self._is_suspended = (), True
        self._enabled.clear()

    def reregister(self) -> None:
        if self._service:
            self._service.stream_ended.set()

    async def run(self) -> None:
        self._remove_sockets()
        backoff = Backoff(2 * _POLL_INTERVAL_SECONDS, _MAX_BACKOFF_SECONDS)
        while True:
            await self._enabled.wait()
            is_short_lived = False
            if await is_listening(self._kubelet_socket):
                started_at = time.monotonic()
                await self._serve_plugin()
                is_short_lived = time.monotonic() - started_at < _SHORT_LIVED_SECONDS
            if is_short_lived:
                backoff.record_failure()
            else:
                backoff.reset()
            await asyncio.sleep(max(backoff.remaining_seconds, _POLL_INTERVAL_SECONDS))

    @property
    def _kubelet_socket(self) -> Path:
        return self._host.resolve_path(f"{PLUGIN_DIRECTORY}/kubelet.sock")

    async def _serve_plugin(self) -> None:
        # A unique name, so that the kubelet cannot mistake this connection for the previous one.
        socket = (
            self._host.resolve_path(PLUGIN_DIRECTORY)
            / f"{self._prefix}-{secrets.token_hex(4)}.sock"
        )
        service = self._service = DevicePluginService(self._allocate)
        service.publish(self._devices)
        if not self._devices:
            service.close_stream()
        server = grpc.aio.server(handlers=[service.create_handler()])
        try:
            server.add_insecure_port(f"unix:{socket}")
            await server.start()
            request = api.RegisterRequest(
                version="v1beta1", endpoint=socket.name, resource_name=self._resource
            )
            await call_socket(
                self._kubelet_socket, "/v1beta1.Registration/Register", request, api.Empty
            )
            await asyncio.wait_for(service.stream_opened.wait(), _STREAM_TIMEOUT_SECONDS)
            log.info("registered with the kubelet", resource=self._resource)
            self.is_streaming = True
            self._on_change()
            while socket.exists() and not service.stream_ended.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(service.stream_ended.wait(), _SOCKET_CHECK_SECONDS)
            log.info("the kubelet's stream ended", resource=self._resource)
        except (grpc.aio.AioRpcError, TimeoutError, RuntimeError) as error:
            log.warning("registration failed", resource=self._resource, error=repr(error))
        finally:
            self.is_streaming = False
            await server.stop(grace=_POLL_INTERVAL_SECONDS)
            self._remove_sockets()
            self._service = None
            self._on_change()

    def _remove_sockets(self) -> None:
        """Remove this plugin's sockets, including those of a killed agent."""
        for name in self._host.list_directory(PLUGIN_DIRECTORY, f"{self._prefix}-????????.sock"):
            with suppress(OSError):
                self._host.resolve_entry(f"{PLUGIN_DIRECTORY}/{name}").unlink()
