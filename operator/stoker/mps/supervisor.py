"""Runs one MPS control daemon for each of the agent's specs, and reports its status."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import structlog
from pydantic import ValidationError

from stoker.api import names
from stoker.core import mps
from stoker.core.mps import MPSDaemonSpec
from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.daemon_supervisor import DaemonError, DaemonSupervisor
from stoker.host.filesystem import HostFilesystem
from stoker.host.locks import hold_lock
from stoker.mps.control import run_control_daemon

log = structlog.get_logger(__name__)

_POLL_INTERVAL_SECONDS = 0.5


class MPSSupervisor(DaemonSupervisor[str]):
    """A spec is the text of its file, so that an invalid one is reported as a failure."""

    def __init__(self, host: HostFilesystem, temp_directory: Path) -> None:
        super().__init__(_POLL_INTERVAL_SECONDS)
        self._host = host
        self._temp_directory = temp_directory

    def _read_specs(self, running: Mapping[str, str]) -> dict[str, str]:
        specs = {}
        for name in self._host.list_directory(names.MPS_DIRECTORY):
            text = self._host.read_text(f"{mps.get_daemon_directory(name)}/{mps.SPEC_FILE}") or ""
            if name in running and text != running[name] and not _is_valid_spec(text):
                text = running[name]
            if text and not self._get_path(name, mps.CANCELLED_FILE).exists():
                specs[name] = text
        return specs

    def _has_spec(self, name: str) -> bool:
        return self._get_path(name, mps.SPEC_FILE).exists()

    def _get_lock_path(self, name: str) -> Path:
        return self._get_path(name, mps.RUNNING_FILE)

    async def _run_daemon(self, name: str, spec: str) -> None:
        parsed, pipe_directory = _parse_spec(spec), self._get_path(name, mps.PIPE_DIRECTORY)
        with tempfile.TemporaryDirectory(dir=self._temp_directory) as directory:
            daemon = run_control_daemon(self._host, parsed, pipe_directory, Path(directory))
            async with daemon as process:
                remove_file(self._get_path(name, mps.FAILURE_FILE))
                with hold_lock(self._get_path(name, mps.READY_FILE)):
                    log.info("MPS daemon ready", daemon=name, devices=list(parsed.devices))
                    await process.wait()
        log.warning("MPS daemon ended", daemon=name, code=process.returncode)

    def _report_failure(self, name: str, spec: str, message: str) -> None:
        log.warning("MPS daemon failed", daemon=name, detail=message)
        write_atomically(self._get_path(name, mps.FAILURE_FILE), message.encode(), 0o600)

    def _get_path(self, name: str, file_name: str) -> Path:
        return self._host.resolve_path(mps.get_daemon_directory(name)) / file_name


def _parse_spec(text: str) -> MPSDaemonSpec:
    try:
        return MPSDaemonSpec.model_validate_json(text)
    except ValidationError as error:
        raise DaemonError(str(error)) from None


def _is_valid_spec(text: str) -> bool:
    try:
        _parse_spec(text)
    except DaemonError:
        return False
    return True
