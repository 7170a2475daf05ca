"""The policy's limits on disruptive changes, and the rollout status of each pool."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from stoker.api.base import Model, SpecModel, Timestamp
from stoker.api.driver import DriverConfig
from stoker.api.validation import Budget, TimeOfDay, TimeZone

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_MONTH_SECONDS = 31 * 86400


class Canary(SpecModel):
    """The nodes that get a change first. For a driver rollout, each pool has its own canaries."""

    nodes: int = Field(default=1, ge=1, le=20)
    """The number of canary nodes."""
    soak_seconds: int = Field(default=600, ge=0, le=_MONTH_SECONDS)
    """The number of seconds that the canaries must run a new driver without losing a GPU before the
    rollout continues.
    """


class Window(SpecModel):
    """A weekly maintenance window."""

    days: list[Day] = Field(default_factory=list, max_length=7)
    """The days on which the window opens, from Mon to Sun. Empty means every day."""
    start: TimeOfDay
    """The time at which the window opens, such as "22:00"."""
    end: TimeOfDay
    """The time at which the window closes. If it is not after start, it is on the next day."""
    time_zone: TimeZone | None = None
    """The IANA time zone of start and end, such as Europe/Berlin. Unset means UTC."""


class Rollout(SpecModel):
    """The order and limits of disruptive changes across nodes."""

    max_unavailable: Budget = "10%"
    """The maximum number of GPU nodes that are disrupted at once, or a percentage, which is rounded
    up.

    It covers driver changes, MIG layouts, DRA, passthrough, GPU resets, runtime restarts, adoption
    and leaving nodeSelector. It also limits how many agent pods are replaced at once. The policy's
    value applies to all nodes together; a pool's value further limits the disruptions in that pool.
    """
    paused: bool = False
    """If true, no disruption starts.

    Nodes that are still draining return to service, and the others finish their change.
    """
    order: int = Field(default=0, ge=-100, le=100)
    """The pool's position in a rollout.

    A pool starts a change when every pool with a lower order has finished that change.
    """
    canary: Canary = Canary()
    windows: list[Window] = Field(default_factory=list, max_length=14)
    """The maintenance windows in which disruptions can start and pods can be evicted.

    Empty means at any time. A rollback does not wait for a window.
    """
    evict_jobs_after_seconds: int | None = Field(default=None, ge=0, le=_MONTH_SECONDS)
    """The number of seconds that a draining node waits for jobs before it evicts them.

    If unset, jobs are never evicted. The timer restarts in each window.
    """
    drain_timeout_seconds: int = Field(default=600, ge=10, le=_MONTH_SECONDS)
    """The number of seconds that a drain waits for a job that must not be evicted, a rejected
    eviction, or a process that uses a GPU.

    The node then returns to service and reports DrainBlocked. The timeout doubles each time that a
    job exceeds it.
    """
    install_timeout_seconds: int = Field(default=1200, ge=10, le=86400)
    """The number of seconds in which a new driver must be installed and pass the CUDA check.

    After that, it counts as failed.
    """
    max_failures: Budget = "10%"
    """The number or percentage of a pool's nodes that can fail after its canaries have passed.

    One more failure stops the pool's rollout.
    """


class Disruption(SpecModel):
    """Cluster-wide limits on concurrent disruptive operations.

    Each is a number of nodes, or a percentage of the GPU nodes, which is rounded up.
    rollout.maxUnavailable also applies.
    """

    max_gpu_resets: Budget = Field(default=1, alias="maxGPUResets")
    """The maximum number or percentage of nodes that reset GPUs at once; see health.reset.enabled.
    """
    max_runtime_restarts: Budget = 1
    """The maximum number or percentage of nodes in a disruptive runtime restart at once; see
    toolkit.allowDisruptiveRestart.
    """


class Stage(StrEnum):
    CANARY = "Canary"
    SOAKING = "Soaking"
    ROLLING = "Rolling"
    COMPLETE = "Complete"
    STOPPED = "Stopped"


class DriverFailure(Model):
    """Nodes on which the target driver failed. The record is kept after their Nodes are deleted."""

    fallback: DriverConfig
    nodes: list[str]
    """The nodes that rolled back to the driver in fallback."""


class ChangeFailure(Model):
    """A failed change of a MIG layout, DRA, passthrough or the container runtime on one node."""

    node: str
    """The node's name."""
    record_uid: str = Field(alias="recordUID")
    """The UID of the GPUNode that recorded the failure."""
    operation: str
    """The operation that failed: drain or restart."""
    change: str
    """The digest of the configuration that failed."""
    product: str | None = None
    """The node's GPU model."""
    working_gpus: int = Field(default=0, alias="workingGPUs")
    """The number of GPUs that worked before the change."""
    retry: str | None = None
    """The value of the policy's stoker.dev/retry annotation at the time of the failure."""
    message: str
    """Why the change failed."""


class PoolStatus(Model):
    """The driver rollout of one pool.

    It covers only the nodes on which Stoker installs the driver.
    """

    name: str
    """The pool's name. Nodes that match no pool are in the pool named default."""
    target: DriverConfig
    last_good: DriverConfig | None = None
    stage: str = Stage.COMPLETE.value
    """The rollout's stage: Canary, Soaking, Rolling and then Complete, or Stopped after a failure.
    """
    nodes: int = 0
    """The number of nodes in the rollout."""
    updated_nodes: int = 0
    """The number of nodes that have the target driver."""
    failed_nodes: int = 0
    """The number of nodes on which the target driver failed."""
    failures: list[DriverFailure] | None = None
    """The nodes on which the target driver failed, including those that have since been deleted."""
    canaries: list[str] = Field(default_factory=list)
    """The canary nodes of this rollout. Empty once they have passed."""
    lost_canaries: int = 0
    """The number of canaries that left the pool before they passed."""
    soaking_since: Timestamp | None = None
    """When the last canary passed its CUDA check."""
    attempt: str = ""
    """An ID that distinguishes this rollout from earlier ones."""
    retry: str | None = None
    """The value of the policy's stoker.dev/retry annotation when the rollout began."""
    message: str = ""
    """What the rollout is doing or waiting for, or why it stopped."""
