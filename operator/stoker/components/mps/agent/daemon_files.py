"""The files through which the agent controls the MPS pod: one directory for each daemon."""

import shutil
from contextlib import suppress

from pydantic import ValidationError

from stoker.api import names
from stoker.core import mps
from stoker.core.mps import MPSDaemonSpec
from stoker.core.reasons import Diagnostic, Reason
from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.filesystem import HostFilesystem
from stoker.host.locks import is_locked


class MPSDaemonFiles:
    """The pod reports status through file locks, which end with it. Writes raise OSError."""

    def __init__(self, host: HostFilesystem) -> None:
        self._host = host

    def list_names(self) -> list[str]:
        return self._host.list_directory(names.MPS_DIRECTORY)

    def has_spec(self, name: str) -> bool:
        return self._host.resolve_path(f"{mps.get_daemon_directory(name)}/{mps.SPEC_FILE}").exists()

    def has_valid_spec(self, name: str) -> bool:
        try:
            MPSDaemonSpec.model_validate_json(
                self._host.read_text(f"{mps.get_daemon_directory(name)}/{mps.SPEC_FILE}") or ""
            )
        except ValidationError:
            return False
        return True

    def write_spec(self, name: str, spec: MPSDaemonSpec) -> None:
        directory = self._host.resolve_path(mps.get_daemon_directory(name))
        directory.mkdir(parents=True, exist_ok=True)
        # Clients run as any user. Only those that have these mounted can reach them.
        directory.parent.chmod(0o700)
        for path in mps.get_client_mounts(name).values():
            self._host.resolve_path(path).mkdir(parents=True, exist_ok=True)
            self._host.resolve_path(path).chmod(0o1777)
        remove_file(directory / mps.CANCELLED_FILE)
        text = spec.model_dump_json(by_alias=True)
        if self._host.read_text(f"{mps.get_daemon_directory(name)}/{mps.SPEC_FILE}") != text:
            write_atomically(directory / mps.SPEC_FILE, text.encode(), 0o600)

    def get_blocker(self, name: str) -> Diagnostic | None:
        if self.has_spec(name) and self._is_locked(name, mps.READY_FILE):
            return None
        failure = self._host.read_text(f"{mps.get_daemon_directory(name)}/{mps.FAILURE_FILE}")
        return (
            Diagnostic(Reason.MPSUnavailable, failure)
            if failure
            else Diagnostic(Reason.StartingMPS)
        )

    def stop_daemon(self, name: str) -> bool:
        """Request that the daemon `name` stops, and return whether it has stopped."""
        directory = self._host.resolve_path(mps.get_daemon_directory(name))
        remove_file(directory / mps.SPEC_FILE)
        if self._is_locked(name, mps.RUNNING_FILE):
            (directory / mps.CANCELLED_FILE).touch()
            return False
        shutil.rmtree(directory, ignore_errors=True)
        return not directory.exists()

    def erase(self) -> None:
        """Delete the directories.

        Call it after the pod is deleted, which mounts the shared memory.
        """
        with suppress(OSError):
            self._host.resolve_path(names.MPS_DIRECTORY).rmdir()
            shutil.rmtree(self._host.resolve_path(names.MPS_SHARED_MEMORY), ignore_errors=True)

    def _is_locked(self, name: str, lock: str) -> bool:
        return is_locked(self._host.resolve_path(f"{mps.get_daemon_directory(name)}/{lock}"))
