"""Parsing and querying of the agent metrics that `stoker top` shows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from stoker.api import names
from stoker.cli.common.partial_results import DataUnavailableError
from stoker.components.monitoring.metric_definitions import AgentMetric


class Series(StrEnum):
    UTILIZATION = "DCGM_FI_DEV_GPU_UTIL"
    MEMORY_USED = "DCGM_FI_DEV_FB_USED"
    TEMPERATURE = "DCGM_FI_DEV_GPU_TEMP"
    POWER = "DCGM_FI_DEV_POWER_USAGE"
    PHASE = AgentMetric.node_phase.metric_name
    COLLECTING = AgentMetric.collection_up.metric_name
    UNAVAILABLE = AgentMetric.field_unavailable.metric_name
    INFO = AgentMetric.gpu_info.metric_name
    STATE = AgentMetric.gpu_state.metric_name
    ALLOCATED = AgentMetric.gpu_allocated.metric_name
    IDLE = AgentMetric.gpu_idle_seconds.metric_name
    POD_MEMORY = AgentMetric.pod_gpu_memory_bytes.metric_name
    POD_UTILIZATION = AgentMetric.pod_gpu_utilization_ratio.metric_name
    POD_PROCESSES = AgentMetric.pod_gpu_processes.metric_name
    UNIFIED_AVAILABLE = AgentMetric.unified_memory_available_bytes.metric_name
    UNIFIED_RESERVE = AgentMetric.unified_memory_reserve_bytes.metric_name
    UNIFIED_USED = AgentMetric.unified_memory_used_bytes.metric_name
    UNIFIED_LIMIT = AgentMetric.unified_memory_limit_bytes.metric_name
    UNIFIED_EXCESS = AgentMetric.unified_memory_excess_bytes.metric_name


_LINE_PREFIXES = tuple(name + follower for name in Series for follower in "{ ")
_MAX_VALUE = 2**63


@dataclass(frozen=True)
class Samples:
    items: tuple[Sample, ...] = ()

    @classmethod
    def parse(cls, metrics: bytes) -> Self:
        """Parse the samples of `Series` from Prometheus text format.

        All other lines are dropped first: the parser is slow, and a TYPE line would make it append
        _total to a field that a counters file declares as a counter.
        """
        lines = metrics.decode(errors="replace").split("\n")
        relevant_text = "\n".join(line for line in lines if line.startswith(_LINE_PREFIXES))
        try:
            families = list(text_string_to_metric_families(relevant_text))
        except ValueError, IndexError, OverflowError:
            raise DataUnavailableError(
                "the agent's response is not in Prometheus's text format"
            ) from None
        if not families:
            raise DataUnavailableError("the agent has no metrics yet")
        samples = (sample for family in families for sample in family.samples)
        return cls(
            tuple(sample for sample in samples if abs(sample.value) < _MAX_VALUE)
        )  # Also drops NaN.

    def select_series(self, *series: Series) -> list[Sample]:
        return [sample for sample in self.items if sample.name in series]

    def filter_by_labels(self, **labels: str) -> Self:
        required = labels.items()
        return type(self)(
            tuple(sample for sample in self.items if required <= sample.labels.items())
        )

    def exclude_mps(self, namespace: str) -> Self:
        """Drop Stoker's MPS server, which opens each GPU on behalf of its client pods."""

        def is_mps_pod(labels: Mapping[str, str]) -> bool:
            has_mps_name = labels.get("pod", "").startswith(f"{names.MPS}-")
            return has_mps_name and labels.get("namespace") == namespace

        return type(self)(tuple(sample for sample in self.items if not is_mps_pod(sample.labels)))

    def get_labels(self, series: Series) -> Mapping[str, str]:
        return next((sample.labels for sample in self.select_series(series)), {})

    def get_value(self, series: Series) -> float | None:
        """Return the first value. A GPU's value is repeated for each container that uses it."""
        return next((sample.value for sample in self.select_series(series)), None)

    def sum_values(self, series: Series) -> float | None:
        values = [sample.value for sample in self.select_series(series)]
        return math.fsum(values) if values else None

    def get_label_values(self, label: str, *series: Series) -> list[str]:
        return sorted(
            {
                sample.labels[label]
                for sample in self.select_series(*series)
                if label in sample.labels
            }
        )

    def get_pods(self, *series: Series) -> list[tuple[str, str]]:
        """Return the sorted (namespace, name) pairs of the pods in `series`."""
        label_sets = (sample.labels for sample in self.select_series(*series))
        return sorted(
            {
                (label_set["namespace"], label_set["pod"])
                for label_set in label_sets
                if label_set.get("namespace") and label_set.get("pod")
            }
        )
