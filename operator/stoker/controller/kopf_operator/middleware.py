"""The aiohttp middleware for every request that kopf sends."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from http import HTTPStatus

import aiohttp
import structlog

from stoker.api.base import Object
from stoker.controller.metrics import instruments
from stoker.kube.client import REQUEST_TIMEOUT_SECONDS, ApiError, Fence
from stoker.kube.informer import RELIST_STATUSES, SHORT_WATCH_SECONDS
from stoker.kube.resources import Resource

log = structlog.get_logger(__name__)


class KopfMiddleware:
    """Fences writes, counts requests, and passes each list of `resources` to `on_list`.

    It runs in kopf's thread. The controller's thread only reads it.
    """

    def __init__(
        self,
        fence: Fence,
        resources: Iterable[Resource],
        on_list: Callable[[Resource, Object], None],
    ) -> None:
        self._fence = fence
        self._resources = tuple(resources)
        self._on_list = on_list
        self._sent_at: dict[tuple[str, str], float] = {}
        self._unfinished_paths: set[str] = set()
        """The paths whose request is in flight, or has failed so that kopf will repeat it."""
        self._requested_resources: set[Resource] = set()

    def is_ignoring(self, resource: Resource) -> bool:
        """Return whether kopf's discovery, which runs once, has ended without `resource`."""
        is_discovering = not self._sent_at or bool(self._unfinished_paths)
        return not is_discovering and resource not in self._requested_resources

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        path, verb = request.url.path, "WATCH" if "watch" in request.url.query else request.method
        # The server's URL can have a path prefix, as behind Rancher's proxy.
        resource = next((item for item in self._resources if path.endswith(item.get_path())), None)
        if resource:
            self._requested_resources.add(resource)
        elif verb == "GET":
            self._unfinished_paths.add(path)
        await self._limit_rate(verb, path)
        response = await self._send_request(verb, request, send)
        if response.ok or response.status == HTTPStatus.NOT_FOUND:
            self._unfinished_paths.discard(path)
        if verb == "WATCH" and response.status in RELIST_STATUSES:
            # After a 504, kopf would repeat the watch with the same resourceVersion indefinitely.
            response.close()
            raise ApiError(response.status, f"the watch of {path} needs a new list")
        if resource and verb == "GET" and response.ok:
            self._on_list(resource, await response.json())
        return response

    async def _limit_rate(self, verb: str, path: str) -> None:
        """kopf has no backoff for a watch that ends immediately, or for a login after a 401."""
        if (sent_at := self._sent_at.get((verb, path))) is not None:
            await asyncio.sleep(sent_at + SHORT_WATCH_SECONDS - time.monotonic())
        self._sent_at[verb, path] = time.monotonic()

    async def _send_request(
        self, verb: str, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        path = request.url.path
        with nullcontext() if request.method == "GET" else self._fence():
            try:
                async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                    response = await send(request)
            except (aiohttp.ClientError, TimeoutError) as error:
                instruments.count_request(verb, None)
                log.warning("kopf request failed", verb=verb, path=path, error=repr(error))
                raise
        instruments.count_request(verb, response.status)
        if not response.ok:
            log.warning("kopf request failed", verb=verb, path=path, status=response.status)
        return response
