"""The policy's section on metrics and the memory guard, and the guard's status types."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from stoker.api.base import Model, SpecModel, Timestamp
from stoker.api.validation import ConfigMapKey, LabelKey, ObjectName, Rule

_KEY_REQUIRES_CONFIG_MAP = Rule(
    "!has(self.key) || has(self.configMap)",
    lambda counters: counters.config_map or not counters.key,
    "key needs configMap: name the ConfigMap that holds the file",
)


class Counters(SpecModel):
    """A counters file in dcgm-exporter's format, which replaces the default fields."""

    model_config = ConfigDict(
        json_schema_extra={"x-kubernetes-validations": [dict(_KEY_REQUIRES_CONFIG_MAP.validation)]}
    )

    config_map: ObjectName | None = None
    """The name of the ConfigMap in Stoker's namespace that contains the file.

    Edits apply immediately.
    """
    key: ConfigMapKey | None = None
    """The file's key in the ConfigMap.

    If unset, Stoker uses the only key, or else dcgm-metrics.csv or metrics.
    """

    @model_validator(mode="after")
    def _validate_key(self) -> Self:
        _KEY_REQUIRES_CONFIG_MAP.check(self)
        return self


class MemoryGuard(SpecModel):
    """Protects nodes whose GPU shares the system's memory, such as GB10.

    On those, CUDA allocations do not count against a pod's memory limit, and can freeze the host.
    """

    action: Literal["Warn", "Evict", "Ignore"] = "Evict"
    """Evict: when available memory falls below reserveMiB, the agent kills the pod that is furthest
    over its memory limit, regardless of priority and PodDisruptionBudgets.

    Warn: only record Events, when a pod exceeds its limit including CUDA memory, or less than twice
    the reserve is available; the host can freeze. Ignore: disable the guard. The guard runs even if
    monitoring.enabled is false.
    """
    reserve_mib: int = Field(default=4096, ge=256, le=1048576, alias="reserveMiB")
    """The memory to keep available for the host, in MiB.

    It must be less than half of the node's memory.
    """


class Monitoring(SpecModel):
    """GPU metrics and the memory guard."""

    enabled: bool = True
    """Serve dcgm-exporter's metrics and Stoker's own, on port 9400 of each agent."""
    interval_seconds: int = Field(default=5, ge=1, le=300)
    """The number of seconds between reads of the GPUs. A scrape returns the latest reading."""
    counters: Counters = Counters()
    pod_labels: Annotated[list[LabelKey], Field(max_length=16)] = Field(default_factory=list)
    """The keys of pod labels to add to every series that names a pod, with their values from when
    the pod started. app.kubernetes.io/name becomes app_kubernetes_io_name.
    """
    legacy_hostname: bool = False
    """Emit the label Hostname in addition to hostname, as older versions of dcgm-exporter did."""
    memory_guard: MemoryGuard = MemoryGuard()


class OverLimitPod(Model):
    """A pod that the memory guard warns about. The values are from when the warning began."""

    namespace: str
    """The pod's namespace."""
    name: str
    """The pod's name."""
    uid: str
    """The pod's UID."""
    reason: str
    """MemoryLimitEscaped, HostMemoryLow, or HostMemoryCritical if the pod is the eviction
    candidate.
    """
    message: str
    """The pod's memory usage, and how to fix the problem."""


class MemoryEviction(Model):
    """A pod whose containers the memory guard has killed."""

    namespace: str
    """The pod's namespace."""
    name: str
    """The pod's name."""
    uid: str
    """The pod's UID."""
    time: Timestamp
    """When the containers were killed."""
    message: str
    """The pod's memory usage and limit, and the node's available memory, at that time."""
