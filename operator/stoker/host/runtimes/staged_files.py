"""In-memory edits of a runtime's config files, and the record of Stoker's edits in them."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from stat import S_ISREG

from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import toml_edit
from stoker.host.runtimes.hunks import Hunk

_MAX_BYTES = 2**20


class UnsafeEditError(Exception):
    """The config cannot be edited safely. The message gives the reason and the admin's options."""


@dataclass(frozen=True)
class FileEdit:
    path: str
    purpose: str
    hunk: Hunk
    creates: bool = False
    """Whether the hunk is the header of a new file, which is deleted once nothing else is in it."""


class StagedFiles:
    """Pending file contents, by host path; None means that the file does not exist.

    Nothing is written to disk.
    """

    def __init__(self, host: HostFilesystem, edits: Iterable[FileEdit] = ()) -> None:
        self.host = host
        self.edits = list(edits)
        self.original_texts: dict[str, str | None] = {}
        """The content on disk of every file that has been read."""
        self._staged_texts: dict[str, str | None] = {}

    @property
    def changes(self) -> dict[str, str | None]:
        return {
            path: text
            for path, text in self._staged_texts.items()
            if text != self.original_texts[path]
        }

    def read_text(self, path: str) -> str | None:
        if path not in self._staged_texts:
            self.original_texts[path] = self._staged_texts[path] = self._read_from_disk(path)
        return self._staged_texts[path]

    def read_toml(self, path: str) -> toml_edit.Table:
        try:
            return toml_edit.parse_toml(self.read_text(path) or "")
        except toml_edit.TOMLParseError as error:
            raise UnsafeEditError(f"{path} is not valid TOML: {error}.") from None

    def list_applied_edits(self) -> list[FileEdit]:
        return [
            edit for edit in self.edits if edit.hunk.is_applied(self.read_text(edit.path) or "")
        ]

    def create_if_missing(self, path: str, purpose: str, *header_lines: str) -> None:
        """Stage a new file with `header_lines`, unless `path` exists."""
        if self.read_text(path) is None:
            self._staged_texts[path] = "".join(f"{line}\n" for line in header_lines)
            self._record_edit(FileEdit(path, purpose, Hunk(header_lines), creates=True))

    def stage_edit(
        self, path: str, purpose: str, result: tuple[str, Sequence[Hunk]] | None
    ) -> None:
        if result is None:
            raise UnsafeEditError(
                f"Stoker cannot add a line to {path}: its syntax is not supported."
            )
        self._staged_texts[path], hunks = result
        for hunk in hunks:
            self._record_edit(FileEdit(path, purpose, hunk))

    def apply_hunks(self, path: str, purpose: str, hunks: Sequence[Hunk]) -> None:
        """Apply `hunks` to a file that cannot be parsed. Each must match exactly one position."""
        text = self.read_text(path) or ""
        for hunk in hunks:
            result = hunk.apply(text)
            if result is None or ((hunk.old or hunk.below) and hunk.apply(text, 1)):
                raise UnsafeEditError(f"{path} has no unambiguous position for the setting.")
            text = result
        self.stage_edit(path, purpose, (text, hunks))

    def revert_edits(self, is_stale: Callable[[str], bool]) -> None:
        """Revert the edits whose purpose satisfies `is_stale`, the latest first."""
        for edit in reversed(self.edits):
            text = self.read_text(edit.path)
            if text is None or not is_stale(edit.purpose):
                continue
            if not edit.creates:
                self._staged_texts[edit.path] = edit.hunk.revert(text)
            elif text.split() == " ".join(edit.hunk.new).split():
                self._staged_texts[edit.path] = None

    @contextmanager
    def rollback_on_error(self) -> Iterator[None]:
        edits, staged_texts = self.edits, dict(self._staged_texts)
        try:
            yield
        except UnsafeEditError:
            self.edits, self._staged_texts = edits, self.original_texts | staged_texts
            raise

    def list_missing_directories(self) -> list[str]:
        missing = []
        for path in self.changes:
            while not self.host.resolve_path(path := posixpath.dirname(path)).exists():
                missing.append(path)
        return missing

    def _record_edit(self, edit: FileEdit) -> None:
        self.edits = [*(recorded for recorded in self.edits if recorded != edit), edit]

    def _read_from_disk(self, path: str) -> str | None:
        try:
            status = self.host.resolve_path(path).stat()
            if not S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
                raise UnsafeEditError(f"{path} is not a regular file of at most 1 MiB.")
            return self.host.resolve_path(path).read_bytes().decode(errors="surrogateescape")
        except FileNotFoundError, NotADirectoryError:
            return None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise UnsafeEditError(f"{path} cannot be read: {reason}.") from None
