"""The labels that several metrics have in common."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from stoker.components.monitoring.snapshot import GPUAllocations
from stoker.core.devices import GPUDevice
from stoker.core.hardware import Container

Labels = dict[str, str]

# Label names that Stoker, dcgm-exporter, Prometheus or prometheus-operator use.
_RESERVED_NAMES = frozenset(
    {"gpu", "UUID", "pci_bus_id", "device", "modelName", "hostname", "Hostname", "err_code"}
    | {"err_msg", "namespace", "pod", "container", "job", "instance", "service", "endpoint"}
    | {"node", "le", "quantile", "alertname", "severity"}
)


def build_labels(**labels: object) -> Labels:
    """Return `labels` as strings, without those that are None or empty."""
    return {name: str(value) for name, value in labels.items() if value not in (None, "")}


def format_bus_id(device: GPUDevice) -> str:
    """Return the PCI address in NVML's format."""
    return device.address.upper().rjust(len("00000000:00:00.0"), "0")


def format_device_name(device: GPUDevice) -> str | None:
    return None if device.info.minor is None else f"nvidia{device.info.minor}"


def build_container_labels(
    container: Container | None, allocations: GPUAllocations, pod_label_keys: Sequence[str]
) -> Labels:
    """Return the labels of `container`, with `pod_label_keys` if its pod is allocated a GPU."""
    if container is None:
        return {}
    labels, names = (
        allocations.pod_labels.get(container[:2], {}),
        sanitize_pod_label_keys(tuple(pod_label_keys)),
    )
    return {
        "namespace": container.namespace,
        "pod": container.pod,
        "container": container.name,
        **{name: labels[key] for key, name in names.items() if labels.get(key)},
    }


def build_allocation_labels(
    device: GPUDevice, allocations: GPUAllocations, pod_label_keys: Sequence[str]
) -> list[Labels]:
    """Return one label set for each container to which `device` is allocated."""
    containers = allocations.containers.get(device.info.uuid or "", ())
    return [
        build_container_labels(container, allocations, pod_label_keys) for container in containers
    ]


@lru_cache(maxsize=1)
def sanitize_pod_label_keys(keys: Iterable[str]) -> dict[str, str]:
    """Return each key's label name as in dcgm-exporter, prefixed if it is invalid or reserved."""
    names: dict[str, str] = {}
    for key in dict.fromkeys(keys):
        name = re.sub("[^A-Za-z0-9_]", "_", key)
        while (
            name in _RESERVED_NAMES
            or name in names.values()
            or re.match("[0-9]|DCGM_|exported_", name)
        ):
            name = f"pod_label_{name}"
        names[key] = name
    return names
