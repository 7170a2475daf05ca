"""Serves a DRA driver on a socket in plugins_registry, where the kubelet discovers it."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from stat import S_ISSOCK

import grpc
import structlog

from stoker.api import names
from stoker.core.digest import compute_digest
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet import dra_pb2 as api
from stoker.kubelet.device_plugin_service import Context
from stoker.kubelet.dra_health import SERVICE_NAMES, DRAHealthService
from stoker.kubelet.dra_service import DRAService
from stoker.kubelet.pod_resources import list_kubelet_roots

log = structlog.get_logger(__name__)

_POLL_INTERVAL_SECONDS = 1


class DRAPlugin:
    def __init__(
        self,
        host: HostFilesystem,
        service: DRAService,
        health_service: DRAHealthService,
        on_change: Callable[[], None],
        driver_name: str = names.DRA_DRIVER,
    ) -> None:
        self.is_registered = False
        self.is_stopped = True
        self._host = host
        self._service = service
        self._health_service = health_service
        self._on_change = on_change
        self._driver_name = driver_name
        # A socket's path has 107 characters at most, which leaves no room for the driver's name.
        short_name = "dra" if driver_name == names.DRA_DRIVER else compute_digest(driver_name)[:4]
        self._prefix = f"stoker-{short_name}"
        self._endpoint = ""
        self._enabled = asyncio.Event()

    def set_enabled(self, *, is_enabled: bool) -> None:
        (self._enabled.set if is_enabled else self._enabled.clear)()

    async def run(self) -> None:
        self._remove_sockets()
        while True:
            await self._enabled.wait()
            if directory := self._find_registry_directory():
                await self._serve_plugin(directory)
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    def _find_registry_directory(self) -> str | None:
        """Use the kubelet root with the newest socket, because an unused root keeps stale ones."""
        sockets = {
            root: self._host.stat(f"{root}/pod-resources/kubelet.sock", S_ISSOCK)
            for root in list_kubelet_roots(self._host)
        }
        created_at = {root: status.st_ctime_ns for root, status in sockets.items() if status}
        return (
            f"{max(created_at, key=created_at.__getitem__)}/plugins_registry"
            if created_at
            else None
        )

    async def _serve_plugin(self, directory: str) -> None:
        # A unique name, so that the kubelet cannot mistake this agent for the previous one.
        self._endpoint = f"{directory}/{self._prefix}-{secrets.token_hex(4)}.sock"
        socket = self._host.resolve_path(self._endpoint)
        health_handlers = self._health_service.create_handlers()
        server = grpc.aio.server(
            handlers=[
                self._create_registration_handler(),
                self._service.create_handler(),
                *health_handlers,
            ]
        )
        self.is_stopped = False
        try:
            server.add_insecure_port(f"unix:{socket}")
            await server.start()
            while self._enabled.is_set() and socket.exists():
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        except RuntimeError as error:
            log.warning("cannot serve the DRA driver", error=str(error))
        finally:
            self.is_registered = False
            self._health_service.close_streams()
            await server.stop(grace=_POLL_INTERVAL_SECONDS)
            self._remove_sockets()
            self.is_stopped = True
            self._on_change()

    def _create_registration_handler(self) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(
            "pluginregistration.Registration",
            {
                "GetInfo": grpc.unary_unary_rpc_method_handler(self._get_info),
                "NotifyRegistrationStatus": grpc.unary_unary_rpc_method_handler(
                    self._notify_registration_status
                ),
            },
        )

    async def _get_info(self, _: bytes, context: Context) -> bytes:
        return api.PluginInfo(
            type="DRAPlugin",
            name=self._driver_name,
            endpoint=self._endpoint,
            supported_versions=["v1.DRAPlugin", *SERVICE_NAMES],
        ).SerializeToString()

    async def _notify_registration_status(self, request: bytes, context: Context) -> bytes:
        status = api.RegistrationStatus.FromString(request)
        self.is_registered = status.plugin_registered
        log.info(
            "DRA driver registration status received",
            driver=self._driver_name,
            error=status.error or None,
        )
        self._on_change()
        return b""

    def _remove_sockets(self) -> None:
        """Remove this plugin's sockets, including those of a killed agent."""
        for directory in (f"{root}/plugins_registry" for root in list_kubelet_roots(self._host)):
            for name in self._host.list_directory(directory, f"{self._prefix}-*.sock"):
                with suppress(OSError):
                    self._host.resolve_entry(f"{directory}/{name}").unlink()
