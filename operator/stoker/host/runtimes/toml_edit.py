"""Computes the hunks that make one change to a TOML file.

A file is never serialized from its parsed form. Candidate hunks are derived from the text, and
accepted only if the result parses to the old settings plus the change.
"""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from stoker.host.runtimes.hunks import MARKER_COMMENT, Hunk

Table = dict[str, Any]
Keys = Sequence[str]

_MAX_LIST_LINES = 16


class TOMLParseError(ValueError):
    pass


def parse_toml(text: str) -> Table:
    """Parse `text`. Floats are kept as strings, so that a nan compares equal to itself."""
    try:
        return tomllib.loads(text.removeprefix("\ufeff"), parse_float=_Float)
    except (ValueError, RecursionError) as error:
        raise TOMLParseError(str(error)) from None


class _Float(str):
    __slots__ = ()


def get_nested(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def format_dotted_key(keys: Keys) -> str:
    return ".".join(
        key if re.fullmatch(r"[\w-]+", key, re.A) else _format_literal(key) for key in keys
    )


def set_true(text: str, keys: Keys) -> tuple[str, list[Hunk]] | None:
    """Return `text` with `keys` set to true and the hunks for that, or None if none work."""
    expected = _set_nested(parse_toml(text), keys, True)
    for hunks, occurrence in _iter_set_true_candidates(text, keys):
        if (result := _apply_and_verify(text, hunks, expected, occurrence)) is not None:
            return result, hunks
    return None


def set_list(text: str, keys: Keys, values: Sequence[str]) -> tuple[str, list[Hunk]] | None:
    expected = _set_nested(parse_toml(text), keys, list(values))
    for hunks, occurrence in chain(
        _iter_replacement_candidates(text, keys[-1], list(values)),
        _iter_addition_candidates(text, keys, list(values)),
    ):
        if (result := _apply_and_verify(text, hunks, expected, occurrence)) is not None:
            return result, hunks
    return None


def build_top_level_hunk(keys: Keys, value: Any) -> Hunk:
    return Hunk(
        (f"{format_dotted_key(keys)} = {_format_literal(value)}  {MARKER_COMMENT}",), below=""
    )


def add_table(text: str, keys: Keys, table: Table, needed_by: str) -> tuple[str, list[Hunk]] | None:
    hunks = [Hunk((MARKER_COMMENT, *_iter_table_lines(keys, table)), needed_by=needed_by)]
    result = _apply_and_verify(text, hunks, _set_nested(parse_toml(text), keys, table))
    return None if result is None else (result, hunks)


def _iter_set_true_candidates(text: str, keys: Keys) -> Iterator[tuple[list[Hunk], int]]:
    false_pattern = re.compile(rf"""(\b{re.escape(keys[-1])}["']?\s*=\s*)false\b""")
    for line, occurrence in _iter_lines(text):
        if false_pattern.search(line):
            enabled_line = false_pattern.sub(r"\1true", line)
            yield (
                [Hunk((f"{enabled_line}  # Stoker changed this from false.",), (line,))],
                occurrence,
            )
    yield from _iter_addition_candidates(text, keys, True)


def _iter_replacement_candidates(
    text: str, key: str, value: Any
) -> Iterator[tuple[list[Hunk], int]]:
    """A hunk replaces line for line, so the rest of a multi-line list is commented out."""
    start = re.compile(rf"""[^#]*\b{re.escape(key)}["']?\s*=\s*(?=\[)""")
    lines = list(_iter_lines(text))
    for index, (line, occurrence) in enumerate(lines):
        if match := start.match(line):
            first_line = f"{match[0]}{_format_literal(value)}  # Stoker changed this."
            next_lines = [old_line for old_line, _ in lines[index + 1 : index + _MAX_LIST_LINES]]
            for old in (next_lines[:count] for count in range(len(next_lines) + 1)):
                yield (
                    [Hunk((first_line, *(f"# {old_line}" for old_line in old)), (line, *old))],
                    occurrence,
                )


def _iter_lines(text: str) -> Iterator[tuple[str, int]]:
    """Yield each line with the count of equal lines above it."""
    seen: Counter[str] = Counter()
    for line in (raw_line.removesuffix("\r") for raw_line in text.split("\n")):
        yield line, seen[line.strip()]
        seen[line.strip()] += 1


def _iter_addition_candidates(
    text: str, keys: Keys, value: Any
) -> Iterator[tuple[list[Hunk], int]]:
    *table, key = keys
    setting = f"  {key} = {_format_literal(value)}  {MARKER_COMMENT}"
    for line, occurrence in _iter_lines(text):
        if line.lstrip("\ufeff \t").startswith("[") and _is_table_header(line, table):
            yield [Hunk((setting,), below=line)], occurrence
    header = f"[{format_dotted_key(table)}]  {MARKER_COMMENT}"
    yield [Hunk((header,)), Hunk((setting,), below=header)], 0


def _is_table_header(line: str, table: Keys) -> bool:
    try:
        return parse_toml(line) == _set_nested({}, table, {})
    except TOMLParseError:
        return False


def _apply_and_verify(
    text: str, hunks: Sequence[Hunk], expected: Table, occurrence: int = 0
) -> str | None:
    for hunk in hunks:
        text = hunk.apply(text, occurrence) or text
    with suppress(TOMLParseError):
        if parse_toml(text) == expected:
            return text
    return None


def _set_nested(table: Any, keys: Keys, value: Any) -> Table:
    table, (first, *rest) = table if isinstance(table, dict) else {}, keys
    return {**table, first: _set_nested(table.get(first), rest, value) if rest else value}


def _iter_table_lines(keys: Keys, table: Mapping[str, Any]) -> Iterator[str]:
    yield f"[{format_dotted_key(keys)}]"
    subtables = {key: value for key, value in table.items() if isinstance(value, dict)}
    yield from (
        f"  {format_dotted_key([key])} = {_format_literal(table[key])}"
        for key in table
        if key not in subtables
    )
    for key, value in subtables.items():
        yield from _iter_table_lines([*keys, key], value)


def _format_literal(value: Any) -> str:
    return (
        value if isinstance(value, _Float) else json.dumps(value, ensure_ascii=False, default=str)
    )
