"""The pods that have GPUs, and the rules for which of them a drain may evict."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from stoker.api import names
from stoker.api.base import Object
from stoker.api.gpunode import GPUNodeStatus
from stoker.api.rollout import Rollout
from stoker.core import pod_claims

UNFINISHED_POD_QUERY = {
    "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="
}

# The annotations that tell autoscalers that evicting a pod would lose its work.
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_NO_EVICTION_ANNOTATIONS = {
    _DO_NOT_DISRUPT: "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
# The syntax of Go's time.ParseDuration, for positive values.
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3}
_UNIT_SECONDS |= {"s": 1, "m": 60, "h": 3600}
_DURATION_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNIT_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:{_DURATION_TERM.pattern})+")
_MAX_DURATION_SECONDS = 2**63 / 1e9
_NEW_POD_DURATION = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class GPUPod:
    namespace: str
    name: str
    node: str
    uid: str = ""
    is_job: bool = False
    """Evicting it would lose work: it runs to completion, has no controller, or is annotated so."""
    is_static: bool = False
    """Whether it is a static pod, which an eviction does not end."""
    is_terminating: bool = False
    has_only_claims: bool = False
    """It has claims but requests no GPU resource, so only its node knows whether it has a GPU."""
    is_daemon: bool = False
    """Whether a DaemonSet owns it, and would recreate it despite a cordon."""
    protected_until: datetime | None = None
    """When it stops being a job, if only a duration in karpenter.sh/do-not-disrupt makes it one."""
    always_restarts: bool = False
    """Its restartPolicy is Always, so it never ends by itself."""
    is_bare: bool = False
    """Whether it has no controller."""
    grace_until: datetime | None = None
    """Until then a bare pod is expected to end, or a series of short ones would block every drain.
    """
    deletion_time: datetime | None = None
    """The end of its termination grace period, if it is terminating."""

    @classmethod
    def from_object(
        cls, pod: Object, is_gpu: Callable[[str], bool] = names.is_gpu_resource
    ) -> Self | None:
        """Return None for a pod that cannot have a GPU."""
        metadata, spec = pod["metadata"], pod["spec"]
        requests_gpu = any(map(is_gpu, pod_claims.get_requested_resources(pod)))
        if not (requests_gpu or pod_claims.uses_dra(pod)):
            return None
        annotations = metadata.get("annotations", {})
        has_controller = any(
            owner.get("controller") for owner in metadata.get("ownerReferences", ())
        )
        is_protected = any(
            annotations.get(key) == value for key, value in _NO_EVICTION_ANNOTATIONS.items()
        )
        is_job = spec.get("restartPolicy") != "Always" or not has_controller or is_protected
        duration = None if is_job else _parse_duration(annotations.get(_DO_NOT_DISRUPT, ""))
        # As in Karpenter, the duration counts from startTime, and a pod without one is protected.
        started = pod.get("status", {}).get("startTime")
        until = datetime.fromisoformat(started) + duration if duration and started else None
        deleted = metadata.get("deletionTimestamp")
        scheduled_at = None if has_controller else _get_scheduled_time(pod)
        return cls(
            metadata["namespace"],
            metadata["name"],
            spec.get("nodeName", ""),
            metadata["uid"],
            is_job=is_job or bool(duration),
            protected_until=until,
            always_restarts=spec.get("restartPolicy") == "Always",
            is_bare=not has_controller,
            grace_until=scheduled_at + _NEW_POD_DURATION if scheduled_at else None,
            deletion_time=datetime.fromisoformat(deleted) if deleted else None,
            is_static="kubernetes.io/config.mirror" in annotations,
            is_terminating="deletionTimestamp" in metadata,
            has_only_claims=not requests_gpu,
            is_daemon=any(
                owner.get("kind") == "DaemonSet" for owner in metadata.get("ownerReferences", ())
            ),
        )

    def expire_deadlines(self, now: datetime) -> Self:
        """Return the pod without a `grace_until` or `protected_until` that has passed at `now`."""
        if self.grace_until and now >= self.grace_until:
            return replace(self, grace_until=None)  # A bare pod has no protected_until.
        if self.protected_until is None or now < self.protected_until:
            return self
        return replace(self, is_job=False, protected_until=None)

    def may_use_gpu(self, status: GPUNodeStatus) -> bool:
        """Until the node lists its blocking pods during a drain, any pod with a claim may have a
        GPU.
        """
        is_listed = status.occupants is None or str(self) in status.occupants
        return not self.has_only_claims or (bool(status.dra) and is_listed)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def is_evictable(pod: GPUPod, rollout: Rollout, drain_seconds: float) -> bool:
    """Return whether a drain that has lasted `drain_seconds` may evict `pod`."""
    deadline = rollout.evict_jobs_after_seconds
    return not pod.is_static and (
        not pod.is_job or (deadline is not None and drain_seconds >= deadline)
    )


def _parse_duration(text: str) -> timedelta | None:
    """Return None unless `text` is a valid Go duration. Karpenter ignores any other value."""
    if not _DURATION.fullmatch(text):
        return None
    terms = _DURATION_TERM.findall(text)
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in terms)
    return timedelta(seconds=seconds) if seconds <= _MAX_DURATION_SECONDS else None


def _get_scheduled_time(pod: Object) -> datetime | None:
    for condition in pod.get("status", {}).get("conditions", ()):
        if condition["type"] == "PodScheduled" and (time := condition.get("lastTransitionTime")):
            return datetime.fromisoformat(time)
    return None
