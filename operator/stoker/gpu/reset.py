"""Resetting a GPU with the node's nvidia-smi. NVML has no public function for it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

import structlog

from stoker.core.hardware import DriverFiles, GPUProcess
from stoker.core.pci import PERSISTENCED_COMMAND
from stoker.host import commands
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem

log = structlog.get_logger(__name__)

_TIMEOUT_SECONDS = 120
_FABRIC_MANAGER = "nv-fabricmanage"  # The kernel truncates a command name to 15 characters.


class PersistenceStore(Protocol):
    """Records across agent restarts which GPUs need persistence mode restored."""

    def list_suspended_persistence(self) -> Sequence[str]: ...

    def set_persistence_suspended(self, gpu: str, *, is_suspended: bool) -> None: ...


def filter_reset_blockers(processes: Sequence[GPUProcess]) -> list[GPUProcess]:
    """Omit the installer and the driver's daemons, which keep every GPU open permanently."""
    daemons = (PERSISTENCED_COMMAND, _FABRIC_MANAGER)
    others = [process for process in processes if not process.installer]
    return [process for process in others if process.pod_uid or process.command not in daemons]


async def reset_gpu(
    host: HostFilesystem,
    files: DriverFiles | None,
    device_state: PersistenceStore,
    uuid: str,
    processes: Sequence[GPUProcess],
) -> None:
    async with suspend_persistence(host, files, device_state, uuid, processes):
        await commands.run_nvidia_smi(
            host, files, "--gpu-reset", "-i", uuid, timeout_seconds=_TIMEOUT_SECONDS
        )


@asynccontextmanager
async def suspend_persistence(
    host: HostFilesystem,
    files: DriverFiles | None,
    device_state: PersistenceStore,
    uuid: str,
    processes: Sequence[GPUProcess],
) -> AsyncIterator[None]:
    """If nvidia-persistenced is in `processes`, make it close the GPU, or it blocks a reset."""
    try:
        if any(process.command == PERSISTENCED_COMMAND for process in processes):
            device_state.set_persistence_suspended(uuid, is_suspended=True)
            await set_persistence_mode(host, files, uuid, is_enabled=False)
        yield
    finally:
        await restore_persistence(host, files, device_state)


async def restore_persistence(
    host: HostFilesystem, files: DriverFiles | None, device_state: PersistenceStore
) -> None:
    """Turn persistence mode on wherever this agent, or one that was killed, has suspended it."""
    for uuid in device_state.list_suspended_persistence():
        await set_persistence_mode(host, files, uuid, is_enabled=True)
        device_state.set_persistence_suspended(uuid, is_suspended=False)


async def set_persistence_mode(
    host: HostFilesystem, files: DriverFiles | None, gpu: str, *, is_enabled: bool
) -> None:
    """Only log a failure.

    The caller's next step detects if nvidia-persistenced still has the GPU.
    """
    try:
        await commands.run_nvidia_smi(
            host, files, "-pm", str(int(is_enabled)), "-i", gpu, timeout_seconds=_TIMEOUT_SECONDS
        )
    except HostCommandError as error:
        log.warning("persistence mode not set", gpu=gpu, detail=str(error))
