"""A minimal process supervisor: it restarts services and reaps orphans."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from stoker_lab.cluster.state import SupervisorDirectory
from stoker_lab.cluster.waiting import POLL_SECONDS

RESTART_DELAY_SECONDS = 0.5
STOP_TIMEOUT_SECONDS = 2.0

Action = Literal["start", "stop", "kill", "status"]


@dataclass
class _Service:
    command: Sequence[str]
    log: int
    is_final_status: Callable[[int], bool] = lambda _: False
    """Whether a wait status means that the process is not restarted."""
    is_enabled: bool = False
    has_exited: bool = False
    process: subprocess.Popen[bytes] | None = None
    exit_event: asyncio.Event = field(default_factory=asyncio.Event)


class Supervisor:
    """Runs as PID 1.

    The constructor opens all files, so the process may change its root afterwards.
    """

    def __init__(
        self,
        directory: SupervisorDirectory,
        commands: Mapping[str, Sequence[str]],
        environment: Mapping[str, str],
    ) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._environment = environment
        self._services = {
            name: _Service(command, os.open(directory.get_log_path(name), flags, 0o600))
            for name, command in commands.items()
        }
        self._jobs: dict[str, _Service] = {}
        self._jobs_log = os.open(directory.get_log_path("jobs"), flags, 0o600)
        self._listener = socket.socket(socket.AF_UNIX)
        directory.socket.unlink(missing_ok=True)
        with _open_short_address(directory.socket) as address:
            self._listener.bind(address)
        directory.socket.chmod(0o600)

    async def listen(self) -> asyncio.Server:
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap_children)
        # The socket's name is a /proc/self/fd path that no longer resolves: skip the cleanup.
        return await asyncio.start_unix_server(
            self._handle_command, sock=self._listener, cleanup_socket=False
        )

    def start(self, *names: str) -> None:
        for name in names:
            self._services[name].is_enabled = True
            self._spawn(self._services[name])

    async def stop(self, name: str) -> None:
        self._services[name].is_enabled = False
        await self._terminate_service(self._services[name], signal.SIGTERM)

    def start_job(self, name: str, command: Sequence[str], *, retry: bool) -> None:
        """Start a job, which unlike a service is expected to exit.

        With `retry`, rerun it if it fails.
        """
        job = _Service(
            command, self._jobs_log, lambda status: not (retry and status), is_enabled=True
        )
        self._spawn(job)
        self._jobs[name] = job

    async def wait_for_job(self, job: str) -> None:
        await self._jobs[job].exit_event.wait()

    def get_pid(self, name: str) -> int | None:
        service = (self._jobs | self._services).get(name)
        return service.process.pid if service and service.process else None

    def is_enabled(self, name: str) -> bool:
        service = (self._jobs | self._services).get(name)
        return service is not None and service.is_enabled

    def _spawn(self, service: _Service) -> None:
        if service.is_enabled and service.process is None:
            service.exit_event = asyncio.Event()
            service.process = subprocess.Popen(
                service.command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=service.log,
                stderr=service.log,
                start_new_session=True,
            )

    def _reap_children(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                for service in (*self._services.values(), *self._jobs.values()):
                    if service.process and service.process.pid == child[0]:
                        service.is_enabled &= not service.is_final_status(child[1])
                        service.process = None
                        service.has_exited = True
                        service.exit_event.set()
                        asyncio.get_running_loop().call_later(
                            RESTART_DELAY_SECONDS, self._spawn, service
                        )

    async def _terminate_service(self, service: _Service, first_signal: signal.Signals) -> None:
        if process := service.process:
            exit_event = service.exit_event
            os.kill(process.pid, first_signal)
            with suppress(TimeoutError):
                await asyncio.wait_for(exit_event.wait(), STOP_TIMEOUT_SECONDS)
            if not exit_event.is_set():
                os.kill(process.pid, signal.SIGKILL)
            await exit_event.wait()

    async def _handle_command(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        match json.loads(await reader.readline()):
            case ["start", name]:
                self.start(name)
            case ["stop", name]:
                await self.stop(name)
            case ["kill", name]:
                await self._terminate_service(self._services[name], signal.SIGKILL)
        exited = [name for name, service in self._services.items() if service.has_exited]
        writer.write(json.dumps(exited).encode() + b"\n")
        writer.close()


async def async_wait_until(condition: Callable[[], bool]) -> None:
    """Poll `condition` in a thread.

    There is no timeout: the process that started the lab has one.
    """
    while not await asyncio.to_thread(condition):
        await asyncio.sleep(POLL_SECONDS)


def send_command(
    directory: SupervisorDirectory, action: Action, service: str = ""
) -> list[str] | None:
    """Send `action` to the supervisor in `directory`.

    Return the services that have ever exited, or None if the supervisor is not running.
    """
    try:
        with (
            socket.socket(socket.AF_UNIX) as client,
            _open_short_address(directory.socket) as address,
        ):
            client.connect(address)
            client.sendall(json.dumps([action, service]).encode() + b"\n")
            with client.makefile() as replies:
                reply = replies.readline()
    except FileNotFoundError, ConnectionError:
        return None
    return list(json.loads(reply)) if reply else None


@contextmanager
def _open_short_address(path: Path) -> Iterator[str]:
    """Yield a /proc/self/fd alias of `path`, because a socket address is limited to 107 bytes."""
    directory = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)
