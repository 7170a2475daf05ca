"""The API server's address and the credentials for it."""

import os
import socket
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import aiohttp

from stoker import __version__

CONNECT_TIMEOUT_SECONDS = 10
# A dead peer is detected after 15 + 3 * 5 seconds. macOS calls TCP_KEEPIDLE TCP_KEEPALIVE.
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPCNT": 3, "TCP_KEEPINTVL": 5}
SERVICE_ACCOUNT_DIRECTORY = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def format_host_port(host: str, port: str | int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def create_tls_context(ca_file: str | Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    # Python checks CA certificates more strictly than Go, and many clusters' CAs fail its checks.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _create_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    """Return a socket with TCP keep-alive enabled."""
    tcp_socket = socket.socket(*address_info[:3])
    tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE_OPTIONS.items():
        if hasattr(socket, name):
            tcp_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return tcp_socket


@lru_cache(maxsize=1)
def _read_bearer_token(token_path: Path, _second: int) -> str:
    """Read `token_path` once per `_second`.

    The kubelet renews a token minutes before it expires.
    """
    return f"Bearer {token_path.read_text().strip()}"


@dataclass(frozen=True)
class Connection:
    server: str
    tls: ssl.SSLContext
    get_authorization: Callable[[], str | None]
    """Returns the Authorization header. It is called for each request, because tokens rotate."""
    tls_server_name: str | None = None
    proxy: str | None = None

    @classmethod
    def from_service_account(cls) -> Self:
        """Use the pod's service account.

        The official client would add a seventh to the agent's memory.
        """
        host, port = (os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT"))
        return cls(
            f"https://{format_host_port(host, port)}",
            create_tls_context(SERVICE_ACCOUNT_DIRECTORY / "ca.crt"),
            lambda: _read_bearer_token(SERVICE_ACCOUNT_DIRECTORY / "token", int(time.monotonic())),
        )

    def create_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.tls, socket_factory=_create_socket),
            headers={"User-Agent": f"stoker/{__version__}"},
            middlewares=[*middlewares, self._add_authorization],
            proxy=self.proxy,
        )

    async def _add_authorization(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if authorization := self.get_authorization():
            request.headers["Authorization"] = authorization
        request.server_hostname = self.tls_server_name
        return await send(request)
