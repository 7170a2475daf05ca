"""Polls NVML in the background, so that nothing else waits for it."""

import asyncio
from collections.abc import Callable

from stoker.core.nvml_results import NvmlReport
from stoker.gpu import nvml
from stoker.gpu.nvml import NvmlClient
from stoker.process.timeouts import Timing
from stoker.process.worker import RestartingWorker


class NvmlPoller(RestartingWorker[object]):
    """Keeps an NVML worker process running while it has a target.

    NVML enumerates GPUs only at initialization, so the target must change whenever the driver or
    the set of GPUs does. `stop` returns once the GPUs are closed.
    """

    def __init__(self, client: NvmlClient, timing: Timing, on_change: Callable[[], None]) -> None:
        super().__init__(self._poll_forever)
        self.report: NvmlReport | None = None
        """The latest report, which is kept across restarts."""
        self._client = client
        self._timing = timing
        self._on_change = on_change

    async def _poll_forever(self, _target: object) -> None:
        interval, timeout = self._timing.poll_interval, self._timing.poll_timeout
        loop = asyncio.get_running_loop()
        hang_timer = loop.call_later(timeout, self._publish, nvml.HANG_REPORT)
        try:
            while True:
                self._publish(await self._client.query_all())
                hang_timer.cancel()
                hang_timer = loop.call_later(interval + timeout, self._publish, nvml.HANG_REPORT)
                await self._client.wait_for_events(interval)
        finally:
            hang_timer.cancel()
            await self._client.close()

    def _publish(self, report: NvmlReport) -> None:
        if report != self.report:
            self.report = report
            self._on_change()
