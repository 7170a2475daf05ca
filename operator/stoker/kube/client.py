"""The API verbs that Stoker uses, on plain dicts. Typed models cost too much memory in a fleet."""

import asyncio
import json
import random
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing, nullcontext, suppress
from http import HTTPStatus
from typing import Self

import aiohttp
import tenacity
from pydantic_core import from_json

from stoker.api.base import Object
from stoker.kube.connection import CONNECT_TIMEOUT_SECONDS, Connection
from stoker.kube.list_stream import parse_list
from stoker.kube.resources import Resource

FIELD_MANAGER = "stoker"
_PAGE_SIZE = 100
REQUEST_TIMEOUT_SECONDS = 30
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(
    total=REQUEST_TIMEOUT_SECONDS, sock_connect=CONNECT_TIMEOUT_SECONDS
)
WATCH_GRACE_SECONDS = 5
_MAX_RETRY_AFTER_SECONDS = 60
_RETRY_AFTER_JITTER = 0.25
# The message prefix from ToStatusErr, in k8s.io/apiserver/pkg/admission/plugin/webhook/errors.
_WEBHOOK_DENIAL = re.compile(r'admission webhook "[^"]*" denied the request')
_MAX_EVENT_BYTES = 4 * 2**20
_METADATA_MEDIA_TYPE = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

Query = Mapping[str, str]
RequestObserver = Callable[[str, int | None], None]
"""Called with each request's method, or WATCH, and its status, or None if it got no response."""
Fence = Callable[[], AbstractContextManager[None]]
"""Entered for each write until the response arrives. It may raise NotLeaderError."""


class ApiError(Exception):
    """The API server responded with an error status."""

    def __init__(self, status: int, message: str, causes: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes or {}
        """The messages in the Status object's details.causes, by reason."""

    @property
    def is_stale(self) -> bool:
        """Whether the object was changed or deleted after it was read."""
        return self.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.GONE)

    @property
    def is_denied(self) -> bool:
        """A PodDisruptionBudget or an admission webhook rejected the request, possibly with 429."""
        return "DisruptionBudget" in self.causes or bool(_WEBHOOK_DENIAL.match(str(self)))

    @property
    def is_permanent(self) -> bool:
        """Whether a retry would fail too, until an admission rule, RBAC or the request changes."""
        return self.status in (
            HTTPStatus.BAD_REQUEST,
            HTTPStatus.FORBIDDEN,
            HTTPStatus.UNPROCESSABLE_ENTITY,
        )


class NotLeaderError(Exception):
    """A write was not sent, because this replica may no longer hold the Lease."""


API_ERRORS = (ApiError, aiohttp.ClientError, TimeoutError, NotLeaderError)


def select_by_labels(labels: Mapping[str, str]) -> Query:
    return {"labelSelector": ",".join(map("=".join, labels.items()))}


def _is_throttled(error: BaseException) -> bool:
    """Return whether `error` is a 429 from an overloaded server, or for a CRD that is very new."""
    if not isinstance(error, ApiError) or error.is_denied:
        return False
    return error.status == HTTPStatus.TOO_MANY_REQUESTS


# The server did not execute a throttled request, so any verb can be retried.
_retry_when_throttled = tenacity.retry(
    retry=tenacity.retry_if_exception(_is_throttled),
    wait=tenacity.wait_random_exponential(multiplier=0.5, max=4),
    stop=tenacity.stop_after_delay(10),
    reraise=True,
)


class Client:
    def __init__(
        self,
        connection: Connection,
        observer: RequestObserver | None = None,
        fence: Fence = nullcontext,
    ) -> None:
        self._observer = observer
        self._fence = fence
        self._server = connection.server
        self._session = connection.create_session()
        self._retry_deadlines: dict[tuple[str, str], float] = {}
        """By verb and path, the monotonic time at which the server's Retry-After expires."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def ping(self) -> None:
        """Raise an error unless the server responds and accepts the credentials."""
        await self._request("GET", "/api")

    async def get_version(self) -> str:
        """Return the API server's version, such as `v1.37.4+k3s1`."""
        return str((await self._request("GET", "/version"))["gitVersion"])

    async def get_discovery_entry(self, resource: Resource) -> Object:
        """Return the entry of `resource` in the discovery document, or an empty dict."""
        listing = await self._request("GET", resource.get_path().rpartition("/")[0])
        return next(
            (entry for entry in listing["resources"] if entry["name"] == resource.plural), {}
        )

    async def iter_pages(
        self,
        resource: Resource,
        query: Query | None = None,
        on_restart: Callable[[], None] = lambda: None,
    ) -> AsyncGenerator[Object]:
        """Yield a list in pages. The last page has the list's `metadata`.

        If the continue token expires, call `on_restart` and yield the list again from one
        unpaginated request, which cannot expire. client-go's pager has the same fallback.
        """
        path, paging = resource.get_path(), {"limit": str(_PAGE_SIZE)}
        while True:
            try:
                page = await self._request("GET", path, query={**(query or {}), **paging})
            except ApiError as error:
                if error.status == HTTPStatus.GONE and "continue" in paging:
                    break
                raise
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            paging["continue"] = token
        on_restart()
        async with await self._open_stream("GET", path, query or {}) as response:
            async for page in parse_list(response.content.iter_any(), _PAGE_SIZE):
                yield page

    async def iter_objects(
        self, resource: Resource, query: Query | None = None
    ) -> AsyncIterator[Object]:
        """Yield each object once, even if the list restarts. One page is in memory at a time."""
        yielded_keys = set()
        async with aclosing(self.iter_pages(resource, query)) as pages:
            async for page in pages:
                for item in page["items"]:
                    key = item["metadata"].get("namespace"), item["metadata"]["name"]
                    if key not in yielded_keys:
                        yielded_keys.add(key)
                        yield item

    async def list_objects(self, resource: Resource) -> list[Object]:
        return [item async for item in self.iter_objects(resource)]

    async def list_metadata(self, resource: Resource, query: Query) -> list[Object]:
        """Return the metadata of the objects that match `query`, from one unpaginated request."""
        listing = await self._request(
            "GET", resource.get_path(), query=query, accept=_METADATA_MEDIA_TYPE
        )
        return [item["metadata"] for item in listing["items"] or ()]

    async def get(self, resource: Resource, name: str) -> Object | None:
        try:
            return await self._request("GET", resource.get_path(name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def stream_log(self, pods: Resource, name: str, query: Query) -> AsyncIterator[bytes]:
        url = self._server + pods.get_path(name, "log")
        async with self._session.get(url, params=query, timeout=_REQUEST_TIMEOUT) as response:
            await _raise_for_status(response)
            async for chunk in response.content.iter_any():
                yield chunk

    async def stream_from_pod(
        self, pods: Resource, name: str, port: int, path: str
    ) -> AsyncGenerator[bytes]:
        """Yield a pod's HTTP response.

        Redirects are not followed: they would get the credentials.
        """
        url = self._server + pods.get_path(f"{name}:{port}", "proxy") + path
        async with self._session.get(
            url, timeout=_REQUEST_TIMEOUT, allow_redirects=False
        ) as response:
            await _raise_for_status(response)
            async for chunk in response.content.iter_any():
                yield chunk

    async def stream_exec(
        self, pods: Resource, name: str, container: str, command: Sequence[str]
    ) -> AsyncGenerator[tuple[int, bytes]]:
        """Run `command` in `container`, and yield its output as (channel number, data) pairs."""
        query = [("container", container), ("stdout", "true"), ("stderr", "true")]
        try:
            async with self._session.ws_connect(
                self._server + pods.get_path(name, "exec"),
                params=[*query, *(("command", argument) for argument in command)],
                protocols=["v4.channel.k8s.io"],
            ) as websocket:
                async for message in websocket:
                    if message.type is aiohttp.WSMsgType.BINARY and message.data:
                        yield message.data[0], message.data[1:]
        except aiohttp.WSServerHandshakeError as error:
            raise ApiError(
                error.status, f"the exec request failed with HTTP status {error.status}"
            ) from None

    async def watch(
        self, resource: Resource, query: Query, resource_version: str, duration_seconds: int
    ) -> AsyncIterator[tuple[str, Object]]:
        """Yield the events after `resource_version`, until the server ends the watch.

        Raises TimeoutError if it has not ended shortly after `duration_seconds`, which means that
        the connection is dead.
        """
        query = {
            **query,
            "watch": "true",
            "resourceVersion": resource_version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(duration_seconds),
        }
        timeout_seconds = duration_seconds + WATCH_GRACE_SECONDS
        response = await self._open_stream("WATCH", resource.get_path(), query, timeout_seconds)
        async with response:
            async for line in response.content:
                event = _parse_json(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    async def create(self, resource: Resource, body: Object, *, dry_run: bool = False) -> Object:
        query = {"dryRun": "All"} if dry_run else None
        return await self._request("POST", resource.get_path(), body, query=query)

    async def apply(self, resource: Resource, body: Object) -> Object:
        """Send a server-side apply that takes ownership of conflicting fields."""
        path = resource.get_path(body["metadata"]["name"])
        return await self._request(
            "PATCH", path, body, "application/apply-patch+yaml", {"force": "true"}
        )

    async def merge_patch(
        self,
        resource: Resource,
        name: str,
        patch: Object,
        version: str,
        subresource: str | None = None,
    ) -> Object:
        """Send a merge patch that fails with 409 unless the object is still at `version`."""
        path = resource.get_path(name, subresource)
        return await self._request(
            "PATCH", path, _add_version_precondition(version, patch), "application/merge-patch+json"
        )

    async def merge_patch_status(
        self, resource: Resource, name: str, patch: Object, version: str
    ) -> Object:
        """Like `merge_patch` for a built-in kind's status, but merge conditions by type."""
        path, content_type = (
            resource.get_path(name, "status"),
            "application/strategic-merge-patch+json",
        )
        return await self._request(
            "PATCH", path, _add_version_precondition(version, patch), content_type
        )

    async def annotate(
        self, resource: Resource, name: str, annotations: Mapping[str, str | None]
    ) -> Object:
        """Set `annotations` without a precondition, and keep the others. None removes one."""
        patch = {"metadata": {"annotations": annotations}}
        path = resource.get_path(name)
        return await self._request("PATCH", path, patch, "application/merge-patch+json")

    async def set_status(
        self, resource: Resource, name: str, status: Object, version: str
    ) -> Object:
        """Replace the whole status, unless the object has changed since `version`."""
        patch: list[Object] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]
        return await self.json_patch(resource, name, patch, "status")

    async def json_patch(
        self,
        resource: Resource,
        name: str,
        operations: list[Object],
        subresource: str | None = None,
    ) -> Object:

        path = resource.get_path(name, subresource)
        return await self._request("PATCH", path, operations, "application/json-patch+json")

    async def delete(self, resource: Resource, name: str, uid: str) -> None:
        """Delete the object `name` only if its UID is `uid`. A missing object is not an error."""
        try:
            await self._request("DELETE", resource.get_path(name), {"preconditions": {"uid": uid}})
        except ApiError as error:
            if not error.is_stale:
                raise

    async def evict(
        self,
        pods: Resource,
        name: str,
        uid: str,
        *,
        dry_run: bool = False,
    ) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        query = {"dryRun": "All"} if dry_run else None
        await self._request("POST", pods.get_path(name, "eviction"), eviction, query=query)

    @_retry_when_throttled
    async def _request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        query: Query | None = None,
        accept: str = "application/json",
    ) -> Object:
        if method in ("POST", "PATCH"):
            query = {**(query or {}), "fieldManager": FIELD_MANAGER}

        await self._wait_for_retry_deadline(method, path)
        with nullcontext() if method == "GET" else self._fence():
            request = self._session.request(
                method,
                self._server + path,
                params=query,
                data=None if body is None else json.dumps(body),
                headers={"Content-Type": content_type, "Accept": accept},
                timeout=_REQUEST_TIMEOUT,
            )
            response = await self._observe_response(method, request)
        async with response:
            await self._check_response(method, path, response)
            return _parse_json(await response.read())

    async def _open_stream(
        self, verb: str, path: str, query: Query, timeout_seconds: float | None = None
    ) -> aiohttp.ClientResponse:
        """Return a successful GET response with an unread body. The caller must release it.

        `timeout_seconds` limits the whole response. Without it, only each read has a timeout.
        """
        await self._wait_for_retry_deadline(verb, path)
        timeout = aiohttp.ClientTimeout(
            total=timeout_seconds,
            sock_connect=CONNECT_TIMEOUT_SECONDS,
            sock_read=None if timeout_seconds else REQUEST_TIMEOUT_SECONDS,
        )
        request = self._session.get(
            self._server + path, params=query, timeout=timeout, read_bufsize=_MAX_EVENT_BYTES
        )
        # The pooled connection can be dead too, and must not take another `timeout_seconds`.
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            response = await self._observe_response(verb, request)
            await self._check_response(verb, path, response)
        return response

    async def _check_response(self, verb: str, path: str, response: aiohttp.ClientResponse) -> None:
        """Raise ApiError for an error status, and record its Retry-After header.

        The deadline is kept in the client so that it also delays every caller's own retries.
        """
        try:
            await _raise_for_status(response)
        except ApiError as error:
            header = response.headers.get("Retry-After", "")
            overloaded = _is_throttled(error) or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
            if overloaded and header.isdecimal():
                now, delay = time.monotonic(), min(int(header), _MAX_RETRY_AFTER_SECONDS)
                self._retry_deadlines = {
                    key: deadline
                    for key, deadline in self._retry_deadlines.items()
                    if deadline > now
                } | {(verb, path): now + delay * random.uniform(1, 1 + _RETRY_AFTER_JITTER)}
            raise

    async def _wait_for_retry_deadline(self, verb: str, path: str) -> None:
        while (delay := self._retry_deadlines.get((verb, path), 0) - time.monotonic()) > 0:
            await asyncio.sleep(delay)

    async def _observe_response(
        self, verb: str, request: Awaitable[aiohttp.ClientResponse]
    ) -> aiohttp.ClientResponse:
        status = None
        try:
            response = await request
            status = response.status
            return response
        finally:
            if self._observer:
                self._observer(verb, status)


def _parse_json(data: bytes) -> Object:
    """Parse `data` faster than the standard library does, and share key strings between objects."""
    parsed: Object = from_json(data, cache_strings="keys")
    return parsed


def _add_version_precondition(version: str, patch: Object) -> Object:
    return patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": version}}


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.ok:
        return
    message, causes = await response.text(errors="replace"), {}
    with suppress(ValueError, KeyError, TypeError):
        status = json.loads(message)
        message = status["message"]
        causes = {cause["reason"]: cause["message"] for cause in status["details"]["causes"]}
    raise ApiError(response.status, message.strip(), causes)
