"""Runs kopf in its own thread and event loop, and restarts it when it exits."""

import asyncio
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from http import HTTPStatus
from typing import Any

import kopf
import structlog

from stoker.api.base import Object
from stoker.controller.kopf_operator.handlers import create_registry
from stoker.controller.kopf_operator.middleware import KopfMiddleware
from stoker.controller.kopf_operator.settings import configure_logging, create_settings
from stoker.controller.kopf_operator.store import HandlerStore
from stoker.kube.client import API_ERRORS, ApiError, Client, Fence
from stoker.kube.connection import Connection
from stoker.kube.informer import CRD_POLL_SECONDS, MAX_BACKOFF_SECONDS, MIN_BACKOFF_SECONDS
from stoker.kube.resources import Resource
from stoker.process.backoff import iter_backoff_delays

log = structlog.get_logger(__name__)

_FIRST_CRD_POLL_SECONDS = 1
# With the release of the Lease, this must fit into the pod's termination grace period.
_STOP_TIMEOUT_SECONDS = 4


class KopfOperator:
    """Keeps `stores` current through kopf, which is the only watcher of their resources.

    In the controller's event loop, kopf would take over SIGTERM and cancel unrelated tasks when
    it exits. Its handlers therefore pass each event to that loop, where the reconcilers run.
    """

    def __init__(
        self,
        connection: Connection,
        client: Client,
        fence: Fence,
        stores: Iterable[HandlerStore[Any]],
    ) -> None:
        self._connection = connection
        self._client = client
        self._fence = fence
        self._stores = {store.resource: store for store in stores}
        self._loop = asyncio.get_running_loop()

    async def run(self) -> None:
        """Run until cancelled. kopf exits on an ERROR event in a watch, or on a deleted CRD."""
        configure_logging()
        delays = iter_backoff_delays(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        while True:
            started_at = time.monotonic()
            cause = await self._run_once()
            log.warning("restarting kopf", cause=cause)
            if time.monotonic() - started_at > MAX_BACKOFF_SECONDS:
                delays = iter_backoff_delays(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
            await asyncio.sleep(next(delays))

    async def _run_once(self) -> str:
        """Start the thread, and return the cause when kopf has exited or needs a restart."""
        middleware = KopfMiddleware(self._fence, self._stores, self._forward_list)
        stop_request: Future[None] = Future()
        executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="kopf")
        operator = self._loop.run_in_executor(
            executor, lambda: asyncio.run(self._run_kopf(middleware, stop_request))
        )
        executor.shutdown(wait=False)
        new_crd = asyncio.create_task(self._wait_for_new_crd(middleware))
        try:
            done, _ = await asyncio.wait((operator, new_crd), return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        finally:
            new_crd.cancel()
            stop_request.set_result(None)
            await asyncio.wait([operator], timeout=_STOP_TIMEOUT_SECONDS)

    async def _run_kopf(self, middleware: KopfMiddleware, stop_request: Future[None]) -> str:
        """Run in kopf's thread, and return why kopf exited."""
        asyncio.get_running_loop().set_exception_handler(_log_task_error)
        async with AsyncExitStack() as sessions:
            registry = create_registry(
                self._connection, middleware, sessions, self._stores, self._forward_event
            )
            task = asyncio.create_task(
                kopf.operator(registry=registry, settings=create_settings(), clusterwide=True)
            )
            asyncio.wrap_future(stop_request).add_done_callback(lambda _: task.cancel())
            try:
                await task
            except (Exception, asyncio.CancelledError) as error:
                return repr(error)
        return "it exited without an error"

    async def _wait_for_new_crd(self, middleware: KopfMiddleware) -> str:
        """Return when the server has a resource that kopf did not discover at its start."""
        await asyncio.sleep(_FIRST_CRD_POLL_SECONDS)
        while True:
            for resource, store in self._stores.items():
                if not middleware.is_ignoring(resource):
                    continue
                with suppress(*API_ERRORS, ValueError):
                    is_served = await self._is_served(resource)
                    if not middleware.is_ignoring(resource):
                        continue
                    if is_served:
                        return f"the CRD {resource.crd_name} is now served"
                    store.mark_unserved()
            await asyncio.sleep(CRD_POLL_SECONDS)

    async def _is_served(self, resource: Resource) -> bool:
        try:
            return bool(await self._client.get_discovery_entry(resource))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return False

    def _forward_list(self, resource: Resource, listing: Object) -> None:
        self._loop.call_soon_threadsafe(self._stores[resource].replace_objects, listing)

    def _forward_event(self, resource: Resource, event_type: str, item: Object) -> None:
        self._loop.call_soon_threadsafe(self._stores[resource].handle_event, event_type, item)


def _log_task_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """kopf leaves its other discovery requests unawaited when one of them fails."""
    log.warning("kopf task failed", detail=context["message"], error=repr(context.get("exception")))
