"""The lifecycle of ResourceClaims that is common to all of Stoker's DRA drivers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

from stoker.api.base import Object
from stoker.components.base import AgentContext
from stoker.components.dra.agent.cdi_specs import ClaimSpecStore
from stoker.core import claims
from stoker.core.claims import NODE_NOT_READY, PrepareError, RetryablePrepareError
from stoker.core.dra_devices import DeviceGroup
from stoker.core.hardware import RuntimeInfo
from stoker.gpu.mig import MIGError
from stoker.gpu.pci_binding import BindError
from stoker.host.commands import HostCommandError
from stoker.kube.client import API_ERRORS
from stoker.kube.resources import RESOURCE_CLAIMS
from stoker.kubelet.dra_service import ClaimReference, PreparedDeviceInfo
from stoker.process.waiting import poll_until
from stoker.process.worker import BackgroundWorker

CLAIM_ERRORS = (PrepareError, MIGError, BindError, HostCommandError, OSError)
"""The errors that fail one claim and not the agent."""


class ClaimHandler(ABC):
    """Prepares, unprepares and garbage-collects the claims of one DRA driver.

    A subclass saves a claim in the device state before it changes anything for it, and deletes
    the claim after it has undone everything.
    """

    def __init__(self, context: AgentContext, spec_owner: str) -> None:
        """`spec_owner` distinguishes this driver's CDI spec files from those of the others."""
        self.device_groups: Sequence[DeviceGroup] | None = None
        """The devices that claims may use. None until they have been discovered."""
        self._host = context.host
        self._client = context.client
        self._node_name = context.node_name
        self._device_state = context.device_state
        self._pod_resources = context.pod_resources
        self._timing = context.timing
        self._on_change = context.request_reconcile
        self._cdi_specs = ClaimSpecStore(self._host, spec_owner)
        self._cleanup_worker = BackgroundWorker(self._clean_up, run_at_start=False)

    def configure_cdi(self, runtime: RuntimeInfo | None, cdi_directory: str | None) -> None:
        self._cdi_specs.configure(runtime, cdi_directory)

    def request_cleanup(self) -> None:
        self._cleanup_worker.trigger()

    async def run(self) -> None:
        await self._cleanup_worker.run()

    async def prepare(self, claim: ClaimReference) -> Sequence[PreparedDeviceInfo]:
        """Handle NodePrepareResources for `claim`. Idempotent. Raises PrepareError."""
        try:
            return await self._prepare(claim)
        except CLAIM_ERRORS as error:
            raise PrepareError(self._host.format_error(error)) from None

    async def unprepare(self, claim: ClaimReference) -> None:
        """Handle NodeUnprepareResources for `claim`. Idempotent. Raises PrepareError."""
        try:
            await self._unprepare(claim.uid)
        except CLAIM_ERRORS as error:
            raise PrepareError(self._host.format_error(error)) from None

    @abstractmethod
    def _list_claims(self) -> list[ClaimReference]:
        """Return the saved claims."""

    @abstractmethod
    async def _prepare(self, claim: ClaimReference) -> Sequence[PreparedDeviceInfo]: ...

    @abstractmethod
    async def _unprepare(self, uid: str) -> None: ...

    @abstractmethod
    async def _clean_up(self) -> float | None:
        """Repair or delete leftovers. Return the delay until the next cleanup, or None."""

    async def _wait_for_discovery(self) -> None:
        if not await poll_until(lambda: self.device_groups is not None, self._timing.claim_timeout):
            raise PrepareError(NODE_NOT_READY)

    @staticmethod
    async def _retry_while_busy[T](check: Callable[[], T], timeout_seconds: float) -> T:
        """Return `check()`, and retry RetryablePrepareError for up to `timeout_seconds`."""

        def is_available() -> bool:
            try:
                check()
            except RetryablePrepareError:
                return False
            return True

        await poll_until(is_available, timeout_seconds)
        return check()

    async def _fetch_claim(self, claim: ClaimReference) -> Object:
        """Return the ResourceClaim object. Raises PrepareError."""
        subject = f"ResourceClaim {claim.namespace}/{claim.name}"
        try:
            resource = await self._client.get(
                RESOURCE_CLAIMS.in_namespace(claim.namespace), claim.name
            )
        except API_ERRORS as error:
            raise PrepareError(f"Failed to get {subject}: {str(error) or 'timeout'}.") from None
        if resource is None or resource["metadata"]["uid"] != claim.uid:
            raise PrepareError(f"{subject} with UID {claim.uid} has been deleted.")
        return resource

    async def _collect_orphans(self) -> None:
        """Unprepare released claims, which a kubelet that has lost its checkpoint never does."""
        saved_claims = self._list_claims()
        if not saved_claims or await self._pod_resources.list_allocations() is None:
            return
        for claim in saved_claims:
            if await self._is_released(claim):
                with suppress(*CLAIM_ERRORS):
                    await self._unprepare(claim.uid)

    async def _is_released(self, claim: ClaimReference) -> bool:
        """Return whether the kubelet's last listing and the API server both show `claim` unused."""
        if (claim.namespace, claim.name) in self._pod_resources.claim_keys:
            return False
        try:
            resource = await self._client.get(
                RESOURCE_CLAIMS.in_namespace(claim.namespace), claim.name
            )
        except API_ERRORS:
            return False
        return not claims.is_claim_reserved(resource, claim.uid)
