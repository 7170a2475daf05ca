"""A proxy on the address at which pods reach the API server. Kubelets and kubectl use another."""

import asyncio
import json
import random
import ssl
import time
from collections import Counter
from dataclasses import dataclass
from weakref import WeakSet

import aiohttp
from aiohttp import web

from stoker_lab.cluster.addresses import API_PORT, API_SERVICE, API_URL
from stoker_lab.cluster.credentials import Credentials

_FORWARDED = ("Authorization", "Content-Type", "Accept", "User-Agent")
_REASONS = {409: "Conflict", 410: "Expired", 429: "TooManyRequests", 500: "InternalError"}


@dataclass(frozen=True)
class FaultRates:
    """The probability of each fault, for one request or one watch event."""

    reject: float = 0
    """The request gets 409, 410, 429 or a 5xx, and is not forwarded."""
    lose_response: float = 0
    """A write is forwarded, but gets a 5xx."""
    drop: float = 0
    """The watch stalls and then sends 410, so the client misses the events in between."""
    delay: float = 0
    replay: float = 0


NO_FAULTS = FaultRates()
FREQUENT_FAULTS = FaultRates(reject=0.15, lose_response=0.1, drop=0.05, delay=0.1, replay=0.2)


def _build_status(code):
    reason = _REASONS.get(code, "ServiceUnavailable")
    return {
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": reason,
    }


class FaultInjectionProxy:
    def __init__(self, lab):
        self.fault_rates = NO_FAULTS
        self.isolated_networks = set()
        """The pod networks, such as 10.244.2., whose connections are aborted."""
        self.around_write = None
        """Awaited with each write of the controller, and a function that forwards it."""
        self.fault_counts = Counter()
        self.write_count = 0
        """Excludes the Lease's renewals."""
        self.last_write_at = time.monotonic()
        self._lab = lab
        self._controller_network = "10.244.1."
        self._random = random.Random(1)
        self._watches = {}
        self._connections = WeakSet()
        self._black_holed = WeakSet()

    def set_seed(self, seed):
        self._random.seed(seed)
        self.fault_counts.clear()

    def black_hole_connections(self):
        """Leave every open connection open, but never send on it again. New connections work."""
        self._black_holed.update(self._connections)

    async def _block_if_black_holed(self, request):
        """On a black-holed connection, wait until the client closes it, and cancel the handler."""
        if request.transport in self._black_holed:
            self.fault_counts["black hole"] += 1
            while request.transport:
                await asyncio.sleep(1)
            raise asyncio.CancelledError

    async def serve(self, ready):
        credentials = Credentials(self._lab.directory / "credentials")
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(credentials.certificate, credentials.key)
        trust = ssl.create_default_context(cafile=credentials.ca_certificate)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        runner = web.ServerRunner(
            web.Server(self._serve_request, access_log=None), shutdown_timeout=0.1
        )
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**22,
        ) as self._session:
            await runner.setup()
            try:
                await web.TCPSite(
                    runner, API_SERVICE, API_PORT, ssl_context=tls, reuse_port=True
                ).start()
                ready.set()
                await asyncio.Event().wait()
            finally:
                await runner.cleanup()

    def end_watches(self, network=""):
        for upstream, remote in list(self._watches.items()):
            if remote.startswith(network):
                upstream.close()

    def _should_inject(self, fault):
        is_injected = self._random.random() < getattr(self.fault_rates, fault)
        self.fault_counts[fault] += is_injected
        return is_injected

    async def _serve_request(self, request):
        if request.transport:
            self._connections.add(request.transport)
        await self._block_if_black_holed(request)
        response = await self._handle_request(request)
        await self._block_if_black_holed(request)
        return response

    async def _handle_request(self, request):
        if request.remote.startswith(tuple(self.isolated_networks)):
            request.transport.abort()
            return web.Response(status=503)
        is_write, is_watch = request.method != "GET", "watch" in request.query
        if self._should_inject("reject"):
            code = self._random.choice([429, 500, 503, *[409] * is_write, *[410] * is_watch])
            return web.json_response(_build_status(code), status=code)
        try:
            if is_watch:
                return await self._watch(request)
            body = await request.read()
            if is_write and "/leases" not in request.path:
                self.write_count += 1
                self.last_write_at = time.monotonic()
                if self.around_write and request.remote.startswith(self._controller_network):
                    return await self.around_write(request, lambda: self._forward(request, body))
            upstream = await self._forward(request, body)
        except aiohttp.ClientError, ConnectionError:
            return web.json_response(_build_status(503), status=503)
        if is_write and self._should_inject("lose_response"):
            return web.json_response(_build_status(504), status=504)
        return upstream

    def _send(self, request, body=None):
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        url = API_URL + request.raw_path
        return self._session.request(request.method, url, headers=headers, data=body or None)

    async def _forward(self, request, body):
        async with self._send(request, body) as upstream:
            kind = upstream.content_type
            return web.Response(
                status=upstream.status, body=await upstream.read(), content_type=kind
            )

    async def _watch(self, request):
        async with self._send(request) as upstream:
            response = web.StreamResponse(status=upstream.status)
            await response.prepare(request)
            self._watches[upstream], past = request.remote, []
            try:
                async for line in upstream.content:
                    await self._block_if_black_holed(request)
                    if self._should_inject("drop"):
                        await asyncio.sleep(self._random.uniform(0, 3))
                        gone = {"type": "ERROR", "object": _build_status(410)}
                        await response.write(json.dumps(gone).encode() + b"\n")
                        break
                    if self._should_inject("delay"):
                        await asyncio.sleep(self._random.uniform(0, 3))
                    await response.write(line)
                    if past and self._should_inject("replay"):
                        await response.write(self._random.choice(past))
                    past = [*past[-9:], line]
            except aiohttp.ClientError, ConnectionError:
                pass
            finally:
                del self._watches[upstream]
            return response
