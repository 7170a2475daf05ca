"""The write-ahead journal of Stoker's edits to the container runtime's files."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import structlog
from pydantic import TypeAdapter

from stoker.host.filesystem import HostFilesystem
from stoker.host.json_store import JsonStore
from stoker.host.runtimes.staged_files import FileEdit

log = structlog.get_logger(__name__)

PATH = "/var/lib/stoker/runtime.json"
# The entries name host files that root will edit, so their backup is local and not in the API.
BACKUP_PATH = "/var/lib/stoker/runtime.backup.json"


@dataclass(frozen=True)
class RestartAttempt:
    key: str
    """A digest of the desired change and the original files, so that it is attempted only once."""
    boot_id: str = ""
    cdi: bool = False
    handler: bool = False
    """Whether the runtime must have CDI and the nvidia handler after the restart."""
    takes_turn: bool = False
    outcome: str | None = None


@dataclass(frozen=True)
class JournalState:
    edits: tuple[FileEdit, ...] = ()
    """Failed and reverted edits may stay listed. Only the files show which are applied."""
    directories: tuple[str, ...] = ()
    attempt: RestartAttempt | None = None


class EditJournal:
    """Stores JournalState. A failed write raises OSError, because no edit may go unrecorded."""

    def __init__(self, host: HostFilesystem) -> None:
        self._host = host
        self._backup, self._primary = (
            JsonStore(host, path, parse=partial(_parse_state, path), serialize=_serialize_state)
            for path in (BACKUP_PATH, PATH)
        )
        self.state = self._primary.load() or self._backup.load() or JournalState()

    def update(self, **changes: Any) -> None:
        """Save `changes`, and rewrite a damaged file. An unused journal creates no file."""
        state = replace(self.state, **changes)
        if not state == self.state == JournalState():
            self._backup.save(state)
            self._primary.save(state)
            self.state = state

    def erase(self) -> None:
        for path in sorted(self.state.directories, reverse=True):
            with suppress(OSError):  # The directory is not empty.
                self._host.resolve_path(path).rmdir()
        self._backup.delete()
        self._primary.delete()
        self.state = JournalState()


def _parse_state(path: str, text: str) -> JournalState | None:
    try:
        return TypeAdapter(JournalState).validate_python(json.loads(text)) if text else None
    except ValueError, RecursionError:
        log.warning("runtime edit journal is unreadable", path=path)
        return None


def _serialize_state(state: JournalState) -> str:
    return json.dumps(asdict(state))
