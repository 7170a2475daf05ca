"""Applies a MIG layout atomically: the node ends in either the new layout or the previous one."""

from collections.abc import Callable, Mapping

import structlog

from stoker.components.device_state import DeviceStateStore, LayoutChange
from stoker.components.mig.agent.manager import MIGManager
from stoker.core.hardware import CudaCheck, CudaCheckResult
from stoker.core.mig_geometry import MIGConfig
from stoker.gpu.mig import MIGError, MigNeedsReboot
from stoker.process.backoff import Backoff
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)


class LayoutApplier:
    """Saves the old and new MIG configurations first, so that a restarted agent can resume."""

    def __init__(
        self,
        mig_manager: MIGManager,
        device_state: DeviceStateStore,
        timing: Timing,
        on_change: Callable[[], None],
    ) -> None:
        self.is_running = False
        self.rollback_error = ""
        """Why a GPU cannot be rolled back, or empty."""
        self._mig_manager = mig_manager
        self._device_state = device_state
        self._on_change = on_change
        self._backoff = Backoff(timing.initial_backoff, timing.circuit_open_duration)
        self._worker = BackgroundWorker(self._apply_pending, run_at_start=False)
        self._requested_key: str | None = None
        self._cancel_backoff = Backoff(timing.initial_backoff, timing.circuit_open_duration)

    @property
    def changing_gpus(self) -> set[str]:
        """The GPUs that may be between two layouts."""
        change = self._device_state.state.layout_change
        return set(change.old) if change else set()

    def get_failure(self, key: str) -> str | None:
        """Return the error of the last attempt at the request `key`, or None."""
        change = self._device_state.state.layout_change
        return change.failure if change and change.key == key else None

    def clear_other_changes(self, key: str | None) -> None:
        """Delete a finished or stuck change unless it is for `key`. Raises OSError."""
        change = self._device_state.state.layout_change
        is_finished = change and not self.is_running and (self.rollback_error or not change.old)
        if change and is_finished and change.key != key:
            self._device_state.update(layout_change=None)
            self.rollback_error = ""

    def clear_outdated_failure(
        self, driver: str, retry: str | None, checks: Mapping[str, CudaCheck]
    ) -> None:
        """Allow another attempt once the cause of a failure may have changed. Raises OSError.

        That is so if `driver` or `retry` differs from the failed attempt's, or if a GPU that failed
        its CUDA check passes in `checks`.
        """
        change = self._device_state.state.layout_change
        if not (change and change.failure):
            return
        recovered = any(uuid in checks and checks[uuid].passed for uuid in change.failed_checks)
        if recovered or change.driver not in (None, driver) or retry not in (None, change.retry):
            self.clear_other_changes(None)
            return
        failed = {uuid for uuid, check in checks.items() if check.result is CudaCheckResult.FAILED}
        if not (self.is_running or failed <= set(change.failed_checks)):
            uuids = tuple(sorted(failed.union(change.failed_checks)))
            self._device_state.update(
                layout_change=change.model_copy(update={"failed_checks": uuids})
            )

    def start_change(
        self, key: str, configs: Mapping[str, MIGConfig], driver: str, retry: str | None
    ) -> None:
        """Save the change to `configs`, by GPU UUID, and start it. Raises OSError."""
        geometries, state = self._mig_manager.geometries, self._device_state.state
        old = {uuid: geometries[uuid].static_config for uuid in configs}
        self._device_state.update(
            layout_change=LayoutChange(
                key=key, old=old, new=dict(configs), driver=driver, retry=retry
            ),
            dynamic_mig_gpus=tuple(gpu for gpu in state.dynamic_mig_gpus if gpu not in configs),
        )
        self._backoff.reset()
        self.resume()

    def is_reboot_required(self, key: str) -> bool:
        return key in self._device_state.state.pending_modes.values()

    def reconcile_pending_modes(self, key: str | None) -> None:
        """Start to cancel each pending MIG mode that a layout other than `key` has requested."""
        self._requested_key = key
        if self._get_stale_modes() and self._cancel_backoff.is_due and not self.is_running:
            self.is_running = True
            self._worker.trigger()

    def retry_if_mode_applied(self) -> None:
        """Clear the failure if a reset or a driver reload has applied a mode. Raises OSError."""
        state, geometries = self._device_state.state, self._mig_manager.geometries
        pending = {
            uuid: key
            for uuid, key in state.pending_modes.items()
            if uuid not in geometries or geometries[uuid].pending != geometries[uuid].enabled
        }
        if pending != state.pending_modes and not (self.is_running or self.changing_gpus):
            self._device_state.update(pending_modes=pending, layout_change=None)

    def resume(self) -> None:
        if self.changing_gpus and self._backoff.is_due and not self.is_running:
            self.is_running = True
            self._worker.trigger()

    async def run(self) -> None:
        await self._worker.run()

    async def _apply_pending(self) -> None:
        try:
            await self._cancel_stale_modes()
            if self.changing_gpus:
                await self._apply_or_roll_back()
        except OSError as error:
            log.warning("failed to save MIG layout progress", error=error.strerror)
            self._backoff.record_failure()
        self.is_running = False
        self._on_change()

    async def _apply_or_roll_back(self) -> None:
        change = self._device_state.state.layout_change
        assert change is not None
        if change.failure is None:
            try:
                await self._apply_configs(change)
            except MIGError as error:
                change = change.model_copy(update={"failure": str(error)})
                pending = self._device_state.state.pending_modes
                if not isinstance(error, MigNeedsReboot):  # The rollback then cancels them.
                    pending = {uuid: key for uuid, key in pending.items() if uuid not in change.old}
                self._device_state.update(layout_change=change, pending_modes=pending)
            else:
                self._device_state.update(layout_change=None)
                return
        remaining, self.rollback_error = {}, ""
        for uuid, config in change.old.items():
            try:
                await self._apply_config(uuid, config)
            except MIGError as error:
                remaining[uuid], self.rollback_error = config, str(error)
        self._backoff.record_failure()
        self._device_state.update(layout_change=change.model_copy(update={"old": remaining}))

    async def _apply_configs(self, change: LayoutChange) -> None:
        """Raises MigNeedsReboot only after the last GPU, so that one reboot applies every mode."""
        reboot_error = None
        for uuid, config in change.new.items():
            try:
                await self._apply_config(uuid, config, allow_pending=True)
            except MigNeedsReboot as error:
                reboot_error = reboot_error or error
                pending = self._device_state.state.pending_modes | {uuid: change.key}
                self._device_state.update(pending_modes=pending)
        if reboot_error:
            raise reboot_error

    def _get_stale_modes(self) -> list[str]:
        pending = self._device_state.state.pending_modes
        return [uuid for uuid, key in pending.items() if key != self._requested_key]

    async def _cancel_stale_modes(self) -> None:
        for uuid in self._get_stale_modes():
            try:
                await self._mig_manager.cancel_pending_mode(uuid)
                pending = dict(self._device_state.state.pending_modes)
                pending.pop(uuid, None)
                self._device_state.update(pending_modes=pending)
            except (MIGError, OSError) as error:
                log.warning("pending MIG mode not cancelled", gpu=uuid, detail=str(error))
                self._cancel_backoff.record_failure()

    async def _apply_config(
        self, uuid: str, config: MIGConfig, *, allow_pending: bool = False
    ) -> None:
        await self._mig_manager.reconfigure(uuid, lambda _: config, allow_pending=allow_pending)
