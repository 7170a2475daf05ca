"""Waits for an event or a condition, with a timeout."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

_POLL_INTERVAL_SECONDS = 0.05


async def wait_for_event(event: asyncio.Event, timeout_seconds: float | None) -> None:
    """Return when `event` is set, or after `timeout_seconds` unless that is None."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await event.wait()


async def poll_until(predicate: Callable[[], object], timeout_seconds: float) -> bool:
    """Return whether `predicate` became true within `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    return True
