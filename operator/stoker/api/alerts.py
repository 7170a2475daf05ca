"""The alerts. Users route and silence by their names, and docs/alerts.md has a section for each.

No expression uses `job` or `instance`, which a user may relabel. Each keeps only the labels that
identify its subject, so that it is not reset when a GPU's pod or a node's agent changes.
"""

from typing import Literal, NamedTuple


class Alert(NamedTuple):
    name: str
    severity: Literal["critical", "warning", "info"]
    for_duration: str
    expression: str
    summary: str
    remedy: str


_NODE = "{{ $labels.hostname }}"
_GPU = "GPU {{ $labels.pci_bus_id }} of " + _NODE
_POD = "{{ $labels.namespace }}/{{ $labels.pod }}"
_REASON = "{{ $labels.reason }}"
_EXPLAIN_REMEDY = f"`stoker explain {_NODE}` names the cause and the fix."
_GPU_LABELS = "hostname, UUID, pci_bus_id"
INTENTIONAL_GPU_REASONS = (
    "WithdrawnByAdmin",
    "MIGUnsupported",
    "NoMIGInstances",
    "ComputeProhibited",
    "OtherDriver",
)
"""The reasons of a GPU that is not allocatable because an admin has configured it so."""
_INTENTIONAL_REASONS = "|".join(INTENTIONAL_GPU_REASONS)


def _build_phase_query(phases: str) -> str:
    """Use a 3-minute window, so that a retry, a missed scrape or a restart does not reset `for`."""
    return f'max by (hostname) (max_over_time(stoker_node_phase{{phase=~"{phases}"}}[3m]))'


def _build_unhealthy_gpu_query(state: str) -> str:
    """Also require stoker_gpu_healthy == 0: during a driver change, only the state is known."""
    return (
        f"max by ({_GPU_LABELS}, reason)"
        f' (stoker_gpu_state{{state="{state}", reason!~"{_INTENTIONAL_REASONS}"}})'
        f" and on ({_GPU_LABELS}) stoker_gpu_healthy == 0"
    )


def _build_low_memory_query(reserve_multiple: int) -> str:
    return (
        "min by (hostname) (stoker_unified_memory_available_bytes)"
        f" < {reserve_multiple} * max by (hostname) (stoker_unified_memory_reserve_bytes)"
    )


ALERTS = (
    Alert(
        "StokerNodeUnusable",
        "critical",
        "10m",
        f"{_build_phase_query('Failed')} unless"
        f' count by (hostname) (stoker_gpu_state{{reason=~"{_INTENTIONAL_REASONS}"}})'
        " == count by (hostname) (stoker_gpu_state)",
        f"No GPU of {_NODE} can be used.",
        _EXPLAIN_REMEDY,
    ),
    Alert(
        "StokerRebootRequired",
        "critical",
        "10m",
        _build_phase_query("RebootRequired"),
        f"{_NODE} has no allocatable GPU until it is rebooted.",
        "Drain and reboot the node. Stoker resumes after the reboot.",
    ),
    Alert(
        "StokerAgentGone",
        "critical",
        "10m",
        'max by (hostname) (stoker_agent_gone{reason="AgentUnavailable"})',
        f"The agent of {_NODE} is not running, so no new GPU pod starts there.",
        "Describe the stoker-agent pod on that node, and read its log.",
    ),
    Alert(
        "StokerUnifiedMemoryCritical",
        "critical",
        "1m",
        _build_low_memory_query(1),
        f"{_NODE} has {{{{ $value | humanize1024 }}}}B of memory left, and may freeze.",
        "Stop the pod that uses the most memory, which `stoker top` shows.",
    ),
    Alert(
        "StokerUnifiedMemoryLow",
        "warning",
        "5m",
        _build_low_memory_query(2),
        f"{_NODE} has less available memory than twice the guard's reserve.",
        "Reduce the memory usage of its GPU pods. `stoker top` shows each pod's usage.",
    ),
    Alert(
        "StokerPodOverMemoryLimit",
        "warning",
        "5m",
        "sum by (hostname, namespace, pod) (stoker_unified_memory_excess_bytes) > 0",
        f"Including CUDA memory, {_POD} is {{{{ $value | humanize1024 }}}}B over its memory limit.",
        "Raise the pod's memory limit, or reduce its usage.",
    ),
    Alert(
        "StokerPodsEvictedForMemory",
        "warning",
        "1m",
        'sum(increase(stoker_evictions_total{cause="memory", result="evicted"}[10m])) > 0',
        "The memory guard has evicted a pod, and will evict a replacement that uses as much.",
        "`kubectl get events -A --field-selector reason=EvictedForMemory` names it.",
    ),
    Alert(
        "StokerGPUWithdrawn",
        "warning",
        "15m",
        _build_unhealthy_gpu_query("Withdrawn"),
        f"{_GPU} is unhealthy ({_REASON}), and has not recovered.",
        _EXPLAIN_REMEDY,
    ),
    Alert(
        "StokerGPUKeptOut",
        "warning",
        "5m",
        _build_unhealthy_gpu_query("KeptOut"),
        f"{_GPU} is quarantined after repeated faults.",
        "Inspect the hardware. To make it allocatable, run `stoker restore` with its UUID.",
    ),
    Alert(
        "StokerGPUHot",
        "warning",
        "10m",
        f"max by ({_GPU_LABELS}) (DCGM_FI_DEV_GPU_TEMP) >= 90",
        f"{_GPU} is at {{{{ $value }}}} degrees Celsius.",
        "Check the node's fans and airflow, or lower the GPU's power limit.",
    ),
    Alert(
        "StokerNodeStuck",
        "warning",
        "30m",
        _build_phase_query("Discovering|ConfiguringRuntime|Validating|Advertising"),
        f"{_NODE} has not finished advertising its GPUs after 30 minutes.",
        _EXPLAIN_REMEDY,
    ),
    Alert(
        "StokerRolloutStopped",
        "warning",
        "5m",
        'max by (pool) (stoker_rollout_stage{stage="Stopped"})',
        "The driver rollout in pool {{ $labels.pool }} stopped after a failure.",
        "`stoker status` says why. Change spec.driver or, to try again, give the policy's "
        "annotation stoker.dev/retry a new value.",
    ),
    Alert(
        "StokerPolicyStalled",
        "warning",
        "30m",
        'max by (reason) (stoker_policy_condition{type="Stalled", status="True",'
        f' reason!~"RolloutStopped|NoGPUNodes|{_INTENTIONAL_REASONS}"}})',
        f"The ClusterPolicy is stalled: {_REASON}.",
        "`stoker status` names the cause and the fix.",
    ),
    Alert(
        "StokerControllerDown",
        "warning",
        "10m",
        "absent(stoker_nodes)",
        "Stoker's controller is down or is not scraped, so agent failures are not detected.",
        "Describe the stoker-controller pod, read its log, and look at Prometheus's targets.",
    ),
    Alert(
        "StokerControllerFailing",
        "warning",
        "15m",
        "sum by (queue) (rate(stoker_reconcile_errors_total[5m]))"
        " / sum by (queue) (rate(stoker_reconcile_duration_seconds_count[5m])) > 0.5",
        "Most reconciles in the controller's {{ $labels.queue }} queue fail.",
        "Look for `reconcile failed` in the log of stoker-controller.",
    ),
    Alert(
        "StokerCollectionFailing",
        "warning",
        "10m",
        "min by (hostname) (stoker_collection_up) == 0",
        f"The GPUs of {_NODE} cannot be read, so their metrics are missing.",
        "Look at stoker_collection_errors_total, and run nvidia-smi on the node.",
    ),
    Alert(
        "StokerAgentsNotScraped",
        "warning",
        "15m",
        "max(stoker_monitored_nodes)"
        " - (count(count by (hostname) (stoker_node_phase)) or vector(0)) > 0",
        "Prometheus does not scrape {{ $value }} running agents, so their alerts cannot fire.",
        "Look at Prometheus's targets, and let it reach port 9400 of the stoker-agent pods.",
    ),
    Alert(
        "StokerNodeDegraded",
        "info",
        "1h",
        'max by (hostname, reason) (stoker_node_degraded{expected!="true"})'
        " unless on (hostname, reason) stoker_gpu_state",
        f"{_NODE} runs GPU pods, but is degraded: {_REASON}.",
        _EXPLAIN_REMEDY,
    ),
    Alert(
        "StokerGPUIdle",
        "info",
        "5m",
        "count by (hostname, namespace, pod) (stoker_gpu_idle_seconds > 3600)",
        f"{_POD} has left {{{{ $value }}}} of its GPUs idle for over an hour.",
        "Ask the pod's owner whether it is hung or no longer needed.",
    ),
)
