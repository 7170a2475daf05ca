"""Runs the CUDA check on one GPU at a time.

A GPU is checked if it has no passed result, when a recheck is requested, and periodically.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import structlog

from stoker.components.gpu_usage import get_gpu_usage
from stoker.core import cuda_check
from stoker.core.devices import GPUDevice
from stoker.core.hardware import CudaCheck, CudaCheckResult
from stoker.core.mig_geometry import MIGGeometry
from stoker.gpu.cuda import CudaClient
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.pod_resources import PodResourcesClient
from stoker.process.backoff import Backoff
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)

_LISTING_WAIT_FACTOR = 1.1
"""Monitoring lists allocations at about the poll interval, so waiting longer reuses its call."""


@dataclass
class _PendingCheck:
    device: GPUDevice
    backoff: Backoff
    needs_recheck: bool = False
    is_allocated: bool = False
    allocated_at: float = -math.inf
    checked_at: float = -math.inf
    periodic_count: int = 0


class CudaChecker:
    def __init__(
        self,
        host: HostFilesystem,
        cuda_client: CudaClient,
        gpu_lock: asyncio.Lock,
        timing: Timing,
        passed_checks: Mapping[str, CudaCheck],
        on_change: Callable[[], None],
        pod_resources: PodResourcesClient | None = None,
        get_geometry: Callable[[str], MIGGeometry | None] = lambda _: None,
    ) -> None:
        self.checks = dict(passed_checks)
        self._host = host
        self._pod_resources = pod_resources or PodResourcesClient(host)
        self._get_geometry = get_geometry
        self._cuda_client = cuda_client
        self._gpu_lock = gpu_lock
        self._timing = timing
        self._on_change = on_change
        self._pending: dict[str, _PendingCheck] = {}
        self._interval = math.inf
        self._checked_at = -math.inf
        self._running: dict[str, asyncio.Task[None]] = {}
        self._worker = BackgroundWorker(self._check_next_gpu)

    @property
    def passed_checks(self) -> dict[str, CudaCheck]:
        return {uuid: check for uuid, check in self.checks.items() if check.passed}

    def set_target(self, devices: Sequence[GPUDevice], interval: float = 0) -> None:
        """Check `devices`, and repeat every `interval` seconds unless that is 0.

        The result of any other GPU is discarded, so it must pass again before it is advertised.
        """
        desired = {uuid: gpu for gpu in devices if (uuid := gpu.info.uuid)}
        self._cancel_checks(self._running.keys() - desired.keys())
        self.checks = {uuid: check for uuid, check in self.checks.items() if uuid in desired}
        self._pending = {key: pending for key, pending in self._pending.items() if key in desired}
        for uuid, device in desired.items():
            if uuid not in self._pending:
                backoff = Backoff(self._timing.initial_backoff, self._timing.max_backoff)
                self._pending[uuid] = _PendingCheck(device, backoff)
            self._pending[uuid].device = device
        self._interval = interval or math.inf
        self._worker.trigger()

    def request_recheck(self, uuids: Iterable[str]) -> None:
        """Check `uuids` again immediately. Their previous results stay valid until then."""
        for uuid in self._pending.keys() & uuids:
            self._pending[uuid].needs_recheck = True
            self._pending[uuid].backoff.reset()
        self._worker.trigger()

    def record_allocation(self, uuids: Iterable[str]) -> None:
        """Cancel and defer the checks of `uuids`, so that their pod finds no other CUDA context."""
        self._cancel_checks(uuids)
        for uuid in self._pending.keys() & uuids:
            pending = self._pending[uuid]
            pending.is_allocated, pending.allocated_at = True, time.monotonic()
            pending.backoff.retry_at = pending.allocated_at + self._timing.initial_backoff

    def cancel_check(self) -> None:
        """Cancel the running check to free the GPU lock. The check is repeated later."""
        self._cancel_checks(list(self._running))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._recheck_released_gpus())
            await self._worker.run()

    async def _recheck_released_gpus(self) -> None:
        """Recheck each GPU after its pod ends, in case a faulty GPU made the pod fail."""
        while True:
            # The kubelet lists an allocation after a delay, so a recent one may be missing.
            listed_by = time.monotonic() - self._timing.initial_backoff
            allocated = {
                uuid: pending for uuid, pending in self._pending.items() if pending.is_allocated
            }
            containers_by_gpu = await self._pod_resources.wait_for_next_listing(
                self._timing.poll_interval * _LISTING_WAIT_FACTOR
            )
            if allocated and containers_by_gpu is None:
                containers_by_gpu = await self._pod_resources.list_containers_by_gpu()
            if containers_by_gpu is not None:
                for uuid in allocated.keys() - containers_by_gpu.keys():
                    if allocated[uuid].allocated_at < listed_by:
                        allocated[uuid].is_allocated = False
                        self.request_recheck([uuid])

    async def _check_next_gpu(self) -> float | None:
        async with self._gpu_lock:
            schedules = map(self._get_schedule, self._pending)
            due_at, _, uuid = min(schedules, default=(math.inf, 0, ""))
            if (delay := due_at - time.monotonic()) > 0:
                return None if delay == math.inf else delay
            async with asyncio.TaskGroup() as group:
                self._running = {uuid: group.create_task(self._check_gpu(uuid))}
        self._on_change()
        return 0

    def _get_schedule(self, uuid: str) -> tuple[float, float, str]:
        """Return the due time, the last check's time and `uuid`, as a sort key.

        Periodic checks share one timer, and select the GPU that was checked least recently.
        """
        pending, due_at = self._pending[uuid], -math.inf
        if uuid in self.passed_checks and not pending.needs_recheck:
            is_disabled = self._interval == math.inf
            due_at = math.inf if is_disabled else self._checked_at + self._interval
        return max(due_at, pending.backoff.retry_at), pending.checked_at, uuid

    async def _check_gpu(self, uuid: str) -> None:
        pending, previous = self._pending[uuid], self.checks.get(uuid)
        is_recheck, pending.needs_recheck = pending.needs_recheck, False
        try:
            usage = await get_gpu_usage(self._host, pending.device.info, self._pod_resources)
            device = replace(pending.device, check=previous)
            targets = cuda_check.get_check_uuids(uuid, self._get_geometry(uuid))
            if targets and uuid in self.passed_checks and not is_recheck:  # Round-robin.
                pending.periodic_count += 1
                targets = [targets[pending.periodic_count % len(targets)]]
            run_kernel = cuda_check.can_run_kernel(device, usage)
            if targets:
                result = await self._cuda_client.check_devices(targets, run_kernel=run_kernel)
            else:
                result = await self._cuda_client.check_initialization(uuid)
            if result.result is CudaCheckResult.REFUSED:  # A process may have just opened it.
                usage = await get_gpu_usage(self._host, device.info, self._pod_resources)
        except asyncio.CancelledError:
            pending.needs_recheck |= is_recheck
            raise
        check = self.checks[uuid] = cuda_check.interpret_check(device, usage, result)
        pending.checked_at = time.monotonic()
        pending.is_allocated |= bool(usage.pods)
        if check != previous:
            log.info("CUDA check", gpu=uuid, result=check.result.value, detail=check.detail)
        if check.passed and not is_recheck:  # Retries and rechecks must not delay periodic checks.
            self._checked_at = pending.checked_at
        if check.passed:
            pending.backoff.reset()
        elif not pending.needs_recheck:
            pending.backoff.record_failure()
        # Most failures and recoveries affect the whole node.
        if previous and previous.passed != check.passed:
            self.request_recheck(self._pending.keys() - {uuid})

    def _cancel_checks(self, uuids: Iterable[str]) -> None:
        for uuid in self._running.keys() & uuids:
            self._running.pop(uuid).cancel()
