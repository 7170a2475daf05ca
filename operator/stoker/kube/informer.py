"""Keeps a store current with a paginated list and a watch."""

import asyncio
import random
import time
from collections.abc import Callable
from http import HTTPStatus

import structlog

from stoker.api.base import Object
from stoker.kube.client import API_ERRORS, ApiError, Client, Query
from stoker.kube.resources import Resource
from stoker.kube.store import Store, get_name_key
from stoker.process.backoff import iter_backoff_delays

log = structlog.get_logger(__name__)

CRD_POLL_SECONDS = 5
# HTTP/1.1 has no ping, and a proxy acknowledges TCP keep-alive probes for a dead server. The end
# of each watch is therefore the liveness check, which must take less than a minute.
WATCH_SECONDS = (40, 50)
SHORT_WATCH_SECONDS = 1
MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.2, 10
RELIST_STATUSES = (HTTPStatus.GONE, HTTPStatus.NOT_FOUND, HTTPStatus.GATEWAY_TIMEOUT)


def select_by_name(name: str) -> Query:
    return {"fieldSelector": f"metadata.name={name}"}


class ShortWatchError(Exception):
    """A watch ended immediately with no new event, like client-go's VeryShortWatchError."""


class Informer[View](Store[View]):
    """A store of the objects that match `query`."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        view: Callable[[Object], View | None],
        on_change: Callable[[str, View | None, View | None], None],
        query: Query | None = None,
        *,
        optional: bool = False,
        key: Callable[[Object], str] = get_name_key,
    ) -> None:
        super().__init__(resource, view, on_change, optional=optional, key=key)
        self._client = client
        self._query = query or {}

    async def run(self) -> None:
        """List and watch until cancelled. Errors are retried with backoff."""
        delays = iter_backoff_delays(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        while True:
            version, started_at, failure = self._resource_version, time.monotonic(), None
            try:
                await (self._list_objects() if version is None else self._watch_objects(version))
            except (*API_ERRORS, ValueError, ShortWatchError) as error:
                failure = repr(error)
            # A successful list does not reset the backoff: every watch after it may still fail.
            is_long_lived = time.monotonic() - started_at > MAX_BACKOFF_SECONDS
            has_advanced = self._resource_version not in (version, None)
            if version and (not failure or is_long_lived or has_advanced):
                delays = iter_backoff_delays(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
            if failure:
                log.warning("watch interrupted", resource=self.resource.plural, error=failure)
                await asyncio.sleep(next(delays))

    async def _list_objects(self) -> None:
        deleted_keys = set(self._views)
        self._pending_versions.clear()
        pages = self._client.iter_pages(
            self.resource, self._query, lambda: deleted_keys.update(self._views)
        )
        try:
            async for page in pages:
                for item in page["items"]:
                    self._store_object(item)
                    deleted_keys.discard(self._get_key(item))
        except ApiError as error:
            if not (self._is_optional and error.status == HTTPStatus.NOT_FOUND):
                raise
            self._finish_list(set(self._views), is_served=False)
            await asyncio.sleep(CRD_POLL_SECONDS)
        else:
            self._resource_version = page["metadata"]["resourceVersion"]
            self._finish_list(deleted_keys, is_served=True)

    async def _watch_objects(self, initial_version: str) -> None:
        duration_seconds, started_at = random.randint(*WATCH_SECONDS), time.monotonic()
        last_version = initial_version
        events = self._client.watch(self.resource, self._query, initial_version, duration_seconds)
        try:
            async for event_type, item in events:
                if int(version := item["metadata"]["resourceVersion"]) <= int(last_version):
                    continue  # A proxy has repeated the event.
                self._resource_version = last_version = version
                if event_type != "BOOKMARK":
                    self._apply_event(event_type, item)
        except ApiError as error:
            if error.status in RELIST_STATUSES:
                self._resource_version = None
            raise
        if last_version == initial_version and time.monotonic() - started_at < SHORT_WATCH_SECONDS:
            raise ShortWatchError(f"no event after resourceVersion {last_version}")
