"""Selects the pods to warn about and to evict on a node whose GPU shares system memory."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum

from stoker.api.monitoring import MemoryEviction, MemoryGuard, OverLimitPod
from stoker.core.conditions import format_timestamp
from stoker.core.hardware import Container
from stoker.core.reasons import Diagnostic, Reason

MAX_OFFENDERS = MAX_EVICTIONS = 16
_EVICTION_RETENTION = timedelta(hours=1)
_MIN_POLL_SECONDS = 0.025
_MAX_ALLOCATION_BYTES_PER_SECOND = 100 * 2**30
_MIB = 2**20
# Without hysteresis, each fluctuation around a threshold would cause an Event and a write.
_RESERVE_HYSTERESIS, _LIMIT_HYSTERESIS = 1.25, 0.9
_MIN_EVICTION_FRACTION = 0.25
"""A fraction of the reserve. Evicting a pod to free less than this is the last resort."""


class MemoryPressure(IntEnum):
    NONE = 0
    LOW = 1
    CRITICAL = 2


_REASONS = {
    MemoryPressure.LOW: Reason.HostMemoryLow,
    MemoryPressure.CRITICAL: Reason.HostMemoryCritical,
}


@dataclass(frozen=True)
class ContainerMemory:
    """One container's memory usage, in bytes."""

    container: Container
    pod_uid: str
    cuda: int
    working_set: int
    limit: int | None
    kernel: int = 0
    """The part of `working_set` that the kernel and its drivers have allocated."""
    container_id: str = ""

    @property
    def used(self) -> int:
        """From release 615 the driver charges CUDA memory to the cgroup, as kernel memory."""
        return self.cuda + self.working_set - min(self.cuda, self.kernel, self.working_set)

    @property
    def excess(self) -> int | None:
        return None if self.limit is None else max(self.used - self.limit, 0)

    @property
    def unlimited(self) -> int:
        """The usage that no memory limit covers."""
        return self.used if self.excess is None else self.excess


@dataclass(frozen=True)
class NodeMemory:
    """The node's memory usage by container, in bytes."""

    total: int = 0
    """0 while the GPU's processes are not known."""
    containers: Sequence[ContainerMemory] = ()
    unassigned: int = 0
    """CUDA memory whose container or cgroup has not been found."""
    sampled_at: float = 0
    """The monotonic time at which the NVML queries started."""


def get_reserve_bytes(guard: MemoryGuard) -> int:
    return guard.reserve_mib * _MIB


def compute_pressure(
    available: int, guard: MemoryGuard, previous: MemoryPressure
) -> MemoryPressure:
    for level, reserve_count in ((MemoryPressure.CRITICAL, 1), (MemoryPressure.LOW, 2)):
        hysteresis = _RESERVE_HYSTERESIS if previous >= level else 1
        if available < reserve_count * hysteresis * get_reserve_bytes(guard):
            return level
    return MemoryPressure.NONE


def compute_poll_interval(available: int, guard: MemoryGuard, max_seconds: float) -> float:
    """Return the seconds in which the fastest allocation could reach the reserve, within bounds."""
    seconds = (available - get_reserve_bytes(guard)) / _MAX_ALLOCATION_BYTES_PER_SECOND
    return min(max(seconds, _MIN_POLL_SECONDS), max_seconds)


def select_pod_to_evict(
    memory: NodeMemory,
    available: int,
    guard: MemoryGuard,
    *,
    unattributed: int = 0,
    killed_ids: Collection[str] = (),
) -> Sequence[ContainerMemory]:
    """Return the containers of the pod to evict, largest excess first, or nothing.

    `unattributed` is the number of bytes allocated since `memory` was sampled. A pod is selected
    only if it ranks first whichever other pod allocated them. The containers in `killed_ids` have
    already been sent SIGKILL.
    """
    if guard.action != "Evict" or available >= get_reserve_bytes(guard):
        return ()
    pods = _rank_pods(
        container for container in memory.containers if container.container_id not in killed_ids
    )
    candidates = _find_candidates(pods, memory, available, guard)
    if not candidates:
        return ()
    selected = pods.pop(candidates[0])
    runner_up_excess = max(map(_sum_excess, pods.values()), default=0)
    if unattributed and _sum_excess(selected) < runner_up_excess + unattributed:
        return ()
    return selected


def create_eviction(
    pod: Sequence[ContainerMemory], available: int, guard: MemoryGuard, now: datetime
) -> MemoryEviction:
    report = _build_report(pod, Reason.EvictedForMemory, available, guard)
    return MemoryEviction(
        namespace=report.namespace,
        name=report.name,
        uid=report.uid,
        time=format_timestamp(now),
        message=f"{Reason.EvictedForMemory.meaning} {report.message}",
    )


def prune_evictions(evictions: Sequence[MemoryEviction], now: datetime) -> list[MemoryEviction]:
    """Return the latest MAX_EVICTIONS that are younger than an Event's default time to live."""
    cutoff = format_timestamp(now - _EVICTION_RETENTION)
    return [eviction for eviction in evictions if eviction.time > cutoff][-MAX_EVICTIONS:]


def get_eviction_candidate(reports: Iterable[OverLimitPod]) -> OverLimitPod | None:
    """Return the pod that is reported as the cause of the node's memory pressure."""
    return next(
        (report for report in reports if report.reason != Reason.MemoryLimitEscaped.name), None
    )


def list_reported_pods(
    memory: NodeMemory,
    available: int,
    level: MemoryPressure,
    guard: MemoryGuard,
    previous: Sequence[OverLimitPod],
    *,
    keep_candidate: bool = False,
) -> list[OverLimitPod]:
    """Return status.memoryOffenders: the pods over their limits, and at most one eviction
    candidate.

    `keep_candidate` keeps HostMemoryLow on the previous candidate, which limits status writes.
    """
    pods = _rank_pods(memory.containers)
    existing = {(report.uid, report.reason): report for report in previous}

    reasons = {}
    candidates = _find_candidates(pods, memory, available, guard)
    last_candidate, is_below_reserve = (
        get_eviction_candidate(previous),
        available < get_reserve_bytes(guard),
    )
    if (
        last_candidate
        and keep_candidate
        and not is_below_reserve
        and last_candidate.uid in candidates
    ):
        candidates = [last_candidate.uid]
    if level and candidates:
        # Within the hysteresis above the reserve, HostMemoryCritical stays but is not newly set.
        is_critical = (
            is_below_reserve or (candidates[0], Reason.HostMemoryCritical.name) in existing
        )
        reasons[candidates[0]] = _REASONS[level if is_critical else MemoryPressure.LOW]
    for uid in pods:
        hysteresis = _LIMIT_HYSTERESIS if (uid, Reason.MemoryLimitEscaped.name) in existing else 1
        if any(
            container.limit and container.used > container.limit * hysteresis
            for container in pods[uid]
        ):
            reasons.setdefault(uid, Reason.MemoryLimitEscaped)
    kept = list(reasons.items())[:MAX_OFFENDERS]
    # Not sorted by usage, because each change of order would cause a status write.
    return sorted(
        (
            existing.get((uid, reason.name)) or _build_report(pods[uid], reason, available, guard)
            for uid, reason in kept
        ),
        key=lambda report: (report.reason, report.namespace, report.name),
    )


def check_reserve(guard: MemoryGuard, total: int) -> Diagnostic | None:
    """Return a diagnostic if the reserve is so large that an idle node would be low on memory."""
    if 2 * get_reserve_bytes(guard) < total:
        return None
    detail = (
        f"The memory guard is disabled: its reserve is {guard.reserve_mib} of {total // _MIB} MiB."
    )
    return Diagnostic(Reason.ReserveTooLarge, detail)


def describe_pressure(
    level: MemoryPressure, reports: Sequence[OverLimitPod], memory: NodeMemory
) -> Diagnostic | None:
    """Return the node's diagnostic. It has no usage figures, because each change causes a write."""
    if level is MemoryPressure.NONE:
        return None
    if candidate := get_eviction_candidate(reports):
        detail = f"Pod {candidate.namespace}/{candidate.name} is the main cause."
        return Diagnostic(Reason[candidate.reason]).with_detail(detail)
    if not memory.total:
        return Diagnostic(_REASONS[level]).with_detail(
            "NVML does not report which pod uses the memory."
        )
    return Diagnostic(_REASONS[level]).with_detail(
        "No pod is the cause: check the host's processes."
    )


def _sum_excess(pod: Sequence[ContainerMemory]) -> int:
    return sum(container.excess or 0 for container in pod)


def _get_min_usage(guard: MemoryGuard) -> float:
    return _MIN_EVICTION_FRACTION * get_reserve_bytes(guard)


def _rank_pods(containers: Iterable[ContainerMemory]) -> dict[str, list[ContainerMemory]]:
    """Group `containers` by pod UID, in descending order of excess, unlimited usage, then usage."""
    pods: dict[str, list[ContainerMemory]] = {}
    for usage in sorted(containers, key=lambda usage: (-usage.unlimited, usage.container)):
        pods.setdefault(usage.pod_uid, []).append(usage)

    def compute_rank(uid: str) -> tuple[int, int, int, str]:
        pod = pods[uid]
        unlimited, used = (
            sum(container.unlimited for container in pod),
            sum(container.used for container in pod),
        )
        return _sum_excess(pod), unlimited, used, uid

    return {uid: pods[uid] for uid in sorted(pods, key=compute_rank, reverse=True)}


def _find_candidates(
    pods: dict[str, list[ContainerMemory]], memory: NodeMemory, available: int, guard: MemoryGuard
) -> list[str]:
    """Return the uids of the ranked `pods` that may be evicted, in eviction order.

    A pod within its limits qualifies only if it uses more than the host and the pods without CUDA.
    """
    other_usage = memory.total - available - sum(container.used for container in memory.containers)
    min_usage, candidates = _get_min_usage(guard), []
    for uid, pod in pods.items():
        unlimited, used = (
            sum(container.unlimited for container in pod),
            sum(container.used for container in pod),
        )
        if used <= memory.unassigned:
            continue
        if _sum_excess(pod) >= min_usage:
            candidates.append((0, uid))
        elif unlimited >= min_usage:
            candidates.append((1, uid))
        elif _sum_excess(pod) or used >= max(other_usage, min_usage):
            candidates.append((2, uid))
    return [uid for _, uid in sorted(candidates, key=lambda tier_and_uid: tier_and_uid[0])]


def _build_report(
    pod: Sequence[ContainerMemory], reason: Reason, available: int, guard: MemoryGuard
) -> OverLimitPod:
    largest = pod[0]
    limit = "no limit" if largest.limit is None else f"a limit of {largest.limit // _MIB} MiB"
    detail = (
        f"Container {largest.container.name} uses {largest.used // _MIB} MiB, "
        f"{largest.cuda // _MIB} MiB of it through CUDA, and has {limit}."
    )
    if reason is not Reason.MemoryLimitEscaped:
        detail += (
            f" The node has {available // _MIB} MiB available, "
            f"and its reserve is {guard.reserve_mib} MiB."
        )
    return OverLimitPod(
        namespace=largest.container.namespace,
        name=largest.container.pod,
        uid=largest.pod_uid,
        reason=reason.name,
        message=Diagnostic(reason, detail).message,
    )
