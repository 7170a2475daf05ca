"""The policy's section on sharing one GPU among several pods."""

from typing import Annotated, Literal, Self

from pydantic import Field

from stoker.api.base import SpecModel
from stoker.api.validation import GPUIdentifier, GPUIndexes

MAX_MPS_CLIENTS = 48


class MPS(SpecModel):
    """The limits of each CUDA process under the MPS strategy."""

    thread_percent: int | None = Field(default=None, ge=1, le=100)
    """The percentage of the GPU's threads for each process.

    If unset, they are divided equally among the replicas.
    """
    memory_mib: int | None = Field(default=None, ge=1, le=999999, alias="memoryMiB")
    """The memory limit of each process, in MiB.

    If unset, the GPU's memory is divided equally among the replicas. With unified memory, the
    memory guard's reserve is subtracted first.
    """
    multi_user: bool = False
    """Let processes of different users run concurrently.

    If false, a process waits until those of other users have exited. Older drivers do not support
    this.
    """


class Sharing(SpecModel):
    """Shares each GPU or MIG instance among several pods, through the device plugin."""

    replicas: Annotated[int, Field(ge=1, le=256)] = 1
    """The number of replicas to advertise for each shared GPU. 1 disables sharing, so that the
    other fields have no effect.

    Changing it never stops a pod.
    """
    strategy: Literal["TimeSlicing", "MPS"] = "TimeSlicing"
    """TimeSlicing: pods alternate on the GPU, with no memory isolation.

    MPS: pods run concurrently, each within the limits in mps.
    """
    mps: MPS = MPS()
    rename: bool = False
    """Advertise shared GPUs as nvidia.com/gpu.shared, so that nvidia.com/gpu always means a whole
    GPU.
    """
    indexes: GPUIndexes = Field(default_factory=list)
    """The indexes of the GPUs to share on each node, counted from 0 in PCI bus order.

    If indexes and uuids are both empty, all GPUs are shared.
    """
    uuids: Annotated[list[GPUIdentifier], Field(max_length=64)] = Field(default_factory=list)
    """The UUIDs of GPUs to share, in addition to those in indexes."""
    fail_requests_greater_than_one: bool = False
    """Fail a container that is allocated a replica and any further device, because two replicas of
    a GPU get no more of its time than one.

    With MPS, such a container always fails.
    """

    def with_overrides(self, overrides: Self) -> Self:
        """A pool that sets the strategy TimeSlicing does not inherit the MPS limits."""
        merged = super().with_overrides(overrides)
        is_time_sliced = (
            "strategy" in overrides.model_fields_set and overrides.strategy == "TimeSlicing"
        )
        return merged.model_copy(update={"mps": overrides.mps}) if is_time_sliced else merged
