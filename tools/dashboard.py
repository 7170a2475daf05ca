"""The Grafana dashboard."""

from collections.abc import Iterator
from typing import NamedTuple

from stoker.api.base import Object


class Panel(NamedTuple):
    title: str
    unit: str
    description: str
    queries: dict[str, str]
    """The PromQL expression for each legend."""
    kind: str = "timeseries"
    width: int = 8


_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_COLUMNS = 24
_NODE = '{hostname=~"$node"}'
_PODS = '{namespace=~"$namespace", pod=~"$pod", pod!=""}'
_ZERO_IF_SCRAPED = "0 * count(stoker_gpu_info)"
"""0 while agents are scraped, and no data while they are not."""


def _make_stat_panel(title: str, unit: str, description: str, query: str) -> Panel:
    return Panel(title, unit, description, {title: query}, "stat", 4)


def _query_per_gpu(field: str, suffix: str = "") -> dict[str, str]:
    """Return a query with one series for each GPU, regardless of its pods."""
    legend = f"{{{{hostname}}}} GPU {{{{gpu}}}} {suffix}".strip()
    return {legend: f"max by (hostname, gpu) (DCGM_FI_{field}{_NODE})"}


def _query_per_node(metric: str, suffix: str) -> dict[str, str]:
    return {f"{{{{hostname}}}} {suffix}": f"max by (hostname) ({metric}{_NODE})"}


def _query_per_pod(aggregation: str, metric: str, suffix: str = "") -> dict[str, str]:
    legend = f"{{{{namespace}}}}/{{{{pod}}}} {suffix}".strip()
    return {legend: f"{aggregation} by (namespace, pod) ({metric}{_PODS})"}


_FLEET = (
    _make_stat_panel(
        "Allocatable GPUs",
        "none",
        "GPUs that are advertised, whether or not a pod uses them.",
        "max(stoker_allocatable_gpus)",
    ),
    _make_stat_panel(
        "Allocated GPUs",
        "none",
        "GPUs that are allocated to a pod.",
        f"count(count by (hostname, UUID) (stoker_gpu_allocated)) or {_ZERO_IF_SCRAPED}",
    ),
    _make_stat_panel(
        "Idle allocated GPUs",
        "none",
        "GPUs that are allocated to a pod and have been unused for over 10 minutes.",
        f"count(min by (hostname, UUID) (stoker_gpu_idle_seconds) > 600) or {_ZERO_IF_SCRAPED}",
    ),
    _make_stat_panel(
        "Unhealthy GPUs",
        "none",
        "GPUs that are out of service because of a fault or an admin's request.",
        "sum(1 - stoker_gpu_healthy)",
    ),
    _make_stat_panel(
        "Mean utilisation",
        "percent",
        "Covers all GPUs that report this value.",
        "avg(max by (hostname, gpu) (DCGM_FI_DEV_GPU_UTIL))",
    ),
    _make_stat_panel(
        "Total power",
        "watt",
        "Covers all GPUs that report this value.",
        "sum(max by (hostname, gpu) (DCGM_FI_DEV_POWER_USAGE))",
    ),
    Panel(
        "Nodes by phase",
        "none",
        "Degraded nodes run GPU pods, and a GB10 is always Degraded. Unknown means that "
        "the agent is not reporting.",
        {"{{phase}}": "max by (phase) (stoker_nodes) > 0"},
    ),
    Panel(
        "Driver rollout",
        "percentunit",
        "The fraction of each pool that runs its target driver. Empty where Stoker "
        "installs no driver.",
        {"{{pool}}": "max by (pool) (stoker_rollout_updated_nodes / (stoker_rollout_nodes > 0))"},
    ),
    Panel(
        "Unallocatable GPUs",
        "none",
        "Run `stoker explain NODE` for the cause and the remedy.",
        {"": 'max by (hostname, pci_bus_id, state, reason) (stoker_gpu_state{reason!=""})'},
        "table",
    ),
)

_NODES = (
    Panel(
        "Utilisation",
        "percent",
        "The percentage of time in which a kernel ran.",
        _query_per_gpu("DEV_GPU_UTIL"),
    ),
    Panel(
        "Memory",
        "mbytes",
        "On GB10, used is the memory of CUDA processes, and free is the system's available memory.",
        _query_per_gpu("DEV_FB_USED", "used") | _query_per_gpu("DEV_FB_FREE", "free"),
    ),
    Panel(
        "Tensor activity",
        "percentunit",
        "Only GPUs with GPM report it: Hopper and later.",
        _query_per_gpu("PROF_PIPE_TENSOR_ACTIVE"),
    ),
    Panel("Temperature", "celsius", "The GPU's core temperature.", _query_per_gpu("DEV_GPU_TEMP")),
    Panel("Power", "watt", "The power draw of each GPU.", _query_per_gpu("DEV_POWER_USAGE")),
    Panel(
        "SM clock",
        "rotmhz",
        "A drop under load indicates throttling.",
        _query_per_gpu("DEV_SM_CLOCK"),
    ),
    Panel(
        "Xid errors",
        "none",
        "Xids since the agent started, including those that applications caused.",
        {
            "{{hostname}} {{pci_bus_id}} Xid {{xid}}": "max by (hostname, pci_bus_id, xid) "
            f"(stoker_gpu_xid_errors_total{_NODE})"
        },
        width=12,
    ),
    Panel(
        "Unified memory left",
        "bytes",
        "Only where the GPU shares the system's memory. The guard warns at twice the reserve.",
        _query_per_node("stoker_unified_memory_available_bytes", "available")
        | _query_per_node("stoker_unified_memory_reserve_bytes", "reserve"),
        width=12,
    ),
)

_WORKLOADS = (
    Panel(
        "Pod GPU utilisation",
        "percentunit",
        "Summed over its GPUs, so two busy ones make 200%.",
        _query_per_pod("sum", "stoker_pod_gpu_utilization_ratio"),
        width=12,
    ),
    Panel(
        "Pod GPU memory",
        "bytes",
        "The memory of the pod's processes, summed over its GPUs.",
        _query_per_pod("sum", "stoker_pod_gpu_memory_bytes"),
        width=12,
    ),
    Panel(
        "Pod idle time",
        "s",
        "How long its idlest GPU has been unused.",
        _query_per_pod("max", "stoker_gpu_idle_seconds"),
        width=12,
    ),
    Panel(
        "Pod unified memory",
        "bytes",
        "Working set and CUDA together, where the GPU shares the system's memory.",
        _query_per_pod("sum", "stoker_unified_memory_used_bytes", "used")
        | _query_per_pod("sum", "stoker_unified_memory_limit_bytes", "limit"),
        width=12,
    ),
)


def build_dashboard() -> Object:
    """Return the dashboard without `__inputs`, which a provisioning sidecar would not fill in."""
    in_namespace = 'stoker_gpu_allocated{namespace=~"$namespace"}'
    variables = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        # No "All" option: one series for each GPU of a large fleet would overload the browser.
        _build_variable("node", "label_values(stoker_node_phase, hostname)", include_all=False),
        _build_variable("namespace", "label_values(stoker_gpu_allocated, namespace)"),
        _build_variable("pod", f"label_values({in_namespace}, pod)"),
    ]
    return {
        "uid": "stoker",
        "title": "Stoker GPUs",
        "tags": ["gpu", "stoker"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": variables},
        "panels": [
            panel | {"id": panel_id} for panel_id, panel in enumerate(_iter_positioned_panels(), 1)
        ],
    }


def _build_variable(name: str, query: str, *, include_all: bool = True) -> Object:
    return {
        "name": name,
        "label": name.capitalize(),
        "type": "query",
        "datasource": _SOURCE,
        "query": query,
        "refresh": 2,  # Whenever the time range changes.
        "sort": 1,
        "multi": True,
        "includeAll": include_all,
        "allValue": ".*",
    }


def _iter_positioned_panels() -> Iterator[Object]:
    x = y = 0
    for title, panels in {"Fleet": _FLEET, "Node": _NODES, "Pod": _WORKLOADS}.items():
        yield {"type": "row", "title": title, "gridPos": {"x": 0, "y": y, "w": _COLUMNS, "h": 1}}
        y += 1
        for panel in panels:
            height = 4 if panel.kind == "stat" else 8
            yield _build_panel(panel) | {"gridPos": {"x": x, "y": y, "w": panel.width, "h": height}}
            x = (x + panel.width) % _COLUMNS
            y += 0 if x else height


def _build_panel(panel: Panel) -> Object:
    # Over a range, a stat would go on showing the last value of a series that has ended.
    target_options: Object = {} if panel.kind == "timeseries" else {"instant": True, "range": False}
    extras: Object = {}
    if panel.kind == "table":
        target_options["format"] = "table"
        hidden = {"excludeByName": {"Time": True, "Value": True}}
        extras["transformations"] = [{"id": "organize", "options": hidden}]
    return {
        "type": panel.kind,
        "title": panel.title,
        "description": panel.description,
        "datasource": _SOURCE,
        "fieldConfig": {
            # A stat's default is to turn red at 80.
            "defaults": {"unit": panel.unit, "min": 0, "color": {"mode": "palette-classic"}},
            "overrides": [],
        },
        "targets": [
            {
                "refId": chr(ord("A") + index),
                "expr": query,
                "legendFormat": legend,
                **target_options,
            }
            for index, (legend, query) in enumerate(panel.queries.items())
        ],
        **extras,
    }
