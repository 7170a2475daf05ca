"""Selects the nodes and pods to include when a cluster exceeds the bundle's limits."""

from collections.abc import Collection, Iterable, Mapping

from stoker.api.base import ConditionType, Object
from stoker.api.gpunode import GPUNodeStatus
from stoker.cli.status.render import get_status_messages
from stoker.core.reasons import needs_attention
from stoker.core.views import get_node_name


def sort_unhealthy_first(statuses: Mapping[str, GPUNodeStatus]) -> list[str]:
    def get_sort_key(name: str) -> tuple[bool, bool, bool, bool, str]:
        status = statuses[name]
        return (
            status.is_condition_true(ConditionType.READY),
            all(gpu.schedulable for gpu in status.devices),
            not any(needs_attention(reason) for reason, _ in get_status_messages(status)),
            not status.is_condition_true(ConditionType.DEGRADED),
            name,
        )

    return sorted(statuses, key=get_sort_key)


def is_pod_selected(pod: Object, nodes: Collection[str]) -> bool:
    """Return False only for a DaemonSet pod that runs outside `nodes`."""
    owners: Iterable[Object] = pod["metadata"].get("ownerReferences", ())
    is_daemon = any(owner["kind"] == "DaemonSet" for owner in owners)
    return not is_daemon or get_node_name(pod["spec"]) in nodes
