"""Sets and restores a GPU's compute mode and time slice.

It runs nvidia-smi, because NVML has no call for the time slice.
"""

import asyncio
import time
from collections import defaultdict

from stoker.components.device_state import DeviceStateStore
from stoker.core.hardware import DriverFiles
from stoker.core.mps import ComputeSettings
from stoker.host import commands
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing

_VISIBLE_POLL_COUNT = 3


class ComputeModeManager:
    def __init__(
        self, host: HostFilesystem, device_state: DeviceStateStore, timing: Timing
    ) -> None:
        self.driver_files: DriverFiles | None = None
        self._host = host
        self._device_state = device_state
        self._timing = timing
        self._gpu_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._visible_until: dict[str, float] = {}

    @property
    def modified_gpus(self) -> set[str]:
        """The GPUs on which a hardware poll may still report settings that were made here."""
        recent = (
            uuid
            for uuid, expires_at in self._visible_until.items()
            if expires_at > time.monotonic()
        )
        return {*self._device_state.state.compute_settings, *recent}

    async def set_compute_settings(self, uuid: str, desired: ComputeSettings) -> None:
        """Apply `desired` to the GPU `uuid`. Raises HostCommandError or OSError.

        Settings are saved before they are applied, so saved settings may not be in effect.
        """
        async with self._gpu_locks[uuid]:
            saved = self._device_state.state.compute_settings.get(uuid, ComputeSettings())
            combined = ComputeSettings(
                saved.exclusive or desired.exclusive, desired.time_slice or saved.time_slice
            )
            self._save_settings(uuid, combined)
            if combined.exclusive:
                mode = "EXCLUSIVE_PROCESS" if desired.exclusive else "DEFAULT"
                await self._run_nvidia_smi("-i", uuid, "-c", mode)
                self._visible_until[uuid] = (
                    time.monotonic() + _VISIBLE_POLL_COUNT * self._timing.poll_interval
                )
            if combined.time_slice:
                await self._run_nvidia_smi(
                    "compute-policy", "-i", uuid, "--set-timeslice", str(desired.time_slice)
                )
            self._save_settings(uuid, desired)

    def _save_settings(self, uuid: str, settings: ComputeSettings) -> None:
        settings_by_gpu = self._device_state.state.compute_settings | {uuid: settings}
        self._device_state.update(
            compute_settings={gpu: saved for gpu, saved in settings_by_gpu.items() if any(saved)}
        )

    async def _run_nvidia_smi(self, *arguments: str) -> None:
        await commands.run_nvidia_smi(
            self._host,
            self.driver_files,
            *arguments,
            timeout_seconds=self._timing.nvml_init_timeout,
        )
