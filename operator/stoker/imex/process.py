"""Runs nvidia-imex with the driver's libraries and this image's libc."""

import asyncio
import os
import re
import signal
import stat
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from stoker.components.compute_domains.fabric import IMEX_CONTROL, IMEX_DAEMON
from stoker.core import imex
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.host.daemon_supervisor import DaemonError, start_program
from stoker.host.filesystem import HostFilesystem
from stoker.host.imex_files import get_device_major

_QUERY_TIMEOUT_SECONDS, _QUIT_TIMEOUT_SECONDS = 10, 5
_MAX_MESSAGE_LENGTH = 250
_CAPABILITY_PATH = "/proc/driver/nvidia/capabilities/fabric-imex-mgmt"


class IMEXProcess:
    def __init__(self, process: Process, programs: Path, environment: dict[str, str]) -> None:
        self._process = process
        self._programs = programs
        self._environment = environment
        self._last_log_line = ""
        self.state = "nothing"
        """The last output of nvidia-imex-ctl."""
        self.exited = asyncio.create_task(self._forward_output())

    async def query_readiness(self) -> bool:
        """Return whether this daemon is ready, regardless of its peers."""
        query = await _start_imex_program(self._programs, IMEX_CONTROL, self._environment, "-q")
        try:
            output, _ = await asyncio.wait_for(query.communicate(), _QUERY_TIMEOUT_SECONDS)
        except TimeoutError:
            return False
        finally:
            _send_signal(query, signal.SIGKILL)
        response = " ".join(output.decode(errors="replace").split())
        self.state = response[:_MAX_MESSAGE_LENGTH].rstrip(".")
        return self.state == "READY"

    def reconnect(self) -> None:
        """Reconnect to the peers.

        Call it only when ready: before that, SIGUSR1 kills the daemon.
        """
        _send_signal(self._process, signal.SIGUSR1)

    def build_error(self) -> DaemonError:
        if not self.exited.done():
            return DaemonError(
                f"{IMEX_DAEMON} does not become ready. {IMEX_CONTROL} reports: {self.state}."
            )
        detail = self._last_log_line and f": {self._last_log_line}"
        return DaemonError(f"{IMEX_DAEMON} exits with code {self.exited.result()}{detail}.")

    async def _forward_output(self) -> int:
        assert self._process.stdout is not None
        while chunk := await self._process.stdout.read(2**16):
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
            lines = chunk.decode(errors="replace").strip().splitlines() or [""]
            # Strip the timestamp and thread ID, or each attempt would change the status.
            message = re.sub(r"^(\[[^\]]*\] *)+", "", lines[-1])
            self._last_log_line = message[:_MAX_MESSAGE_LENGTH].rstrip(". ") or self._last_log_line
        return await self._process.wait()


@asynccontextmanager
async def run_imex_daemon(
    host: HostFilesystem, daemon: imex.IMEXDaemonConfig, address: str, temp_directory: Path
) -> AsyncIterator[IMEXProcess]:
    programs = temp_directory / "driver"
    links = DriverLibraryDirectory(host, programs)
    with ExitStack() as stack:
        try:
            links.update_symlinks({**daemon.libraries, **daemon.programs})
            (temp_directory / "nodes.cfg").write_text(imex.render_nodes_file(daemon.domain))
            (temp_directory / "imex.cfg").write_text(
                imex.render_config_file(str(temp_directory), address)
            )
            stack.enter_context(_create_capability_node(host))
        except OSError as error:
            raise DaemonError(host.format_error(error)) from None
        environment = links.environment | {"PATH": str(programs)}
        process = await _start_imex_program(programs, IMEX_DAEMON, environment)
        imex_process = IMEXProcess(process, programs, environment)
        try:
            yield imex_process
        finally:
            for number in (signal.SIGTERM, signal.SIGKILL):
                _send_signal(process, number)
                await asyncio.wait([imex_process.exited], timeout=_QUIT_TIMEOUT_SECONDS)


@contextmanager
def _create_capability_node(host: HostFilesystem) -> Iterator[None]:
    """Create the node that the daemon expects from nvidia-modprobe, which the image lacks."""
    minor = re.search(r"DeviceFileMinor: (\d+)", host.read_text(_CAPABILITY_PATH) or "")
    if minor is None or (number := get_device_major(host, "nvidia-caps")) is None:
        raise DaemonError(f"The driver has no {_CAPABILITY_PATH}.")
    node = host.resolve_path(f"/dev/nvidia-caps/nvidia-cap{minor[1]}")
    if node.exists():
        yield
        return
    node.parent.mkdir(exist_ok=True)
    os.mknod(node, stat.S_IFCHR | 0o400, os.makedev(number, int(minor[1])))
    try:
        yield
    finally:
        with suppress(OSError):
            node.unlink()


async def _start_imex_program(
    programs: Path, name: str, environment: dict[str, str], *arguments: str
) -> Process:
    options = ("-c", f"{programs.parent}/imex.cfg", *arguments)
    return await start_program(
        programs / name, *options, environment=environment, stdin=DEVNULL, stdout=PIPE
    )


def _send_signal(process: Process, number: signal.Signals) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.send_signal(number)
