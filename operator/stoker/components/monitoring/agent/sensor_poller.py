"""Polls the GPU sensors in the background, so that a scrape never waits for NVML."""

import time
from collections.abc import Callable, Sequence

import structlog

from stoker.core.sensor_readings import Sensor, SensorSample
from stoker.gpu.sensors import SensorClient
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker, RestartingWorker

log = structlog.get_logger(__name__)


class SensorPoller(RestartingWorker[object]):
    """Polls while it has a target, which HardwarePoller sets as it does for NvmlPoller."""

    def __init__(self, client: SensorClient, timing: Timing) -> None:
        super().__init__(self._poll_forever)
        self.latest_sample: SensorSample | None = None
        self.on_sample: Callable[[], None] = lambda: None
        self._client = client
        self._timing = timing
        self._sensors: Sequence[Sensor] = ()
        self._interval = 0.0
        self._sampled_at: float | None = None
        self._worker = BackgroundWorker(self._poll_once)

    @property
    def max_age_seconds(self) -> float:
        """The age at which a sample is stale. It allows for one NVML call that times out."""
        return 2 * self._interval + self._timing.nvml_call_timeout

    @property
    def is_stale(self) -> bool:
        return (
            self._sampled_at is not None
            and time.monotonic() - self._sampled_at > self.max_age_seconds
        )

    def configure(self, sensors: Sequence[Sensor], interval: float) -> None:
        """Read `sensors` every `interval` seconds.

        With no sensors, the worker process is stopped.
        """
        if (sensors, interval) != (self._sensors, self._interval):
            self._sensors, self._interval = sensors, interval
            # Restart the age, because `max_age_seconds` may now be lower.
            self._sampled_at = self._sampled_at and time.monotonic()
            self.request_sample()

    def request_sample(self) -> None:
        self._worker.trigger()

    async def _poll_forever(self, _target: object) -> None:
        try:
            await self._worker.run()
        finally:
            await self._close_client()

    async def _poll_once(self) -> float | None:
        await (self._read_sample() if self._sensors else self._close_client())
        return self._interval if self._sensors else None

    async def _read_sample(self) -> None:
        self._sampled_at = self._sampled_at or time.monotonic()
        try:
            self.latest_sample = await self._client.read_sample(self._sensors)
        except Exception as error:  # A metrics failure must not stop the agent.
            log.error("failed to read sensors", exc_info=error)
            await self._client.close()
            self.latest_sample = SensorSample(
                (), time.monotonic(), 0, "The agent failed to read the GPUs."
            )
        self._sampled_at = self.latest_sample.ended_at
        self.on_sample()

    async def _close_client(self) -> None:
        self.latest_sample = self._sampled_at = None
        await self._client.close()
