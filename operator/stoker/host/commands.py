"""Running the host's programs in a chroot, so that they use the host's libraries."""

import asyncio
import posixpath
import sys
from collections.abc import Sequence
from contextlib import suppress

from stoker.core.hardware import DriverFiles
from stoker.host.driver_files import find_program
from stoker.host.filesystem import HostFilesystem

_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
# A helper process calls chroot, because a preexec_fn could deadlock on gRPC's threads.
_CHROOT_SCRIPT = (
    "import os, sys; root, library_path, *command = sys.argv[1:]; "
    "root == '/' or os.chroot(root); os.chdir('/'); "
    "loader = {'LD_LIBRARY_PATH': library_path} if library_path else {}; "
    f"os.execve(command[0], command, {_ENVIRONMENT} | loader)"
)
_MAX_OUTPUT_CHARACTERS = 300


class HostCommandError(Exception):
    """A host command is missing, timed out or failed. The message is a full sentence."""


async def run_system_command(
    host: HostFilesystem, name: str, *arguments: str, timeout_seconds: float
) -> bytes:
    """Find the program `name` in the host's standard directories, run it and return its output."""
    if not (path := find_program(host, name, ("/sbin", "/bin"), follow_symlinks=False)):
        raise HostCommandError(f"The node has no {name}.")
    return await run_command(host, path, *arguments, timeout_seconds=timeout_seconds)


async def run_nvidia_smi(
    host: HostFilesystem, files: DriverFiles | None, *arguments: str, timeout_seconds: float
) -> bytes:
    """Run the driver's nvidia-smi in the driver root, and return its output.

    It loads NVML by soname, and the host's linker cache may not list the driver's directory.
    """
    if not (files and (path := files.programs.get("nvidia-smi"))):
        raise HostCommandError("The node has no nvidia-smi.")
    directories = dict.fromkeys(
        posixpath.dirname(library.removeprefix(files.root)) for library in files.libraries.values()
    )
    return await run_command(
        host.with_root(files.root),
        path.removeprefix(files.root),
        *arguments,
        timeout_seconds=timeout_seconds,
        library_directories=list(directories),
    )


async def run_command(
    host: HostFilesystem,
    path: str,
    *arguments: str,
    timeout_seconds: float,
    library_directories: Sequence[str] = (),
) -> bytes:
    """Run the host's `path`, and return its stdout and stderr. Raises HostCommandError."""
    library_path = ":".join(library_directories)
    command = " ".join((path.rpartition("/")[2], *arguments))
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", "-c", _CHROOT_SCRIPT, str(host.root), library_path),
            *(path, *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
    except OSError as error:
        raise HostCommandError(f"`{command}` cannot be started: {error.strerror}.") from None
    try:
        output, _ = await communicate_or_kill(process, timeout_seconds)
    except TimeoutError:
        raise HostCommandError(f"`{command}` hangs.") from None
    if process.returncode:
        summary = " ".join(output.decode(errors="replace").split())[:_MAX_OUTPUT_CHARACTERS].rstrip(
            "."
        )
        raise HostCommandError(
            f"`{command}` fails: {summary or f'exit code {process.returncode}'}."
        )
    return output


async def communicate_or_kill(
    process: asyncio.subprocess.Process, timeout_seconds: float
) -> tuple[bytes, bytes]:
    """Return the output of `process`, or kill it and raise TimeoutError.

    A killed process is not awaited, because it may be blocked in the kernel indefinitely.
    """
    try:
        return await asyncio.wait_for(process.communicate(), timeout_seconds)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
