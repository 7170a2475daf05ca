"""Line-based edits that can be located and reverted after other tools have edited the file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

MARKER_COMMENT = "# Added by Stoker."


@dataclass(frozen=True)
class Hunk:
    new: tuple[str, ...]
    old: tuple[str, ...] = ()
    """The lines that the hunk replaces."""
    below: str | None = None
    """The line to insert after, or "" for the top. Without this or `old`, the hunk is appended."""
    needed_by: str | None = None
    """A regular expression. The hunk is not reverted while the rest of the file matches it."""

    def apply(self, text: str, occurrence: int = 0) -> str | None:
        """Return `text` with the hunk applied at that `occurrence` of its anchor, or None."""
        lines = text.split("\n")
        if anchor := self.old or ([self.below] if self.below else []):
            indexes = _find_lines(lines, anchor)
            if occurrence >= len(indexes):
                return None
            index = indexes[occurrence] + (not self.old)
        else:
            index = 0 if self.below == "" else len(lines) - (lines[-1] == "")
        if self.old:
            new_lines = _copy_line_endings(lines[index : index + len(self.old)], self.new)
        else:
            ending = "\r" if "\r\n" in text and index < len(lines) else ""
            new_lines = [line + ending for line in self.new]
        return "\n".join([*lines[:index], *new_lines, *lines[index + len(self.old) :]])

    def is_applied(self, text: str) -> bool:
        return bool(_find_lines(text.split("\n"), self.new))

    def revert(self, text: str) -> str:
        """Return `text` without the hunk. One that was modified or is depended on is kept."""
        lines = text.split("\n")
        for index in _find_lines(lines, self.new)[-1:]:
            end = index + len(self.new)
            reverted = "\n".join(
                [*lines[:index], *_copy_line_endings(lines[index:end], self.old), *lines[end:]]
            )
            is_extended = any(map(_is_header, self.new)) and _starts_with_key(lines[end:])
            if not is_extended and not (
                self.needed_by and re.search(self.needed_by, reverted, re.M)
            ):
                return reverted
        return text


def _find_lines(lines: Sequence[str], pattern_lines: Sequence[str]) -> list[int]:
    """Return each index of `pattern_lines`, ignoring indentation and line endings, which editors
    change.
    """
    stripped_lines, stripped_pattern = (
        [line.strip() for line in lines],
        [line.strip() for line in pattern_lines],
    )
    return [
        index
        for index in range(len(stripped_lines))
        if stripped_lines[index : index + len(stripped_pattern)] == stripped_pattern
    ]


def _copy_line_endings(originals: Sequence[str], lines: Sequence[str]) -> list[str]:
    return [
        line + "\r" * original.endswith("\r")
        for original, line in zip(originals, lines, strict=False)
    ]


def _is_header(line: str) -> bool:
    return line.lstrip().startswith("[")


def _starts_with_key(lines: Sequence[str]) -> bool:
    code_lines = (line for line in map(str.strip, lines) if line and not line.startswith("#"))
    return not next(code_lines, "[").startswith(("[", "{{"))
