"""Runs nvidia-cuda-mps-control with the driver's libraries and this image's libc."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from stoker.core.mps import MPSDaemonSpec
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.host.daemon_supervisor import DaemonError, start_program
from stoker.host.filesystem import HostFilesystem

_CONTROL, _SERVER = "nvidia-cuda-mps-control", "nvidia-cuda-mps-server"
_START_TIMEOUT_SECONDS, _QUIT_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS = 30, 5, 0.05


@asynccontextmanager
async def run_control_daemon(
    host: HostFilesystem, spec: MPSDaemonSpec, pipe_directory: Path, temp_directory: Path
) -> AsyncIterator[Process]:
    """Start the daemon, set the limits of `spec`, and stop it on exit.

    The first client starts the MPS server, which keeps the limits that are set at that time.
    """
    environment = _build_environment(host, spec, pipe_directory, temp_directory)
    is_multi_user = any(limits.multi_user for limits in spec.devices.values())
    process = await _start_control(
        environment, "-f", *["-M"] * is_multi_user, stdin=DEVNULL, output=None
    )
    try:
        try:
            async with asyncio.timeout(_START_TIMEOUT_SECONDS):
                await _wait_until_listening(process, environment)
                for command in _iter_limit_commands(spec):
                    response = await _send_command(environment, command)
                    # The exit code is always 0. An accepted setting prints at most a number.
                    if response is None or response.strip("0123456789."):
                        raise DaemonError(f"{_CONTROL} rejected `{command}`: {response}.")
        except TimeoutError:
            raise DaemonError(f"{_CONTROL} does not respond.") from None
        yield process
    finally:
        await _stop_daemon(process, environment)


def _build_environment(
    host: HostFilesystem, spec: MPSDaemonSpec, pipe_directory: Path, temp_directory: Path
) -> dict[str, str]:
    if missing := [program for program in (_CONTROL, _SERVER) if program not in spec.programs]:
        raise DaemonError(f"The node has no {missing[0]}. Install the driver's compute utilities.")
    links = DriverLibraryDirectory(host, temp_directory / "driver")
    links.update_symlinks({**spec.libraries, **spec.programs})
    return links.environment | {
        "PATH": str(temp_directory / "driver"),
        "CUDA_VISIBLE_DEVICES": ",".join(spec.devices),
        "CUDA_MPS_PIPE_DIRECTORY": str(pipe_directory),
        "CUDA_MPS_LOG_DIRECTORY": str(temp_directory),
    }


def _iter_limit_commands(spec: MPSDaemonSpec) -> Iterator[str]:
    for index, limits in enumerate(spec.devices.values()):
        if limits.thread_percent and not index:
            yield f"set_default_active_thread_percentage {limits.thread_percent}"
        if limits.memory_mib:
            yield f"set_default_device_pinned_mem_limit {index} {limits.memory_mib}M"


async def _wait_until_listening(process: Process, environment: Mapping[str, str]) -> None:
    while await _send_command(environment, "get_server_list") is None:
        if process.returncode is not None:
            raise DaemonError(f"{_CONTROL} exits with code {process.returncode}.")
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


async def _send_command(environment: Mapping[str, str], command: str) -> str | None:
    """Return the response to `command`, or None if no daemon is listening."""
    process = await _start_control(environment, stdin=PIPE, output=PIPE)
    try:
        output, _ = await process.communicate(f"{command}\n".encode())
    finally:
        if process.returncode is None:
            _kill_process_group(process)
    return None if process.returncode else " ".join(output.decode(errors="replace").split())


async def _stop_daemon(process: Process, environment: Mapping[str, str]) -> None:
    """Send `quit`, and kill the daemon after a timeout, because `quit` waits for clients."""
    try:
        with suppress(TimeoutError, DaemonError):
            async with asyncio.timeout(_QUIT_TIMEOUT_SECONDS):
                if (
                    process.returncode is None
                    and await _send_command(environment, "quit") is not None
                ):
                    await process.wait()
    finally:
        _kill_process_group(process)
    await process.wait()


async def _start_control(
    environment: Mapping[str, str], *arguments: str, stdin: int, output: int | None
) -> Process:
    path = Path(environment["PATH"], _CONTROL)
    return await start_program(
        path,
        *arguments,
        environment=environment,
        stdin=stdin,
        stdout=output,
        start_new_session=True,
    )


def _kill_process_group(process: Process) -> None:
    """Kill `process` and the MPS server that it started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
