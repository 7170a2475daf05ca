"""Chooses how a node's agent pod is replaced, so that its successor preempts no pod.

The agent is system-node-critical, and Kubernetes has no critical priority class that cannot
preempt. So the DaemonSet's pod anti-affinity keeps a successor unscheduled while its predecessor
exists, which preemption cannot change. The controller then either exempts both pods from that
anti-affinity, or deletes the predecessor.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from stoker.api.base import Object
from stoker.core.pod_requests import compute_requests, parse_milli_units
from stoker.core.views import AgentPodView, Replacement

_POD_COUNT_REQUEST = parse_milli_units({"pods": "1"})


def choose_replacement(
    successor: AgentPodView,
    predecessors: Sequence[AgentPodView],
    allocatable: Mapping[str, str],
    node_pods: Iterable[Object],
) -> Replacement:
    """`allocatable` is from the Node's status, and `node_pods` are the node's unfinished pods."""
    predecessor_uids = {pod.uid for pod in predecessors}
    free, released = parse_milli_units(allocatable), Counter[str]()
    for pod in node_pods:
        if (uid := pod["metadata"]["uid"]) != successor.uid:
            requests = compute_requests(pod["spec"]) + _POD_COUNT_REQUEST
            free.subtract(requests)
            if uid in predecessor_uids:
                released += requests
    required = (Counter(dict(successor.pending_requests)) + _POD_COUNT_REQUEST).items()
    if any(amount > free[resource] + released[resource] for resource, amount in required):
        return Replacement.BLOCKED
    fits_beside = all(amount <= free[resource] for resource, amount in required)
    can_overlap = fits_beside and all(pod.takes_lock for pod in predecessors)
    return Replacement.OVERLAP if can_overlap else Replacement.RECREATE


def list_unavailable_nodes(pods: Collection[AgentPodView]) -> set[str]:
    """Return the nodes on which each of the agent `pods` is terminating or not ready."""
    available = {pod.node for pod in pods if pod.is_ready and not pod.is_terminating}
    return {pod.node for pod in pods} - available


def find_agent_error(pods: Sequence[AgentPodView]) -> str | None:
    """Return why one of a node's agent `pods` does not run, unless it awaits its predecessor."""
    has_predecessor = any(pod.is_scheduled for pod in pods)
    for pod in pods:
        is_replacing = not pod.is_scheduled and (has_predecessor or pod.replacement is not None)
        if pod.error and (not is_replacing or pod.replacement == Replacement.BLOCKED):
            return pod.error
    return None
