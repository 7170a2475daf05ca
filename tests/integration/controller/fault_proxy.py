"""A proxy that injects faults into the GET requests to a real API server."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import pairwise

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from stoker.kube.client import Client
from stoker.kube.kubeconfig import load_connection


class FaultProxy:
    """Forwards each request to the API server, unless `inject` returns a response for it."""

    def __init__(self, connection, session):
        self.connection = None
        """The connection through this proxy, once it listens."""
        self.inject = None
        self.injection_times = []
        self.open_watches = set()
        self.dead_watches = set()
        """Watches that get no more bytes, although their TCP connections stay open."""
        self._server = connection.server
        self._session = session

    async def handle_request(self, request):
        if self.inject and (response := await self.inject(request)) is not None:
            self.injection_times.append(time.monotonic())
            return response
        async with self._session.get(self._server + request.raw_path) as upstream:
            response = web.StreamResponse(status=upstream.status)
            response.content_type = upstream.content_type
            await response.prepare(request)
            if "watch" in request.query:
                self.open_watches.add(id(request))
            async for chunk in upstream.content.iter_any():
                if id(request) in self.dead_watches:
                    await asyncio.Event().wait()
                await response.write(chunk)
            if id(request) in self.dead_watches:
                await asyncio.Event().wait()
            return response

    def get_injection_intervals(self):
        return [later - earlier for earlier, later in pairwise(self.injection_times)]


@asynccontextmanager
async def connect_through_proxy(cluster):
    connection = load_connection(str(cluster.client.kubeconfig))
    async with connection.create_session() as session:
        proxy = FaultProxy(connection, session)
        async with RawTestServer(proxy.handle_request) as server:
            url = f"http://{server.host}:{server.port}"
            proxy.connection = replace(connection, server=url)
            async with Client(proxy.connection) as client:
                yield client, proxy


def create_status_response(code, headers=None):
    status = {"kind": "Status", "status": "Failure", "code": code, "message": "injected"}
    return web.json_response(status, status=code, headers=headers)
