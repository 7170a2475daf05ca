"""Stoker's own series about one node."""

from collections.abc import Iterator

from prometheus_client import Metric

from stoker.components.monitoring import labels
from stoker.components.monitoring.labels import Labels, build_labels
from stoker.components.monitoring.metric_definitions import AgentMetric
from stoker.components.monitoring.scrape_input import ScrapeInput
from stoker.core import memory_guard
from stoker.core.devices import GPUDevice
from stoker.core.hardware import Container
from stoker.core.reasons import needs_attention

Samples = Iterator[tuple[AgentMetric, Labels, float | None]]
"""Samples whose value is None are omitted."""


def build_agent_metrics(scrape: ScrapeInput) -> Iterator[Metric]:
    metrics: dict[AgentMetric, Metric] = {}
    for samples in (
        _iter_node_samples(scrape),
        _iter_gpu_samples(scrape),
        _iter_collection_samples(scrape),
        _iter_memory_samples(scrape),
    ):
        for definition, sample_labels, value in samples:
            if value is not None:
                if definition not in metrics:
                    metrics[definition] = Metric(
                        definition.metric_name, definition.help_text, definition.metric_type
                    )
                metrics[definition].add_sample(
                    definition.metric_name, {"hostname": scrape.node_name, **sample_labels}, value
                )
    return iter(metrics.values())


def _iter_node_samples(scrape: ScrapeInput) -> Samples:
    yield AgentMetric.node_phase, build_labels(phase=scrape.report.phase), 1
    yield AgentMetric.node_fallback_mode, build_labels(mode=scrape.spec.fallback.mode), 1
    for condition_type, condition in scrape.report.conditions.items():
        yield (
            AgentMetric.node_condition,
            build_labels(type=condition_type, status=condition.status, reason=condition.reason),
            1,
        )
    for reason in dict.fromkeys(
        degradation.reason.name for degradation in scrape.report.degradations
    ):
        expected = "false" if needs_attention(reason) else "true"
        yield AgentMetric.node_degraded, build_labels(reason=reason, expected=expected), 1


def _iter_gpu_samples(scrape: ScrapeInput) -> Samples:
    for device, status in zip(scrape.health.devices, scrape.report.gpus, strict=True):
        gpu_labels = build_labels(UUID=device.info.uuid, pci_bus_id=labels.format_bus_id(device))
        info_labels = build_labels(
            gpu=scrape.snapshot.indexes.get(device.address),
            device=labels.format_device_name(device),
            model=device.name,
            driver_version=scrape.health.hardware.module_version,
        )
        yield AgentMetric.gpu_info, gpu_labels | info_labels, 1
        yield AgentMetric.gpu_healthy, gpu_labels, status.healthy
        yield AgentMetric.gpu_schedulable, gpu_labels, status.schedulable
        yield (
            AgentMetric.gpu_state,
            gpu_labels | build_labels(state=status.state, reason=status.reason),
            1,
        )
        for code, count in scrape.xids.get_counts((device.address, device.info.uuid)).items():
            yield AgentMetric.gpu_xid_errors_total, gpu_labels | build_labels(xid=code), count
        for container_labels in labels.build_allocation_labels(
            device, scrape.allocations, scrape.spec.monitoring.pod_labels
        ):
            yield AgentMetric.gpu_allocated, gpu_labels | container_labels, 1
        yield from _iter_usage_samples(
            scrape, device, gpu_labels, is_unified=status.memory_source == "System"
        )


def _iter_usage_samples(
    scrape: ScrapeInput, device: GPUDevice, gpu_labels: Labels, *, is_unified: bool
) -> Samples:
    if not (reading := scrape.snapshot.readings.get(device.address)):
        return
    if reading.values.memory:
        yield (
            AgentMetric.gpu_memory_source,
            gpu_labels | {"source": "system" if is_unified else "nvml"},
            1,
        )
    for idle_container, seconds in reading.idle_seconds.items():
        yield (
            AgentMetric.gpu_idle_seconds,
            gpu_labels | _build_pod_labels(scrape, idle_container),
            seconds,
        )
    for container, usage in reading.usage.items():
        sample_labels = gpu_labels | _build_pod_labels(scrape, container)
        yield AgentMetric.pod_gpu_memory_bytes, sample_labels, usage.memory_bytes
        yield AgentMetric.pod_gpu_utilization_ratio, sample_labels, usage.utilization
        yield AgentMetric.pod_gpu_processes, sample_labels, usage.process_count


def _build_pod_labels(scrape: ScrapeInput, container: Container | None) -> Labels:
    return labels.build_container_labels(
        container, scrape.allocations, scrape.spec.monitoring.pod_labels
    )


def _iter_collection_samples(scrape: ScrapeInput) -> Samples:
    yield (
        AgentMetric.collection_up,
        {},
        0 if scrape.failure else 1 if scrape.snapshot.readings else None,
    )
    yield AgentMetric.collection_duration_seconds, {}, scrape.reading_seconds
    for error, count in scrape.error_counts.items():
        yield AgentMetric.collection_errors_total, error._asdict(), count
    for name in scrape.snapshot.selection.unsupported:
        yield AgentMetric.field_unavailable, build_labels(field=name, reason="Unsupported"), 1
    for name in scrape.unsupported_fields:
        yield AgentMetric.field_unavailable, build_labels(field=name, reason="NotSupported"), 1


def _iter_memory_samples(scrape: ScrapeInput) -> Samples:
    if scrape.available_memory_bytes is None:
        return
    guard = scrape.spec.monitoring.memory_guard
    yield AgentMetric.unified_memory_available_bytes, {}, scrape.available_memory_bytes
    yield AgentMetric.unified_memory_reserve_bytes, {}, memory_guard.get_reserve_bytes(guard)
    # A terminating pod and its replacement can have the same name, and must be one series.
    memory_by_container = {
        entry.container: entry for entry in scrape.snapshot.node_memory.containers
    }
    for container, memory in memory_by_container.items():
        sample_labels = _build_pod_labels(scrape, container)
        yield AgentMetric.unified_memory_used_bytes, sample_labels, memory.used
        yield AgentMetric.unified_memory_limit_bytes, sample_labels, memory.limit
        yield AgentMetric.unified_memory_excess_bytes, sample_labels, memory.excess
