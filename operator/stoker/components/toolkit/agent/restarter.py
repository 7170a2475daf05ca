"""Changes the container runtime's configuration through systemd, and tracks its outcome."""

import time
from collections.abc import Callable
from dataclasses import replace

import structlog

from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import systemd
from stoker.host.runtimes.base import HANDLER_NAME, RuntimeAdapter
from stoker.host.runtimes.detect import create_adapter
from stoker.host.runtimes.journal import EditJournal, JournalState, RestartAttempt
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError
from stoker.host.runtimes.transaction import Restart, Transaction
from stoker.kubelet.cri import CRIClient
from stoker.kubelet.readmission import find_pods_at_risk
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)

_POLL_INTERVAL_SECONDS = 1
_UNIT_CACHE_SECONDS = 300


class RuntimeRestarter:
    """Runs outside the reconcile loop, so that a driver fault cannot delay verification."""

    def __init__(
        self, host: HostFilesystem, client: CRIClient, on_change: Callable[[], None]
    ) -> None:
        self._journal = EditJournal(host)
        self._host = host
        self._client = client
        self._on_change = on_change
        self._transaction = Transaction(host)
        self._worker = BackgroundWorker(self._poll_attempt)
        self._cache_key = (0, 0)
        self._process: RuntimeProcess | None = None
        self._unit: systemd.SystemdUnit | str | None = None

    @property
    def journal_state(self) -> JournalState:
        return self._journal.state

    @property
    def active_attempt(self) -> RestartAttempt | None:
        return (
            (self.journal_state.attempt or RestartAttempt(""))
            if self._transaction.is_open
            else None
        )

    def clear_attempt(self) -> None:
        """Delete the record of the last attempt, so that it may be repeated. Raises OSError."""
        self._journal.update(attempt=None)

    def repair_journal(self) -> None:
        """Rewrite any journal file that another process has changed. Raises OSError."""
        self._journal.update()

    def erase_journal(self) -> None:
        self._journal.erase()

    def create_staged_files(self) -> StagedFiles:
        return StagedFiles(self._host, self.journal_state.edits)

    def get_adapter(self, runtime: RuntimeInfo) -> RuntimeAdapter:
        cache_key = (self._client.started_at_ns, int(time.monotonic() // _UNIT_CACHE_SECONDS))
        if cache_key != self._cache_key or self._process is None:
            self._cache_key, self._unit = cache_key, None
            self._process = RuntimeProcess.from_socket(self._host, self._client.socket)
        return create_adapter(self._host, runtime, self._client.socket, self._process)

    async def plan_restart(self, adapter: RuntimeAdapter) -> tuple[Restart, str | None]:
        """Return how to restart the runtime, and what that would disrupt.

        Raises UnsafeEditError.
        """
        if self._unit is None and self._process:
            try:
                self._unit = await systemd.find_runtime_unit(self._host, adapter, self._process)
            except UnsafeEditError as error:
                self._unit = str(error)
        if not isinstance(self._unit, systemd.SystemdUnit):
            raise UnsafeEditError(self._unit)
        disruption = self._unit.disruption
        # If those edits break the runtime, restoring Stoker's files would not recover it.
        if not disruption and (
            edited := adapter.list_files_modified_since(self._host, self._client.started_at_ns)
        ):
            disruption = f"also applies the edits made to {edited[0]} since it started"
        unit_name = None if adapter.restarts_itself else self._unit.unit
        return Restart(unit_name, adapter.check_command), disruption

    async def find_blocker(self) -> Diagnostic | None:
        """Return why a restart that may include the kubelet has to wait, if it does."""
        pods = await find_pods_at_risk(self._host, self._client)
        if pods is None:
            return Diagnostic(
                Reason.RestartingRuntime, "The restart is waiting for the runtime to respond."
            )
        if pods.exited:
            detail = f"Restarting the container runtime could fail {format_list(pods.exited)}."
            return Diagnostic(Reason.RuntimeRestartBlocked, detail)
        if pods.starting:
            detail = f"The restart waits for {format_list(pods.starting)} to start."
            return Diagnostic(Reason.RestartingRuntime, detail)
        return None

    def start_change(
        self, staged_files: StagedFiles, restart: Restart | None, attempt: RestartAttempt
    ) -> None:
        directories = {*self.journal_state.directories, *staged_files.list_missing_directories()}
        self._journal.update(
            edits=tuple(staged_files.edits), directories=tuple(sorted(directories)), attempt=attempt
        )
        try:
            self._transaction.stage(staged_files, restart)
        except OSError as error:
            self._finish_attempt(attempt, self._host.format_error(error))
            return
        log.info("changing the runtime", files=list(staged_files.changes), restart=bool(restart))
        self._worker.trigger()

    async def run(self) -> None:
        await self._worker.run()

    async def _poll_attempt(self) -> float | None:
        if attempt := self.active_attempt:
            try:
                await self._advance_attempt(attempt)
            except OSError as error:
                log.warning("failed to track the runtime change", error=str(error))
        return _POLL_INTERVAL_SECONDS if self.active_attempt else None

    async def _advance_attempt(self, attempt: RestartAttempt) -> None:
        transaction = self._transaction
        if (outcome := transaction.outcome) is None:
            try:
                await transaction.launch()
            except HostCommandError as error:
                outcome = None if transaction.has_started else str(error)
        if outcome is not None:
            self._finish_attempt(attempt, outcome)
        elif (runtime := await self._client.get_runtime_info()) and (
            self._client.is_same_process
            and transaction.is_awaiting_result(self._client.started_at_ns)
        ):
            transaction.report_result(_verify_runtime(attempt, runtime))

    def _finish_attempt(self, attempt: RestartAttempt, outcome: str) -> None:
        self._journal.update(attempt=replace(attempt, outcome=outcome))
        self._transaction.close()
        log.info("runtime change finished", outcome=outcome)
        self._on_change()


def _verify_runtime(attempt: RestartAttempt, runtime: RuntimeInfo) -> str | None:
    """Return what the restarted `runtime` lacks for `attempt`, or None."""
    if attempt.cdi and not runtime.cdi_directories:
        return "The runtime came back with CDI still off."
    if attempt.handler and not runtime.has_nvidia_handler:
        return f"The runtime came back with no handler {HANDLER_NAME}."
    return None
