"""Everything that the agent renders a scrape from."""

from collections.abc import Mapping
from dataclasses import dataclass

from stoker.api.gpunode import GPUNodeSpec
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.monitoring.field_values import ReadError
from stoker.components.monitoring.plan import NodeReport
from stoker.components.monitoring.snapshot import GPUAllocations, MetricsSnapshot
from stoker.core.xids import XidCounter


@dataclass(frozen=True)
class ScrapeInput:
    node_name: str
    spec: GPUNodeSpec
    health: HealthSnapshot
    report: NodeReport
    snapshot: MetricsSnapshot
    """Without any stale readings."""
    allocations: GPUAllocations
    failure: str
    """Why the GPUs' sensors cannot be read. Empty if they can, or need not be."""
    reading_seconds: float | None
    error_counts: Mapping[ReadError, int]
    xids: XidCounter
    available_memory_bytes: int | None
    """None unless the memory guard is active."""

    @property
    def unsupported_fields(self) -> list[str]:
        """The selected fields that no GPU of the node supports."""
        readings = self.snapshot.readings.values()
        return [
            counter.name
            for counter in self.snapshot.selection.counters
            if readings and all(counter.field in gpu.values.unsupported for gpu in readings)
        ]
