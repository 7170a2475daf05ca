"""Renders the `stoker top` report as tables. An unknown value is a dash, never 0."""

from collections.abc import Iterator, Sequence

from stoker.cli.common import partial_results
from stoker.cli.common.formatting import (
    format_optional_section,
    format_table,
    join_blocks,
    wrap_paragraph,
)
from stoker.cli.top.report import TopReport
from stoker.cli.top.rows import GPURow, PodRow, UnifiedMemoryUsage
from stoker.core.text import format_count, format_list

_UNKNOWN = "-"
_UNALLOCATED_SUFFIX = " (unallocated)"
_MAX_ITEMS = 3
_GPU_HEADER = ("NODE", "GPU", "MODEL", "UTIL", "MEMORY", "TEMP", "POWER", "STATE", "IDLE", "PODS")
_POD_HEADER = ("NAMESPACE", "POD", "NODE", "GPUS", "UTIL", "GPU MEMORY", "IDLE")


def render_report(report: TopReport, *, by_pod: bool = False) -> str:
    rows = (
        _format_pod_rows(report.pods)
        if by_pod
        else [_GPU_HEADER, *map(_format_gpu_row, report.gpus)]
    )
    return join_blocks(
        format_table(rows)
        if rows[1:]
        else wrap_paragraph(_format_empty_message(report, by_pod), indent=0),
        format_optional_section("Memory shared with the host", _format_unified_memory(report)),
        partial_results.render_missing_data("Not read:", report.gaps),
        wrap_paragraph(_format_truncation_notice(report), indent=0),
    )


def _format_gpu_row(gpu: GPURow) -> tuple[str, ...]:
    users = [
        f"{pod.namespace}/{pod.name}{_UNALLOCATED_SUFFIX * (not pod.allocated)}" for pod in gpu.pods
    ]
    memory = f"{_format_gib(gpu.memory_used_bytes, '')}/{_format_gib(gpu.memory_total_bytes)}"
    return (
        gpu.node,
        gpu.pci_address if gpu.index is None else str(gpu.index),
        (gpu.model or _UNKNOWN).removeprefix("NVIDIA "),
        _format_value(gpu.utilization_percent, "%"),
        memory + " shared" * gpu.memory_shared,
        _format_value(gpu.temperature_celsius, " C"),
        _format_value(gpu.power_watts, " W"),
        gpu.reason or gpu.state or _UNKNOWN,
        _format_duration(gpu.idle_seconds),
        format_list(users + ["(host)"] * gpu.used_by_host, _MAX_ITEMS) or _UNKNOWN,
    )


def _format_pod_rows(pods: Sequence[PodRow]) -> list[tuple[str, ...]]:
    """Return the header and rows. The last column is omitted if no pod has a value for it."""
    rows = [(*_POD_HEADER, "MEMORY/LIMIT"), *map(_format_pod_row, pods)]
    return rows if any(pod.unified_memory for pod in pods) else [row[:-1] for row in rows]


def _format_pod_row(pod: PodRow) -> tuple[str, ...]:
    return (
        pod.namespace,
        pod.name,
        pod.node,
        (",".join(pod.gpus) or _UNKNOWN) + _UNALLOCATED_SUFFIX * (not pod.allocated),
        _format_value(pod.utilization_percent, "%"),
        _format_gib(pod.memory_used_bytes),
        _format_duration(pod.idle_seconds),
        _format_usage_and_limit(pod.unified_memory) if pod.unified_memory else _UNKNOWN,
    )


def _format_usage_and_limit(usage: UnifiedMemoryUsage) -> str:
    over = " OVER" if usage.excess_bytes else ""
    if usage.limit_bytes is None:
        return f"{_format_gib(usage.used_bytes)}, no limit{over}"
    return f"{_format_gib(usage.used_bytes, '')}/{_format_gib(usage.limit_bytes)}{over}"


def _format_unified_memory(report: TopReport) -> Iterator[str]:
    """Yield a line for each of the nodes with the least available unified memory."""
    nodes = [node for node in report.nodes if node.memory_available_bytes is not None]
    nodes.sort(key=lambda node: node.memory_available_bytes or 0)
    for node in nodes[:_MAX_ITEMS]:
        available, reserve = (
            _format_gib(node.memory_available_bytes),
            _format_gib(node.memory_reserve_bytes),
        )
        yield f"{node.name}: {available} available; the host's reserve is {reserve}."
    if omitted := nodes[_MAX_ITEMS:]:
        yield (
            f"And {format_count(len(omitted), 'node')} with at least as much; -o json lists all."
        )


def _format_empty_message(report: TopReport, by_pod: bool) -> str:
    if not report.usable:
        return (
            "Nothing could be read."
            if report.nodes
            else "No GPU node matches. See `stoker status`."
        )
    namespace_phrase = f" of the namespace {report.namespace}" if report.namespace else ""
    nodes_phrase = " on the nodes that were read" if report.nodes else ""
    return (
        f"No pod{namespace_phrase} has a GPU{nodes_phrase}."
        if by_pod or namespace_phrase
        else "No GPU is known yet."
    )


def _format_truncation_notice(report: TopReport) -> str:
    if len(report.nodes) == report.matching_nodes:
        return ""
    return (
        f"Only the first {len(report.nodes)} of {report.matching_nodes} nodes were read. Choose "
        "others by name, with --selector or with --namespace, or raise --max-nodes."
    )


def _format_value(value: float | None, unit: str) -> str:
    return _UNKNOWN if value is None else f"{value:.0f}{unit}"


def _format_gib(size_bytes: int | None, unit: str = " GiB") -> str:
    return _UNKNOWN if size_bytes is None else f"{size_bytes / 2**30:.1f}{unit}"


def _format_duration(seconds: float | None) -> str:
    if seconds is None:
        return _UNKNOWN
    for unit, unit_seconds in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds // unit_seconds:.0f}{unit}"
    return f"{seconds:.0f}s"
