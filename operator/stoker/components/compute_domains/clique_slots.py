"""Assigns nodes to the slots (`seats`) of an NVLinkClique, and publishes their addresses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from stoker.api.base import Object
from stoker.api.compute_domain import CLIQUE_SLOT_COUNT, MemberStatus

_INDEXES = {str(index): index for index in range(CLIQUE_SLOT_COUNT)}
Slots = Mapping[int, Object]


@dataclass(frozen=True, slots=True)
class MemberView:
    uid: str
    status: MemberStatus

    @classmethod
    def from_object(cls, member: Object) -> Self:
        return cls(member["metadata"]["uid"], MemberStatus.model_validate(member["spec"]))


@dataclass(frozen=True, slots=True)
class SlotAssignment:
    uid: str = ""
    slots: Slots = field(default_factory=dict)

    @classmethod
    def from_object(cls, clique: Object) -> Self:
        slots = clique.get("seats", {}).items()
        return cls(
            clique["metadata"]["uid"],
            {_INDEXES[key]: slot for key, slot in slots if key in _INDEXES},
        )

    def get_index(self, node: str) -> int | None:
        return min(
            (index for index, slot in self.slots.items() if slot["node"] == node), default=None
        )

    def get_peers(self, domain: str) -> dict[int, str]:
        """Return the addresses of the daemons of `domain`, by slot index."""
        domain_slots = (
            (index, slot) for index, slot in self.slots.items() if slot.get("domain") == domain
        )
        return {index: slot["address"] for index, slot in domain_slots if "address" in slot}


def assign_slots(
    clique: str,
    previous: Slots,
    nodes: Collection[str],
    unreported_nodes: Collection[str],
    members: Mapping[str, MemberStatus],
) -> dict[int, Object]:
    """Return the slots of `clique`. `nodes` report being in it, and `unreported_nodes` keep their
    slots.

    A daemon restarts if its index changes, so a node is never moved. If the NVLinkClique was
    deleted, a node with a daemon gets the index that it reports in `members`.
    """
    previous_indexes = {
        slot["node"]: index for index, slot in sorted(previous.items(), reverse=True)
    }
    assigned = {
        index: node
        for node, index in previous_indexes.items()
        if node in nodes or node in unreported_nodes
    }
    clique_members = {node: status for node, status in members.items() if status.clique == clique}
    unassigned = sorted(set(nodes).difference(assigned.values()))
    for node in unassigned:
        if node in clique_members and (index := clique_members[node].index) is not None:
            assigned.setdefault(index, node)
    free = (index for index in range(CLIQUE_SLOT_COUNT) if index not in assigned)
    rest = [node for node in unassigned if node not in assigned.values()]
    assigned |= dict(zip(free, rest, strict=False))
    return {
        index: _build_slot(node, clique_members.get(node))
        for index, node in sorted(assigned.items())
    }


def _build_slot(node: str, status: MemberStatus | None) -> Object:
    if status is None or status.address is None:
        return {"node": node}
    return {"node": node, "domain": status.domain, "address": status.address}
