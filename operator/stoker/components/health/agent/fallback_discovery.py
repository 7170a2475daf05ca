"""Discovers GPUs through procfs and CUDA for as long as NVML's results are incomplete."""

import asyncio
from collections.abc import Callable

from stoker.core.hardware import DiscoverySource, Inventory
from stoker.gpu.cuda import CudaClient
from stoker.gpu.procfs import ProcfsReader
from stoker.process.backoff import Backoff
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker


class FallbackDiscovery:
    def __init__(
        self,
        procfs_reader: ProcfsReader,
        cuda_client: CudaClient,
        gpu_lock: asyncio.Lock,
        timing: Timing,
        on_change: Callable[[], None],
    ) -> None:
        self.inventories: dict[DiscoverySource, Inventory] = {}
        """Empty until the first discovery."""
        self._procfs_reader = procfs_reader
        self._cuda_client = cuda_client
        self._gpu_lock = gpu_lock
        self._backoff = Backoff(timing.initial_backoff, timing.max_backoff)
        self._on_change = on_change
        self._fingerprint: object = None
        self._worker = BackgroundWorker(self._discover_gpus)

    def set_target(self, fingerprint: object) -> None:
        """Run discovery immediately if `fingerprint` has changed. None stops it."""
        if fingerprint != self._fingerprint:
            self._fingerprint = fingerprint
            self._backoff.reset()
            self._worker.trigger()

    def reset(self) -> None:
        self.inventories = {}
        self.set_target(None)

    async def run(self) -> None:
        await self._worker.run()

    async def _discover_gpus(self) -> float | None:
        if self._fingerprint is None:
            return None
        async with self._gpu_lock:
            procfs = await self._procfs_reader.discover_gpus()
            cuda = await self._cuda_client.discover_gpus()
        if self._fingerprint is not None:
            self.inventories = {DiscoverySource.PROCFS: procfs, DiscoverySource.CUDA: cuda}
        self._on_change()
        if not self._worker.is_triggered:  # A new fingerprint starts from the initial delay.
            self._backoff.record_failure()
        return self._backoff.remaining_seconds
