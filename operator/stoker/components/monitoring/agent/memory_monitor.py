"""Monitors memory on a node whose GPU shares system memory, and evicts pods under pressure.

Evictions work without the API server.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from stoker.api.monitoring import MemoryEviction, MemoryGuard, OverLimitPod
from stoker.components.checkpoint import CheckpointStore
from stoker.core import memory_guard
from stoker.core.memory_guard import MemoryPressure, NodeMemory
from stoker.core.reasons import Diagnostic
from stoker.gpu import sysfs
from stoker.host.cgroups import Cgroup, find_cgroups
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.container_resolver import ContainerResolver, RuntimeUnavailableError
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)

_SAMPLE_TIMEOUT_SECONDS = 0.25
"""How long an eviction waits for NVML, which blocks while the driver serves a large allocation."""
_NVML_HANG_SECONDS = 2
"""After this, the last sample's ranking is used although another pod may have overtaken."""
_MIN_SAMPLE_INTERVAL_SECONDS = 0.1
_RELEASE_SECONDS = 0.25
"""For MemAvailable to reflect the exit of an evicted pod's processes."""


@dataclass(frozen=True)
class _Sample:
    memory: NodeMemory
    available_bytes: int
    """MemAvailable when `memory` was requested."""


class MemoryPressureMonitor:
    def __init__(
        self,
        host: HostFilesystem,
        container_resolver: ContainerResolver,
        checkpoint: CheckpointStore,
        timing: Timing,
        request_sample: Callable[[], None],
        on_change: Callable[[], None],
    ) -> None:
        """`request_sample` must read the GPU processes at once and call `evaluate_sample`."""
        self.settings: MemoryGuard | None = None
        """None while the guard is inactive."""
        self.available_bytes: int | None = None
        self.over_limit_pods: Sequence[OverLimitPod] = ()
        self.warning: Diagnostic | None = None
        self._host = host
        self._container_resolver = container_resolver
        self._checkpoint = checkpoint
        self._timing = timing
        self._request_sample = request_sample
        self._on_change = on_change
        self._pressure = MemoryPressure.NONE
        self._keep_candidate_until = -math.inf
        self._worker = BackgroundWorker(self._poll_memory)
        self._sample: _Sample | None = None
        """The last sample in which NVML listed the processes."""
        self._measurements: deque[tuple[float, int]] = deque(maxlen=64)
        """Recent monotonic times, each with the bytes available then."""
        self._requested_at = -math.inf
        self._below_reserve_since: float | None = None
        self._killed: dict[str, Cgroup] = {}
        """By container id, the cgroups that were killed and may still have processes."""
        self._next_eviction_at = -math.inf
        self._evicted_uids: asyncio.Queue[str] = asyncio.Queue()

    def configure(self, settings: MemoryGuard | None) -> None:
        if settings != self.settings:
            self.settings = settings
            self._pressure, self._keep_candidate_until = MemoryPressure.NONE, -math.inf
            # New settings can select another eviction candidate.
            candidate = memory_guard.get_eviction_candidate(self.over_limit_pods)
            self.over_limit_pods = [
                pod for pod in self.over_limit_pods if settings and pod is not candidate
            ]
            self.available_bytes = self.warning = self._sample = self._below_reserve_since = None
            self._worker.trigger()

    def list_evictions(self) -> list[MemoryEviction]:
        evictions = self._checkpoint.state.memory_evictions
        return memory_guard.prune_evictions(evictions, datetime.now(UTC))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._worker.run())
            group.create_task(self._kill_remaining_containers())

    def evaluate_sample(self, memory: NodeMemory) -> None:
        """Update the over-limit pods and the warning from `memory`, and evict a pod if needed."""
        self._read_available_memory()  # After the sample, so that exited processes are not counted.
        if self.settings is None or self.available_bytes is None:
            return
        if memory.total and not (
            self._sample and self._sample.memory.sampled_at == memory.sampled_at
        ):
            earlier = [
                size for measured_at, size in self._measurements if measured_at <= memory.sampled_at
            ]
            self._sample = _Sample(memory, earlier[-1] if earlier else self._measurements[0][1])
            self._evict_if_needed(self.settings, self.available_bytes)
        previous_pods, now = self.over_limit_pods, time.monotonic()
        self.over_limit_pods = memory_guard.list_reported_pods(
            memory,
            self.available_bytes,
            self._pressure,
            self.settings,
            previous_pods,
            keep_candidate=now < self._keep_candidate_until,
        )
        candidate = memory_guard.get_eviction_candidate(self.over_limit_pods)
        if candidate not in (None, memory_guard.get_eviction_candidate(previous_pods)):
            self._keep_candidate_until = now + 2 * self._timing.eviction_cooldown
        warning = memory_guard.describe_pressure(self._pressure, self.over_limit_pods, memory)
        if (list(previous_pods), self.warning) != (self.over_limit_pods, warning):
            self.warning = warning
            self._on_change()

    async def _poll_memory(self) -> float | None:
        """MemAvailable is cheap to read, so it is polled. NVML is queried when it has fallen."""
        previous_pressure, interval = self._pressure, self._timing.memory_poll_interval
        self._read_available_memory()
        if self.settings and (available := self.available_bytes) is not None:
            self._request_sample_if_needed(self.settings, available, previous_pressure)
            self._evict_if_needed(self.settings, available)
            interval = memory_guard.compute_poll_interval(available, self.settings, interval)
        return interval if self.settings else None

    def _request_sample_if_needed(
        self, settings: MemoryGuard, available: int, previous: MemoryPressure
    ) -> None:
        now = time.monotonic()
        has_fallen = self._sample is not None and (
            self._sample.available_bytes - available > memory_guard.get_reserve_bytes(settings) / 4
        )
        is_due = now - self._requested_at >= _MIN_SAMPLE_INTERVAL_SECONDS
        if (
            self._pressure is not previous
            or (self._below_reserve_since or -math.inf) > self._requested_at
            or (is_due and (has_fallen or self._pressure is MemoryPressure.CRITICAL))
        ):
            self._requested_at = now
            self._request_sample()

    def _evict_if_needed(self, settings: MemoryGuard, available: int) -> None:
        now, sample = time.monotonic(), self._sample
        if self._killed and not any(cgroup.list_pids() for cgroup in self._killed.values()):
            self._killed = {}
            self._next_eviction_at = now + _RELEASE_SECONDS
        if not sample or self._below_reserve_since is None or now < self._next_eviction_at:
            return
        # An older sample may lack the allocation that crossed the reserve.
        required_at = max(self._below_reserve_since, self._next_eviction_at)
        unattributed = 0
        if sample.memory.sampled_at < required_at:
            if now - required_at < _SAMPLE_TIMEOUT_SECONDS:
                return
            # Any positive value restricts the choice to a pod that was over its limit.
            is_hung = now - required_at > _NVML_HANG_SECONDS
            unattributed = 1 if is_hung else max(sample.available_bytes - available, 1)
        containers = memory_guard.select_pod_to_evict(
            sample.memory, available, settings, unattributed=unattributed, killed_ids=self._killed
        )
        if not containers:
            return
        self._sample = None
        cgroups = find_cgroups(self._host, [container.container_id for container in containers])
        if not (
            killed := {key: cgroup for key, cgroup in cgroups.items() if cgroup.kill_processes()}
        ):
            return  # The pod has exited since the sample.
        self._killed |= killed
        self._next_eviction_at = now + self._timing.eviction_cooldown
        eviction = memory_guard.create_eviction(containers, available, settings, datetime.now(UTC))
        log.warning(eviction.message, namespace=eviction.namespace, pod=eviction.name)
        self._evicted_uids.put_nowait(eviction.uid)
        self._checkpoint.update(memory_evictions=[*self.list_evictions(), eviction])
        self._on_change()

    async def _kill_remaining_containers(self) -> None:
        """Kill each evicted pod's containers without CUDA, so that the pod releases its GPU.

        Only the runtime knows them, so this is kept out of the path that frees the memory.
        """
        while True:
            pod_uid = await self._evicted_uids.get()
            try:
                container_ids = await self._container_resolver.list_container_ids(pod_uid)
            except RuntimeUnavailableError:
                log.warning("ListContainers failed for an evicted pod", pod_uid=pod_uid)
                continue
            for cgroup in find_cgroups(self._host, container_ids).values():
                cgroup.kill_processes()

    def _read_available_memory(self) -> None:
        if (
            self.settings
            and (available := sysfs.read_available_memory_bytes(self._host)) is not None
        ):
            now = time.monotonic()
            self.available_bytes = available
            self._measurements.append((now, available))
            self._pressure = memory_guard.compute_pressure(available, self.settings, self._pressure)
            is_below_reserve = available < memory_guard.get_reserve_bytes(self.settings)
            self._below_reserve_since = (
                (self._below_reserve_since or now) if is_below_reserve else None
            )
