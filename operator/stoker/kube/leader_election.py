"""Electing one of several replicas, through a Lease."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus
from math import inf

import structlog

from stoker.api.base import Object
from stoker.kube.client import API_ERRORS, ApiError, Client, NotLeaderError
from stoker.kube.lease_state import LeaseRecord, LeaseState
from stoker.kube.resources import LEASES

log = structlog.get_logger(__name__)

LeaderCallback = Callable[[], Coroutine[None, None, None]]

_RELEASE_TIMEOUT_SECONDS = 3
_LEASE_ERRORS = (*API_ERRORS, ValueError)


def _read_boot_clock() -> float:
    """Return CLOCK_BOOTTIME, which unlike the monotonic clock advances during a suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class LeaderElector:
    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        lease_state: LeaseState,
        get_owner_references: Callable[[], list[Object]] = list,
    ) -> None:
        self._get_owner_references = get_owner_references
        self._client = client
        self._leases = LEASES.in_namespace(namespace)
        self._name = name
        self._lease_state = lease_state
        self._logged_errors: set[type[Exception] | int] = set()
        self._unconfirmed_write_at = -inf

    def is_leader(self) -> bool:
        return _read_boot_clock() < self._lease_state.term_deadline

    @contextmanager
    def fence_write(self) -> Iterator[None]:
        """Raise NotLeaderError unless this is the leader: a paused process can resume anywhere."""
        if not self.is_leader():
            raise NotLeaderError
        try:
            yield
        except BaseException:
            self._unconfirmed_write_at = _read_boot_clock()
            raise

    def has_seen_lease(self) -> bool:
        """Return whether this replica has ever read the Lease, which shows that it could lead."""
        return (
            self._lease_state.observed_record is not None
            and self._lease_state.observed_record.version is not None
        )

    def is_follower(self) -> bool:
        record = self._lease_state.observed_record
        return record is not None and record.holder not in ("", self._lease_state.identity)

    async def run(self, on_leading: LeaderCallback) -> None:
        """Run `on_leading` for each term of leadership, and cancel it when the term ends."""
        try:
            while True:
                await self._try_acquire_or_renew()
                if self.is_leader():
                    log.info("leading", identity=self._lease_state.identity)
                    await self._run_term(on_leading)
                    log.warning("no longer leading", identity=self._lease_state.identity)
                else:
                    await asyncio.sleep(self._lease_state.retry_seconds)
        finally:
            await self._release_lease()

    async def _run_term(self, on_leading: LeaderCallback) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as term_timeout, asyncio.TaskGroup() as group:
                task = group.create_task(on_leading())
                while self.is_leader():
                    remaining_seconds = self._lease_state.term_deadline - _read_boot_clock()
                    term_timeout.reschedule(asyncio.get_running_loop().time() + remaining_seconds)
                    await asyncio.sleep(self._lease_state.retry_seconds)
                    await self._try_acquire_or_renew(is_renewal=True)
                task.cancel()

    async def _try_acquire_or_renew(self, *, is_renewal: bool = False) -> None:
        """Acquire or renew the Lease.

        An expired term is not renewed: another replica may have led.
        """
        state = self._lease_state
        try:
            # A dead connection must not block for the whole term.
            async with asyncio.timeout(state.duration_seconds / 3):
                lease = await self._client.get(self._leases, self._name)
                record, requested_at = (
                    LeaseRecord.from_object(lease) if lease else None,
                    _read_boot_clock(),
                )
                if state.may_acquire(record, requested_at) and (self.is_leader() or not is_renewal):
                    state.record_acquisition(
                        LeaseRecord.from_object(await self._write_lease(lease)), requested_at
                    )
        except _LEASE_ERRORS as error:
            error_kind = error.status if isinstance(error, ApiError) else type(error)
            if error_kind != HTTPStatus.CONFLICT and error_kind not in self._logged_errors:
                self._logged_errors.add(error_kind)
                log.warning(
                    "failed to acquire or renew the Lease", lease=self._name, error=repr(error)
                )
        else:
            self._logged_errors.clear()

    async def _write_lease(self, lease: Object | None) -> Object:
        identity = self._lease_state.identity
        previous_spec = lease.get("spec", {}) if lease else {}
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": identity,
            "leaseDurationSeconds": self._lease_state.duration_seconds,
            "renewTime": now,
        }
        if previous_spec.get("holderIdentity") != identity:
            spec |= {
                "acquireTime": now,
                "leaseTransitions": previous_spec.get("leaseTransitions", -1) + 1,
            }
        metadata: Object = {"name": self._name}
        if owners := self._get_owner_references():
            metadata["ownerReferences"] = owners
        if lease is None:
            return await self._client.create(self._leases, {"metadata": metadata, "spec": spec})
        return await self._patch_lease(lease, {"metadata": metadata, "spec": spec})

    async def _release_lease(self) -> None:
        """Clear the holder, so that the next leader need not wait. On failure the Lease expires."""
        self._lease_state.end_term()
        if _read_boot_clock() < self._unconfirmed_write_at + self._lease_state.margin_seconds:
            return  # That write may still be applied, and the next leader must see it.
        with suppress(*_LEASE_ERRORS):
            async with asyncio.timeout(_RELEASE_TIMEOUT_SECONDS):
                lease = await self._client.get(self._leases, self._name)
                if lease and LeaseRecord.from_object(lease).holder == self._lease_state.identity:
                    await self._patch_lease(lease, {"spec": {"holderIdentity": None}})

    async def _patch_lease(self, lease: Object, patch: Object) -> Object:
        version = lease["metadata"]["resourceVersion"]
        return await self._client.merge_patch(self._leases, self._name, patch, version)
