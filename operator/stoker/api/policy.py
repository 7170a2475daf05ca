"""ClusterPolicy: the desired state of the cluster's GPU stack."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from stoker.api import names, pool_validation
from stoker.api.accelerators import Accelerators
from stoker.api.adoption import Adoption
from stoker.api.base import OVERRIDES_MARKER, ConditionType, SpecModel, Status, Timestamp
from stoker.api.dra import DRA, ComputeDomains
from stoker.api.driver import Driver
from stoker.api.health import Health
from stoker.api.mig import MIG
from stoker.api.monitoring import Monitoring
from stoker.api.passthrough import Passthrough
from stoker.api.prometheus import Prometheus
from stoker.api.rollout import ChangeFailure, Disruption, PoolStatus, Rollout
from stoker.api.selectors import PolicyExpression, PolicySelector, PoolExpression
from stoker.api.sharing import Sharing
from stoker.api.toolkit import Toolkit
from stoker.api.validation import LabelSelector, PoolName, Rule, TaintKey


class DevicePlugin(SpecModel):
    """The device plugin, which advertises GPUs to the kubelet."""

    enabled: bool = True
    """Advertise GPUs as nvidia.com/gpu on nodes that do not use DRA.

    If false, those nodes are validated and labelled, and then stay in the Standby phase.
    """


class NodeFeatures(SpecModel):
    """Discovery and labelling of GPU nodes."""

    enabled: bool = True
    """Add the nvidia.com/gpu.* and nvidia.com/cuda.* labels to GPU nodes."""
    discovery: Literal["Auto", "NFD", "Builtin"] = "Auto"
    """How GPU nodes are discovered.

    NFD: by Node Feature Discovery. Builtin: the agent runs on each node once per boot, and is
    removed if the node has no GPU. Auto: NFD on the nodes that it covers, and Builtin on the
    others. Changing it can replace the agent pods.
    """


class Fallback(SpecModel):
    """The handling of a degraded node, whose GPUs run CUDA although a feature is unavailable."""

    mode: Literal["Allow", "Taint", "Refuse"] = "Allow"
    """Allow: schedule pods as usual.

    Taint: add stoker.dev/degraded:NoSchedule, so that only pods that tolerate it are scheduled.
    Refuse: advertise none of the node's GPUs. Running pods are never evicted. A GB10 is always
    degraded, so Taint and Refuse apply to every DGX Spark.
    """


class StartupTaint(SpecModel):
    """A taint that keeps pods off a node until its GPUs are validated."""

    enabled: bool = False
    """Add a NoSchedule taint to each GPU node until it is validated in its current boot.

    Register new nodes with the taint, so that no pod is scheduled before Stoker sees them.
    """
    key: TaintKey = names.STARTUP_TAINT
    """The taint's key.

    List it in Karpenter's startupTaints, or in the cluster autoscaler's --startup-taint. If you
    change the key, add it to the chart's controller.tolerations.
    """


class NodeSettings(SpecModel):
    """The sections of the policy that apply to a node."""

    driver: Driver = Driver()
    toolkit: Toolkit = Toolkit()
    device_plugin: DevicePlugin = DevicePlugin()
    sharing: Sharing = Sharing()
    mig: MIG = MIG()
    dra: DRA = DRA()
    passthrough: Passthrough = Passthrough()
    compute_domains: ComputeDomains = ComputeDomains()
    accelerators: Accelerators = Accelerators()
    node_features: NodeFeatures = NodeFeatures()
    monitoring: Monitoring = Monitoring()
    fallback: Fallback = Fallback()
    health: Health = Health()
    disruption: Disruption = Disruption()
    adoption: Adoption = Adoption()

    def get_sections(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in NodeSettings.model_fields}


class Pool(SpecModel):
    """A group of nodes with its own settings.

    A field that the pool omits is inherited from the policy.
    """

    name: PoolName
    """The pool's name, which must be unique."""
    node_selector: LabelSelector = Field(default_factory=dict)
    """Selects the nodes that have all of these labels.

    A label that Stoker changes, such as nvidia.com/gpu.product, matches its unmodified value. A
    node that matches several pools belongs to the first, and the policy reports Stalled. To allow
    an overlap, put a pool first whose selector is exactly the union of the overlapping pools'
    requirements.
    """
    match_expressions: list[PoolExpression] = Field(default_factory=list, max_length=16)
    """Requirements that the nodes must all meet, in addition to nodeSelector."""
    driver: Driver = Driver()
    toolkit: Toolkit = Toolkit()
    device_plugin: DevicePlugin = DevicePlugin()
    sharing: Sharing = Sharing()
    mig: MIG = MIG()
    dra: DRA = DRA()
    passthrough: Passthrough = Passthrough()
    compute_domains: ComputeDomains = ComputeDomains()
    accelerators: Accelerators = Accelerators()
    monitoring: Monitoring = Monitoring()
    fallback: Fallback = Fallback()
    health: Health = Health()
    rollout: Rollout = Rollout()
    adoption: Adoption = Adoption()


POOL_SELECTION_FIELDS = frozenset({"name", "node_selector", "match_expressions"})

_HAS_SELECTOR = Rule(
    "has(self.nodeSelector) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    lambda pool: "node_selector" in pool.model_fields_set or bool(pool.match_expressions),
    "a pool needs nodeSelector or matchExpressions",
)

Pools = Annotated[
    list[Annotated[Pool, _HAS_SELECTOR]],
    Field(max_length=16, json_schema_extra={OVERRIDES_MARKER: True}),
    Rule(
        "self.all(pool, self.exists_one(other, other.name == pool.name))",
        lambda pools: len({pool.name for pool in pools}) == len(pools),
        "two pools have the same name: use unique names",
    ),
]


class ClusterPolicySpec(NodeSettings):
    """The desired state of the cluster's GPU nodes.

    Every field has a default, so the spec can be empty.
    """

    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                dict(rule.validation) for rule in pool_validation.EFFECTIVE_SPEC_RULES
            ]
        }
    )

    node_selector: PolicySelector = Field(default_factory=dict)
    """Manage only the nodes that have all of these labels. Empty means every Linux node. Changing
    it replaces the agents, within rollout.maxUnavailable."""
    match_expressions: list[PolicyExpression] = Field(default_factory=list, max_length=16)
    """Manage only the nodes that also meet all of these requirements. Each has key, operator and
    values, as in a pod's node affinity. Changing it replaces the agents, as nodeSelector does."""
    prometheus: Prometheus = Prometheus()
    rollout: Rollout = Rollout()
    startup_taint: StartupTaint = StartupTaint()
    pools: Pools = Field(default_factory=list)
    """Groups of nodes with their own settings.

    Each field that a pool sets overrides the policy's, and a list or map is replaced as a whole. A
    policy field that would contradict the pool's settings is not inherited.
    """

    def merge_pool(self, pool: Pool) -> Self:
        """Return the effective spec for the nodes of `pool`."""
        sections = pool.model_fields_set - POOL_SELECTION_FIELDS
        return self.model_copy(
            update={
                name: getattr(self, name).with_overrides(getattr(pool, name)) for name in sections
            }
        )

    @model_validator(mode="after")
    def _validate_effective_specs(self) -> Self:
        for rule in pool_validation.EFFECTIVE_SPEC_RULES:
            rule.check(self)
        return self


class ClusterPolicyStatus(Status):
    """A summary of all GPU nodes. Each node's details are in its GPUNode."""

    nodes: int | None = None
    """The number of GPU nodes."""
    ready_nodes: int | None = None
    """The number of nodes that can run new GPU pods.

    It includes degraded nodes, and excludes cordoned nodes.
    """
    degraded_nodes: int | None = None
    """The number of degraded nodes."""
    allocatable: int | None = None
    """The number of allocatable GPUs on the nodes in readyNodes, including those in use.

    A shared GPU counts once.
    """
    rollout: str | None = None
    """The progress of the driver rollout: the number of nodes with a Stoker-installed driver that
    have their target, followed by the stage, what the rollout waits for, or Partial if some nodes
    cannot run the target.
    """
    pools: list[PoolStatus] | None = None
    """The rollout status of each pool that has nodes on which Stoker installs the driver."""
    change_failures: list[ChangeFailure] | None = None
    """The failures that can stop a change other than a driver rollout.

    They are kept after their Nodes are deleted. At most 100 are listed.
    """
    last_update_time: Timestamp | None = None
    """When nodes last started to apply a policy change or to replace their agents, while that is in
    progress.

    For 3 minutes from then, a briefly unavailable node does not make Ready or Healthy False.
    """
    active_spec: str | None = None
    """The last valid spec, as JSON. It stays active while the controller rejects the spec."""

    def is_ready_at(self, generation: int) -> bool:
        """Whether Ready is true, and the nodes have applied `generation`."""
        ready = self.get_condition(ConditionType.READY)
        return ready is not None and (ready.status, ready.observed_generation) == (
            "True",
            generation,
        )
