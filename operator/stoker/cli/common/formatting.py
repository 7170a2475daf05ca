"""Terminal formatting for untrusted text from files and clusters."""

import difflib
import textwrap
from collections.abc import Iterable, Sequence

from stoker.core.text import format_list

_LINE_WIDTH = 100
_MAX_SUGGESTIONS = 3


def escape_control_characters(text: str) -> str:
    """Replace each non-printable character with its escape sequence."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[escape_control_characters(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


def wrap_paragraph(message: str, indent: int = 2, hanging: int = 0) -> list[str]:
    return textwrap.wrap(
        escape_control_characters(message),
        _LINE_WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_section(title: str, items: Iterable[str]) -> list[str]:
    return [
        escape_control_characters(title),
        *(line for item in items for line in wrap_paragraph(item, hanging=2)),
    ]


def format_optional_section(title: str, items: Iterable[str]) -> list[str]:
    """Return a section like `format_section`, or no lines if `items` is empty."""
    lines = format_section(f"{title}:", items)
    return lines if lines[1:] else []


def join_blocks(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def group_by_message(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return one line for each distinct message in the (subject, message) `pairs`."""
    subjects: dict[str, list[str]] = {}
    for subject, message in pairs:
        subjects.setdefault(message, []).append(subject)
    return [f"{format_list(names)}: {message}" for message, names in subjects.items()]


def format_suggestion(
    name: str, candidates: Iterable[str], default: str, min_similarity: float = 0.6
) -> str:
    """Suggest the `candidates` that resemble or contain `name`, or return `default`."""
    lowered, by_lowered = (
        name.lower(),
        {candidate.lower(): candidate for candidate in sorted(candidates)},
    )
    similar = difflib.get_close_matches(lowered, by_lowered, _MAX_SUGGESTIONS, min_similarity)
    matches = dict.fromkeys(
        [*similar, *(candidate for candidate in by_lowered if lowered and lowered in candidate)]
    )
    suggestions = [by_lowered[candidate] for candidate in matches][:_MAX_SUGGESTIONS]
    return f"Did you mean {' or '.join(suggestions)}?" if suggestions else default
