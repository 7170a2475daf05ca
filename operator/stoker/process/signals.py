"""Termination by SIGTERM and periodic garbage collection, for long-running processes."""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from contextlib import suppress

_GC_INTERVAL_SECONDS = 60


def collect_garbage() -> None:
    """Run a full garbage collection now and every minute.

    Connections and gRPC calls leave reference cycles, and Python collects old ones only after many
    have accumulated.
    """
    gc.collect()
    asyncio.get_running_loop().call_later(_GC_INTERVAL_SECONDS, collect_garbage)


async def run_until_sigterm(work: Coroutine[None, None, None]) -> None:
    """Run `work`. SIGTERM cancels it, and its cleanup finishes before this returns."""
    task = asyncio.create_task(work)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    with suppress(asyncio.CancelledError):
        await task
