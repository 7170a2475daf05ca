"""A node's GPU capacity, and the requests of the pods on it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from stoker.api import names
from stoker.api.accelerators import Accelerator
from stoker.api.base import Condition, ConditionType, Model, Object
from stoker.api.gpunode import GPU, GPUNodeStatus, ReconfigurationStage
from stoker.api.installer import InstallerSpec
from stoker.api.monitoring import OverLimitPod
from stoker.cli.common import pod_requests, resource_counts
from stoker.cli.status.render import get_reconfiguration_condition
from stoker.core.views import NodeView


def get_namespaced_name(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


class PodRequest(Model):
    """The GPUs that the scheduler accounts to a pod, whether or not it uses them."""

    pod: str
    gpus: int
    renamed: int = 0
    """How many of `gpus` are requested as nvidia.com/gpu.shared."""
    instances: dict[str, int] | None = None
    """How many are requested as MIG resources such as nvidia.com/mig-1g.5gb, by resource."""
    terminating: bool = False

    @classmethod
    def from_pod(cls, pod: Object) -> Self:
        requested = pod_requests.get_gpu_requests(pod["spec"])
        return cls(
            pod=get_namespaced_name(pod),
            gpus=sum(requested.values()),
            renamed=requested.get(names.SHARED_GPU_RESOURCE, 0),
            instances={
                resource: count
                for resource, count in requested.items()
                if resource not in names.GPU_RESOURCES
            }
            or None,
            terminating="deletionTimestamp" in pod["metadata"],
        )

    def filter_by_resource(self, resource: str) -> Self:
        counts = {names.SHARED_GPU_RESOURCE: self.renamed, **(self.instances or {})}
        counts[names.GPU_RESOURCE] = self.gpus - sum(counts.values())
        return self.model_copy(update={"gpus": counts.get(resource, 0)})


@dataclass(frozen=True, slots=True)
class NodeCapacity:
    """The scheduling-related part of a GPUNode's status. MIG instances and replicas count."""

    phase: str
    capacity: int
    allocatable: int
    ready: Condition | None
    plugin_reason: str | None
    unschedulable: Mapping[str, str | None]
    """The reason for each GPU that is not allocatable."""
    over_limit_pods: Sequence[OverLimitPod] = ()
    gpus: Sequence[GPU] = ()
    """Set only if a GPU is shared or partitioned."""
    blocking_pods: Sequence[str] = ()
    dra: bool = False
    reconfiguration: Condition | None = None
    """The Reconciling condition, during a MIG layout change or a switch to or from DRA."""
    is_waiting_for_permit: bool = False
    """Whether the reconfiguration is waiting for a disruption permit."""
    accelerators: Sequence[Accelerator] = ()
    """Non-NVIDIA devices, which the other fields exclude."""

    @classmethod
    def from_status(cls, status: GPUNodeStatus) -> Self:
        plugin, accelerators = (
            status.get_condition(ConditionType.DEVICE_PLUGIN),
            status.accelerators or (),
        )
        excluded = [device.schedulable for device in status.bound_passthrough_gpus] + [
            device.schedulable for device in accelerators
        ]
        capacity = cls(
            phase=status.phase,
            capacity=(status.capacity or 0) - len(excluded),
            allocatable=(status.allocatable or 0) - sum(excluded),
            ready=status.get_condition(ConditionType.READY),
            plugin_reason=plugin.reason if plugin else None,
            unschedulable=_get_unschedulable_reasons(status.gpus),
            over_limit_pods=status.memory_offenders or (),
            blocking_pods=status.occupants or (),
            dra=bool(status.dra),
            reconfiguration=get_reconfiguration_condition(status),
            is_waiting_for_permit=status.rearrangement == ReconfigurationStage.WAITING,
            accelerators=accelerators,
        )
        has_subdivided_gpus = any(
            gpu.replicas or resource_counts.is_partitioned(gpu) for gpu in status.gpus
        )
        return (
            capacity._recount_gpus(status.gpus, resource_counts.count_devices)
            if has_subdivided_gpus
            else capacity
        )

    @property
    def resources(self) -> set[str]:
        """The resource names of the node's GPUs, or their DeviceClasses with DRA."""
        if self.gpus:
            return {name for gpu in self.gpus for name in self._count_by_resource(gpu)}
        return (
            {resource_counts.GPU_CLASS if self.dra else names.GPU_RESOURCE}
            if self.capacity
            else set()
        )

    @property
    def is_non_nvidia(self) -> bool:
        return bool(self.accelerators) and not self.capacity

    def filter_by_resource(self, resource: str) -> Self:
        """Keep the GPUs of `resource`, and those that have no resource name yet."""
        if not self.gpus and self.resources <= {resource}:
            return self
        gpus = [
            gpu for gpu in self.gpus if resource in (self._count_by_resource(gpu) or [resource])
        ]
        return self._recount_gpus(gpus, lambda gpu: self._count_by_resource(gpu)[resource])

    def get_unschedulable_reason(self, uuid: str) -> str | None:
        """Return why the GPU or MIG instance `uuid` is not allocatable, or None."""
        parents = {
            instance.uuid: gpu.identity for gpu in self.gpus for instance in gpu.instances or ()
        }
        return self.unschedulable.get(parents.get(uuid, uuid))

    def _count_by_resource(self, gpu: GPU) -> Counter[str]:
        return resource_counts.count_by_resource(gpu, dra=self.dra)

    def _recount_gpus(self, gpus: Sequence[GPU], count: Callable[[GPU], int]) -> Self:
        return replace(
            self,
            capacity=sum(map(count, gpus)),
            allocatable=sum(count(gpu) for gpu in gpus if gpu.schedulable),
            unschedulable=_get_unschedulable_reasons(gpus),
            gpus=gpus,
        )


def _get_unschedulable_reasons(gpus: Sequence[GPU]) -> dict[str, str | None]:
    return {gpu.identity: gpu.reason for gpu in gpus if not gpu.schedulable}


@dataclass(frozen=True, slots=True)
class CandidateNode:
    """A node on which a pod might be scheduled."""

    node: NodeView
    is_cordoned: bool = False
    resources: tuple[str, ...] = ()
    capacity: NodeCapacity | None = None
    requests: Sequence[PodRequest] = ()
    installer: InstallerSpec | None = None
    devices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The devices allocated on this node, by ResourceClaim. Read only for a pod that uses DRA."""
    other_resources: Sequence[str] = ()
    """The resource names of the node's GPUs, if the pod requests a different one."""

    @classmethod
    def from_object(
        cls,
        node: Object,
        capacity: NodeCapacity | None,
        requests: Sequence[PodRequest],
        installer: InstallerSpec | None = None,
    ) -> Self:
        resources = +pod_requests.parse_extended_resources(
            node.get("status", {}).get("capacity", {})
        )
        is_cordoned = node.get("spec", {}).get("unschedulable", False)
        return cls(
            NodeView.from_object(node), is_cordoned, tuple(resources), capacity, requests, installer
        )

    @property
    def gpu_count(self) -> int:
        """The device count, including GPUs that another device plugin advertises."""
        return max(self.node.allocatable, self.capacity.capacity if self.capacity else 0)

    @property
    def dra(self) -> bool:
        return self.capacity is not None and self.capacity.dra

    @property
    def device_noun(self) -> str:
        return resource_counts.get_device_noun(self.capacity.gpus if self.capacity else ())

    def filter_by_resource(self, resource: str) -> Self:
        """Return a copy with only the capacity and requests for `resource`."""
        node, requests = (
            self.node,
            (request.filter_by_resource(resource) for request in self.requests),
        )
        filtered = replace(
            self,
            node=replace(
                node,
                allocatable=node.get_allocatable(resource),
                shared_allocatable=0,
                mig_allocatable={},
            ),
            capacity=self.capacity and self.capacity.filter_by_resource(resource),
            requests=[request for request in requests if request.gpus],
        )
        if filtered.gpu_count:
            return filtered
        advertised = {
            name
            for name in (*names.GPU_RESOURCES, *node.mig_allocatable)
            if node.get_allocatable(name)
        }
        return replace(
            filtered,
            other_resources=sorted(
                advertised.union(self.capacity.resources if self.capacity else ())
            ),
        )
