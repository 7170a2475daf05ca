"""Lets a node's new agent pod be scheduled, beside its predecessor or instead of it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from stoker.api import names
from stoker.controller.cluster_cache import ClusterCache
from stoker.core.gpu_pods import UNFINISHED_POD_QUERY
from stoker.core.views import AgentPodView, NodeView, Replacement
from stoker.fleet.agent_replacement import choose_replacement, list_unavailable_nodes
from stoker.fleet.disruption.budget import resolve_limit
from stoker.kube.client import Client
from stoker.kube.informer import select_by_name
from stoker.kube.resources import NODES, PODS

_BINDING_SECONDS = 1
"""How long the scheduler may still bind pods to a node after its taint is written."""
_RECHECK_SECONDS = 5
_TAINT_TIMEOUT_SECONDS = 60
_RETRY_AFTER_TIMEOUT_SECONDS = 600


@dataclass
class _Attempt:
    """After a restart the controller repeats the attempt, which is idempotent."""

    successor_uid: str
    due_at: float = 0
    taint_deadline: float | None = None
    """None while the attempt needs no taint."""
    may_delete: bool = False
    """Whether the node counts towards maxUnavailable, so that its old agent may be deleted."""


class AgentReplacer:
    """The node is tainted until the successor is scheduled, so that no pod takes its resources."""

    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self._attempts: dict[str, _Attempt] = {}

    def needs_taint(self, node_name: str) -> bool:
        attempt = self._attempts.get(node_name)
        return attempt is not None and attempt.taint_deadline is not None

    async def reconcile(self, node_name: str) -> float | None:
        """Return the seconds until the next step, or None if no agent pod is being replaced."""
        node, pods = self._cache.nodes.get(node_name), self._cache.list_agent_pods(node_name)
        predecessors = [pod for pod in pods if pod.is_scheduled]
        successor = next((pod for pod in pods if not pod.is_scheduled), None)
        if not (node and node.is_ready and successor and (predecessors or successor.replacement)):
            self._attempts.pop(node_name, None)
            if len(pods) == 1:
                await self._set_label(predecessors, None)
            return None
        attempt = self._attempts.get(node_name)
        if attempt is None or attempt.successor_uid != successor.uid:
            attempt = self._attempts[node_name] = _Attempt(successor.uid)
        if self.needs_taint(node_name) and names.DEVICES_CHANGING_TAINT not in node.taint_keys:
            attempt.due_at = time.monotonic() + _BINDING_SECONDS
        if (remaining_seconds := attempt.due_at - time.monotonic()) > 0:
            return remaining_seconds
        delay_seconds = await self._advance_attempt(attempt, node, successor, predecessors)
        attempt.due_at = time.monotonic() + delay_seconds
        return delay_seconds

    async def _advance_attempt(
        self,
        attempt: _Attempt,
        node: NodeView,
        successor: AgentPodView,
        predecessors: Sequence[AgentPodView],
    ) -> float:
        """Return the seconds until the next step."""
        replacement = await self._fetch_replacement(node.name, successor, predecessors)
        deadline = attempt.taint_deadline
        has_timed_out = deadline is not None and time.monotonic() > deadline
        if has_timed_out or replacement is Replacement.BLOCKED:
            await self._set_label([successor], Replacement.BLOCKED)
            attempt.taint_deadline, attempt.may_delete = None, False
            return _RETRY_AFTER_TIMEOUT_SECONDS if has_timed_out else _RECHECK_SECONDS
        is_serving = any(not pod.is_terminating for pod in predecessors)
        if replacement is Replacement.RECREATE and is_serving and not attempt.may_delete:
            attempt.may_delete = self._has_budget(node.name)
            if not attempt.may_delete:
                await self._set_label([successor], Replacement.PENDING)
                attempt.taint_deadline = None
                return _RECHECK_SECONDS
        if deadline is None:
            await self._set_label([successor], Replacement.PENDING)
            await self._set_label(predecessors, None)
            attempt.taint_deadline = time.monotonic() + _TAINT_TIMEOUT_SECONDS
            return _BINDING_SECONDS
        # The scheduler retries the successor when a predecessor changes, so that comes last.
        await self._set_label([successor], replacement)
        if replacement is Replacement.OVERLAP:
            await self._set_label(predecessors, replacement)
        else:
            for pod in (pod for pod in predecessors if not pod.is_terminating):
                await self._client.delete(self._cache.agent_pods.resource, pod.name, pod.uid)
        return _RECHECK_SECONDS

    def _has_budget(self, node_name: str) -> bool:
        """The DaemonSet's maxSurge stops counting a node once its old pod is deleted."""
        cache = self._cache
        if not (daemon_set := cache.daemon_sets.get(names.AGENT)):
            return False
        max_surge = daemon_set["spec"]["updateStrategy"].get("rollingUpdate", {}).get("maxSurge")
        limit = resolve_limit(max_surge or 1, len({pod.node for pod in cache.agent_pods.values()}))
        unavailable = list_unavailable_nodes(cache.agent_pods.values())
        unavailable |= {name for name, attempt in self._attempts.items() if attempt.may_delete}
        nodes = filter(None, map(cache.nodes.get, unavailable - {node_name}))
        return sum(node.is_ready for node in nodes) < limit

    async def _fetch_replacement(
        self, node_name: str, successor: AgentPodView, predecessors: Sequence[AgentPodView]
    ) -> Replacement:
        allocatable: dict[str, str] = {}
        async for node in self._client.iter_objects(NODES, select_by_name(node_name)):
            allocatable = node["status"].get("allocatable", {})
        query = {
            "fieldSelector": f"{UNFINISHED_POD_QUERY['fieldSelector']},spec.nodeName={node_name}"
        }
        node_pods = [pod async for pod in self._client.iter_objects(PODS, query)]
        return choose_replacement(successor, predecessors, allocatable, node_pods)

    async def _set_label(self, pods: Sequence[AgentPodView], value: Replacement | None) -> None:
        informer, patch = (
            self._cache.agent_pods,
            {"metadata": {"labels": {names.REPLACEMENT_LABEL: value}}},
        )
        for pod in pods:
            if pod.replacement != value and informer.get(pod.name):
                version = informer.get_version(pod.name)
                informer.record_write(
                    await self._client.merge_patch(informer.resource, pod.name, patch, version)
                )
