"""Renders the policy as YAML, and the conversion report as text or JSON."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import yaml

from stoker.api.base import Object
from stoker.cli.common import formatting
from stoker.cli.convert.nvidia.report import (
    EMPTY_RESULT,
    ConversionResult,
    FieldStatus,
    ReportEntry,
)
from stoker.core.text import format_count

_SECTION_TITLES = {
    FieldStatus.CONVERTED: "Converted (the policy omits values that equal Stoker's defaults)",
    FieldStatus.NOT_NEEDED: "Not needed",
    FieldStatus.CHART_VALUE: (
        "Set in the values of Stoker's Helm chart, if its defaults do not suit"
    ),
    FieldStatus.UNSUPPORTED: "UNSUPPORTED",
}
_TOTAL_LABELS = {
    FieldStatus.CONVERTED: "converted",
    FieldStatus.NOT_NEEDED: "not needed",
    FieldStatus.CHART_VALUE: "for the chart",
    FieldStatus.UNSUPPORTED: "unsupported",
}
# PyYAML does not quote y and 1e3, which kubectl parses as true and 1000.
_AMBIGUOUS_SCALAR = re.compile(r"[-+.0-9]|[yYnN]\Z")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_quoted_string(self, value: str) -> yaml.Node:
        style = '"' if _AMBIGUOUS_SCALAR.match(value) else None
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def represent_compact_list(self, items: list[object]) -> yaml.Node:
        is_numeric = all(isinstance(item, int) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_numeric)


_Dumper.add_representer(str, _Dumper.represent_quoted_string)
_Dumper.add_representer(list, _Dumper.represent_compact_list)


def render_policy(conversion: ConversionResult) -> str:
    return yaml.dump(conversion.policy, Dumper=_Dumper, sort_keys=False, width=sys.maxsize)


def render_json(conversion: ConversionResult) -> Object:
    fields = [
        {
            "source": entry.source,
            "field": entry.field,
            "path": entry.path,
            "verdict": entry.result.status,
            "detail": entry.result.detail,
        }
        for entry in conversion.entries
    ]
    return {"policy": conversion.policy, "fields": fields, "notes": conversion.notes}


def render_report(conversion: ConversionResult) -> str:
    entries = conversion.entries
    *sections, unsupported = (_render_section(status, entries) for status in FieldStatus)
    counts = Counter(entry.result.status for entry in entries)
    totals = ", ".join(f"{counts[status]} {label}" for status, label in _TOTAL_LABELS.items())
    notes = formatting.format_optional_section("Before you apply it", conversion.notes)
    return formatting.join_blocks(
        *sections, notes, unsupported, [f"{format_count(len(entries), 'field')}: {totals}."]
    )


def _render_section(status: FieldStatus, entries: list[ReportEntry]) -> list[str]:
    entries_by_source: dict[str, list[ReportEntry]] = {}
    for entry in entries:
        if entry.result.status == status:
            entries_by_source.setdefault(entry.source, []).append(entry)
    lines = [f"{_SECTION_TITLES[status]}:"] if entries_by_source else []
    for source, source_entries in entries_by_source.items():
        lines.append(f"  {formatting.escape_control_characters(source)}")
        for item in _format_entries(status, source_entries):
            lines += formatting.wrap_paragraph(item, indent=4, hanging=2)
    return lines


def _format_entries(status: FieldStatus, entries: list[ReportEntry]) -> Iterator[str]:
    groups: dict[str, dict[tuple[str, ...], None]] = {}
    for entry in entries:
        if entry.result != EMPTY_RESULT:
            groups.setdefault(entry.result.detail, {})[entry.group] = None
    separator = " -> " if status in (FieldStatus.CONVERTED, FieldStatus.CHART_VALUE) else ": "
    for detail, names in groups.items():
        yield separator.join(filter(None, (_compress_names(names), detail)))
    if empty_count := sum(entry.result == EMPTY_RESULT for entry in entries):
        yield f"{format_count(empty_count, 'empty field')}, which -o json lists."


def _compress_names(names: Iterable[tuple[str, ...]]) -> str:
    """Format field names with brace expansion: a.x, a.y, b.x and b.y become {a, b}.{x, y}."""
    children: dict[str, list[str]] = {}
    for name in names:
        last = max((index for index, step in enumerate(name) if step.startswith(".")), default=0)
        parent, child = ("".join(steps).removeprefix(".") for steps in (name[:last], name[last:]))
        children.setdefault(parent, []).append(child)
    parts = children.pop("", [])
    parents: dict[tuple[str, ...], list[str]] = {}
    for parent, child_names in children.items():
        parents.setdefault(tuple(child_names), []).append(parent)
    parts += [
        f"{_format_braces(parent_names)}.{_format_braces(list(child_names))}"
        for child_names, parent_names in parents.items()
    ]
    return ", ".join(parts)


def _format_braces(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{{{', '.join(names)}}}"
