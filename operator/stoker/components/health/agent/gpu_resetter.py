"""Resets GPUs once they are idle and the controller has granted a disruption permit."""

import asyncio
import os
from collections.abc import Callable, Sequence

import structlog

from stoker.api.gpunode import ResetStage
from stoker.components.device_state import DeviceStateStore
from stoker.components.gpu_usage import get_gpu_usage
from stoker.components.health.agent.hardware_poller import HardwarePoller
from stoker.core.cuda_check import GPUUsage
from stoker.core.hardware import DriverFiles, GPUInfo, HardwareSnapshot
from stoker.core.resets import ResetProgress
from stoker.gpu import processes, reset
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.pod_resources import PodResourcesClient
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)


class GPUResetter:
    def __init__(
        self,
        host: HostFilesystem,
        hardware_poller: HardwarePoller,
        pod_resources: PodResourcesClient,
        device_state: DeviceStateStore,
        gpu_lock: asyncio.Lock,
        timing: Timing,
        on_change: Callable[[], None],
    ) -> None:
        self.progress: dict[str, ResetProgress] = {}
        self._host = host
        self._hardware_poller = hardware_poller
        self._pod_resources = pod_resources
        self._device_state = device_state
        self._gpu_lock = gpu_lock
        self._timing = timing
        self._on_change = on_change
        self._pending_gpus: dict[str, GPUInfo] = {}
        self._has_permit = False
        self._driver_files: DriverFiles | None = None
        self._results: dict[str, str] = {}
        self._worker = BackgroundWorker(self._reset_pending_gpus)

    def set_target(
        self, gpus: Sequence[GPUInfo], hardware: HardwareSnapshot, *, has_permit: bool
    ) -> None:
        desired = {gpu.uuid: gpu for gpu in gpus if gpu.uuid}
        self._driver_files = hardware.files
        if (desired, has_permit) != (self._pending_gpus, self._has_permit):
            self._pending_gpus, self._has_permit = desired, has_permit
            self._worker.trigger()
        self.progress = {
            uuid: progress
            for uuid, progress in self.progress.items()
            if uuid in desired or progress.stage is ResetStage.RUNNING
        }

    def pop_results(self) -> dict[str, str]:
        """Return the error of each reset since the last call, by UUID. Empty means success."""
        results, self._results = self._results, {}
        return results

    async def run(self) -> None:
        await self._worker.run()

    async def _reset_pending_gpus(self) -> float | None:
        for uuid, gpu in self._pending_gpus.items():
            await self._reset_if_ready(uuid, gpu)
        return self._timing.poll_interval if self._pending_gpus else None

    async def _reset_if_ready(self, uuid: str, gpu: GPUInfo) -> None:
        async with self._gpu_lock:
            usage = await get_gpu_usage(self._host, gpu, self._pod_resources)
            if uuid not in self._pending_gpus or uuid in self._results:
                return
            blocking = GPUUsage(reset.filter_reset_blockers(usage.processes), usage.pods)
            if blocking.processes or blocking.pods or blocking.pods is None:
                detail = f"It is reset once it is no longer in use by {blocking}."
                self._set_progress(uuid, ResetProgress(ResetStage.WAITING_FOR_IDLE, detail))
            elif not self._has_permit:
                detail = (
                    "Its reset is waiting for a disruption permit, within "
                    "spec.disruption.maxGPUResets."
                )
                self._set_progress(uuid, ResetProgress(ResetStage.WAITING_FOR_TURN, detail))
            else:
                self._set_progress(uuid, ResetProgress(ResetStage.RUNNING, "It is being reset."))
                self._results[uuid] = failure = await self._reset_gpu(uuid, gpu)
                log.info("reset", gpu=uuid, failure=failure)
                del self.progress[uuid]
                self._on_change()

    async def _reset_gpu(self, uuid: str, gpu: GPUInfo) -> str:
        async with self._hardware_poller.release_gpus():
            open_processes = await asyncio.to_thread(
                processes.list_processes_of_devices, self._host, [gpu.device_node]
            )
            if stuck := [process for process in open_processes if process.parent == os.getpid()]:
                return f"Stoker's worker {stuck[0]} is stuck in the driver and cannot be killed."
            try:
                await reset.reset_gpu(
                    self._host, self._driver_files, self._device_state, uuid, open_processes
                )
            except HostCommandError as error:
                return str(error)
        return ""

    def _set_progress(self, uuid: str, progress: ResetProgress) -> None:
        if self.progress.get(uuid) != progress:
            self.progress[uuid] = progress
            self._on_change()
