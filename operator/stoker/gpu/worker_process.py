"""Worker processes that isolate the agent from driver code.

A call into NVML or CUDA can crash or hang indefinitely. A thread cannot be killed, so every such
call runs in a worker process, with a timeout.
"""

import asyncio
import json
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from stoker.host.filesystem import HostFilesystem

_REAP_TIMEOUT_SECONDS = 1
_PROGRESS_POLLS_PER_TIMEOUT = 10


class WorkerError(Exception):
    """The worker did not respond. The message is a verb phrase, such as "hangs"."""


class WorkerTimeoutError(WorkerError):
    pass


class WorkerStartError(WorkerError):
    """The node is out of processes or memory, which does not indicate a GPU fault."""


class DriverLibraryDirectory:
    """A directory of symlinks to the host's NVIDIA libraries, for the workers' LD_LIBRARY_PATH.

    The host's library directory cannot be used, because it also contains the host's libc.
    """

    def __init__(self, host: HostFilesystem, directory: Path) -> None:
        self._host = host
        self._directory = directory
        self._linked: Mapping[str, str] | None = None
        self.environment = {"LD_LIBRARY_PATH": str(directory)}

    def update_symlinks(self, libraries: Mapping[str, str]) -> None:
        if libraries == self._linked:
            return
        self._directory.mkdir(exist_ok=True)
        for link in self._directory.iterdir():
            link.unlink()
        for soname, path in libraries.items():
            (self._directory / soname).symlink_to(self._host.resolve_path(path))
        self._linked = libraries


class WorkerProcess:
    """Runs `module` as a subprocess, one at a time, and exchanges JSON lines with it."""

    def __init__(self, module: str, max_stuck_count: int = 2) -> None:
        self._module = module
        self._max_stuck_count = max_stuck_count
        self._process: asyncio.subprocess.Process | None = None
        self._killed: list[asyncio.subprocess.Process] = []
        self._killed_at = 0.0

    @property
    def is_running(self) -> bool:
        return self._process is not None

    @property
    def stuck_count(self) -> int:
        """The count of killed workers that have not exited.

        A process in uninterruptible sleep in the driver ignores SIGKILL, as would each replacement.
        """
        self._killed = [process for process in self._killed if process.returncode is None]
        return len(self._killed)

    async def start(self, environment: Mapping[str, str], pass_fds: Sequence[int] = ()) -> None:
        """Start a new worker, which inherits the file descriptors in `pass_fds`."""
        await self.stop()
        if self.stuck_count >= self._max_stuck_count:
            raise WorkerTimeoutError("hangs in the kernel")
        # The user's CUDA_VISIBLE_DEVICES must not hide GPUs from the worker.
        inherited = {
            name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"
        }
        try:
            self._process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",  # `sudo stoker doctor` must not import from the current directory.
                "-m",
                self._module,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env={**inherited, **environment},
                pass_fds=pass_fds,
            )
        except OSError as error:
            raise WorkerStartError(f"cannot be started ({error.strerror})") from None

    async def send_request(
        self, request: object, timeout_seconds: float, get_progress: Callable[[], int] | None = None
    ) -> Any:
        """Return the worker's response.

        The timeout restarts whenever `get_progress()` increases.
        """
        process = self._process
        if not (process and process.stdin and process.stdout):
            raise WorkerError("is not running")
        try:
            async with _progress_timeout(timeout_seconds, get_progress):
                process.stdin.write(json.dumps(request).encode() + b"\n")
                if line := await process.stdout.readline():
                    return json.loads(line)
                exit_code = await process.wait()
        except TimeoutError:
            await self.stop()
            raise WorkerTimeoutError("hangs") from None
        await self.stop()
        cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        raise WorkerError(f"crashes ({cause})")

    async def run_once(
        self, request: object, environment: Mapping[str, str], timeout_seconds: float
    ) -> Any:
        """Start a worker, return its response to `request`, and stop it.

        Destroying a CUDA context can be slow, so the previous worker gets `timeout_seconds` to
        exit.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(self._killed_at + timeout_seconds - time.monotonic()):
                while self.stuck_count:
                    await self._killed[0].wait()
        try:
            await self.start(environment)
            return await self.send_request(request, timeout_seconds)
        finally:
            await self.stop()

    async def stop(self) -> None:
        if process := self._process:
            self._process = None
            self._killed.append(process)
            self._killed_at = time.monotonic()
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.kill()
            with suppress(TimeoutError):
                async with asyncio.timeout(_REAP_TIMEOUT_SECONDS):
                    await process.wait()


@asynccontextmanager
async def _progress_timeout(
    timeout_seconds: float, get_progress: Callable[[], int] | None
) -> AsyncIterator[None]:
    if get_progress is None:
        async with asyncio.timeout(timeout_seconds):
            yield
        return
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def poll_progress(previous: int) -> None:
        nonlocal timer
        if (current := get_progress()) > previous and not timeout.expired():
            timeout.reschedule(loop.time() + timeout_seconds)
        timer = loop.call_later(
            timeout_seconds / _PROGRESS_POLLS_PER_TIMEOUT, poll_progress, current
        )

    timer = loop.call_later(timeout_seconds / _PROGRESS_POLLS_PER_TIMEOUT, poll_progress, 0)
    try:
        async with asyncio.timeout(timeout_seconds) as timeout:
            yield
    finally:
        timer.cancel()
