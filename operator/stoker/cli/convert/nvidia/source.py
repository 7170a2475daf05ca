"""One input document, and the conversion result of each of its values."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stoker.cli.convert.nvidia.report import (
    EMPTY_RESULT,
    UNKNOWN_RESULT,
    ConversionError,
    FieldResult,
    FieldStatus,
    Path,
    ReportEntry,
)

MAX_FIELDS = 20_000

_VARIABLE_NAME_PATTERN = re.compile(r"[A-Za-z_][\w.-]{0,99}")


def stringify_scalars(value: Any) -> Any:
    """Return `value` with each scalar as a string. The reader of a field decides its type."""
    if isinstance(value, dict):
        return {str(key): stringify_scalars(child) for key, child in value.items()}
    if isinstance(value, list):
        return [stringify_scalars(child) for child in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def is_empty(value: Any) -> bool:
    return value in (None, "", [], {})


def iter_leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_leaves(child, (*path, key))
    else:
        yield path, value


def _get_setting_path(path: Path) -> Path:
    """Return `path`, treating the name and value of an environment variable as one setting."""
    is_variable = len(path) > 2 and path[-3] == "env" and isinstance(path[-2], int)
    return path[:-1] if is_variable and path[-1] in ("name", "value") else path


class FieldCountLimit:
    """Limits the total field count of all documents, since aliases can expand a small file."""

    def __init__(self) -> None:
        self._remaining = MAX_FIELDS

    def consume(self, name: str, value: Any) -> None:
        self._remaining -= sum(1 for _ in iter_leaves(value))
        if self._remaining < 0:
            raise ConversionError(
                f"{name}: with it, the input has more than {MAX_FIELDS:,} fields; give only "
                "NVIDIA's configuration"
            )


class InputDocument:
    def __init__(self, name: str, tree: Any, field_limit: FieldCountLimit) -> None:
        self.name, self.tree = name, tree
        self.results: dict[Path, FieldResult] = {}
        self._field_limit = field_limit
        field_limit.consume(name, tree)

    def get_value(self, path: Path) -> Any:
        value = self.tree
        for key in path:
            value = value[key]
        return value

    def replace_value(self, path: Path, value: Any) -> None:
        """Replace the text of an embedded file at `path` with its parsed `value`."""
        self._field_limit.consume(self.name, value)
        self.get_value(path[:-1])[path[-1]] = value

    def set_result(self, path: Path, result: FieldResult) -> None:
        """Record `result` for each value at or under `path` that has none yet."""
        for leaf, _ in iter_leaves(self.get_value(path), path):
            self.results.setdefault(leaf, result)

    def iter_name_parts(self, path: Path) -> Iterator[str]:
        """Yield the parts of a field's name. An env entry is identified by name, not by index."""
        for depth, key in enumerate(path):
            if isinstance(key, str):
                yield f".{key}"
                continue
            item = self.get_value(path[: depth + 1])
            name = item.get("name") if isinstance(item, dict) and path[depth - 1] == "env" else None
            yield (
                f".{name}"
                if isinstance(name, str) and _VARIABLE_NAME_PATTERN.fullmatch(name)
                else f"[{key}]"
            )

    def format_path(self, path: Path) -> str:
        return "".join(self.iter_name_parts(path)).removeprefix(".")

    def build_entries(self) -> list[ReportEntry]:
        results = {path: self._get_result(path, value) for path, value in iter_leaves(self.tree)}
        counts_by_section: dict[Path, Counter[FieldResult]] = {}
        setting_results = {
            (_get_setting_path(path), result)
            for path, result in results.items()
            if result != EMPTY_RESULT
        }
        for path, result in setting_results:
            for depth in range(len(path)):
                counts_by_section.setdefault(path[:depth], Counter())[result] += 1

        def get_group(path: Path, result: FieldResult) -> tuple[str, ...]:
            path = path if result == EMPTY_RESULT else _get_setting_path(path)
            depths = () if result in (EMPTY_RESULT, UNKNOWN_RESULT) else range(1, len(path))
            sections = (path[:depth] for depth in depths)
            uniform_sections = (
                section
                for section in sections
                if len(counts_by_section[section]) == 1 and counts_by_section[section][result] > 1
            )
            return tuple(self.iter_name_parts(next(uniform_sections, path)))

        entries = (
            ReportEntry(self.name, path, self.format_path(path), get_group(path, result), result)
            for path, result in results.items()
        )
        return sorted(entries, key=lambda entry: entry.field)

    def _get_result(self, path: Path, value: Any) -> FieldResult:
        result = self.results.get(path, UNKNOWN_RESULT)
        return (
            EMPTY_RESULT
            if is_empty(value) and (value != "" or result.status != FieldStatus.CONVERTED)
            else result
        )
