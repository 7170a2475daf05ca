"""The metrics that are compatible with dcgm-exporter."""

from collections.abc import Iterator

from prometheus_client import Metric

from stoker.components.health import degradation
from stoker.components.monitoring import labels
from stoker.components.monitoring.dcgm_fields import DCGMField, StaticValue
from stoker.components.monitoring.labels import Labels
from stoker.components.monitoring.scrape_input import ScrapeInput
from stoker.components.monitoring.snapshot import GPUReading
from stoker.core.devices import GPUDevice

# Alerts match on these, so the common ones have the names that NVIDIA gives them.
_XID_NAMES = {
    0: "No Error",
    13: "Graphics Engine Exception",
    31: "GPU memory page fault",
    43: "GPU stopped processing",
    48: "Double Bit ECC Error",
    63: "ECC page retirement or row remapping recording event",
    64: "ECC page retirement or row remapper recording failure",
    74: "NVLINK Error",
    79: "GPU has fallen off the bus",
    92: "High single-bit ECC error rate",
    94: "Contained ECC error",
    95: "Uncontained ECC error",
    109: "Context Switch Timeout Error",
    119: "GSP RPC Timeout",
    120: "GSP Error",
}


def build_dcgm_metrics(scrape: ScrapeInput) -> Iterator[Metric]:
    snapshot, settings = scrape.snapshot, scrape.spec.monitoring
    counters = snapshot.selection.counters
    metrics = {
        definition: Metric(definition.name, definition.help, definition.metric_type)
        for definition in counters
        if definition.metric_type != "label"
    }
    for device in scrape.health.devices:
        reading = snapshot.readings.get(device.address)
        values = _collect_values(scrape, device, reading)
        identity = labels.build_labels(
            gpu=snapshot.indexes.get(device.address),
            UUID=device.info.uuid,
            pci_bus_id=labels.format_bus_id(device),
            device=labels.format_device_name(device),
            modelName=device.name,
            hostname=scrape.node_name,
            Hostname=scrape.node_name if settings.legacy_hostname else None,
            **{
                definition.name: values.get(definition.field)
                for definition in counters
                if definition.metric_type == "label"
            },
        )
        for container_labels in labels.build_allocation_labels(
            device, scrape.allocations, settings.pod_labels
        ) or [{}]:
            common_labels = identity | container_labels
            for counter, metric in metrics.items():
                if isinstance(value := values.get(counter.field), int | float):
                    is_xid = counter.field.source is StaticValue.LAST_XID
                    sample_labels = (
                        common_labels | _build_xid_labels(int(value)) if is_xid else common_labels
                    )
                    metric.add_sample(counter.name, sample_labels, value)
    return (metric for metric in metrics.values() if metric.samples)


def _collect_values(
    scrape: ScrapeInput, device: GPUDevice, reading: GPUReading | None
) -> dict[DCGMField, float | str | None]:
    """Xids are collected without NVML, so they are exported even if NVML cannot read the GPU."""
    health = scrape.health
    last_xid = scrape.xids.get_last_xid((device.address, device.info.uuid))
    source = degradation.get_xid_source(
        device, health.hardware, kernel_log=health.is_kernel_log_readable
    )
    static_values: dict[StaticValue, float | str | None] = {
        StaticValue.DRIVER_VERSION: health.hardware.module_version,
        StaticValue.LAST_XID: last_xid or (0 if reading and source != "None" else None),
        StaticValue.NAME: device.name,
        StaticValue.UUID: device.info.uuid,
        StaticValue.BUS_ID: labels.format_bus_id(device),
        StaticValue.MINOR: device.info.minor,
        StaticValue.INDEX: scrape.snapshot.indexes.get(device.address),
        StaticValue.MEMORY_USED_RATIO: reading.values.memory_used_ratio if reading else None,
    }
    fields = (field.field for field in scrape.snapshot.selection.counters)
    return {
        **{
            field: static_values[field.source]
            for field in fields
            if isinstance(field.source, StaticValue)
        },
        **(reading.values.fields if reading else {}),
    }


def _build_xid_labels(code: int) -> Labels:
    return {"err_code": str(code), "err_msg": _XID_NAMES.get(code, f"Xid {code}")}
