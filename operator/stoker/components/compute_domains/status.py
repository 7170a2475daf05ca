"""Aggregates its members' statuses into a ComputeDomain's status of bounded size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from stoker.api.base import ConditionType, Object
from stoker.api.compute_domain import (
    MAX_LISTED_NODES,
    ComputeDomainSpec,
    ComputeDomainStatus,
    DomainNode,
    MemberStatus,
)
from stoker.core import conditions
from stoker.core.conditions import AS_EXPECTED, make_abnormal_condition, make_true_condition
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_count, format_list


@dataclass(frozen=True, slots=True)
class DomainView:
    namespace: str
    name: str
    uid: str
    generation: int
    spec: ComputeDomainSpec
    status: ComputeDomainStatus
    is_deleting: bool = False

    @classmethod
    def from_object(cls, item: Object) -> Self:
        metadata = item["metadata"]
        return cls(
            **{key: metadata[key] for key in ("namespace", "name", "uid", "generation")},
            spec=ComputeDomainSpec.model_validate(item["spec"]),
            status=ComputeDomainStatus.from_object(item),
            is_deleting="deletionTimestamp" in metadata,
        )


class DomainMember(NamedTuple):
    node: str
    status: MemberStatus
    blocker: Diagnostic | None


def group_members(
    statuses: Mapping[str, MemberStatus], is_node_ready: Callable[[str], bool]
) -> dict[str, list[DomainMember]]:
    """Return the members by domain UID. A node that is not Ready cannot update its own status."""
    members: dict[str, list[DomainMember]] = {}
    for node, status in statuses.items():
        blocker = (
            _get_member_blocker(status) if is_node_ready(node) else Diagnostic(Reason.NodeNotReady)
        )
        members.setdefault(status.domain, []).append(DomainMember(node, status, blocker))
    return members


def build_domain_status(
    domain: DomainView, members: Sequence[DomainMember], blocker: Diagnostic | None, now: datetime
) -> ComputeDomainStatus:
    members = sorted(members, key=lambda item: (not item.blocker, item.node))
    cliques = {item.status.clique for item in members} - {None}
    diagnostics = [
        *filter(None, [blocker]),
        *_summarize_blockers(members),
        *_find_driver_mismatch(members),
    ]
    if len(members) < (desired_count := domain.spec.num_nodes):
        detail = (
            f"Pods of the domain are on {len(members)} of {format_count(desired_count, 'node')}."
        )
        diagnostics.append(Diagnostic(Reason.WaitingForNodes, detail))
    transient = [
        item for item in diagnostics if item.reason in (Reason.StartingIMEX, Reason.WaitingForNodes)
    ]
    persistent = [item for item in diagnostics if item not in transient]
    if diagnostics:
        ready = make_abnormal_condition([*persistent, *transient])._replace(status="False")
    else:
        ready = make_true_condition(
            Diagnostic(Reason.DomainReady, _format_ready_message(domain, members, len(cliques)))
        )
    states = {
        ConditionType.READY: ready,
        ConditionType.RECONCILING: AS_EXPECTED
        if persistent
        else make_abnormal_condition(transient),
        ConditionType.STALLED: make_abnormal_condition(persistent),
    }
    return ComputeDomainStatus(
        observed_generation=domain.generation,
        reason=ready.reason,
        message=conditions.truncate_message(ready.message),
        conditions=conditions.build_conditions(
            states, domain.status.conditions, domain.generation, now
        ),
        status="Ready" if ready.is_true else "NotReady",
        joined_nodes=len(members),
        ready_nodes=sum(not item.blocker for item in members),
        cliques=len(cliques),
        nodes=[_build_domain_node(item) for item in members[:MAX_LISTED_NODES]] or None,
    )


def _get_member_blocker(status: MemberStatus) -> Diagnostic | None:
    if status.ready:
        return None
    failure = status.failure
    return Diagnostic(Reason.IMEXFailed, failure) if failure else Diagnostic(Reason.StartingIMEX)


def _summarize_blockers(members: Sequence[DomainMember]) -> Iterator[Diagnostic]:
    """Yield one diagnostic for each reason, with the message of the first member that has it."""
    by_reason: dict[Reason, tuple[Diagnostic, list[str]]] = {}
    for member in members:
        if member.blocker:
            by_reason.setdefault(member.blocker.reason, (member.blocker, []))[1].append(member.node)
    return (
        diagnostic.with_subject(format_list(nodes, 3)) for diagnostic, nodes in by_reason.values()
    )


def _find_driver_mismatch(members: Sequence[DomainMember]) -> Iterator[Diagnostic]:
    """Yield a diagnostic for the first clique whose members have different drivers."""
    first: dict[str | None, DomainMember] = {}
    for member in (item for item in members if item.status.driver):
        other = first.setdefault(member.status.clique, member)
        if other.status.driver != member.status.driver:
            descriptions = (
                f"{item.node} has the driver {item.status.driver}" for item in (other, member)
            )
            yield Diagnostic(
                Reason.DriversDiffer, f"{' and '.join(descriptions)}, so IMEX does not connect."
            )
            return


def _format_ready_message(
    domain: DomainView, members: Sequence[DomainMember], clique_count: int
) -> str:
    if not members:
        return f"Pods can claim the template {domain.spec.channel.resource_claim_template.name}."
    nodes_without_clique = [member.node for member in members if not member.status.clique]
    joined = (
        f"{format_count(len(members) - len(nodes_without_clique), 'node')} in "
        f"{format_count(clique_count, 'clique')}"
    )
    sentences = [f"IMEX is ready on {joined}."] if clique_count else []
    if clique_count > 1:
        sentences.append("GPUs share memory only within a clique.")
    if nodes_without_clique:
        sentences.append(
            "Nodes with no multi-node NVLink and no channel: "
            f"{format_list(nodes_without_clique, 3)}."
        )
    return " ".join(sentences)


def _build_domain_node(member: DomainMember) -> DomainNode:
    return DomainNode(
        name=member.node,
        ip_address=member.status.address,
        clique_id=member.status.clique,
        index=member.status.index,
        status="NotReady" if member.blocker else "Ready",
    )
