"""Reads and changes each GPU's MIG configuration. All of the agent's MIG calls go through here."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from stat import S_ISCHR
from typing import NamedTuple

import structlog

from stoker.components.device_state import DeviceStateStore
from stoker.core import cuda_check, mig_operations
from stoker.core.hardware import DriverFiles, GPUInfo, GPUProcess
from stoker.core.mig_geometry import MIGConfig, MIGGeometry
from stoker.core.mig_operations import MIGAction, MIGOperation
from stoker.core.text import format_list
from stoker.gpu import device_nodes as gpu_device_nodes
from stoker.gpu import mig, reset
from stoker.gpu import processes as gpu_processes
from stoker.gpu.cuda import CudaClient
from stoker.gpu.mig import MIGClient, MIGError, MigNeedsReboot
from stoker.host.filesystem import HostFilesystem
from stoker.host.os_release import is_module_loaded
from stoker.process.backoff import Backoff
from stoker.process.timeouts import Timing
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)

_MAX_OPERATIONS = 64
_REBOOT_ADVICE = "Apply a MIG layout, such as all-enabled or all-disabled, and then reboot."


class GPUAccessLock(NamedTuple):
    """Coordinates exclusive GPU access with the agent's CUDA checks and NVML pollers."""

    lock: asyncio.Lock
    cancel_check: Callable[[], None]
    release_gpus: Callable[[], AbstractAsyncContextManager[None]]


class _GeometryQuery(NamedTuple):
    modes: tuple[tuple[str, bool], ...] = ()
    attribute_uuids: tuple[str, ...] = ()
    fingerprint: object = None


class MIGManager:
    def __init__(
        self,
        host: HostFilesystem,
        mig_client: MIGClient,
        cuda_client: CudaClient,
        device_state: DeviceStateStore,
        gpu_access: GPUAccessLock,
        timing: Timing,
        on_change: Callable[[], None],
    ) -> None:
        self.attributes: dict[str, dict[str, int]] = {}
        self.driver_files: DriverFiles | None = None
        self._device_nodes: dict[str | None, str | None] = {}
        self._host = host
        self._mig_client = mig_client
        self._cuda_client = cuda_client
        self._device_state = device_state
        self._gpu_access = gpu_access
        self._timing = timing
        self._on_change = on_change
        self._geometries: dict[str, MIGGeometry] = {}
        self._mode_failures: dict[str, tuple[float, str]] = {}
        self._desired_query = self._completed_query = _GeometryQuery()
        self._backoff = Backoff(timing.initial_backoff, timing.circuit_open_duration)
        self._worker = BackgroundWorker(self._refresh_geometries, run_at_start=False)

    @property
    def geometries(self) -> dict[str, MIGGeometry]:
        return {
            uuid: self._add_ownership(uuid, geometry) for uuid, geometry in self._geometries.items()
        }

    @property
    def is_synced(self) -> bool:
        """Whether NVML has been queried, successfully or not, for every GPU of the last target."""
        desired, completed = self._desired_query, self._completed_query
        return dict(desired.modes).keys() <= dict(completed.modes).keys() and (
            set(desired.attribute_uuids) <= set(completed.attribute_uuids)
        )

    def set_target(
        self, gpus: Sequence[GPUInfo], *, needs_all_geometries: bool, needs_attributes: bool
    ) -> None:
        """Set what to read for `gpus`. Without MIG or DRA, the worker process never starts."""
        self._device_nodes |= {gpu.uuid: gpu.device_node for gpu in gpus}
        known_uuids = {*self._geometries, *self._device_state.state.dynamic_mig_gpus}
        modes = tuple(
            (gpu.uuid, gpu.mig_enabled)
            for gpu in gpus
            if gpu.uuid and gpu.mig_enabled is not None
            if gpu.mig_enabled or needs_all_geometries or gpu.uuid in known_uuids
        )
        attribute_uuids = tuple(gpu.uuid for gpu in gpus if gpu.uuid and needs_attributes)
        query = _GeometryQuery(
            modes, attribute_uuids, mig.get_fingerprint(self._host) if modes else None
        )
        must_restore = self.driver_files and self._device_state.state.suspended_persistence
        if query != self._desired_query or must_restore:
            self._desired_query = query
            self._worker.trigger()

    def get_mig_geometries(self) -> dict[str, MIGGeometry]:
        """Return NVML's last description of each GPU in MIG mode, with no ownership marked."""
        return {uuid: geometry for uuid, geometry in self._geometries.items() if geometry.enabled}

    def restore_geometries(self, geometries: Mapping[str, MIGGeometry]) -> None:
        """Use an earlier agent's `geometries` until NVML describes those GPUs again."""
        self._geometries = dict(geometries)

    def clear_cache(self) -> None:
        self._geometries, self._mode_failures, self.attributes = {}, {}, {}
        self._desired_query = self._completed_query = _GeometryQuery()

    async def run(self) -> None:
        await self._worker.run()

    async def _refresh_geometries(self) -> float | None:
        async with self._open_session():
            if self.driver_files:
                await reset.restore_persistence(self._host, self.driver_files, self._device_state)
            is_complete = await self._run_query(query := self._desired_query)
        self._completed_query = query
        self._on_change()
        if is_complete:
            self._backoff.reset()
            return None
        self._backoff.record_failure()
        return self._backoff.remaining_seconds

    async def reconfigure(
        self,
        uuid: str,
        select_config: Callable[[MIGGeometry], MIGConfig],
        *,
        allow_pending: bool = False,
    ) -> None:
        """Apply the configuration that `select_config` returns, and CUDA-check the new instances.

        Raises MIGError, which can leave the GPU partly configured. With `allow_pending`, a mode
        that needs a reboot stays pending, and MigNeedsReboot is raised.
        """
        self._gpu_access.cancel_check()
        try:
            async with self._open_session():
                before = await self._read_geometry(uuid)
                config = select_config(self._add_ownership(uuid, before))
                after = await self._converge_gpu(uuid, before, config, allow_pending=allow_pending)
                await self._mig_client.close()
                old_targets = cuda_check.get_check_uuids(uuid, before)
                new_targets = [
                    target
                    for target in cuda_check.get_check_uuids(uuid, after)
                    if target not in (uuid, *old_targets)
                ]
                if not (check := await self._cuda_client.check_devices(new_targets)).passed:
                    raise MIGError(f"A new instance of {uuid} does not work. {check.detail}")
        finally:
            self._on_change()

    async def cancel_pending_mode(self, uuid: str) -> None:
        """Make the current mode the pending one, which disturbs no process. Raises MIGError."""
        async with self._open_session():
            geometry = await self._read_geometry(uuid)
            if geometry.pending != geometry.enabled:
                await self._mig_client.apply_operation(
                    uuid, MIGOperation(MIGAction.SET_MODE, (int(geometry.enabled),))
                )
                await self._read_geometry(uuid)

    @asynccontextmanager
    async def _open_session(self) -> AsyncIterator[None]:
        async with self._gpu_access.lock:
            try:
                yield
            finally:
                await self._mig_client.close()

    async def _run_query(self, query: _GeometryQuery) -> bool:
        """Return whether every read succeeded.

        After a failed read the cached geometry stays, so that the GPU's instances keep their IDs.
        """
        is_complete = True
        for uuid in dict.fromkeys((*dict(query.modes), *query.attribute_uuids)):
            try:
                if uuid in dict(query.modes):
                    await self._read_geometry(uuid)
                if uuid in query.attribute_uuids and uuid not in self.attributes:
                    self.attributes = self.attributes | {
                        uuid: await self._mig_client.read_attributes(uuid)
                    }
            except MIGError as error:
                log.warning("failed to read MIG geometry", gpu=uuid, detail=str(error))
                is_complete = False
        return is_complete

    async def _read_geometry(self, uuid: str) -> MIGGeometry:
        geometry = await self._mig_client.read_geometry(uuid)
        for instance in geometry.instances:
            for compute_instance in instance.parts:
                for path, numbers in compute_instance.nodes.items():
                    self._ensure_device_node(path, os.makedev(*map(int, numbers.split(":"))))
        if geometry != self._geometries.get(uuid):
            self._geometries[uuid] = geometry
            self._on_change()
        return geometry

    def _ensure_device_node(self, path: str, number: int) -> None:
        """NVIDIA's libraries create these nodes only on hosts that have nvidia-modprobe."""
        if not ((status := self._host.stat(path, S_ISCHR)) and status.st_rdev == number):
            try:
                gpu_device_nodes.create_node(self._host, path, number)
            except OSError as error:
                log.warning("failed to create device node", path=path, error=error.strerror)

    async def _converge_gpu(
        self, uuid: str, geometry: MIGGeometry, desired: MIGConfig, *, allow_pending: bool
    ) -> MIGGeometry:
        is_reboot_pending = uuid in self._device_state.state.pending_modes
        for _ in range(_MAX_OPERATIONS):
            if is_reboot_pending:  # Otherwise the next operation would cancel the pending mode.
                geometry = replace(geometry, pending=geometry.enabled)
            if (operation := mig_operations.get_next_operation(geometry, desired)) is None:
                return geometry
            log.info(
                "changing MIG",
                gpu=uuid,
                action=operation.action.value,
                arguments=operation.arguments,
            )
            if operation.action is MIGAction.SET_MODE:
                await self._switch_mode(uuid, enabled=desired.enabled, allow_pending=allow_pending)
            else:
                await self._mig_client.apply_operation(uuid, operation)
            geometry = await self._read_geometry(uuid)
        raise MIGError(f"NVML accepts each change of {uuid}, but does not make it.")

    async def _switch_mode(self, uuid: str, *, enabled: bool, allow_pending: bool) -> None:
        """Set the MIG mode. A failure reverts the pending mode, which a later reset would apply."""
        async with self._gpu_access.release_gpus():
            await self._mig_client.close()
            processes = await self._list_processes(uuid)
            try:
                async with reset.suspend_persistence(
                    self._host, self.driver_files, self._device_state, uuid, processes
                ):
                    await self._set_mode(uuid, enabled=enabled)
            except MIGError as error:
                needs_reboot = isinstance(error, MigNeedsReboot)
                if needs_reboot and allow_pending:
                    raise
                if uuid not in self._device_state.state.pending_modes:
                    with suppress(MIGError):
                        await self._mig_client.apply_operation(
                            uuid, MIGOperation(MIGAction.SET_MODE, (int(not enabled),))
                        )
                advice = _REBOOT_ADVICE if needs_reboot else self._describe_blockers(processes)
                message = f"{error} {advice}"
                self._mode_failures[uuid] = (
                    time.monotonic() + self._timing.circuit_open_duration,
                    message,
                )
                raise MIGError(message) from None
        self._mode_failures.pop(uuid, None)

    async def _set_mode(self, uuid: str, *, enabled: bool) -> None:
        await self._mig_client.apply_operation(
            uuid, MIGOperation(MIGAction.SET_MODE, (int(enabled),))
        )
        await self._mig_client.close()  # After a reset, NVML's handles are stale.
        if (await self._read_geometry(uuid)).enabled != enabled:
            raise MIGError(f"{uuid} switches its MIG mode only after a reset.")

    async def _list_processes(self, uuid: str) -> list[GPUProcess]:
        device_nodes = [self._device_nodes.get(uuid)]
        return await asyncio.to_thread(
            gpu_processes.list_processes_of_devices, self._host, device_nodes
        )

    def _describe_blockers(self, processes: Sequence[GPUProcess]) -> str:
        """Return advice that names what may have blocked a GPU's reset."""
        if blockers := [str(process) for process in reset.filter_reset_blockers(processes)]:
            return f"Stop {format_list(blockers)}, which has the GPU open."
        if is_module_loaded(self._host, "nvidia_drm"):
            return "Unload the nvidia_drm module, which blocks a GPU reset."
        return "Stop whatever else has a GPU of the node open, such as DCGM."

    def _add_ownership(self, uuid: str, geometry: MIGGeometry) -> MIGGeometry:
        state, (expires_at, message) = (
            self._device_state.state,
            self._mode_failures.get(uuid, (0, "")),
        )
        claimed = (
            placement
            for claim in state.claims.values()
            for placement in claim.created_placements.get(uuid, ())
        )
        mode_error = message if time.monotonic() < expires_at else ""
        owned = replace(geometry, claimed=frozenset(claimed), mode_error=mode_error)
        return replace(
            owned,
            is_dynamic=uuid in state.dynamic_mig_gpus
            and not (owned.static_instances or mode_error),
        )
