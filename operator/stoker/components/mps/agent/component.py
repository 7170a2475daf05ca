"""Runs an MPS daemon for each GPU or MIG instance that the device plugin shares through MPS."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping

import structlog

from stoker.components.base import AgentContext, Component
from stoker.components.mps.agent.compute_mode import ComputeModeManager
from stoker.components.mps.agent.daemon_files import MPSDaemonFiles
from stoker.components.mps.plan import MPSPlan, MPSSnapshot
from stoker.components.status import ComponentStatus
from stoker.core.claims import PreparedClaim
from stoker.core.hardware import DriverFiles
from stoker.core.mps import ComputeSettings
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.sharing import DeviceReplica, SharingState, get_replica_daemon
from stoker.host.commands import HostCommandError
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)

_STOPPING = Diagnostic(Reason.SharingChanging, "Its MPS daemon is being stopped.")
_FAST_POLL_SECONDS = 0.25


class MPSComponent(Component[MPSPlan]):
    """An unhealthy GPU's daemon is stopped once it is idle, so that the CUDA check can run."""

    def __init__(
        self,
        context: AgentContext,
        compute_mode: ComputeModeManager,
        list_allocated_replicas: Callable[[], Awaitable[Collection[DeviceReplica] | None]],
    ) -> None:
        self._host = context.host
        self._device_state = context.device_state
        self._request_reconcile = context.request_reconcile
        self._compute_mode = compute_mode
        self._list_allocated_replicas = list_allocated_replicas
        self._files = MPSDaemonFiles(context.host)
        self._plan = MPSPlan(frozendict(), needs_pod=False, is_removing=False)
        self._failures: dict[str, str] = {}
        self._reported_state: object = None
        self._worker = BackgroundWorker(self._sync_daemons, run_at_start=False)

    @property
    def is_stopped(self) -> bool:
        return not (self._files.list_names() or self._device_state.state.compute_settings)

    @property
    def configured_uuids(self) -> frozenset[str]:
        """The GPUs on which a hardware poll may find a compute mode that the agent has set."""
        return frozenset(self._compute_mode.modified_gpus)

    async def run(self) -> None:
        await self._worker.run()

    def set_driver_files(self, files: DriverFiles | None) -> None:
        """With None, the last known files remain in use."""
        self._compute_mode.driver_files = files or self._compute_mode.driver_files

    def observe(
        self, sharing: Mapping[str, SharingState], configured_uuids: Collection[str]
    ) -> MPSSnapshot:
        daemon_names = self._files.list_names()
        blockers = frozendict(
            (uuid, blocker)
            for uuid, state in sharing.items()
            if (blocker := self._get_blocker(uuid, state, daemon_names))
        )
        needs_pod = bool(daemon_names) or any(state.config.mps for state in sharing.values())
        return MPSSnapshot(configured_uuids, blockers, needs_pod)

    def apply(self, plan: MPSPlan) -> ComponentStatus:
        if plan.daemons or not self.is_stopped:
            self._worker.trigger()
        if self._plan.needs_pod and not plan.needs_pod:
            self._files.erase()
        self._plan = plan
        return ComponentStatus()

    def _get_blocker(
        self, uuid: str, state: SharingState, daemon_names: Collection[str]
    ) -> Diagnostic | None:
        if name := state.config.get_daemon(uuid):
            blocker = self._files.get_blocker(name)
        else:
            has_daemon = any(name.startswith(uuid) for name in daemon_names)
            blocker = (
                _STOPPING
                if has_daemon or uuid in self._device_state.state.compute_settings
                else None
            )
        failure = self._failures.get(uuid)
        return Diagnostic(Reason.MPSUnavailable, failure) if blocker and failure else blocker

    async def _sync_daemons(self) -> float | None:
        try:
            is_stopping = await self._stop_unneeded_daemons()
            await self._restore_compute_modes()
            await self._start_daemons()
        except OSError as error:
            log.warning("MPS daemons not synced", detail=self._host.format_error(error))
            is_stopping = False
        blockers = {name: self._files.get_blocker(name) for name in self._plan.daemons}
        modes = self._device_state.state.compute_settings
        state = blockers, self._files.list_names(), modes, dict(self._failures)
        if state != self._reported_state:
            self._reported_state = state
            self._request_reconcile()
        is_starting = any(
            blocker and blocker.reason is Reason.StartingMPS for blocker in blockers.values()
        )
        return _FAST_POLL_SECONDS if (is_stopping or is_starting) and not self._failures else None

    async def _stop_unneeded_daemons(self) -> bool:
        """Return whether an idle daemon has yet to exit."""
        if not self._find_unneeded_daemons():
            return False
        replicas = () if self._plan.is_removing else await self._list_allocated_replicas()
        if replicas is None:
            return False
        busy_names = {get_replica_daemon(replica.id) for replica in replicas}
        idle_names = self._find_unneeded_daemons() - busy_names
        return bool([name for name in idle_names if not self._files.stop_daemon(name)])

    def _find_unneeded_daemons(self) -> set[str]:
        claimed_names = (name for claim in self._list_claims() for name in claim.daemons)
        return set(self._files.list_names()).difference(self._plan.daemons, claimed_names)

    def _list_claims(self) -> Iterable[PreparedClaim]:
        """Return the DRA claims whose daemons and compute modes must be kept."""
        return () if self._plan.is_removing else self._device_state.state.claims.values()

    async def _restore_compute_modes(self) -> None:
        for uuid in list(self._device_state.state.compute_settings):
            devices = (device for claim in self._list_claims() for device in claim.devices)
            is_claimed = any(device.gpu == uuid for device in devices)
            daemon_names = (*self._files.list_names(), *self._plan.daemons)
            if not (is_claimed or any(name.startswith(uuid) for name in daemon_names)):
                await self._set_compute_settings(uuid, ComputeSettings())

    async def _start_daemons(self) -> None:
        for name, (uuid, is_whole_gpu, spec) in self._plan.daemons.items():
            if any(other.startswith(uuid) and other != name for other in self._files.list_names()):
                continue
            if (
                self._files.has_spec(name)
                or not is_whole_gpu
                or await self._set_compute_settings(uuid, ComputeSettings(exclusive=True))
            ):
                try:
                    self._files.write_spec(name, spec)
                    self._failures.pop(uuid, None)
                except OSError as error:
                    self._failures[uuid] = self._host.format_error(error)

    async def _set_compute_settings(self, uuid: str, settings: ComputeSettings) -> bool:
        """Return whether it succeeded."""
        try:
            await self._compute_mode.set_compute_settings(uuid, settings)
        except (HostCommandError, OSError) as error:
            self._failures[uuid] = self._host.format_error(error)
            return False
        self._failures.pop(uuid, None)
        return True
