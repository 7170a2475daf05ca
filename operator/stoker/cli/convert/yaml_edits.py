"""API version conversion by text edits, which preserves comments and formatting.

Aliases and merge keys are not resolved, so the caller must parse the result to verify it.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from stoker.api import versions
from stoker.api.base import VERSION, Object
from stoker.api.versions import ALL_ITEMS, Path
from stoker.cli.common import yaml_loader
from stoker.cli.convert import raw_yaml
from stoker.cli.convert.api_version import LAST_APPLIED


@dataclass(eq=False)
class SourceSpan:
    """The offsets of a YAML value. A mapping entry starts at its key. Aliases are not resolved."""

    start: int
    end: int
    value_start: int
    key_end: int = 0
    is_flow: bool = False
    parent: SourceSpan | None = None
    children: dict[str | int, SourceSpan] = field(default_factory=dict)

    def find_descendant(self, path: Path) -> SourceSpan | None:
        if not path:
            return self
        child = self.children.get(path[0])
        return child.find_descendant(path[1:]) if child else None

    def zip_with_value(self, path: Path, value: Any) -> Iterator[tuple[SourceSpan, Any]]:
        """Yield each span that matches `path`, with the corresponding part of `value`."""
        if not path:
            yield self, value
        elif path[0] == ALL_ITEMS and isinstance(value, list):
            for child, item in zip(self.children.values(), value, strict=False):
                yield from child.zip_with_value(path[1:], item)
        elif path[0] in self.children and isinstance(value, dict) and path[0] in value:
            yield from self.children[path[0]].zip_with_value(path[1:], value[path[0]])

    @property
    def is_in_flow(self) -> bool:
        return self.parent is not None and self.parent.is_flow

    def get_previous_end(self) -> int:
        """Return the end offset of the previous sibling, or of the parent's key."""
        assert self.parent
        ends = (
            sibling.end for sibling in self.parent.children.values() if sibling.start < self.start
        )
        return max(ends, default=self.parent.key_end)


def parse_spans(text: str) -> SourceSpan:
    events = yaml.parse(text.replace("\t", " "), yaml.SafeLoader)
    return _build_span(next(event for event in events if isinstance(event, yaml.NodeEvent)), events)


def _build_span(first_event: Any, events: Iterator[Any]) -> SourceSpan:
    span = SourceSpan(
        first_event.start_mark.index, first_event.end_mark.index, first_event.start_mark.index
    )
    if not isinstance(first_event, yaml.CollectionStartEvent):
        return span
    span.is_flow = bool(first_event.flow_style)
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        child = _build_span(event, events)
        name: str | int = len(span.children)
        if isinstance(first_event, yaml.MappingStartEvent):
            key, child = child, _build_span(next(events), events)
            name, child.start, child.key_end = getattr(event, "value", name), key.start, key.end
        child.parent, span.children[name], span.end = span, child, child.end
    if span.is_flow:  # The end event of a block collection includes trailing comments.
        assert event.end_mark
        span.end = event.end_mark.index
    return span


_GENERATED_FIELDS = (("metadata", "managedFields"), ("metadata", "annotations", LAST_APPLIED))


class TextEdit(NamedTuple):
    start: int
    end: int
    text: str = ""


def apply_conversion_edits(text: str, old: Object, new: Object, *, move_fields: bool = True) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    added_newline = "" if text.endswith("\n") else newline
    editor = _Editor(text + added_newline, newline)
    root = parse_spans(editor.text)
    objects = {root: (old, new)}
    if yaml_loader.get_list_items(old) != [old]:
        pairs = list(zip(old["items"], new["items"], strict=True))
        objects |= dict(root.zip_with_value(("items", versions.ALL_ITEMS), {"items": pairs}))
    edits: list[TextEdit] = []
    for span, (before, after) in objects.items():
        if before != after:
            edits += editor.edit_api_version(span)
            if move_fields and after["kind"] in versions.KINDS:
                edits += [
                    *editor.edit_generated_fields(span, before, after),
                    *editor.edit_moved_fields(span, after),
                ]
    pieces, offset = [], 0
    for edit in sorted(edits):
        pieces += [editor.text[offset : edit.start], edit.text]
        offset = edit.end
    return "".join([*pieces, editor.text[offset:]]).removesuffix(added_newline)


class _Editor(NamedTuple):
    text: str
    newline: str

    def edit_api_version(self, item: SourceSpan) -> Iterator[TextEdit]:
        if span := item.find_descendant(("apiVersion",)):
            offset = self.text.rfind(versions.ALPHA, span.value_start, span.end)
            if offset >= 0:
                yield TextEdit(offset, offset + len(versions.ALPHA), VERSION)

    def edit_generated_fields(
        self, item: SourceSpan, old: Object, new: Object
    ) -> Iterator[TextEdit]:
        """Replace managedFields and the last-applied annotation, whose formatting is irrelevant."""
        for path in _GENERATED_FIELDS:
            for (span, before), (_, after) in zip(
                item.zip_with_value(path, old), item.zip_with_value(path, new), strict=True
            ):
                if before == after:
                    continue
                if span.is_in_flow:
                    yield TextEdit(span.value_start, span.end, json.dumps(after))
                else:
                    dump = raw_yaml.dump_block({path[-1]: after}).replace("\n", self.newline)
                    start, end = self._find_line_start(span.start), self._find_line_end(span.end)
                    yield TextEdit(start, end, _shift_indent(dump, self._get_column(span)))

    def edit_moved_fields(self, item: SourceSpan, new: Object) -> Iterator[TextEdit]:
        moves = versions.get_moves(new["kind"], VERSION)
        for within in dict.fromkeys(move.parent for move in moves):
            for section, value in item.zip_with_value(within, new):
                yield from self._edit_section(
                    section, value, [m for m in moves if m.parent == within]
                )

    def _edit_section(
        self, section: SourceSpan, new: Object, moves: list[versions.FieldMove]
    ) -> Iterator[TextEdit]:
        """Move fields to new sections, each inserted after the source of its first field."""
        fields_by_target: dict[versions.Path, list[tuple[SourceSpan, versions.FieldMove]]] = {}
        removed = set()
        for move in moves:
            if span := section.find_descendant(move.source):
                fields_by_target.setdefault(move.target[:-1], []).append((span, move))
                paths = (move.source[: depth + 1] for depth in range(len(move.source)))
                removed |= {
                    section.find_descendant(path)
                    for path in paths
                    if not list(versions.iter_values(new, path))
                }
        moved = {span for fields in fields_by_target.values() for span, _ in fields}
        added = {}
        for target, fields in fields_by_target.items():
            fields.sort(key=lambda entry: entry[0].start)
            sibling = section.find_descendant(fields[0][1].source[: len(target)])
            assert sibling
            added[sibling] = self._render_section(target[-1], fields, sibling)
        yield from self._edit_mapping(section, removed, moved, added)

    def _render_section(
        self, name: str, fields: list[tuple[SourceSpan, versions.FieldMove]], sibling: SourceSpan
    ) -> str:
        if sibling.is_in_flow:
            entries = (
                self._rename_key(field_span, move.target[-1], field_span.start, field_span.end)
                for field_span, move in fields
            )
            quote = '"' * (self.text[sibling.start] == '"')
            return f"{quote}{name}{quote}: {{{', '.join(entries)}}}"
        assert sibling.parent
        column = self._get_column(sibling)
        inner_column = column + (max(column - self._get_column(sibling.parent), 0) or 2)
        lines = [f"{' ' * column}{name}:{self.newline}"]
        for span, move in fields:
            if span.is_in_flow:
                entry = self._rename_key(span, move.target[-1], span.start, span.end)
                lines.append(" " * inner_column + entry + self.newline)
            else:
                entry = self._rename_key(span, move.target[-1], *self._get_line_range(span))
                lines.append(_shift_indent(entry, inner_column - self._get_column(span)))
        return "".join(lines)

    def _rename_key(self, span: SourceSpan, name: str, start: int, end: int) -> str:
        key = re.sub(r"\w+", name, self.text[span.start : span.key_end])
        return self.text[start : span.start] + key + self.text[span.key_end : end]

    def _edit_mapping(
        self,
        mapping: SourceSpan,
        removed: set[SourceSpan | None],
        moved: set[SourceSpan],
        added: dict[SourceSpan, str],
    ) -> Iterator[TextEdit]:
        children = list(mapping.children.values())
        if mapping.is_flow:
            yield from self._remove_commas(children, removed - added.keys())
        for span in children:
            if span not in removed or not (mapping.is_flow or span.is_flow or span in moved):
                yield from self._edit_mapping(span, removed, moved, added)
            if span in removed:
                yield from self._remove_entry(span, moved)
            if span in added and mapping.is_flow:
                yield TextEdit(span.end, span.end, ", " * (span not in removed) + added[span])
            elif span in added:
                yield TextEdit(
                    self._find_line_end(span.end), self._find_line_end(span.end), added[span]
                )

    def _remove_entry(self, span: SourceSpan, moved: set[SourceSpan]) -> Iterator[TextEdit]:
        """Delete the entry at `span`. The comments of a section that became empty are preserved."""
        if span in moved:
            yield (
                TextEdit(span.start, span.end)
                if span.is_in_flow
                else TextEdit(*self._get_line_range(span))
            )
            return
        start = span.start if span.is_in_flow else self._find_line_start(span.start)
        last = span.end if span.is_flow else span.key_end
        end = last if span.is_in_flow else self._find_line_end(last)
        comments = re.findall(r"(?<=\s)#[^\r\n]*", self.text[span.start : end])
        indent = " " * self._get_column(span)
        if span.is_in_flow:
            yield TextEdit(
                start, end, "".join(comment + self.newline + indent for comment in comments)
            )
        else:
            yield TextEdit(
                start, end, "".join(indent + comment + self.newline for comment in comments)
            )

    def _remove_commas(
        self, children: list[SourceSpan], removed: set[SourceSpan | None]
    ) -> Iterator[TextEdit]:
        has_kept_entry = False
        for left, right in pairwise(children):
            has_kept_entry = has_kept_entry or left not in removed
            if right in removed or not has_kept_entry:
                separator = self.text[left.end : right.start]
                comments = re.sub(r"(#.*)|,", r"\1", separator) if "#" in separator else ""
                yield TextEdit(left.end, right.start, comments)

    def _get_line_range(self, span: SourceSpan) -> tuple[int, int]:
        """Return the offsets of the lines of `span`, including the comments directly above it."""
        start, min_start = (
            self._find_line_start(span.start),
            self._find_line_end(span.get_previous_end()),
        )
        while start > min_start:
            previous_start = self._find_line_start(start - 1)
            if not self.text[previous_start:start].lstrip().startswith("#"):
                break
            start = previous_start
        return start, self._find_line_end(span.end)

    def _get_column(self, span: SourceSpan) -> int:
        return span.start - self._find_line_start(span.start)

    def _find_line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _find_line_end(self, end: int) -> int:
        return self.text.find("\n", end - 1) + 1


def _shift_indent(lines: str, column_count: int) -> str:
    return re.sub(
        r"(?m)^ *(?=[^\r\n ])", lambda indent: " " * (len(indent[0]) + column_count), lines
    )
