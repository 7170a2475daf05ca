"""Batched NVML calls in a worker process, with recovery from calls that hang or crash it."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stoker.core import nvml_results
from stoker.core.nvml_results import NvmlCallResult, NvmlFunction, NvmlOutcome, NvmlRequest
from stoker.gpu.worker_process import WorkerError, WorkerProcess, WorkerTimeoutError
from stoker.gpu.workers import protocol as protocol_worker
from stoker.process.backoff import Backoff
from stoker.process.timeouts import Timing


class NvmlUnavailableError(Exception):
    """NVML is unusable as a whole, because `function` failed with the result `call`."""

    def __init__(self, function: NvmlFunction, call: NvmlCallResult) -> None:
        self.function, self.call = function, call
        is_fatal = call.outcome in (NvmlOutcome.HANG, NvmlOutcome.CRASH)
        super().__init__(
            f"NVML {call.detail}." if is_fatal else f"NVML fails in {function}: {call.detail}."
        )


@dataclass
class _CircuitBreaker:
    """A call that ended the worker. Its last result is reused until the backoff expires."""

    call: NvmlCallResult
    backoff: Backoff


class NvmlSession:
    """A long-lived NVML worker. Without persistence mode, each start would reinitialize every GPU.

    The worker writes each result to a journal file and responds only after the last one. A response
    for each would cost more than the calls, and the journal still shows which call never returned.
    """

    def __init__(self, module: str, environment: Mapping[str, str], timing: Timing) -> None:
        self._worker = WorkerProcess(module)
        self._environment = environment
        self._timing = timing
        self._journal: int | None = None
        self._breakers: dict[NvmlRequest, _CircuitBreaker] = {}
        self._can_retry = True

    @property
    def is_running(self) -> bool:
        return self._worker.is_running

    async def begin_poll(self) -> int:
        """Start the worker if necessary, allow one retry of a failed call, and return the GPU
        count.
        """
        self._can_retry = True
        await self.start()
        return int(
            (await self._call_or_raise(NvmlFunction.COUNT, self._timing.nvml_call_timeout)).value
        )

    async def start(self) -> None:
        if self._worker.is_running:
            return
        if cached_failure := self._get_cached_failure((NvmlFunction.INIT,)):
            raise NvmlUnavailableError(NvmlFunction.INIT, cached_failure)
        try:
            if self._journal is None:
                self._journal, path = tempfile.mkstemp()  # The agent's /tmp is a tmpfs.
                os.unlink(path)  # noqa: PTH108
            environment = {
                **self._environment,
                protocol_worker.JOURNAL_FD_VARIABLE: str(self._journal),
            }
            await self._worker.start(environment, pass_fds=[self._journal])
        except WorkerError as error:
            raise NvmlUnavailableError(NvmlFunction.INIT, _to_failed_call(error)) from None
        await self._call_or_raise(NvmlFunction.INIT, self._timing.nvml_init_timeout)

    async def call_all(self, requests: Sequence[NvmlRequest]) -> list[NvmlCallResult]:
        calls: list[NvmlCallResult] = []
        while len(calls) < len(requests):
            calls += await self.call_until_failure(requests[len(calls) :])
        return calls

    async def call_until_failure(self, requests: Sequence[NvmlRequest]) -> list[NvmlCallResult]:
        """Return the results up to and including the first call that ends the worker."""
        await self.start()
        return await self._call_batch(requests, self._timing.nvml_call_timeout)

    async def call_function(
        self, request: NvmlRequest, timeout_seconds: float, *arguments: int
    ) -> NvmlCallResult:
        """Make one call in the running worker.

        `arguments` are not part of the circuit breaker's key.
        """
        (call,) = await self._call_batch([request], timeout_seconds, arguments)
        return call

    def find_hung_call(self, index: int) -> NvmlCallResult | None:
        """Return a hung call for GPU `index`, while a killed worker is stuck in the kernel."""
        gpu_calls = (
            breaker.call for request, breaker in self._breakers.items() if request[1:2] == (index,)
        )
        hung = next((call for call in gpu_calls if call.outcome is NvmlOutcome.HANG), None)
        return hung if self._worker.stuck_count else None

    async def close(self) -> None:
        if self._journal is not None:
            os.close(self._journal)
            self._journal = None
        await self._worker.stop()

    async def _call_or_raise(
        self, function: NvmlFunction, timeout_seconds: float
    ) -> NvmlCallResult:
        call = nvml_results.validate_result(
            function, await self.call_function((function,), timeout_seconds)
        )
        if not call.is_success:
            raise NvmlUnavailableError(function, call)
        return call

    async def _call_batch(
        self, requests: Sequence[NvmlRequest], timeout_seconds: float, arguments: Sequence[int] = ()
    ) -> list[NvmlCallResult]:
        cached_failures = self._get_cached_failures(requests)
        batch = [[*entry, *arguments] for entry in requests if entry not in cached_failures]
        responses, error = await self._send_batch(batch, timeout_seconds)
        calls, pending = [], iter(responses)
        for request in requests:
            if request in cached_failures:
                calls.append(cached_failures[request])
            elif (response := next(pending, None)) is not None:
                self._breakers.pop(request, None)
                calls.append(
                    nvml_results.make_error_result(response["code"], response["error"])
                    if "error" in response
                    else NvmlCallResult(NvmlOutcome.ANSWERED, response["value"])
                )
            else:
                assert error is not None
                return [*calls, self._open_breaker(request, _to_failed_call(error))]
        return calls

    async def _send_batch(
        self, batch: list[Any], timeout_seconds: float
    ) -> tuple[list[Any], WorkerError | None]:
        """Return the responses and any worker error. `timeout_seconds` applies to each call."""
        if not batch:
            return [], None
        if (journal := self._journal) is None:
            return [], WorkerError("is not running")
        os.ftruncate(journal, 0)
        os.lseek(journal, 0, os.SEEK_SET)  # The worker shares this file offset.

        def get_journal_size() -> int:
            return os.fstat(journal).st_size

        worker_error = None
        try:
            await self._worker.send_request(
                batch, timeout_seconds, get_journal_size if len(batch) > 1 else None
            )
        except WorkerError as error:
            worker_error = error
        journal_bytes = os.pread(journal, get_journal_size(), 0)
        return json.loads(b"[" + b",".join(journal_bytes.split(b"\n")[:-1]) + b"]"), worker_error

    def _get_cached_failures(
        self, requests: Sequence[NvmlRequest]
    ) -> dict[NvmlRequest, NvmlCallResult]:
        failed_requests = self._breakers.keys() & requests if self._breakers else ()
        return {
            request: call
            for request in failed_requests
            if (call := self._get_cached_failure(request))
        }

    def _get_cached_failure(self, request: NvmlRequest) -> NvmlCallResult | None:
        """Return the last result of `request` if its circuit breaker is open.

        A poll risks one more failure, and retries no hang while its worker is stuck in the kernel.
        """
        if not (breaker := self._breakers.get(request)):
            return None
        is_still_hung = breaker.call.outcome is NvmlOutcome.HANG and self._worker.stuck_count
        return (
            None
            if self._can_retry and breaker.backoff.is_due and not is_still_hung
            else breaker.call
        )

    def _open_breaker(self, request: NvmlRequest, call: NvmlCallResult) -> NvmlCallResult:
        previous = self._breakers.get(request)
        backoff = (
            previous.backoff
            if previous
            else Backoff(self._timing.initial_backoff, self._timing.circuit_open_duration)
        )
        backoff.record_failure()
        self._breakers[request] = _CircuitBreaker(call, backoff)
        self._can_retry = False
        return call


def _to_failed_call(error: WorkerError) -> NvmlCallResult:
    return NvmlCallResult(
        NvmlOutcome.HANG if isinstance(error, WorkerTimeoutError) else NvmlOutcome.CRASH,
        detail=str(error),
    )
