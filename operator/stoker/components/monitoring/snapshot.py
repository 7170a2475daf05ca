"""The latest GPU readings and allocations, from which a scrape is rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker.components.monitoring.counters_file import DEFAULT_SELECTION, CounterSelection
from stoker.components.monitoring.field_values import FieldValues, ProcessSample
from stoker.core.hardware import Container
from stoker.core.memory_guard import NodeMemory


class ContainerUsage(NamedTuple):
    """The total use of one GPU by the processes of one container, or of the host."""

    process_count: int
    memory_bytes: int | None
    utilization: float | None

    @classmethod
    def from_processes(cls, processes: Sequence[ProcessSample]) -> ContainerUsage:
        sizes = [process.memory_bytes for process in processes if process.memory_bytes is not None]
        ratios = [process.utilization for process in processes if process.utilization is not None]
        return cls(
            len(processes),
            sum(sizes) if sizes else None,
            min(round(sum(ratios), 6), 1) if ratios else None,
        )


@dataclass(frozen=True)
class GPUReading:
    """The field values and the usage of one GPU."""

    values: FieldValues
    usage: Mapping[Container | None, ContainerUsage]
    idle_seconds: Mapping[Container, float]


@dataclass(frozen=True)
class MetricsSnapshot:
    """The latest readings, by PCI address. `readings` and `node_memory` expire."""

    selection: CounterSelection = DEFAULT_SELECTION
    readings: Mapping[str, GPUReading] = field(default_factory=dict)
    node_memory: NodeMemory = field(default_factory=NodeMemory)
    read_at: float = 0
    indexes: Mapping[str, int] = field(default_factory=dict)
    """Each GPU's last known NVML index, so that it keeps its labels when it stops responding."""


class GPUAllocations(NamedTuple):
    containers: Mapping[str, Sequence[Container]]
    """The containers to which each GPU is allocated, by UUID."""
    pod_labels: Mapping[tuple[str, str], Mapping[str, str]]
    """The labels of each pod, by namespace and name."""
