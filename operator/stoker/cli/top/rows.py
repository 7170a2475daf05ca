"""Builds one node's rows from its GPUNode and metrics. An unknown value is None."""

from collections.abc import Iterator

from stoker.api.base import Model
from stoker.api.gpunode import GPU, GPUNodeStatus
from stoker.cli.top.samples import Samples, Series

_MIB = 2**20
_USAGE_SERIES = (Series.POD_PROCESSES, Series.POD_MEMORY, Series.POD_UTILIZATION)


class GPUConsumer(Model):
    namespace: str
    name: str
    allocated: bool
    """False if the pod uses the GPU without an allocation."""


class GPURow(Model):
    node: str
    index: int | None = None
    uuid: str | None = None
    pci_address: str
    model: str | None = None
    state: str | None = None
    reason: str | None = None
    utilization_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    memory_shared: bool
    temperature_celsius: float | None = None
    power_watts: float | None = None
    idle_seconds: float | None = None
    pods: list[GPUConsumer]
    used_by_host: bool


class UnifiedMemoryUsage(Model):
    """Working set plus CUDA memory of the containers in a pod that use CUDA."""

    used_bytes: int
    limit_bytes: int | None = None
    """Unset unless each of those containers has a limit."""
    excess_bytes: int | None = None
    """The sum of the amounts by which containers exceed their limits."""


class PodRow(Model):
    namespace: str
    name: str
    node: str
    gpus: list[str]
    """GPU indexes on the node, or PCI addresses where the index is unknown."""
    allocated: bool
    """False if the pod uses a GPU without an allocation."""
    utilization_percent: float | None = None
    """Utilization by the pod's processes, averaged over its GPUs."""
    memory_used_bytes: int | None = None
    idle_seconds: float | None = None
    """How long all of its GPUs have been idle."""
    unified_memory: UnifiedMemoryUsage | None = None


def build_gpu_rows(node: str, status: GPUNodeStatus, samples: Samples) -> Iterator[GPURow]:
    """Yield a row for each GPU in `status` or in `samples`, even if it has no metrics."""
    gpu_by_address = {_normalize_pci_address(gpu.pci_address): gpu for gpu in status.gpus}
    bus_ids = {
        _normalize_pci_address(bus_id): bus_id
        for bus_id in samples.get_label_values("pci_bus_id", Series.INFO)
    }
    for address in sorted({*gpu_by_address, *bus_ids}):
        gpu_samples = (
            samples.filter_by_labels(pci_bus_id=bus_ids[address])
            if address in bus_ids
            else Samples()
        )
        yield _build_gpu_row(
            node,
            gpu_by_address.get(address, GPU(pci_address=address, schedulable=False)),
            gpu_samples,
        )


def _build_gpu_row(node: str, gpu: GPU, samples: Samples) -> GPURow:
    info, allocated_pods = samples.get_labels(Series.INFO), samples.get_pods(Series.ALLOCATED)
    state_labels = samples.get_labels(Series.STATE)
    index = info.get("gpu", "")
    return GPURow(
        node=node,
        index=int(index) if index.isdecimal() else None,
        uuid=info.get("UUID", gpu.uuid),
        pci_address=gpu.pci_address,
        model=info.get("model", gpu.name),
        state=state_labels.get("state", gpu.state),
        reason=state_labels.get("reason") if state_labels else gpu.reason,
        utilization_percent=samples.get_value(Series.UTILIZATION),
        memory_used_bytes=scale_to_int(samples.get_value(Series.MEMORY_USED), _MIB),
        memory_total_bytes=scale_to_int(gpu.memory_mib, _MIB),
        memory_shared=gpu.memory_source == "System",
        temperature_celsius=samples.get_value(Series.TEMPERATURE),
        power_watts=samples.get_value(Series.POWER),
        idle_seconds=samples.get_value(Series.IDLE),
        pods=[
            GPUConsumer(
                namespace=namespace, name=name, allocated=(namespace, name) in allocated_pods
            )
            for namespace, name in samples.get_pods(Series.ALLOCATED, *_USAGE_SERIES)
        ],
        used_by_host=any(
            not sample.labels.get("pod") for sample in samples.select_series(*_USAGE_SERIES)
        ),
    )


def build_pod_rows(node: str, samples: Samples) -> Iterator[PodRow]:
    for namespace, name in samples.get_pods(Series.ALLOCATED, Series.UNIFIED_USED, *_USAGE_SERIES):
        pod_samples = samples.filter_by_labels(namespace=namespace, pod=name)
        bus_ids = pod_samples.get_label_values("pci_bus_id", Series.ALLOCATED, *_USAGE_SERIES)
        yield PodRow(
            namespace=namespace,
            name=name,
            node=node,
            gpus=[
                samples.filter_by_labels(pci_bus_id=bus_id)
                .get_labels(Series.INFO)
                .get("gpu", _normalize_pci_address(bus_id))
                for bus_id in bus_ids
            ],
            allocated=bus_ids == pod_samples.get_label_values("pci_bus_id", Series.ALLOCATED),
            utilization_percent=_compute_pod_utilization(pod_samples),
            memory_used_bytes=scale_to_int(pod_samples.sum_values(Series.POD_MEMORY)),
            idle_seconds=min(
                (sample.value for sample in pod_samples.select_series(Series.IDLE)), default=None
            ),
            unified_memory=_compute_unified_usage(pod_samples),
        )


def _compute_pod_utilization(samples: Samples) -> float | None:
    """Return the mean over the pod's GPUs. Idle GPUs count, and GPUs without samples do not."""
    total = samples.sum_values(Series.POD_UTILIZATION)
    sampled_gpus = samples.get_label_values("pci_bus_id", Series.POD_UTILIZATION, Series.IDLE)
    return round(100 * total / len(sampled_gpus), 2) if sampled_gpus and total is not None else None


def _compute_unified_usage(samples: Samples) -> UnifiedMemoryUsage | None:
    if (used := scale_to_int(samples.sum_values(Series.UNIFIED_USED))) is None:
        return None
    has_limits = len(samples.select_series(Series.UNIFIED_LIMIT)) == len(
        samples.select_series(Series.UNIFIED_USED)
    )
    return UnifiedMemoryUsage(
        used_bytes=used,
        limit_bytes=scale_to_int(samples.sum_values(Series.UNIFIED_LIMIT)) if has_limits else None,
        excess_bytes=scale_to_int(samples.sum_values(Series.UNIFIED_EXCESS)),
    )


def scale_to_int(value: float | None, factor: int = 1) -> int | None:
    return None if value is None else round(value * factor)


def _normalize_pci_address(bus_id: str) -> str:
    """Convert NVML's format (upper case, eight-digit domain) to the kernel's."""
    domain, colon, rest = bus_id.lower().partition(":")
    return f"{domain.lstrip('0'):0>4}{colon}{rest}"
