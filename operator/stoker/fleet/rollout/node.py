"""The state of one node that a driver rollout depends on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from stoker.api import names
from stoker.api.gpunode import GPU, Phase, ReconfigurationStage
from stoker.api.installer import InstallerSpec, InstallerStep, Platform
from stoker.components.driver.installer_pods import InstallerPod
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Reason
from stoker.core.state_machine import SCHEDULABLE_PHASES
from stoker.fleet.desired_node import DesiredNodeState, ManagedNode

_NEVER = datetime.min.replace(tzinfo=UTC)
_EXCLUDED_REASONS = (Reason.Disabled.name, Reason.WithdrawnByAdmin.name)


@dataclass(frozen=True, slots=True)
class RolloutNode:
    name: str
    pool: str | None = names.DEFAULT_POOL
    """None for a node that is being removed."""
    spec: InstallerSpec | None = None
    platform: Platform | None = None
    is_ready: bool = True
    is_status_current: bool = True
    """Whether the fields below were reported by a running agent for the current spec."""
    phase: str = Phase.READY
    reason: str = ""
    message: str = ""
    changed_at: datetime = _NEVER
    progress: str | None = None
    healthy_gpus: int = 0
    allocatable_gpus: int = 0
    """Includes GPUs that only the policy or an admin keeps from the scheduler."""
    can_run_cuda: bool = True
    """False if every GPU is in MIG mode with no instance, so no kernel can validate a driver."""
    layout_state: str | None = None
    """The value of nvidia.com/mig.config.state. None while a layout waits for its permit."""
    node_allocatable: int = 0
    """The number of GPUs that the scheduler sees as allocatable."""
    has_driver_label: bool = False
    """Whether the Node still selects a driver's DaemonSet."""
    installer_pods: Sequence[InstallerPod] = ()
    gpu_pods: Sequence[GPUPod] | None = None
    """None while they are unknown."""
    eviction_errors: Mapping[str, str] = field(default_factory=dict)
    """Why evictions were rejected, by pod UID."""
    evictable_uids: Collection[str] = ()
    """The pods that have passed a dry-run eviction."""
    is_selected: bool = True
    """False for a node that is only waiting for its removal permit."""
    is_removal_forced: bool = False

    @classmethod
    def from_managed_node(cls, managed_node: ManagedNode, desired: DesiredNodeState) -> Self:
        """The pods are not set. The caller adds those that it needs."""
        node, gpu_node, status = managed_node.node, managed_node.gpu_node, managed_node.status
        is_observed = (
            gpu_node is not None and gpu_node.is_status_current and gpu_node.spec == desired.spec
        )
        times = (
            datetime.fromisoformat(condition.last_transition_time)
            for condition in status.conditions
        )
        is_queued = status.rearrangement == ReconfigurationStage.WAITING
        layout_state = None if is_queued else (status.labels or {}).get(names.LAYOUT_STATE_LABEL)
        return cls(
            name=node.name,
            pool=(desired.spec.pool or names.DEFAULT_POOL)
            if desired.spec and desired.is_registered
            else None,
            spec=managed_node.installer_spec,
            platform=status.platform,
            is_ready=node.is_ready,
            is_status_current=is_observed
            and node.is_ready
            and not desired.stale_reason
            and status.phase != Phase.UNKNOWN,
            phase=status.phase,
            reason=status.reason or "",
            message=status.message or "",
            changed_at=max(times, default=_NEVER),
            progress=status.installer,
            healthy_gpus=sum(_is_validated(gpu, layout_state) for gpu in status.gpus)
            + len(status.bound_passthrough_gpus),
            allocatable_gpus=sum(
                gpu.schedulable or gpu.reason in _EXCLUDED_REASONS for gpu in status.gpus
            )
            + len(status.bound_passthrough_gpus),
            can_run_cuda=any(gpu.instances != [] for gpu in status.gpus),
            layout_state=layout_state,
            node_allocatable=node.allocatable or int(bool(status.dra) and status.occupants is None),
            has_driver_label=names.DRIVER_LABEL in node.labels,
            is_removal_forced=node.force_removal,
        )

    @property
    def detail(self) -> str:
        """`message` without its remedy, which applies only to the node's current state."""
        reason = Reason.__members__.get(self.reason)
        return self.message.removesuffix(reason.remedy if reason else "").strip()

    @property
    def is_validated(self) -> bool:
        return self.phase in (*SCHEDULABLE_PHASES, Phase.STANDBY)

    @property
    def working_gpus(self) -> int:
        return self.healthy_gpus if self.is_status_current and self.is_validated else 0

    @property
    def is_upgrading(self) -> bool:
        return self.spec is not None and self.spec.step != InstallerStep.SERVE

    def get_installer_pod(
        self, revision: str, *, is_pull_only: bool = False
    ) -> InstallerPod | None:
        key = (revision, is_pull_only, False)
        pods = self.installer_pods
        return next(
            (pod for pod in pods if (pod.revision, pod.is_pull_only, pod.is_terminating) == key),
            None,
        )


def _is_validated(gpu: GPU, layout_state: str | None) -> bool:
    """A GPU that a failed MIG layout left with no instance has run no kernel."""
    is_empty = gpu.instances == [] and layout_state == "failed" and not gpu.schedulable
    return (bool(gpu.healthy) and not is_empty) or gpu.reason == Reason.WithdrawnByAdmin.name
