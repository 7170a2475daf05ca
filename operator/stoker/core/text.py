"""Formatting of counts and lists for messages."""

from collections.abc import Sequence


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, which gets a plural "s" unless `count` is 1."""
    return f"{count} {noun}{'s' * (count != 1)}"


def format_list(names: Sequence[str], limit: int = 5, total_count: int | None = None) -> str:
    """Join the first `limit` names with commas, and append the count of the omitted ones.

    Pass `total_count` if `names` is already truncated.
    """
    total_count = len(names) if total_count is None else total_count
    suffix = f" and {total_count - limit} more" if total_count > limit else ""
    return ", ".join(names[:limit]) + suffix
