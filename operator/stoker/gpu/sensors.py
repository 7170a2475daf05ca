"""Reading the GPUs' sensors for metrics."""

import time
from collections.abc import Mapping, Sequence

from stoker.core.nvml_results import NvmlCallResult, NvmlFunction
from stoker.core.sensor_readings import ADDRESS, UUID, Sensor, SensorSample, get_sensor_value
from stoker.gpu.nvml_session import NvmlSession, NvmlUnavailableError
from stoker.process.timeouts import Timing

_HANDLE: Sensor = (NvmlFunction.HANDLE,)


class SensorClient:
    def __init__(self, environment: Mapping[str, str], timing: Timing) -> None:
        self._session = NvmlSession("stoker.gpu.workers.sensors", environment, timing)

    async def read_sample(self, sensors: Sequence[Sensor]) -> SensorSample:
        started_at = time.monotonic()
        gpus: list[dict[Sensor, NvmlCallResult]] = []
        failure = ""
        try:
            gpus = [{} for _ in range(await self._session.begin_poll())]
            # Skip a GPU that hangs: a second stuck worker would block reads of all GPUs.
            for index, calls in enumerate(gpus):
                if hung_call := self._session.find_hung_call(index):
                    calls[_HANDLE] = hung_call
            await self._read_sensors(
                gpus, [position for position, calls in enumerate(gpus) if not calls], [_HANDLE]
            )
            reachable = [
                position for position, calls in enumerate(gpus) if calls[_HANDLE].is_success
            ]
            await self._read_sensors(gpus, reachable, sensors)
            if not any(
                get_sensor_value(calls, sensor) for calls in gpus for sensor in (ADDRESS, UUID)
            ):
                failure = "NVML cannot access any GPU."
        except NvmlUnavailableError as error:
            await self.close()
            gpus, failure = [{(error.function,): error.call}], str(error)
        now = time.monotonic()
        return SensorSample(tuple(gpus), now, now - started_at, failure)

    async def close(self) -> None:
        await self._session.close()

    async def _read_sensors(
        self,
        gpus: Sequence[dict[Sensor, NvmlCallResult]],
        indexes: Sequence[int],
        sensors: Sequence[Sensor],
    ) -> None:
        """If a call ends the worker, skip the rest of that GPU's sensors, which may do the same."""
        pending = [(index, sensor) for index in indexes for sensor in sensors]
        while pending:
            requests = [(sensor[0], index, *sensor[1:]) for index, sensor in pending]
            calls = await self._session.call_until_failure(requests)
            for (index, sensor), call in zip(pending, calls, strict=False):
                gpus[index][sensor] = call
            pending = [entry for entry in pending[len(calls) :] if entry[0] != index]
