"""The HTTP server, and its endpoints for health probes and metrics."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from http import HTTPStatus

from aiohttp import hdrs, web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4


@asynccontextmanager
async def serve_http(
    port: int,
    handle_request: Callable[[web.BaseRequest], Awaitable[web.Response]],
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    runner = web.ServerRunner(web.Server(handle_request, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


def serve_probes(
    port: int, checks: Mapping[str, Callable[[], bool]]
) -> AbstractAsyncContextManager[None]:
    async def handle_request(request: web.BaseRequest) -> web.Response:
        if request.path not in checks:
            return web.Response(status=HTTPStatus.NOT_FOUND)
        is_passing = checks[request.path]()
        return web.Response(status=HTTPStatus.OK if is_passing else HTTPStatus.SERVICE_UNAVAILABLE)

    return serve_http(port, handle_request)


def serve_metrics(port: int, render: Callable[[], bytes]) -> AbstractAsyncContextManager[None]:
    """Serve `render()` at /metrics. It runs in the event loop, so it must not block."""

    async def handle_request(request: web.BaseRequest) -> web.Response:
        if request.path != "/metrics":
            return web.Response(status=HTTPStatus.NOT_FOUND, text="Metrics are at /metrics.\n")
        return web.Response(body=render(), headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_PLAIN_0_0_4})

    return serve_http(port, handle_request)
