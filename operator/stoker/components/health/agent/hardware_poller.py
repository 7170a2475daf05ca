"""Polls the hardware in the background, so that a reconcile never waits for it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from stoker.components.health.agent.device_node_repairer import DeviceNodeRepairer
from stoker.core.hardware import HardwareSnapshot
from stoker.gpu import discovery, nvml
from stoker.gpu.nvml import NvmlClient
from stoker.gpu.nvml_poller import NvmlPoller
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker, RestartingWorker


class HardwarePoller:
    def __init__(
        self,
        host: HostFilesystem,
        libraries: DriverLibraryDirectory,
        nvml_client: NvmlClient,
        timing: Timing,
        on_change: Callable[[], None],
        other_pollers: Sequence[RestartingWorker[object]] = (),
    ) -> None:
        """`other_pollers` also use NVML, so they start and stop with the NVML poller."""
        self.is_stopped = True
        self.finished_at = time.monotonic()
        self._host = host
        self._libraries = libraries
        self._timing = timing
        self._on_change = on_change
        self._worker = BackgroundWorker(self._poll_hardware)
        self._nvml_poller = NvmlPoller(nvml_client, timing, self._worker.trigger)
        self._pollers = (self._nvml_poller, *other_pollers)
        self._reader = discovery.CachingHardwareReader(host)
        self._repairer = DeviceNodeRepairer(host, timing)
        self._search_paths: Sequence[str] | None = None
        self._repairable_minors: Collection[int] | None = None
        self._snapshot: HardwareSnapshot | None = None
        self._is_released = False
        self._reserved_addresses: tuple[str, ...] = ()

    def get_snapshot(self, search_paths: Sequence[str]) -> HardwareSnapshot | None:
        """Return the latest snapshot, or None until a poll has used `search_paths`."""
        self._set_search_paths(search_paths)
        return self._snapshot

    def set_repairable_minors(self, minors: Collection[int] | None) -> None:
        """Repair the device nodes of the GPUs with `minors`. None disables repairs."""
        if minors != self._repairable_minors:
            self._repairable_minors = minors
            self._worker.trigger()

    def stop_polling(self) -> None:
        """Stop polling and close the GPUs. `is_stopped` becomes true when that is done."""
        self._set_search_paths(None)

    @asynccontextmanager
    async def release_gpus(self) -> AsyncIterator[None]:
        """Close the GPUs for the duration of the context. The last snapshot stays valid."""
        self._is_released = True
        try:
            await self._stop_pollers()
            yield
        finally:
            self._is_released = False
            self._worker.trigger()

    async def _stop_pollers(self) -> None:
        await asyncio.gather(*(poller.stop() for poller in self._pollers))

    def _set_search_paths(self, search_paths: Sequence[str] | None) -> None:
        if search_paths != self._search_paths:
            self._search_paths, self._snapshot, self.is_stopped = search_paths, None, False
            self._worker.trigger()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for poller in self._pollers:
                group.create_task(poller.run())
            await self._worker.run()

    async def _poll_hardware(self) -> float:
        await self._update_snapshot()
        self.finished_at = time.monotonic()
        return self._timing.poll_interval

    async def _update_snapshot(self) -> None:
        search_paths, hardware = self._search_paths, None
        if search_paths is None:
            await self._stop_pollers()
            self._nvml_poller.report = None
        elif not (hardware := await self._read_hardware(search_paths)):
            return
        state = (hardware, hardware is None)
        if search_paths == self._search_paths and state != (self._snapshot, self.is_stopped):
            self._snapshot, self.is_stopped = state
            self._on_change()

    async def _read_hardware(self, search_paths: Sequence[str]) -> HardwareSnapshot | None:
        hardware = await asyncio.to_thread(self._reader.read_snapshot, search_paths)
        if not self._is_released and await self._repairer.repair_if_needed(
            hardware, self._repairable_minors
        ):
            hardware = await asyncio.to_thread(self._reader.read_snapshot, search_paths)
        if self._is_released:
            return None
        if hardware.reserved_addresses != self._reserved_addresses:
            # NVML's last report covers a different set of GPUs.
            await self._stop_pollers()
            self._reserved_addresses, self._nvml_poller.report = hardware.reserved_addresses, None
        files = discovery.get_loadable_files(hardware)
        self._libraries.update_symlinks(files.libraries if files else {})
        if files and nvml.SONAME in files.libraries:
            gpus = [gpu.address for gpu in hardware.pci]
            for poller in self._pollers:
                poller.set_target((files.libraries, gpus, hardware.device_nodes))
            if self._nvml_poller.report is None:
                return None
        else:
            await self._stop_pollers()
            self._nvml_poller.report = nvml.NOT_INSTALLED_REPORT if files else None
        hardware = replace(
            hardware, repairs=self._repairer.repairs, repair_failure=self._repairer.failure
        )
        if not discovery.list_unreachable_gpus(hardware, report := self._nvml_poller.report):
            return replace(hardware, nvml=report)
        return await asyncio.to_thread(discovery.merge_nvml_report, self._host, hardware, report)
