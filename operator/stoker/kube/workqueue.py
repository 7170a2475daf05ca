"""A work queue for level-triggered reconcilers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator

import structlog

from stoker.kube.client import API_ERRORS, ApiError
from stoker.process.backoff import iter_backoff_delays

log = structlog.get_logger(__name__)

_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.2, 15

Reconcile = Callable[[str], Awaitable[float | None]]
"""Returns the seconds after which to reconcile the key again without an event, or None."""

ReconcileObserver = Callable[[float, float, bool], None]
"""Called after each reconcile with the seconds queued, the seconds taken, and whether it failed."""


class WorkQueue:
    """Deduplicates keys, gives each to one worker at a time, and retries failures with backoff."""

    def __init__(self, observer: ReconcileObserver | None = None) -> None:
        self._observer = observer
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._queued_at: dict[str, float] = {}
        self._active_keys: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._retry_delays: dict[str, Iterator[float]] = {}

    @property
    def depth(self) -> int:
        """The number of queued keys, excluding those that wait for a timer."""
        return len(self._queued_at)

    def add(self, key: str) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if key not in self._queued_at:
            self._queued_at[key] = time.monotonic()
            if key not in self._active_keys:
                self._ready.put_nowait(key)

    def add_after(self, key: str, delay_seconds: float) -> None:
        """Add `key` after `delay_seconds`, unless an earlier timer is already set for it."""
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + delay_seconds:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(delay_seconds, self.add, key)

    async def run(self, reconcile: Reconcile, worker_count: int = 1) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(worker_count):
                group.create_task(self._run_worker(reconcile))

    async def _run_worker(self, reconcile: Reconcile) -> None:
        while True:
            key = await self._ready.get()
            queued_at, started_at, has_failed = self._queued_at.pop(key), time.monotonic(), False
            self._active_keys.add(key)
            try:
                requeue_seconds = await reconcile(key)
            except Exception as error:
                has_failed = not _is_stale(error)
                self._schedule_retry(key, error)
            else:
                self._retry_delays.pop(key, None)
                if requeue_seconds is not None:
                    self.add_after(key, requeue_seconds)
            self._active_keys.remove(key)
            if key in self._queued_at:
                self._ready.put_nowait(key)
            if self._observer:
                self._observer(started_at - queued_at, time.monotonic() - started_at, has_failed)
            # Yield, so that many keys that need no I/O do not block the event loop.
            await asyncio.sleep(0)

    def _schedule_retry(self, key: str, error: Exception) -> None:
        if _is_stale(error):
            log.debug("reconciled a stale object", key=key)
        elif isinstance(error, API_ERRORS):
            log.warning("reconcile failed", key=key, error=repr(error))
        else:
            log.error("reconcile failed", key=key, exc_info=error)
        initial_delays = iter_backoff_delays(_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS)
        self.add_after(key, next(self._retry_delays.setdefault(key, initial_delays)))


def _is_stale(error: Exception) -> bool:
    """Return whether `error` is a lost optimistic-concurrency race, which is not a failure."""
    return isinstance(error, ApiError) and error.is_stale
