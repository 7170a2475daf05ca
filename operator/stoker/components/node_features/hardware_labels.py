"""The labels that describe a node's GPUs, whatever the node's settings are."""

from collections import Counter
from collections.abc import Mapping

from stoker.api import names
from stoker.api.gpunode import GPUNodeStatus
from stoker.api.selectors import HARDWARE_LABELS
from stoker.components.node_features.labels import format_label_value

_COUNT_LABEL = HARDWARE_LABELS["nvidia.com/gpu.count"]
_MEMORY_LABEL = HARDWARE_LABELS["nvidia.com/gpu.memory"]


def compute_hardware_labels(labels: Mapping[str, str], status: GPUNodeStatus) -> dict[str, str]:
    """Return the hardware labels for a Node that has `labels` and whose agent reports `status`.

    A GPU that is bound to vfio-pci, or has no working driver, reports no model. The stored labels
    then stay for as long as the remaining GPUs are consistent with them.
    """
    stored = {key: labels[key] for key in HARDWARE_LABELS.values() if key in labels}
    identified = [gpu for gpu in status.gpus if gpu.name]
    model_counts = Counter(format_label_value(gpu.name or "") for gpu in identified)
    addresses = {gpu.pci_address for gpu in status.gpus}
    addresses |= {gpu.pci_address for gpu in status.passthrough or ()}
    if not model_counts:
        return {} if status.accelerators and not addresses else stored
    unidentified_count = len(addresses) - len(identified)
    stored_model, stored_count = stored.get(names.MODEL_LABEL, ""), stored.get(_COUNT_LABEL, "")
    possible_count = model_counts[stored_model] + unidentified_count
    if unidentified_count and stored_count.isdecimal() and possible_count >= int(stored_count):
        return stored

    ((model, count),) = model_counts.most_common(1)
    reported = status.labels or {}
    result = dict(stored) if model == stored_model else {}
    # Different driver versions report different sizes, and a pool can set the version.
    is_memory_fixed = _MEMORY_LABEL in result and names.DRIVER_LABEL in labels
    result |= {
        target: reported[source]
        for source, target in HARDWARE_LABELS.items()
        if source in reported and target != _MEMORY_LABEL
    }
    sizes = [gpu.memory_mib for gpu in identified if format_label_value(gpu.name or "") == model]
    if not is_memory_fixed and (memory_mib := min(filter(None, sizes), default=None)):
        result[_MEMORY_LABEL] = str(memory_mib)
    return result | {names.MODEL_LABEL: model, _COUNT_LABEL: str(count)}
