"""The JSON models of the plan. They name driver settings, and never contain their values."""

from math import inf
from typing import Literal, Self

from pydantic import Field

from stoker.api.base import Model
from stoker.api.installer import DriverBuild
from stoker.api.rollout import Rollout
from stoker.cli.common.partial_results import MissingData
from stoker.cli.explain.reasons import Explanation
from stoker.core.gpu_pods import GPUPod, is_evictable
from stoker.fleet.rollout.preview import NodeUpgradePreview


def find_changed_fields(old: Model, new: Model) -> list[str]:
    before, after = old.to_wire(), new.to_wire()
    return [key for key in before | after if before.get(key) != after.get(key)]


class DriverSummary(Model):
    version: str | None
    image: str
    module_type: str

    @classmethod
    def from_build(cls, build: DriverBuild) -> Self:
        return cls(version=build.recipe.version, image=build.image, module_type=build.module_type)


class PodAction(Model):
    pod: str
    action: Literal["Evict", "WaitThenEvict", "Wait"]
    refusal: str | None = None
    """Why its eviction would be rejected now."""

    @classmethod
    def from_pod(cls, pod: GPUPod, rollout: Rollout, rejection: str | None) -> Self:
        if pod.is_terminating or not is_evictable(pod, rollout, inf):
            return cls(pod=str(pod), action="Wait")
        is_immediate = is_evictable(pod, rollout, 0)
        return cls(
            pod=str(pod), action="Evict" if is_immediate else "WaitThenEvict", refusal=rejection
        )


class DriverChange(Model):
    node: str
    before: DriverSummary | None = None
    after: DriverSummary
    settings: list[str]
    """The fields of spec.driver that differ between `before` and `after`."""
    pods: list[PodAction]

    @classmethod
    def from_preview(cls, upgrade: NodeUpgradePreview, rollout: Rollout) -> Self:
        node, before = upgrade.node, upgrade.before
        old_config = (before or upgrade.after).recipe
        pods = sorted(node.gpu_pods or (), key=str) if before else []
        return cls(
            node=node.name,
            before=DriverSummary.from_build(before) if before else None,
            after=DriverSummary.from_build(upgrade.after),
            settings=find_changed_fields(old_config, upgrade.after.recipe),
            pods=[
                PodAction.from_pod(pod, rollout, node.eviction_errors.get(pod.uid)) for pod in pods
            ],
        )


class SkippedNode(Model):
    node: str
    reason: str
    message: str


class PoolPlan(Model):
    name: str
    version: str | None = None
    """The driver that Stoker would install. Unset if it installs none in this pool."""
    max_unavailable: int = 0
    hold: Explanation | None = None
    """What delays the rollout: a pause, a closed maintenance window, or an earlier pool."""
    first_drivers: list[DriverChange] = Field(default_factory=list)
    at_once: list[DriverChange] = Field(default_factory=list)
    canaries: list[DriverChange] = Field(default_factory=list)
    soaks_on: list[str] = Field(default_factory=list)
    """The canary nodes, including those that already have the driver."""
    soak_seconds: int = 0
    soaking_since: str | None = None
    waves: list[list[DriverChange]] = Field(default_factory=list)
    evict_jobs_after_seconds: int | None = None
    left_alone: list[SkippedNode] = Field(default_factory=list)
    unchanged: list[str] = Field(default_factory=list)

    @property
    def changes(self) -> list[DriverChange]:
        in_waves = (change for wave in self.waves for change in wave)
        return [*self.first_drivers, *self.at_once, *self.canaries, *in_waves]


class NodeRemoval(Model):
    node: str
    loses: DriverSummary | None = None
    """The driver to unload. Unset if Stoker did not install it."""
    waits_for: list[str] = Field(default_factory=list)
    needs_permit: bool = False
    """Whether it stays in service until rollout.maxUnavailable has room."""
    hold: Explanation | None = None
    """What delays the removal: a pause or a closed maintenance window."""


class NodeReconfiguration(Model):
    """A node to be drained for a MIG layout, a switch to or from DRA, or passthrough."""

    node: str
    layout: str | None = None
    gpus: list[int]
    """The indexes of the affected GPUs, from 0 in PCI bus order."""
    dra: bool | None = None
    """The new value of dra.enabled. Unset if it does not change."""
    set_aside: list[str] | None = None
    """The PCI addresses of the GPUs to reserve for passthrough."""
    hold: Explanation | None = None
    blocker: Explanation | None = None
    """The pods that would block the drain, if they use the affected GPUs."""
    order: int = 0
    """Its pool's rollout.order."""
    canary_nodes: int = 1
    pods: list[PodAction]
    """All GPU pods on the node. Only its agent knows which use the affected GPUs."""
    evict_jobs_after_seconds: int | None = None


class NodeAdoption(Model):
    """An observed node that Stoker would start to manage."""

    node: str
    steps: list[str]
    """The agent's preview of the steps, under the active policy."""


class Plan(Model):
    policy: str
    stalls: list[Explanation]
    """Why the rollout could not start, in the cluster or in a pool."""
    warnings: list[Explanation] = Field(default_factory=list)
    max_unavailable: int = 0
    pools: list[PoolPlan] = Field(default_factory=list)
    rearrangements: list[NodeReconfiguration] = Field(default_factory=list)
    takeovers: list[NodeAdoption] = Field(default_factory=list)
    leaving: list[NodeRemoval] = Field(default_factory=list)
    unknown: list[str] = Field(default_factory=list)
    """The selected nodes that have not reported their hardware."""
    edited: list[str] = Field(default_factory=list)
    """The sections of spec that differ from the active policy."""
    gaps: list[MissingData] = Field(default_factory=list)
