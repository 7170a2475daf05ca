"""Partial results: a report lists the data that could not be read, instead of failing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from stoker.api.base import Model
from stoker.cli.common.formatting import wrap_paragraph
from stoker.core.text import format_list
from stoker.kube.client import API_ERRORS


class DataUnavailableError(Exception):
    """One part of a report cannot be read. The message gives the cause."""


class MissingData(Model):
    what: str
    why: str


class MissingDataLog(list[MissingData]):
    def record(self, subject: str, cause: str) -> None:
        self.append(MissingData(what=subject, why=cause))

    @contextmanager
    def record_errors(self, subject: str) -> Iterator[None]:
        """Suppress API and DataUnavailableError exceptions, and record `subject` as missing."""
        try:
            yield
        except (*API_ERRORS, DataUnavailableError) as error:
            self.record(subject, str(error) or "timed out")


def render_missing_data(title: str, missing_data: Iterable[MissingData]) -> list[str]:
    """Return a section with one paragraph for each distinct cause, or no lines."""
    subjects_by_cause: dict[str, list[str]] = {}
    for entry in missing_data:
        subjects_by_cause.setdefault(entry.why, []).append(entry.what)
    paragraphs = (
        wrap_paragraph(f"{format_list(subjects)}: {cause}", hanging=2)
        for cause, subjects in subjects_by_cause.items()
    )
    return [title, *(line for lines in paragraphs for line in lines)] if subjects_by_cause else []
