"""Waiting on conditions. The timeout only ends a test that would otherwise hang."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress

TIMEOUT_SECONDS = 300


def wait_until(check, interval=0.2):
    """Call `check` until it returns a true value, and return that. An AssertionError is retried."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            if result := check():
                return result
            last_error = AssertionError(f"{check.__qualname__} still gives {result!r}")
        except AssertionError as error:
            last_error = error
        if time.monotonic() > deadline:
            raise last_error
        time.sleep(interval)


async def async_wait_until(check):
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (result := check()):
            await asyncio.sleep(0.01)
    return result


@asynccontextmanager
async def run_in_background(coroutine):
    """Run `coroutine` as a task, which is cancelled and awaited on exit."""
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
