"""Publishes the node's GPUs through the DRA driver gpu.nvidia.com."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.api import names
from stoker.api.adoption import ComponentRole
from stoker.api.gpunode import GPUNodeSpec
from stoker.components.base import AgentContext, Component
from stoker.components.dra.agent.driver import DRADriver
from stoker.components.dra.agent.gpu_claim_handler import GPUClaimHandler
from stoker.components.dra.availability import evaluate_dynamic_gpus
from stoker.components.dra.plan import DRAPlan, DRASnapshot
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.core.dra_devices import DeviceGroup
from stoker.core.passthrough import PassthroughDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.kubelet.other_plugins import OtherPlugin


class DRAComponent(Component[DRAPlan]):
    def __init__(self, context: AgentContext, claim_handler: GPUClaimHandler) -> None:
        self._device_state = context.device_state
        self._claim_handler = claim_handler
        self._driver = DRADriver(context, names.DRA_DRIVER, claim_handler)
        self._has_evaluated_gpus = False
        self._needs_mps_pod = False

    @property
    def is_synced(self) -> bool:
        """Whether the ResourceSlices match the last applied plan."""
        return self._driver.is_synced

    @property
    def is_stopped(self) -> bool:
        return self._driver.is_plugin_stopped

    def is_published(self, device_groups: Sequence[DeviceGroup]) -> bool:
        """Return whether the driver is registered and the scheduler sees `device_groups`."""
        return (
            self._driver.is_registered
            and self._has_evaluated_gpus
            and device_groups == self._claim_handler.device_groups
            and self.is_synced
        )

    async def run(self) -> None:
        await self._driver.run()

    def observe(
        self,
        spec: GPUNodeSpec,
        health: HealthSnapshot,
        passthrough_devices: Sequence[PassthroughDevice],
        *,
        node_uid: str,
        is_enabled: bool,
        has_layout: bool,
        needs_mps_pod: bool,
    ) -> DRASnapshot:
        self._has_evaluated_gpus = False
        # The MPS pod stays once it has been needed, or each claim would wait for it to start.
        self._needs_mps_pod = is_enabled and (self._needs_mps_pod or needs_mps_pod)
        snapshot = DRASnapshot()
        if not is_enabled:
            return snapshot
        needs_counters = spec.dra.dynamic_mig or spec.passthrough.enabled
        self._driver.start_publishing(node_uid, needs_counters=needs_counters)
        if (gates := self._driver.feature_gates) and health.is_mig_synced:
            snapshot = evaluate_dynamic_gpus(
                spec, health.devices, passthrough_devices, gates, has_layout=has_layout
            )
            self._has_evaluated_gpus = True
        unmet_settings = snapshot.status.unmet_settings
        if error := self._driver.publish_error:
            unmet_settings += (Diagnostic(Reason.WaitingForSlices, error),)
        if errors := self._claim_handler.unprepare_errors:
            unmet_settings += (Diagnostic(Reason.ClaimNotReleased, " ".join(errors.values())),)
        status = ComponentStatus(unmet_settings=unmet_settings)
        return replace(snapshot, needs_mps_pod=self._needs_mps_pod, status=status)

    def apply(self, plan: DRAPlan) -> ComponentStatus:
        driver, handler, state = self._driver, self._claim_handler, self._device_state.state
        driver.set_plugin_enabled(is_enabled=plan.is_enabled)
        handler.is_repair_enabled = plan.is_enabled and not plan.is_removing
        driver.set_health(plan.device_health)
        # A pod that is scheduled before the kubelet knows the driver waits for over a minute.
        if not plan.is_enabled or (self._has_evaluated_gpus and driver.is_registered):
            driver.publish(plan.device_groups)
        handler.configure_cdi(plan.toolkit.runtime, plan.toolkit.cdi_directory)
        if plan.has_inspected_gpus or handler.device_groups is not None:
            handler.device_groups = plan.device_groups
            if plan.is_enabled or state.claims or state.dynamic_mig_gpus:
                handler.request_cleanup()
        return ComponentStatus()

    def suspend(self, other_plugins: Sequence[OtherPlugin]) -> None:
        """Unless another driver has the same name, the plugin stays for its prepared claims."""
        if any(plugin.component.role == ComponentRole.DRA_DRIVER for plugin in other_plugins):
            self._driver.suspend()
        else:
            self._driver.publish([])
