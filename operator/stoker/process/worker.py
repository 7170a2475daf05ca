"""The two loops that background tasks are built on."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine

from stoker.process.waiting import wait_for_event


class BackgroundWorker:
    """Runs `step` whenever it is triggered, and after the delay that the last step returned.

    `step` returns the delay in seconds, or None to wait for a trigger. It is never interrupted:
    any number of triggers during a step cause one more step.
    """

    def __init__(
        self, step: Callable[[], Awaitable[float | None]], *, run_at_start: bool = True
    ) -> None:
        self._step = step
        self._run_at_start = run_at_start
        self._triggered = asyncio.Event()

    @property
    def is_triggered(self) -> bool:
        """Whether `trigger` has been called since the last step started."""
        return self._triggered.is_set()

    def trigger(self) -> None:
        self._triggered.set()

    async def run(self) -> None:
        if not self._run_at_start:
            await self._triggered.wait()
        while True:
            self._triggered.clear()
            await wait_for_event(self._triggered, await self._step())


class RestartingWorker[Target]:
    """Runs `work(target)`, and cancels and restarts it whenever the target changes.

    Nothing runs while the target is None. A cancelled task finishes before the next one starts.
    """

    def __init__(self, work: Callable[[Target], Coroutine[None, None, None]]) -> None:
        self._work = work
        self._target: Target | None = None
        self._target_changed = asyncio.Event()
        self._stopped = asyncio.Event()
        self._stopped.set()

    @property
    def target(self) -> Target | None:
        return self._target

    def set_target(self, target: Target | None) -> None:
        if target != self._target:
            self._target = target
            self._target_changed.set()

    async def stop(self) -> None:
        """Clear the target, and wait until the task has finished its cleanup."""
        self.set_target(None)
        await self._stopped.wait()

    async def run(self) -> None:
        while True:
            self._target_changed.clear()
            if self._target is None:
                self._stopped.set()
                await self._target_changed.wait()
                continue
            self._stopped.clear()
            async with asyncio.TaskGroup() as group:
                task = group.create_task(self._work(self._target))
                await self._target_changed.wait()
                task.cancel()
