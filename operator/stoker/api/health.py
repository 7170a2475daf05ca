"""The policy's section on GPU health."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from stoker.api.base import SpecModel
from stoker.api.validation import CheckInterval, Rule, Xid

FaultResponse = Literal["Withdraw", "Report", "Ignore"]

_XID_LISTS_DISJOINT = Rule(
    "!has(self.ignore) || !has(self.withdraw) || !self.ignore.exists(xid, xid in self.withdraw)",
    lambda xids: set(xids.ignore).isdisjoint(xids.withdraw),
    "an Xid is in both ignore and withdraw: remove it from one list",
)


class Xids(SpecModel):
    """Overrides for the built-in classification of Xid errors."""

    model_config = ConfigDict(
        json_schema_extra={"x-kubernetes-validations": [dict(_XID_LISTS_DISJOINT.validation)]}
    )

    ignore: list[Xid] = Field(default_factory=list, max_length=64)
    """Xids that never mark a GPU unhealthy.

    If the driver then requests a reset, driverVerdict still applies.
    """
    withdraw: list[Xid] = Field(default_factory=list, max_length=64)
    """Xids that mark a GPU unhealthy, although they are informational or caused by an application.
    """

    @model_validator(mode="after")
    def _validate_disjoint(self) -> Self:
        _XID_LISTS_DISJOINT.check(self)
        return self

    def with_overrides(self, overrides: Self) -> Self:
        """If the two lists of `self` and `overrides` conflict about an Xid, `overrides` wins."""
        merged = super().with_overrides(overrides)
        ignore = [xid for xid in merged.ignore if xid not in overrides.withdraw]
        withdraw = [xid for xid in merged.withdraw if xid not in overrides.ignore]
        return merged.model_copy(update={"ignore": ignore, "withdraw": withdraw})


class Reset(SpecModel):
    """Automatic reset of unhealthy GPUs."""

    enabled: bool = False
    """Reset an unhealthy GPU that needs it, once for each fault, when it is not allocated and no
    process has it open.

    No pod is evicted for a reset. disruption.maxGPUResets limits the number of nodes that reset at
    once.
    """


class Health(SpecModel):
    """When a GPU is marked unhealthy and stops being allocatable, and when it recovers.

    Running pods are never stopped.
    """

    xids: Xids = Xids()
    ecc: FaultResponse = "Withdraw"
    """The response to a new uncorrectable memory error.

    Withdraw marks the GPU unhealthy, Report only marks the node degraded, and Ignore does neither.
    """
    row_remapping: FaultResponse = "Withdraw"
    """The response to a failed row remapping; see ecc. A pending remapping is at most reported."""
    nvlink: FaultResponse = "Report"
    """The response to an NVLink that has gone down; see ecc."""
    driver_verdict: FaultResponse = "Withdraw"
    """The response when the driver requests a drain, a reset or a reboot; see ecc."""
    quiet_seconds: int = Field(default=30, ge=10, le=86400)
    """The number of seconds without an Xid or ECC error after which an unhealthy GPU is validated
    again, and can become allocatable.
    """
    max_faults_per_hour: int = Field(default=3, ge=0, le=100)
    """The number of faults in an hour from which a GPU recovers automatically.

    One more quarantines it until an admin runs `stoker restore`.
    """
    check_interval_seconds: CheckInterval = 60
    """The number of seconds between periodic CUDA checks, each on the node's next GPU: 5 to 86400,
    or 0 to disable them.

    A GPU is also checked when a pod releases it.
    """
    repair: bool = True
    """Load nvidia-uvm and create the driver's device nodes if they are missing."""
    taint_on_gpu_loss: bool = Field(default=False, alias="taintOnGPULoss")
    """Add the taint stoker.dev/gpu-lost:NoSchedule to a node while any of its GPUs is unhealthy,
    for jobs that need whole nodes.
    """
    reset: Reset = Reset()
