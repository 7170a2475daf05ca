"""The supervisor loop of the MPS and IMEX pods, which run daemons that the agent specifies."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from asyncio.subprocess import STDOUT, Process
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from stoker.host.locks import hold_lock
from stoker.process.backoff import Backoff

_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 1, 30


class DaemonError(Exception):
    """A daemon failed. The message is a sentence, which the agent copies into a status."""


class DaemonSupervisor[Spec](ABC):
    """Keeps one daemon running for each spec, and restarts it with backoff.

    It holds a daemon's lock file for as long as the daemon may run. The backoff is reset after a
    run that lasted longer than `stable_seconds`.
    """

    def __init__(self, poll_interval: float, *, stable_seconds: float = math.inf) -> None:
        self._poll_interval = poll_interval
        self._stable_seconds = stable_seconds

    async def run(self) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}
        running: dict[str, Spec] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                for name in [name for name, task in tasks.items() if task.done()]:
                    del tasks[name], running[name]
                desired = self._read_specs(running)
                for name, task in tasks.items():
                    if desired.get(name) != running[name] and not task.cancelling():
                        task.cancel()
                for name in desired.keys() - tasks.keys():
                    running[name] = desired[name]
                    tasks[name] = group.create_task(self._keep_running(name, desired[name]))
                await asyncio.sleep(self._poll_interval)

    async def _keep_running(self, name: str, spec: Spec) -> None:
        """Lock, then check the spec: the agent deletes the spec, then checks the lock."""
        backoff = Backoff(_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS)
        with suppress(OSError), hold_lock(self._get_lock_path(name)):
            self._report_start(spec)
            while self._has_spec(name):
                started_at = time.monotonic()
                try:
                    await self._run_daemon(name, spec)
                except DaemonError as error:
                    self._report_failure(name, spec, str(error))
                if time.monotonic() - started_at > self._stable_seconds:
                    backoff.reset()
                backoff.record_failure()
                await asyncio.sleep(backoff.remaining_seconds)

    @abstractmethod
    def _read_specs(self, running: Mapping[str, Spec]) -> Mapping[str, Spec]:
        """Return the daemons that should run, by name.

        A damaged or deleted spec file must keep its `running` daemon, which may have clients. The
        agent rewrites such a file.
        """

    @abstractmethod
    def _has_spec(self, name: str) -> bool: ...

    @abstractmethod
    def _get_lock_path(self, name: str) -> Path: ...

    @abstractmethod
    async def _run_daemon(self, name: str, spec: Spec) -> None:
        """Run the daemon until it exits, and stop it on cancellation. Raises DaemonError."""

    def _report_start(self, spec: Spec) -> None:  # noqa: B027
        """Write any status that the agent needs before the first attempt."""

    @abstractmethod
    def _report_failure(self, name: str, spec: Spec, message: str) -> None: ...


async def start_program(
    path: Path,
    *arguments: str,
    environment: Mapping[str, str],
    stdin: int,
    stdout: int | None,
    start_new_session: bool = False,
) -> Process:
    """Start `path` with its standard error merged into `stdout`. Raises DaemonError."""
    try:
        return await asyncio.create_subprocess_exec(
            path,
            *arguments,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=STDOUT,
            start_new_session=start_new_session,
        )
    except OSError as error:
        raise DaemonError(f"{path.name} cannot be started: {error.strerror}.") from None
