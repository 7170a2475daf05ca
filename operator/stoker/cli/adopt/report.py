"""The report of `stoker adopt`, as JSON and as text."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from stoker.api.adoption import ConflictingComponent
from stoker.api.base import Model
from stoker.cli.common import partial_results as gaps
from stoker.cli.common.formatting import (
    escape_control_characters,
    format_section,
    join_blocks,
    wrap_paragraph,
)
from stoker.cli.common.partial_results import MissingData
from stoker.components.adoption import conflicts as rivals
from stoker.core.text import format_count, format_list
from stoker.fleet.adoption.migration import Direction
from stoker.fleet.adoption.unreplaced import UnreplacedComponent

Outcome = Literal["Due", "Done", "NotNeeded", "Refused", "Stalled", "Unfinished", "NotStarted"]
_SUCCESS_OUTCOMES = ("Due", "Done", "NotNeeded")


class NodeReport(Model):
    node: str
    outcome: Outcome
    message: str = ""
    rivals: list[ConflictingComponent] = Field(default_factory=list)
    drain: str | None = None
    pods: list[str] = Field(default_factory=list)
    """The pods that a drain would evict or wait for."""
    jobs: list[str] = Field(default_factory=list)
    """The subset of `pods` that it would wait for."""
    steps: list[str] = Field(default_factory=list)


class AdoptReport(Model):
    direction: Direction
    dry_run: bool
    canary_nodes: int = 1
    max_unavailable: int | str
    nodes: list[NodeReport]
    remaining: list[str]
    """The nodes that still run another GPU stack."""
    leftovers: list[UnreplacedComponent]
    gaps: list[MissingData]

    @property
    def is_successful(self) -> bool:
        return all(node.outcome in _SUCCESS_OUTCOMES for node in self.nodes)

    def to_text(self) -> str:
        nodes_by_messages: dict[tuple[str, ...], list[str]] = {}
        for node in self.nodes:
            if messages := tuple(self._format_node_messages(node)):
                nodes_by_messages.setdefault(messages, []).append(node.node)
        return join_blocks(
            *(
                _render_block(format_list(nodes), messages)
                for messages, nodes in nodes_by_messages.items()
            ),
            wrap_paragraph(self._format_summary(), 0),
            *self._render_unreplaced_components(),
            gaps.render_missing_data("Not checked:", self.gaps),
        )

    def _format_node_messages(self, node: NodeReport) -> Iterator[str]:
        if node.outcome == "Done":
            return
        yield node.message
        if node.outcome == "NotNeeded" or not self.dry_run:
            return
        if node.rivals:
            yield f"It has {rivals.format_conflicts(node.rivals)}."
        pod_message = (
            f"These pods are drained first: {format_list(node.pods)}."
            if node.pods
            else "It has no GPU pod now."
        )
        yield f"{node.drain} {pod_message}" if node.drain else "Its GPU pods keep running."
        if node.jobs and node.outcome != "Stalled":
            yield (
                f"It would wait for {format_list(node.jobs)} to end, for "
                "spec.rollout.drainTimeoutSeconds or, if that is set, "
                "evictJobsAfterSeconds."
            )
        yield from node.steps

    def _format_summary(self) -> str:
        is_adopting, outcome = self.direction == "Adopt", "Due" if self.dry_run else "Done"
        count = format_count(sum(node.outcome == outcome for node in self.nodes), "node")
        if self.dry_run and (self.remaining or not is_adopting):
            return (
                f"{count} would be "
                f"{'adopted' if is_adopting else 'migrated back'}: "
                f"{format_count(self.canary_nodes, 'node')} first, and then up to "
                f"{self.max_unavailable} at a time. Nothing has been changed."
            )
        if not is_adopting:
            return f"{count} migrated back."
        if self.remaining:
            return (
                f"{count} adopted. Another GPU stack still runs on {format_list(self.remaining)}."
            )
        return f"{count} adopted. No node has another GPU stack now."

    def _render_unreplaced_components(self) -> Iterator[list[str]]:
        if self.leftovers:
            yield [
                ("These are deleted with NVIDIA's operator. Replace them before you uninstall it.")
            ]
        for component in self.leftovers:
            users = [f"Used by {format_list(component.users, 10)}."] if component.users else []
            yield format_section(component.what, [component.advice, *users])


def _render_block(nodes: str, messages: tuple[str, ...]) -> list[str]:
    """Render `messages` for `nodes`. A kubectl command is not wrapped, so that it can be copied."""
    headline, *details = messages
    text, _, command = headline.partition(": `kubectl ")
    lines = wrap_paragraph(f"{nodes}: {text}{':' * bool(command)}", 0, 2)
    lines += (
        [escape_control_characters(f"    kubectl {command.removesuffix('`')}")] if command else []
    )
    return [*lines, *(line for detail in details for line in wrap_paragraph(detail, hanging=2))]
