"""Determines whether a drain can finish, and when it times out and its node returns to service."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from math import inf

from stoker.api.installer import MAX_JOB_TIMEOUTS, Wait
from stoker.api.rollout import Rollout
from stoker.core import conditions
from stoker.core.gpu_pods import GPUPod, is_evictable
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list

# After a timeout that no pod caused. A node in service does not report other users of its GPUs.
_RETRY_INTERVAL = timedelta(hours=6)


def start_wait(now: datetime, previous: Wait | None = None) -> Wait:
    """`previous` is the node's last wait for the same change."""
    return Wait(
        since=conditions.format_timestamp(now), job_timeouts=previous and previous.job_timeouts
    )


def ensure_started(wait: Wait | None, now: datetime) -> Wait:
    return wait if wait and wait.since else start_wait(now, wait)


def get_timeout_seconds(wait: Wait, rollout: Rollout) -> int:
    """Each timeout on a job doubles the value, so that a node that always has a job is still
    drained.
    """
    return rollout.drain_timeout_seconds << (wait.job_timeouts or 0)


def get_elapsed_seconds(timestamp: str | None, now: datetime) -> float:
    """Return 0 for an invalid `timestamp`, as anyone can edit an annotation."""
    try:
        return (now - datetime.fromisoformat(timestamp or "")).total_seconds()
    except ValueError, TypeError:
        return 0


def update_wait(
    wait: Wait | None,
    pods: Sequence[GPUPod],
    rollout: Rollout,
    drain_seconds: float,
    detail: str,
    now: datetime,
) -> Wait | None:
    """Advance the timeout of a drain that has lasted `drain_seconds`, and is waiting for `pods`.

    It stops while a pod is certain to end. `detail` describes the wait, for the status.
    """
    if any(_is_certain_to_end(pod, rollout, drain_seconds, now) for pod in pods):
        return Wait(job_timeouts=wait.job_timeouts) if wait and wait.job_timeouts else None
    wait = ensure_started(wait, now)
    if get_elapsed_seconds(wait.since, now) < get_timeout_seconds(wait, rollout):
        return wait
    has_job = any(pod.is_job and not is_evictable(pod, rollout, inf) for pod in pods)
    return Wait(
        since=wait.since,
        job_timeouts=min((wait.job_timeouts or 0) + has_job, MAX_JOB_TIMEOUTS) or None,
        timed_out_at=conditions.format_timestamp(now),
        pods=sorted(map(str, pods)),
        detail=conditions.truncate_message(detail),
    )


def find_endless_wait(pods: Sequence[GPUPod], rollout: Rollout) -> Diagnostic | None:
    """Return a diagnostic if any of `pods` is neither expected to end nor may be evicted."""
    endless = sorted(
        str(pod)
        for pod in pods
        if (pod.is_static or pod.always_restarts or (pod.is_bare and not pod.grace_until))
        and not (pod.is_terminating or pod.protected_until or is_evictable(pod, rollout, inf))
    )
    if not endless:
        return None
    return Diagnostic(
        Reason.DrainBlocked, f"{format_list(endless)} may run indefinitely, and may not be evicted."
    )


def find_blocker(
    wait: Wait | None,
    pods: Sequence[GPUPod] | None,
    evictable_uids: Collection[str],
    rollout: Rollout,
    now: datetime,
) -> Diagnostic | None:
    """Return why a drain must not start. `pods` is None while the node's pods are unknown.

    After a timeout, each pod of `wait` must have gone, or passed a dry-run eviction.
    """
    if endless := find_endless_wait(pods or (), rollout):
        return endless
    if wait is None or wait.timed_out_at is None:
        return None
    summary = f"Its drain exceeded rollout.drainTimeoutSeconds. {wait.detail or ''}".strip()
    if not wait.pods:
        elapsed = get_elapsed_seconds(wait.timed_out_at, now)
        blocked = elapsed < _RETRY_INTERVAL.total_seconds()
    else:
        blocked = pods is None or any(
            str(pod) in wait.pods and pod.uid not in evictable_uids for pod in pods
        )
    return Diagnostic(Reason.DrainBlocked, summary) if blocked else None


def list_dry_runs(wait: Wait | None, pods: Sequence[GPUPod], rollout: Rollout) -> list[GPUPod]:
    """Return the pods whose eviction has to be tested before a timed-out drain starts again."""
    pod_names = (wait and wait.pods) or ()
    return [
        pod
        for pod in pods
        if str(pod) in pod_names and not pod.is_terminating and is_evictable(pod, rollout, inf)
    ]


def _is_certain_to_end(pod: GPUPod, rollout: Rollout, drain_seconds: float, now: datetime) -> bool:
    """True within its grace period, and until a deadline after which it may be evicted."""
    if pod.is_terminating:
        return pod.deletion_time is not None and now < pod.deletion_time
    if is_evictable(pod, rollout, drain_seconds):
        return False
    return is_evictable(pod, rollout, inf) or pod.protected_until is not None
