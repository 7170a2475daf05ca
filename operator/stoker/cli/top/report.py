"""Builds the `stoker top` report from the scrapes, with the cause of each missing value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stoker.api.base import Model
from stoker.cli.common.partial_results import MissingData
from stoker.cli.top import rows
from stoker.cli.top.options import SORT_FIELDS
from stoker.cli.top.rows import GPURow, PodRow
from stoker.cli.top.samples import Samples, Series
from stoker.core.views import GPUNodeView

_COLUMN_SERIES = (Series.UTILIZATION, Series.MEMORY_USED, Series.TEMPERATURE, Series.POWER)


@dataclass(frozen=True)
class NodeScrape:
    node: str
    gpu_node: GPUNodeView | None
    samples: Samples = field(default_factory=Samples)
    failure: str | None = None


class NodeRow(Model):
    name: str
    answered: bool
    memory_available_bytes: int | None = None
    """Available system memory, on nodes where the GPU shares it."""
    memory_reserve_bytes: int | None = None


class TopReport(Model):
    usable: bool
    namespace: str | None = None
    matching_nodes: int
    """The number of matching nodes, including those beyond --max-nodes."""
    nodes: list[NodeRow]
    gpus: list[GPURow]
    pods: list[PodRow]
    gaps: list[MissingData]


def build_report(
    scrapes: Sequence[NodeScrape],
    matching_count: int,
    namespace: str | None = None,
    sort: str = "name",
) -> TopReport:
    gpus = [
        row
        for scrape in scrapes
        if scrape.gpu_node
        for row in rows.build_gpu_rows(scrape.node, scrape.gpu_node.status, scrape.samples)
        if namespace is None or any(pod.namespace == namespace for pod in row.pods)
    ]
    pods = [
        row
        for scrape in scrapes
        for row in rows.build_pod_rows(scrape.node, scrape.samples)
        if namespace in (None, row.namespace)
    ]
    return TopReport(
        usable=any(not scrape.failure for scrape in scrapes) if scrapes else namespace is not None,
        namespace=namespace,
        matching_nodes=matching_count,
        nodes=[_build_node_row(scrape) for scrape in scrapes],
        gpus=_sort_rows(gpus, sort),
        pods=_sort_rows(sorted(pods, key=lambda pod: (pod.namespace, pod.name)), sort),
        gaps=[
            MissingData(what=scrape.node, why=cause)
            for scrape in scrapes
            for cause in _explain_missing_data(scrape)
        ],
    )


def _sort_rows[Row: (GPURow, PodRow)](items: list[Row], sort: str) -> list[Row]:
    """Sort in descending order, with unknown values last. Ties keep their order."""

    def get_sort_key(row: Row) -> tuple[bool, float]:
        value = getattr(row, SORT_FIELDS[sort], None)
        return value is None, -(value or 0)

    return sorted(items, key=get_sort_key) if sort in SORT_FIELDS else items


def _build_node_row(scrape: NodeScrape) -> NodeRow:
    return NodeRow(
        name=scrape.node,
        answered=not scrape.failure,
        memory_available_bytes=rows.scale_to_int(
            scrape.samples.get_value(Series.UNIFIED_AVAILABLE)
        ),
        memory_reserve_bytes=rows.scale_to_int(scrape.samples.get_value(Series.UNIFIED_RESERVE)),
    )


def _explain_missing_data(scrape: NodeScrape) -> Iterator[str]:
    samples, spec = scrape.samples, scrape.gpu_node.spec if scrape.gpu_node else None
    collecting = samples.get_value(Series.COLLECTING)
    if scrape.failure:
        yield scrape.failure
    elif scrape.gpu_node and scrape.gpu_node.status.observation:
        yield (
            "the node is observe-only, so its metrics and pods are unknown; its GPUs may be in use"
        )
    elif (
        scrape.gpu_node and scrape.gpu_node.status.accelerators and not scrape.gpu_node.status.gpus
    ):
        yield "its accelerators are not NVIDIA's, and have no metrics"
    elif collecting is None:
        phase = samples.get_labels(Series.PHASE).get("phase")
        yield f"the agent reads no GPU{f' in the phase {phase}' if phase else ' now'}"
    elif not collecting:
        yield "NVML returns no current samples; see `stoker explain NODE`"
    elif spec and (config_map := spec.monitoring.counters.config_map):
        unavailable_fields = samples.get_label_values("field", Series.UNAVAILABLE)
        if absent := [
            series
            for series in _COLUMN_SERIES
            if not samples.select_series(series) and series not in unavailable_fields
        ]:
            yield f"the counters file in the ConfigMap {config_map} omits {', '.join(absent)}"
