"""DRA drivers whose claims need only container edits: IMEX channels and other vendors' devices."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from stoker.api import names
from stoker.api.base import Object
from stoker.components.base import AgentContext
from stoker.components.dra.agent.cdi_specs import ContainerEdits
from stoker.components.dra.agent.claim_handler import ClaimHandler
from stoker.components.dra.agent.driver import DRADriver
from stoker.core import simple_claims
from stoker.core.claims import PrepareError
from stoker.core.digest import compute_digest
from stoker.core.dra_devices import DeviceGroup
from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.simple_claims import SimpleClaim
from stoker.kubelet.dra_service import ClaimReference, PreparedDeviceInfo


class SimpleClaimBackend(Protocol):
    """The device-specific part of a SimpleDRADriver. Both methods raise PrepareError."""

    async def build_parameters(self, resource: Object, claim: SimpleClaim, /) -> dict[str, str]:
        """Validate the ResourceClaim, and return the parameters to save with it."""

    async def build_container_edits(self, claim: SimpleClaim, /) -> ContainerEdits:
        """Return the edits for a saved claim. It is called again for each prepare and repair."""


class SimpleClaimHandler(ClaimHandler):
    def __init__(
        self, context: AgentContext, driver_name: str, backend: SimpleClaimBackend
    ) -> None:
        super().__init__(context, driver_name)
        self._driver_name = driver_name
        self._backend = backend
        self.request_cleanup()

    @property
    def claims(self) -> Mapping[str, SimpleClaim]:
        """The saved claims, by UID."""
        return self._device_state.state.simple_claims.get(self._driver_name, {})

    def _list_claims(self) -> list[ClaimReference]:
        return [
            ClaimReference(claim.namespace, claim.name, uid) for uid, claim in self.claims.items()
        ]

    async def _prepare(self, claim: ClaimReference) -> Sequence[PreparedDeviceInfo]:
        """A claim that fails stays saved, so that its setup continues until the kubelet retries."""
        await self._wait_for_discovery()
        saved = self.claims.get(claim.uid) or await self._save_claim(claim)
        edits = await self._backend.build_container_edits(saved)
        if claim.uid not in self.claims:
            raise PrepareError(
                f"The pod of ResourceClaim {claim.namespace}/{claim.name} has been deleted."
            )
        cdi_ids = self._write_spec(claim.uid, edits)
        return [
            PreparedDeviceInfo(device.request, device.device, cdi_ids.get(device.device, ()))
            for device in saved.devices
        ]

    async def _unprepare(self, uid: str) -> None:
        self._cdi_specs.delete_all_except(self.claims.keys() - {uid})
        self._device_state.set_simple_claim(self._driver_name, uid, None)
        self._on_change()

    async def _clean_up(self) -> float | None:
        with suppress(OSError):
            self._cdi_specs.delete_all_except(self.claims)  # Those of an earlier boot.
            await self._collect_orphans()
        await self._repair_specs()
        return self._timing.max_backoff if self.claims else None

    async def _save_claim(self, reference: ClaimReference) -> SimpleClaim:
        resource = await self._fetch_claim(reference)
        claim = SimpleClaim.from_object(resource, self._driver_name, self._node_name)
        parameters = await self._backend.build_parameters(resource, claim)
        claim = claim.model_copy(update={"parameters": parameters})

        def check_devices() -> None:
            others = {uid: other for uid, other in self.claims.items() if uid != reference.uid}
            simple_claims.check_claim_available(claim, self.device_groups or (), others)

        await self._retry_while_busy(check_devices, self._timing.poll_interval)
        self._device_state.set_simple_claim(self._driver_name, reference.uid, claim)
        self.request_cleanup()
        self._on_change()
        return claim

    def _write_spec(self, uid: str, edits: ContainerEdits) -> dict[str, list[str]]:
        """Write the claim's CDI spec, and return the CDI IDs of each device that it has."""
        prefix = f"{uid}-{compute_digest(self._driver_name)[:4]}-"
        devices = {prefix + name: edit for name, edit in edits.devices.items()}
        self._cdi_specs.write(uid, ContainerEdits(devices, edits.common))
        return {name: [f"{names.CLAIM_CDI_KIND}={prefix}{name}"] for name in edits.devices}

    async def _repair_specs(self) -> None:
        """The kubelet does not prepare a claim again when one of its containers restarts."""
        for uid, claim in dict(self.claims).items():
            if self._cdi_specs.needs_repair(uid):
                with suppress(PrepareError, OSError):
                    edits = await self._backend.build_container_edits(claim)
                    if uid in self.claims:
                        self._write_spec(uid, edits)


class SimpleDRADriver(DRADriver):
    """A DRADriver that runs for as long as it has devices or claims."""

    _handler: SimpleClaimHandler

    def __init__(
        self, context: AgentContext, driver_name: str, backend: SimpleClaimBackend
    ) -> None:
        super().__init__(context, driver_name, SimpleClaimHandler(context, driver_name, backend))
        self._driver_name = driver_name

    @property
    def claims(self) -> Mapping[str, SimpleClaim]:
        return self._handler.claims

    @property
    def is_stopped(self) -> bool:
        return self.is_plugin_stopped and self.is_synced

    def advertise(
        self,
        device_groups: Sequence[DeviceGroup],
        *,
        node_uid: str,
        runtime: RuntimeInfo | None,
        cdi_directory: str | None,
        is_leaving: bool,
    ) -> None:
        """Publish `device_groups` once the plugin is registered.

        The plugin keeps running while there are claims, or their pods could not terminate.
        """
        self._handler.configure_cdi(runtime, cdi_directory)
        self._handler.device_groups = device_groups
        self.set_plugin_enabled(is_enabled=bool(device_groups or self.claims) and not is_leaving)
        if device_groups:
            self.start_publishing(node_uid, needs_counters=False)
        if self.is_registered or not device_groups:
            self.publish(device_groups)

    def is_published(self, device_groups: Sequence[DeviceGroup]) -> bool:
        return device_groups == self._handler.device_groups and not self.get_pending_diagnostic()

    def get_pending_diagnostic(self) -> Diagnostic | None:
        """Return why the last `advertise` is not visible to the scheduler yet, or None."""
        if error := self.publish_error:
            return Diagnostic(Reason.WaitingForSlices, error).with_subject(self._driver_name)
        if self.is_synced and (self.is_registered or not self._handler.device_groups):
            return None
        return Diagnostic(Reason.WaitingForSlices).with_subject(self._driver_name)
