"""The agent's own metrics. docs/metrics.md lists them."""

from enum import Enum, unique

_GPU = ("UUID", "pci_bus_id")
_POD = ("namespace", "pod", "container")


@unique
class AgentMetric(Enum):
    """The agent's metrics, each named stoker_ plus its member name. All have a hostname label."""

    def __init__(self, help_text: str, *labels: str) -> None:
        self.help_text = help_text
        self.labels = labels

    @property
    def metric_name(self) -> str:
        return f"stoker_{self.name}"

    @property
    def metric_type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"

    node_phase = "1 for the phase that the node is in.", "phase"
    node_condition = "1 for each of the GPUNode's conditions.", "type", "status", "reason"
    node_fallback_mode = "1 for the node's fallback.mode.", "mode"
    node_degraded = (
        "1 for each reason why the node is degraded. An expected reason needs no action.",
        *("reason", "expected"),
    )
    gpu_info = "1 for each GPU, even a lost one.", *_GPU, "gpu", "device", "model", "driver_version"
    gpu_healthy = (
        "0 if the GPU has a fault or an admin has withdrawn it, else 1. Absent while unknown.",
        *_GPU,
    )
    gpu_schedulable = "1 if the GPU is allocatable, even while it is in use.", *_GPU
    gpu_state = (
        "1 for the GPU's state, with the reason if it is not allocatable.",
        *_GPU,
        "state",
        "reason",
    )
    gpu_xid_errors_total = "The number of Xid errors since the agent started.", *_GPU, "xid"
    gpu_memory_source = (
        "1 for the source of DCGM_FI_DEV_FB_*: nvml, or system for a GPU that shares the "
        "system's memory.",
        *_GPU,
        "source",
    )
    gpu_allocated = "1 for each container to which the GPU is allocated.", *_GPU, *_POD
    gpu_idle_seconds = (
        "Seconds for which an allocated GPU's utilization, or a sharing pod's, has been 0.",
        *_GPU,
        *_POD,
    )
    pod_gpu_memory_bytes = (
        "The GPU memory that a container's processes use. Host processes have no pod label.",
        *_GPU,
        *_POD,
    )
    pod_gpu_utilization_ratio = "The fraction of SM time that a container uses.", *_GPU, *_POD
    pod_gpu_processes = "The number of a container's processes on the GPU.", *_GPU, *_POD
    field_unavailable = (
        "1 for each requested field that is not exported: Unsupported by Stoker, or "
        "NotSupported by every GPU of the node.",
        *("field", "reason"),
    )
    collection_up = ("1 while readings are fresh. Absent while the agent must not open the GPUs.",)
    collection_duration_seconds = ("The duration of the last reading of all GPUs.",)
    collection_errors_total = (
        "The number of failed calls to an NVML function, the kubelet or the container runtime.",
        *("source", "outcome"),
    )
    unified_memory_available_bytes = ("The available memory of a node with unified memory.",)
    unified_memory_reserve_bytes = ("The memory that the guard reserves for the host.",)
    unified_memory_used_bytes = "A container's working set plus its CUDA memory.", *_POD
    unified_memory_limit_bytes = "The memory limit of a container that uses CUDA.", *_POD
    unified_memory_excess_bytes = "A container's usage above its memory limit.", *_POD
