"""The inputs of an explanation. Only these fields are kept, to limit memory in large clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from stoker.api import names
from stoker.api.base import Model, Object
from stoker.api.errors import InvalidSpec
from stoker.api.gpunode import GPU, GPUNodeStatus
from stoker.cli.explain.node_resources import CandidateNode
from stoker.cli.explain.resource_claims import PodClaim
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.views import AgentPodView
from stoker.fleet.active_policy import PolicyView, resolve_spec


def identity(gpu: GPU) -> str:
    return gpu.identity


class ExternalProcess(Model):
    """A process that has a GPU open, other than Stoker's own."""

    gpu: str
    pid: int
    command: str
    computing: bool
    pod: str | None = None
    """None for a process of the host."""


@dataclass(frozen=True)
class NodeGPUUsage:
    """GPU allocations and processes, which only the node's agent can report."""

    pods_by_device: Mapping[str, list[str]] = field(default_factory=dict)
    """The pods to which the kubelet allocated each GPU or MIG instance, by UUID."""
    processes: Sequence[ExternalProcess] = ()


class Event(Model):
    time: str
    type: str
    reason: str
    message: str

    @classmethod
    def from_object(cls, event: Object) -> Self:
        times = (
            (event.get("series") or {}).get("lastObservedTime"),
            event.get("lastTimestamp"),
            event["metadata"]["creationTimestamp"],
        )
        return cls(
            time=f"{next(filter(None, times))[:19]}Z",
            type=event.get("type", "Normal"),
            reason=event.get("reason", ""),
            message=event.get("message", "").strip(),
        )


@dataclass(frozen=True)
class InstallationState:
    """Whether Stoker is installed, and its active policy."""

    is_installed: bool = True
    policy: PolicyView | None = None

    @cached_property
    def effective_policy(self) -> EffectivePolicy | None:
        try:
            return EffectivePolicy(resolve_spec(self.policy).spec) if self.policy else None
        except InvalidSpec:
            return None

    @property
    def startup_taint(self) -> str:
        section = self.policy.spec.get("startupTaint", {}) if self.policy else {}
        return str(section.get("key", names.STARTUP_TAINT))


@dataclass(frozen=True)
class NodeInput:
    candidate: CandidateNode
    installation: InstallationState
    status: GPUNodeStatus | None = None
    agents: Sequence[AgentPodView] | None = None
    """None if the user may not list pods."""
    usage: NodeGPUUsage = field(default_factory=NodeGPUUsage)
    events: Sequence[Event] = ()
    installers: Sequence[str] = ()


@dataclass(frozen=True)
class PodInput:
    pod: Object
    installation: InstallationState = field(default_factory=InstallationState)
    candidates: Sequence[CandidateNode] = ()
    """All nodes for an unscheduled pod, and otherwise only the pod's node."""
    is_runtime_class_missing: bool = False
    usage: Mapping[str, NodeGPUUsage] = field(default_factory=dict)
    """GPU usage by node name."""
    events: Sequence[Event] = ()
    claims: Sequence[PodClaim] = ()
    """Set only for an unscheduled pod."""
    device_classes: Mapping[str, bool | None] = field(default_factory=dict)
    """Whether each requested DeviceClass selects Stoker's devices. None if it does not exist."""
    class_by_resource: Mapping[str, str] = field(default_factory=dict)
    """The DeviceClass of each requested extended resource that has one."""
