"""The NVML client. Each function is called separately, so that one failure affects no other."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence

from stoker.core import nvml_results
from stoker.core.nvml_results import (
    NvmlCallResult,
    NvmlFunction,
    NvmlOutcome,
    NvmlReport,
    NvmlResults,
    get_value,
)
from stoker.core.xids import Xid
from stoker.gpu.nvml_session import NvmlSession, NvmlUnavailableError
from stoker.process.timeouts import Timing

SONAME = "libnvidia-ml.so.1"
HANG_REPORT = NvmlReport(failure="NVML hangs.")
NOT_INSTALLED_REPORT = NvmlReport(failure=f"NVML ({SONAME}) is not installed.")

_GPU_FUNCTIONS = (
    NvmlFunction.ADDRESS,
    NvmlFunction.UUID,
    NvmlFunction.MINOR,
    NvmlFunction.NAME,
    NvmlFunction.MEMORY,
    NvmlFunction.CAPABILITY,
    NvmlFunction.MIG,
    NvmlFunction.FABRIC,
    NvmlFunction.COMPUTE_MODE,
    NvmlFunction.PROCESSES,
    NvmlFunction.ECC,
    NvmlFunction.REMAPPED_ROWS,
    NvmlFunction.NVLINKS,
    NvmlFunction.RECOVERY_ACTION,
)


class NvmlClient:
    def __init__(
        self, environment: Mapping[str, str], timing: Timing, on_xid: Callable[[Xid], None]
    ) -> None:
        self._timing = timing
        self._on_xid = on_xid
        self._session = NvmlSession("stoker.gpu.workers.nvml", environment, timing)
        self._is_subscribed = False
        self._gpus: list[dict[NvmlFunction, NvmlCallResult]] = []

    async def query_all(self) -> NvmlReport:
        self._is_subscribed = False
        try:
            count = await self._session.begin_poll()
            system = {
                NvmlFunction.INIT: NvmlCallResult(NvmlOutcome.ANSWERED),
                NvmlFunction.COUNT: NvmlCallResult(NvmlOutcome.ANSWERED, count),
            }
            system[NvmlFunction.CUDA_VERSION] = await self._call_system_function(
                NvmlFunction.CUDA_VERSION
            )
            gpus: list[dict[NvmlFunction, NvmlCallResult]] = [{} for _ in range(count)]
            await self._call_gpu_functions(gpus, [NvmlFunction.HANDLE])
            await self._call_gpu_functions(gpus, _GPU_FUNCTIONS)
            self._gpus = gpus
            system |= await self._subscribe_to_xids()
            return NvmlReport(system, tuple(gpus))
        except NvmlUnavailableError as error:
            await self.close()
            return NvmlReport({error.function: error.call}, failure=str(error))

    async def wait_for_events(self, duration_seconds: float) -> None:
        """Wait in NVML for `duration_seconds`, and pass each Xid to `on_xid` as it arrives."""
        deadline = time.monotonic() + duration_seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            if not self._is_subscribed:
                await asyncio.sleep(remaining_seconds)
            elif not (await self._wait_for_event(remaining_seconds)).is_success:
                self._is_subscribed = False
                if not self._session.is_running:
                    return

    async def close(self) -> None:
        await self._session.close()

    async def _subscribe_to_xids(self) -> NvmlResults:
        """Register for Xid events.

        Call it last: a worker that is replaced loses its registrations.
        """
        system = {NvmlFunction.EVENT_SET: await self._call_system_function(NvmlFunction.EVENT_SET)}
        if not system[NvmlFunction.EVENT_SET].is_success:
            return system
        await self._call_gpu_functions(self._gpus, [NvmlFunction.REGISTER])
        if any(
            calls[NvmlFunction.REGISTER].is_success
            for calls in self._gpus
            if NvmlFunction.REGISTER in calls
        ):
            await self._session.start()
            system[NvmlFunction.WAIT] = await self._wait_for_event(0)
            self._is_subscribed = system[NvmlFunction.WAIT].is_success
        return system

    async def _wait_for_event(self, timeout_seconds: float) -> NvmlCallResult:
        milliseconds = int(timeout_seconds * 1000) + bool(timeout_seconds)
        call = await self._session.call_function(
            (NvmlFunction.WAIT,), timeout_seconds + self._timing.nvml_call_timeout, milliseconds
        )
        call = nvml_results.validate_result(NvmlFunction.WAIT, call)
        if not (event := call.value):
            return call
        if event["index"] < len(self._gpus):
            calls = self._gpus[event["index"]]
            if gpu := get_value(calls, NvmlFunction.ADDRESS) or get_value(calls, NvmlFunction.UUID):
                self._on_xid(Xid(gpu, event["xid"]))
        return NvmlCallResult(NvmlOutcome.ANSWERED)

    async def _call_system_function(self, function: NvmlFunction) -> NvmlCallResult:
        (call,) = await self._session.call_all([(function,)])
        return nvml_results.validate_result(function, call)

    async def _call_gpu_functions(
        self, gpus: Sequence[dict[NvmlFunction, NvmlCallResult]], functions: Sequence[NvmlFunction]
    ) -> None:
        """Call `functions` for each GPU whose handle lookup has not failed, and update `gpus`."""
        requests = [
            (function, index)
            for index, calls in enumerate(gpus)
            if NvmlFunction.HANDLE not in calls or calls[NvmlFunction.HANDLE].is_success
            for function in functions
        ]
        calls = await self._session.call_all(requests)
        for (function, index), call in zip(requests, calls, strict=True):
            gpus[index][function] = nvml_results.validate_result(function, call)
