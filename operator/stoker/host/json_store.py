"""A JSON file on the host that stores in-memory state."""

from collections.abc import Callable
from stat import S_ISREG

from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.filesystem import HostFilesystem


class JsonStore[State]:
    """Loads and saves one immutable value, and detects when another process changes its file.

    `parse` decides what a damaged file means, and the caller decides what a failed write means.
    """

    def __init__(
        self,
        host: HostFilesystem,
        path: str,
        *,
        parse: Callable[[str], State | None],
        serialize: Callable[[State], str],
    ) -> None:
        self._host = host
        self._path = path
        self._parse = parse
        self._serialize = serialize
        self._saved_state: State | None = None
        self._fingerprint: tuple[int, int, int] | None = None

    def load(self) -> State | None:
        """Return the parsed file, or None if it is missing."""
        self._fingerprint = self._get_fingerprint()
        text = self._host.read_text(self._path)
        self._saved_state = None if text is None else self._parse(text)
        return self._saved_state

    def save(self, state: State) -> None:
        """Replace the file atomically, unless it already holds `state`. Raises OSError."""
        if state == self._saved_state and self._is_intact():
            return
        target = self._host.resolve_path(self._path)
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, self._serialize(state).encode(), 0o600)
        self._saved_state, self._fingerprint = state, self._get_fingerprint()

    def delete(self) -> None:
        """Delete the file if it exists. Raises OSError."""
        remove_file(self._host.resolve_path(self._path))
        self._saved_state = None

    def _is_intact(self) -> bool:
        """Return whether the file exists and is unchanged since the last load or save."""
        return self._fingerprint is not None and self._fingerprint == self._get_fingerprint()

    def _get_fingerprint(self) -> tuple[int, int, int] | None:
        status = self._host.stat(self._path, S_ISREG)
        return (status.st_ino, status.st_size, status.st_mtime_ns) if status else None
