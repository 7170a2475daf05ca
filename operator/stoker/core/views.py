"""Compact views of cluster objects. Caches store these instead of the full objects."""

import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Self

from pydantic import ValidationError

from stoker.api import names
from stoker.api.base import Object
from stoker.api.gpunode import AgentInfo, GPUNodeSpec, GPUNodeStatus
from stoker.api.installer import DriverBuild, InstallerSpec
from stoker.api.quantity import parse_quantity
from stoker.core import interning, managed_fields
from stoker.core.conditions import ConditionState
from stoker.core.health_evaluation import AdminOverrides
from stoker.core.pod_requests import compute_requests

_STARTING_REASONS = {"ContainerCreating", "PodInitializing"}
_NO_OVERRIDES = AdminOverrides()
_BUILD_KEYS = ("current", "next", "previous")
_MAX_OVERRIDE_LENGTH = 200
_RELEASE = re.compile(r"v([0-9]{1,3})\.([0-9]{1,3})")


@dataclass(frozen=True, slots=True)
class NodeView:
    name: str
    uid: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Object, ...] = ()
    owned_labels: Mapping[str, str | None] = field(default_factory=dict)
    """The labels that Stoker set, each with the value that it replaced."""
    gpuless_boot_id: str | None = None
    """The boot in which the node was found to have no GPU."""
    boot_id: str = ""
    is_ready: bool = True
    allocatable: int = 0
    """The number of GPUs, MIG instances and replicas, under any resource name."""
    shared_allocatable: int = 0
    """The part of `allocatable` that is nvidia.com/gpu.shared."""
    overrides: AdminOverrides = _NO_OVERRIDES
    gpu_condition: ConditionState | None = None
    validated_boot_id: str | None = None
    startup_taint_key: str | None = None
    """The key of the startup taint that Stoker must remove."""
    force_removal: bool = False
    mig_allocatable: Mapping[str, int] = field(default_factory=dict)
    """The part of `allocatable` that is nvidia.com/mig-*, by resource name."""
    kubelet_version: tuple[int, int] | None = None
    """The major and minor version."""
    passthrough_allocatable: Mapping[str, int] = field(default_factory=dict)
    """The count of each other nvidia.com resource. These are not part of `allocatable`."""
    is_cordoned: bool = False
    is_migrating: bool = False
    """Whether `stoker adopt` is changing its GPU stack."""

    @classmethod
    def from_object(cls, node: Object) -> Self:
        metadata, status = node["metadata"], node.get("status", {})
        annotations = metadata.get("annotations", {})
        whole_count, shared_count = (
            _parse_allocatable(status, resource) for resource in names.GPU_RESOURCES
        )
        others = {
            resource: count
            for resource in status.get("allocatable", ())
            if resource.startswith("nvidia.com/") and resource not in names.GPU_RESOURCES
            if (count := _parse_allocatable(status, resource))
        }
        instances = {
            resource: count for resource, count in others.items() if names.is_gpu_resource(resource)
        }
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            labels=interning.intern_strings(metadata.get("labels", {})),
            taints=tuple(node.get("spec", {}).get("taints", ())),
            is_cordoned=node.get("spec", {}).get("unschedulable", False),
            owned_labels=_parse_owned_labels(annotations.get(names.OWNED_LABELS_ANNOTATION, "{}")),
            gpuless_boot_id=annotations.get(names.EXAMINED_BOOT_ANNOTATION),
            boot_id=status.get("nodeInfo", {}).get("bootID", ""),
            is_ready=_get_condition(status, "Ready").get("status") == "True",
            allocatable=whole_count + shared_count + sum(instances.values()),
            shared_allocatable=shared_count,
            overrides=_parse_overrides(annotations),
            gpu_condition=_parse_condition(_get_condition(status, names.NODE_CONDITION)),
            validated_boot_id=annotations.get(names.VALIDATED_BOOT_ANNOTATION),
            startup_taint_key=annotations.get(names.STARTUP_TAINT_ANNOTATION),
            force_removal=annotations.get(names.FORCE_ANNOTATION) == "true",
            is_migrating=names.HANDOVER_ANNOTATION in annotations,
            mig_allocatable=instances,
            kubelet_version=parse_release(status.get("nodeInfo", {}).get("kubeletVersion", "")),
            passthrough_allocatable={
                resource: count for resource, count in others.items() if resource not in instances
            },
        )

    def get_allocatable(self, resource: str) -> int:
        if resource == names.GPU_RESOURCE:
            return self.allocatable - self.shared_allocatable - sum(self.mig_allocatable.values())
        if resource == names.SHARED_GPU_RESOURCE:
            return self.shared_allocatable
        return self.mig_allocatable.get(resource) or self.passthrough_allocatable.get(resource, 0)

    def has_allocatable(self, counts: Mapping[str, int]) -> bool:
        """Return whether the node's allocatable GPU resources are exactly `counts`."""
        resources = {*names.GPU_RESOURCES, *self.mig_allocatable, *counts}
        return all(
            self.get_allocatable(resource) == counts.get(resource, 0) for resource in resources
        )

    @property
    def taint_keys(self) -> frozenset[str]:
        return frozenset(taint["key"] for taint in self.taints)

    @property
    def has_degraded_taint(self) -> bool:
        return names.DEGRADED_TAINT in self.taint_keys


@dataclass(frozen=True, slots=True)
class GPUNodeView:
    uid: str
    generation: int
    spec: GPUNodeSpec | None
    """None if this release cannot read it."""
    status: GPUNodeStatus
    resource_version: str = ""
    has_reset_permit: bool = False
    has_restart_permit: bool = False
    converted_managed_fields: list[Object] | None = None
    """The managedFields to write, or None if they need no conversion."""
    drain_permit_time: str | None = None
    has_removal_permit: bool = False
    disruption_state: str | None = None
    retry: str | None = None

    @classmethod
    def from_object(cls, gpu_node: Object) -> Self:
        metadata = gpu_node["metadata"]
        try:
            spec = _parse_spec(gpu_node.get("spec", {}))
        except ValidationError:
            spec = None
        return cls(
            metadata["uid"],
            metadata["generation"],
            spec,
            GPUNodeStatus.from_object(gpu_node),
            metadata["resourceVersion"],
            has_restart_permit=names.RESTART_ANNOTATION in metadata.get("annotations", {}),
            has_reset_permit=names.RESET_ANNOTATION in metadata.get("annotations", {}),
            drain_permit_time=metadata.get("annotations", {}).get(names.DRAIN_ANNOTATION),
            has_removal_permit=names.REMOVAL_ANNOTATION in metadata.get("annotations", {}),
            disruption_state=metadata.get("annotations", {}).get(names.DISRUPTION_ANNOTATION),
            retry=metadata.get("annotations", {}).get(names.RETRY_ANNOTATION),
            converted_managed_fields=managed_fields.convert_if_superseded(gpu_node, "GPUNode"),
        )

    @property
    def is_status_current(self) -> bool:
        return self.status.observed_generation == self.generation


class Replacement(StrEnum):
    """The values of an agent pod's stoker.dev/replacement label."""

    PENDING = "Pending"
    OVERLAP = "Overlap"
    """The successor runs beside its predecessor."""
    RECREATE = "Recreate"
    """The predecessor is deleted first."""
    BLOCKED = "Blocked"
    """The successor cannot be scheduled, even without its predecessor."""


@dataclass(frozen=True, slots=True)
class AgentPodView:
    uid: str
    node: str
    digest: str | None = None
    created_at: str = ""
    running_since: str | None = None
    last_exit_at: str | None = None
    error: str | None = None
    """Why the agent is not running, if the cause may need an admin's action."""
    takes_lock: bool = False
    """Whether it takes the node's lock, so that a successor may run beside it."""
    is_terminating: bool = False
    name: str = ""
    is_scheduled: bool = True
    is_ready: bool = False
    replacement: str | None = None
    pending_requests: tuple[tuple[str, int], ...] = ()
    """Its requests in milli-units by resource, until it is scheduled."""

    @classmethod
    def from_object(cls, pod: Object) -> Self:
        metadata, status = pod["metadata"], pod.get("status", {})
        container: Object = next(iter(status.get("containerStatuses", ())), {})
        state = container.get("state", {})
        last_exit = state.get("terminated") or container.get("lastState", {}).get("terminated", {})
        waiting, scheduled = state.get("waiting", {}), _get_condition(status, "PodScheduled")
        error = None
        if waiting and waiting.get("reason") not in _STARTING_REASONS:
            error = waiting.get("reason")
            # The kubelet alternates between these, and each change would cause a status write.
            if error in ("ErrImagePull", "ImagePullBackOff"):
                error = f"the image {container['image']} cannot be pulled"
        elif scheduled.get("status") == "False":
            error = scheduled.get("reason")
        is_scheduled = bool(pod["spec"].get("nodeName"))
        return cls(
            name=metadata["name"],
            is_scheduled=is_scheduled,
            is_ready=_get_condition(status, "Ready").get("status") == "True",
            replacement=metadata.get("labels", {}).get(names.REPLACEMENT_LABEL),
            pending_requests=() if is_scheduled else tuple(compute_requests(pod["spec"]).items()),
            uid=metadata["uid"],
            node=get_node_name(pod["spec"]),
            digest=metadata.get("annotations", {}).get(names.DIGEST_ANNOTATION),
            created_at=metadata["creationTimestamp"],
            running_since=state.get("running", {}).get("startedAt"),
            last_exit_at=last_exit.get("finishedAt"),
            error=error,
            is_terminating="deletionTimestamp" in metadata,
            takes_lock=names.AGENT_LOCK_ANNOTATION in metadata.get("annotations", {}),
        )

    def is_reporter_running(self, reporter: AgentInfo) -> bool:
        """Return whether the container that `reporter` identifies is still running in this pod."""
        if self.uid != reporter.pod_uid or self.error:
            return False
        # A new container can write its status before the kubelet reports it as running.
        return (self.running_since or self.last_exit_at or "") <= reporter.started_at


def parse_release(version: str) -> tuple[int, int] | None:
    """Return the major and minor number of a Kubernetes `version`, such as `v1.37.4+k3s1`."""
    match = _RELEASE.match(version)
    return (int(match[1]), int(match[2])) if match else None


def _parse_spec(wire: Object) -> GPUNodeSpec:
    """Parse a GPUNode's spec, sharing the settings and builds that are equal within a pool."""
    settings = interning.parse_cached(GPUNodeSpec, wire | {"installer": None})
    if not (installer := wire.get("installer")):
        return settings
    builds = {
        key: interning.parse_cached(DriverBuild, installer[key])
        for key in _BUILD_KEYS
        if installer.get(key)
    }
    return settings.model_copy(
        update={"installer": InstallerSpec.model_validate(installer | builds)}
    )


def get_required_terms(spec: Object) -> list[Object]:
    """Return the required node affinity terms of a pod's `spec`."""
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    return list(required.get("nodeSelectorTerms", ()))


def get_node_name(spec: Object) -> str:
    """Return a pod's node.

    Until it is scheduled, a DaemonSet's pod names it only in its affinity.
    """
    pinned = (
        match["values"][0]
        for term in get_required_terms(spec)
        for match in term.get("matchFields", ())
    )
    return str(spec.get("nodeName") or next(pinned, ""))


def _get_condition(status: Object, condition_type: str) -> Object:
    return next(
        (
            condition
            for condition in status.get("conditions", ())
            if condition["type"] == condition_type
        ),
        {},
    )


def _parse_condition(condition: Object) -> ConditionState | None:
    if not condition:
        return None
    texts = (sys.intern(condition.get(key, "")) for key in ("reason", "message"))
    return ConditionState(condition["status"], *texts)


def _parse_overrides(annotations: Mapping[str, str]) -> AdminOverrides:
    def get_by_prefix(prefix: str) -> dict[str, str]:
        return {
            key.removeprefix(prefix): " ".join(text[:_MAX_OVERRIDE_LENGTH].split())
            for key, text in annotations.items()
            if key.startswith(prefix)
        }

    overrides = AdminOverrides(
        get_by_prefix(names.WITHDRAW_PREFIX), get_by_prefix(names.RESTORE_PREFIX)
    )
    return _NO_OVERRIDES if overrides == _NO_OVERRIDES else overrides


def _parse_allocatable(status: Object, resource: str) -> int:
    return int(parse_quantity(status.get("allocatable", {}).get(resource, "0")))


@lru_cache(maxsize=64)
def _parse_owned_labels(annotation: str) -> Mapping[str, str | None]:
    """Anyone can edit the annotation, so keys outside nvidia.com/ are ignored."""
    try:
        owned = json.loads(annotation)
    except ValueError, RecursionError:
        return {}
    return {
        key: value if isinstance(value, str) else None
        for key, value in (owned.items() if isinstance(owned, dict) else ())
        if key.startswith("nvidia.com/")
    }
