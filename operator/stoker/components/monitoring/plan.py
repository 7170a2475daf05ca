"""What monitoring adds to the node's status, and what it exports of that status as metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stoker.api.gpunode import GPU, Phase
from stoker.api.monitoring import MemoryEviction, OverLimitPod
from stoker.components.status import ComponentStatus
from stoker.core.conditions import ConditionStates
from stoker.core.reasons import Diagnostic


@dataclass(frozen=True)
class MonitoringSnapshot:
    over_limit_pods: Sequence[OverLimitPod] = ()
    memory_evictions: Sequence[MemoryEviction] = ()
    memory_pressure: Diagnostic | None = None
    """A shortage of the system memory that a GPU shares. Reported only on a degraded node."""
    status: ComponentStatus = field(default_factory=ComponentStatus)


@dataclass(frozen=True)
class NodeReport:
    """The outcome of a reconcile."""

    phase: Phase = Phase.DISCOVERING
    conditions: ConditionStates = frozendict()
    degradations: Sequence[Diagnostic] = ()
    gpus: Sequence[GPU] = ()
    """The status of each device of the HealthSnapshot, in the same order."""
