"""An incrementally updated index of the node data that fleet-wide decisions need.

Nodes are grouped by the values that a decision depends on, and the decision reads only the first
nodes of each group. A fleet has few groups, so the cost of one node's change is independent of its
size.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from stoker.api import names
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic
from stoker.fleet import desired_node, node_summary, policy_status
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.disruption import permits
from stoker.fleet.node_summary import NodeSummary

_SUMMARIES_PER_GROUP = node_summary.MAX_LISTED_NODES + 1
_DAEMON_SET_LABELS = (names.TOOLKIT_LABEL, names.MPS_LABEL, names.IMEX_LABEL, *names.DRIVER_LABELS)


class SortedGroups[K: Hashable]:
    """Sorted groups of names. Each name is in at most one group."""

    def __init__(self) -> None:
        self.names: dict[K, list[str]] = {}
        self._group_by_name: dict[str, tuple[K, list[str]]] = {}
        self._entries: dict[K, tuple[K, list[str]]] = {}

    def assign(self, name: str, key: K | None) -> bool:
        """Move `name` to the group `key`, or remove it if `key` is None.

        Return whether it moved.
        """
        old, group = self._group_by_name.get(name, (None, []))
        if key == old:
            return False
        if old is not None:
            del self._group_by_name[name], group[bisect_left(group, name)]
            if not group:
                del self.names[old], self._entries[old]
        if key is not None:
            group = self.names.setdefault(key, [])
            self._group_by_name[name] = self._entries.setdefault(key, (key, group))
            insort(group, name)
        return True


@dataclass(frozen=True)
class IndexInputs:
    """When these change, every node must be indexed again."""

    policy: EffectivePolicy
    agent_digest: str
    was_ready: bool


class NodeIndex:
    def __init__(self, get_node: Callable[[str], ManagedNode | None]) -> None:
        self._get_node = get_node
        self._summary_groups = SortedGroups[Hashable]()
        self._requirement_groups = SortedGroups[Hashable]()
        self._overlap_groups = SortedGroups[tuple[str, ...]]()
        self._clique_groups = SortedGroups[Hashable]()
        self._nodes_without_agent: set[str] = set()
        self.permit_nodes: set[str] = set()

    @property
    def has_missing_agents(self) -> bool:
        return bool(self._nodes_without_agent)

    def update_node(self, name: str, inputs: IndexInputs, now: datetime) -> bool:
        """Index the node `name` again.

        Return whether anything changed that affects ComputeDomains.
        """
        managed_node = self._get_node(name)
        node_summary = managed_node and _summarize_node(managed_node, inputs, now)
        pools = inputs.policy.match_pools(managed_node.node.labels) if managed_node else []
        self._summary_groups.assign(name, node_summary.group_key if node_summary else None)
        self._requirement_groups.assign(
            name, _get_requirement_key(managed_node) if managed_node else None
        )
        self._overlap_groups.assign(name, tuple(pools) if len(pools) > 1 else None)
        _set_membership(
            self._nodes_without_agent, name, node_summary and managed_node and not managed_node.pods
        )
        _set_membership(
            self.permit_nodes,
            name,
            managed_node and permits.is_involved(inputs.policy, managed_node),
        )
        return self._clique_groups.assign(
            name, _get_clique_key(managed_node) if managed_node else None
        )

    def list_representatives(self) -> list[ManagedNode]:
        """Return one node for each distinct set of required DaemonSets and classes."""
        return list(
            filter(
                None,
                (self._get_node(group[0]) for group in self._requirement_groups.names.values()),
            )
        )

    def list_summaries(self, inputs: IndexInputs, now: datetime) -> list[NodeSummary]:
        """Return as many summaries per group as a message lists.

        The last is weighted for the rest.
        """
        return [
            node_summary
            for group in self._summary_groups.names.values()
            for node_summary in self._summarize_group(group, inputs, now)
        ]

    def list_overlaps(self) -> list[Diagnostic]:
        return policy_status.describe_pool_overlaps(self._overlap_groups.names)

    def _summarize_group(
        self, group: list[str], inputs: IndexInputs, now: datetime
    ) -> Iterator[NodeSummary]:
        for position, name in enumerate(group[:_SUMMARIES_PER_GROUP], 1):
            if (managed_node := self._get_node(name)) and (
                node_summary := _summarize_node(managed_node, inputs, now)
            ):
                yield replace(
                    node_summary,
                    weight=len(group) - position + 1 if position == _SUMMARIES_PER_GROUP else 1,
                )


def _summarize_node(
    managed_node: ManagedNode, inputs: IndexInputs, now: datetime
) -> NodeSummary | None:
    desired = desired_node.plan_registration(inputs.policy, managed_node, now, agents_deployed=True)
    return node_summary.summarize_node(
        managed_node, desired, inputs.agent_digest, was_ready=inputs.was_ready
    )


def _get_requirement_key(managed_node: ManagedNode) -> Hashable:
    spec, installer = (
        managed_node.gpu_node and managed_node.gpu_node.spec,
        managed_node.installer_spec,
    )
    builds = (
        managed_node.installed_build,
        installer and installer.current,
        installer and installer.next,
    )
    return (
        *(managed_node.node.labels.get(key) for key in _DAEMON_SET_LABELS),
        *(build.revision if build else None for build in builds),
        spec and (spec.toolkit.nvidia_source, spec.toolkit.image),
        managed_node.status.dra,
    )


def _get_clique_key(managed_node: ManagedNode) -> Hashable:
    status = managed_node.status
    flags = managed_node.gpu_node is not None, managed_node.has_gpus, status.is_inspected
    return managed_node.node.is_ready, status.clique, *flags


def _set_membership(members: set[str], name: str, is_member: object) -> None:
    (members.add if is_member else members.discard)(name)
