"""Prepares and unprepares the claims of gpu.nvidia.com, each under a lock of its own.

A saved claim whose stage is not Prepared was interrupted, and the next cleanup tears it down.
"""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import structlog

from stoker.api.base import Object
from stoker.components.base import AgentContext
from stoker.components.dra.agent.claim_handler import CLAIM_ERRORS, ClaimHandler
from stoker.components.dra.agent.gpu_configurator import GPUConfigurator, get_cdi_device_ids
from stoker.components.mig.agent.dynamic_allocator import DynamicMIGAllocator
from stoker.components.mig.agent.manager import MIGManager
from stoker.components.mps.agent.compute_mode import ComputeModeManager
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.core import claims
from stoker.core.claims import PreparedClaim, RetryablePrepareError
from stoker.kubelet.dra_service import ClaimReference, PreparedDeviceInfo

log = structlog.get_logger(__name__)


class GPUClaimHandler(ClaimHandler):
    def __init__(
        self,
        context: AgentContext,
        mig_manager: MIGManager,
        compute_mode: ComputeModeManager,
        vfio_binder: VfioBinder,
        on_allocate: Callable[[Sequence[str]], None],
    ) -> None:
        """`on_allocate` is called with the UUIDs of the GPUs that a pod is about to use."""
        super().__init__(context, "claim")
        self.unprepare_errors: dict[str, str] = {}
        """Why a claim cannot be torn down, by UID."""
        self.is_repair_enabled = True
        """False while the node is being released, which stops the claims' MPS daemons."""
        self._allocator = DynamicMIGAllocator(mig_manager, self._device_state)
        self._configurator = GPUConfigurator(
            self._host, self._cdi_specs, self._allocator, compute_mode, vfio_binder, self._timing
        )
        self._on_allocate = on_allocate
        self._claim_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._shielded_tasks: set[asyncio.Task[Any]] = set()
        self._collected_at = -math.inf

    @property
    def _claims(self) -> dict[str, PreparedClaim]:
        return self._device_state.state.claims

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            for task in self._shielded_tasks:
                task.cancel()

    async def unprepare(self, claim: ClaimReference) -> None:
        await self._run_shielded(super().unprepare(claim))

    async def _run_shielded[T](self, work: Coroutine[None, None, T]) -> T:
        """Let `work` finish if the kubelet's call times out, so that its retry finds it done."""
        task = asyncio.create_task(work)
        self._shielded_tasks.add(task)
        task.add_done_callback(self._discard_task)
        return await asyncio.shield(task)

    def _discard_task(self, task: asyncio.Task[Any]) -> None:
        self._shielded_tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.warning(
                "failed to prepare or unprepare a claim", detail=self._host.format_error(error)
            )

    def _get_lock(self, uid: str) -> asyncio.Lock:
        return self._claim_locks.setdefault(uid, asyncio.Lock())

    def _list_claims(self) -> list[ClaimReference]:
        return [
            ClaimReference(claim.namespace, claim.name, uid) for uid, claim in self._claims.items()
        ]

    async def _prepare(self, claim: ClaimReference) -> Sequence[PreparedDeviceInfo]:
        devices = (await self._run_shielded(self._set_up(claim))).devices
        self._on_allocate([device.gpu for device in devices if not device.admin])
        return [
            PreparedDeviceInfo(device.request, device.device, get_cdi_device_ids(claim.uid, device))
            for device in devices
        ]

    async def _set_up(self, reference: ClaimReference) -> PreparedClaim:
        uid = reference.uid
        async with self._get_lock(uid):
            await self._wait_for_discovery()
            if (claim := self._claims.get(uid)) and claim.stage == "Prepared":
                self._configurator.write_spec(uid, claim)
                return claim
            await self._tear_down(uid)
            resource = await self._fetch_claim(reference)
            claim = await self._retry_while_busy(
                lambda: self._plan_claim(resource), self._timing.claim_timeout
            )
            self._device_state.set_claim(uid, claim)
            if claim.needs_no_setup:
                return claim
            self._on_allocate(
                [device.gpu for device in claim.devices if any(device.compute_settings)]
            )
            try:
                await self._configurator.set_up(uid, claim, self._on_change)
                self._device_state.update_claim(uid, stage="Prepared")
            except CLAIM_ERRORS:
                with suppress(*CLAIM_ERRORS):
                    await self._tear_down(uid)
                raise
            return claim

    async def _unprepare(self, uid: str) -> None:
        async with self._get_lock(uid):
            if (claim := self._claims.get(uid)) and not claim.needs_no_setup:
                await self._wait_for_discovery()
            await self._tear_down(uid)

    def _plan_claim(self, resource: Object) -> PreparedClaim:
        self._cdi_specs.require_cdi()
        claim = claims.resolve_claim(
            resource, self._node_name, self.device_groups or (), self._claims
        )
        dynamic_mig_gpus = self._device_state.state.dynamic_mig_gpus
        for device in claim.devices:
            if device.is_whole_gpu and not device.admin and device.gpu in dynamic_mig_gpus:
                self.request_cleanup()
                raise RetryablePrepareError(f"{device.device} is still in MIG mode.")
        return claim.model_copy(update={"stage": "Prepared"}) if claim.needs_no_setup else claim

    async def _tear_down(self, uid: str) -> None:
        if (claim := self._claims.get(uid)) is None:
            return
        try:
            if not claim.needs_no_setup:
                self._device_state.update_claim(uid, stage="Leaving")
                self._delete_stale_specs()
                await self._configurator.tear_down(claim)
            self._device_state.set_claim(uid, None)
            self.unprepare_errors.pop(uid, None)
        except CLAIM_ERRORS as error:
            self.unprepare_errors[uid] = f"Claim {claim}: {self._host.format_error(error)}"
            raise
        finally:
            self._on_change()
        for gpu in claim.placements:
            await self._restore_mig_mode(gpu)

    async def _restore_mig_mode(self, gpu: str) -> None:
        try:
            await self._allocator.restore_mig_mode(gpu)
        except CLAIM_ERRORS as error:
            log.warning(
                "failed to disable MIG mode", gpu=gpu, detail=self._host.format_error(error)
            )

    async def _clean_up(self) -> None:
        if time.monotonic() - self._collected_at > self._timing.max_backoff:
            self._collected_at = time.monotonic()
            await self._collect_orphans()
        for uid in list(self._claims):
            with suppress(*CLAIM_ERRORS):
                await self._repair_claim(uid)
        for gpu in self._device_state.state.dynamic_mig_gpus:
            await self._restore_mig_mode(gpu)
        with suppress(OSError):
            self._delete_stale_specs()
        # Rate limit: each failure requests a reconcile, which requests another cleanup.
        await asyncio.sleep(self._timing.poll_interval)

    async def _repair_claim(self, uid: str) -> None:
        """Tear down an interrupted claim, or rewrite the damaged files of a prepared one."""
        claim, lock = self._claims.get(uid), self._get_lock(uid)
        if claim is None or lock.locked():
            return
        if claim.stage != "Prepared":
            async with lock:
                await self._tear_down(uid)
        elif self.is_repair_enabled and not claim.needs_no_setup:
            self._configurator.repair_files(uid, claim)

    def _delete_stale_specs(self) -> None:
        kept_uids = [uid for uid, claim in self._claims.items() if claim.stage != "Leaving"]
        self._cdi_specs.delete_all_except(kept_uids)
