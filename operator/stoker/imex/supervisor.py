"""Runs the IMEX daemon of the agent's spec, updates its peers, and reports its status."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path

import structlog

from stoker.core import imex
from stoker.core.imex import IMEXDaemonConfig, IMEXSpec, IMEXStatus
from stoker.host.atomic_write import write_atomically
from stoker.host.daemon_supervisor import DaemonError, DaemonSupervisor
from stoker.host.filesystem import HostFilesystem
from stoker.host.imex_files import IMEXFiles, get_file_path
from stoker.host.locks import hold_lock
from stoker.imex.process import IMEXProcess, run_imex_daemon

log = structlog.get_logger(__name__)

_POLL_INTERVAL_SECONDS, _READINESS_INTERVAL_SECONDS = 0.25, 10
_DAEMON_NAME = "imex"
_STABLE_SECONDS = 30
_STARTUP_TIMEOUT_SECONDS = 20
"""A daemon that is not ready after this is reported as failed, but keeps running."""


class IMEXSupervisor(DaemonSupervisor[IMEXDaemonConfig]):
    """A change of the daemon's config restarts it, but a change of its peers does not."""

    def __init__(
        self, host: HostFilesystem, address: str, hosts_path: Path, temp_directory: Path
    ) -> None:
        super().__init__(_POLL_INTERVAL_SECONDS, stable_seconds=_STABLE_SECONDS)
        self._host = host
        self._files = IMEXFiles(host)
        self._address = address
        self._hosts_path = hosts_path
        self._temp_directory = temp_directory
        self._spec: IMEXSpec | None = None
        self._hosts_file_spec: IMEXSpec | None = None

    def _read_specs(self, running: Mapping[str, IMEXDaemonConfig]) -> dict[str, IMEXDaemonConfig]:
        spec = self._files.read_spec()
        if spec or not running or self._files.is_cancelled():
            self._spec = spec
        return {_DAEMON_NAME: self._spec.daemon} if self._spec else {}

    def _has_spec(self, name: str) -> bool:
        return self._files.read_spec() is not None

    def _get_lock_path(self, name: str) -> Path:
        return self._host.resolve_path(get_file_path(imex.RUNNING_FILE))

    def _report_start(self, spec: IMEXDaemonConfig) -> None:
        self._write_status(spec)

    def _report_failure(self, name: str, spec: IMEXDaemonConfig, message: str) -> None:
        log.warning("IMEX daemon failed", detail=message)
        self._write_status(spec, message)

    async def _run_daemon(self, name: str, spec: IMEXDaemonConfig) -> None:
        """Raises DaemonError when the daemon exits."""
        self._update_hosts_file()
        async with run_imex_daemon(
            self._host, spec, self._address, self._temp_directory
        ) as process:
            while await self._wait_until_ready(spec, process):
                self._write_status(spec)
                with hold_lock(self._host.resolve_path(get_file_path(imex.READY_FILE))):
                    log.info("IMEX daemon ready", domain=spec.domain, index=spec.index)
                    await self._monitor_daemon(process)
            raise process.build_error()

    async def _wait_until_ready(self, daemon: IMEXDaemonConfig, process: IMEXProcess) -> bool:
        """Return False if the daemon exits first."""
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while not process.exited.done():
            if await process.query_readiness():
                return True
            if is_late := time.monotonic() > deadline:
                self._write_status(daemon, str(process.build_error()))
            await asyncio.wait(
                [process.exited],
                timeout=_READINESS_INTERVAL_SECONDS if is_late else _POLL_INTERVAL_SECONDS,
            )
        return False

    async def _monitor_daemon(self, process: IMEXProcess) -> None:
        """Update the peers until the daemon exits or is no longer ready."""
        check_at = time.monotonic() + _READINESS_INTERVAL_SECONDS
        while not process.exited.done():
            if self._update_hosts_file():
                process.reconnect()
            if time.monotonic() > check_at:
                if not await process.query_readiness():
                    return
                check_at = time.monotonic() + _READINESS_INTERVAL_SECONDS
            await asyncio.wait([process.exited], timeout=_POLL_INTERVAL_SECONDS)

    def _update_hosts_file(self) -> bool:
        """Return whether the peers changed. The file is a bind mount, so it is written in place."""
        if self._spec is None or self._spec == self._hosts_file_spec:
            return False
        try:
            with self._hosts_path.open("r+") as stream:
                old = stream.read()
                stream.seek(0)
                stream.write(new := imex.render_hosts_file(old, self._spec, self._address))
                stream.truncate()
        except OSError as error:
            raise DaemonError(
                f"Cannot change the pod's {self._hosts_path}: {error.strerror}."
            ) from None
        self._hosts_file_spec = self._spec
        return new != old

    def _write_status(self, daemon: IMEXDaemonConfig, failure: str | None = None) -> None:
        status = IMEXStatus(
            domain=daemon.domain, index=daemon.index, address=self._address, failure=failure
        )
        text = status.model_dump_json(by_alias=True).encode()
        write_atomically(self._host.resolve_path(get_file_path(imex.STATUS_FILE)), text, 0o600)
