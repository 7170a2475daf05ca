"""Drains GPUs and then applies a new MIG layout, a switch to or from DRA, or passthrough.

The GPUs first become unallocatable. Their pods are reported for eviction only once the scheduler
has seen that, and the change starts only once those pods have ended.
"""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Protocol

from stoker.api.gpunode import GPUNodeSpec, ReconfigurationStage
from stoker.components.base import AgentContext, Component
from stoker.components.dra.availability import check_dra_support
from stoker.components.gpu_usage import list_compute_processes
from stoker.components.mig.agent.layout_applier import LayoutApplier
from stoker.components.passthrough.agent.component import PassthroughComponent
from stoker.components.reconfiguration.plan import (
    PendingChange,
    ReconfigurationPlan,
    ReconfigurationRequest,
    ReconfigurationSnapshot,
    compute_mig_changes,
    describe_drain,
    find_pending_vfio_gpus,
)
from stoker.components.status import ComponentStatus
from stoker.core.hardware import CudaCheck
from stoker.core.mig_geometry import MIGConfig
from stoker.core.mig_layouts import InvalidLayoutError
from stoker.core.node_overrides import get_layout_label
from stoker.core.passthrough import BindingState
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.sharing import has_uniform_profile
from stoker.core.views import NodeView
from stoker.gpu.processes import is_external
from stoker.kubelet.pod_resources import LISTING_DELAY_SECONDS

_WAITING_FOR_PERMIT = "Waiting for a disruption permit, within the limits of spec.rollout."


class NodeReader(Protocol):
    """The current state of the Node and the GPUNode, which can change during a reconcile."""

    def get_node(self) -> NodeView: ...

    def has_drain_permit(self) -> bool: ...

    def get_drain_blocker(self) -> str | None: ...

    def get_retry_annotation(self) -> str | None: ...


class ReconfigurationComponent(Component[ReconfigurationPlan]):
    def __init__(
        self,
        context: AgentContext,
        node_reader: NodeReader,
        layout_applier: LayoutApplier,
        passthrough: PassthroughComponent,
        get_cuda_checks: Callable[[], Mapping[str, CudaCheck]],
    ) -> None:
        self._host = context.host
        self._checkpoint = context.checkpoint
        self._device_state = context.device_state
        self._pod_resources = context.pod_resources
        self._node_reader = node_reader
        self._layout_applier = layout_applier
        self._passthrough = passthrough
        self._get_cuda_checks = get_cuda_checks
        self._blocked_uuids = frozenset[str]()
        self._blocked_at = 0.0
        self._is_disrupted = False

    @property
    def is_stopped(self) -> bool:
        return not self._layout_applier.is_running

    async def run(self) -> None:
        await self._layout_applier.run()

    def get_initial_snapshot(self, spec: GPUNodeSpec) -> ReconfigurationSnapshot:
        """Return the part of the state that is known without the GPUs."""
        return ReconfigurationSnapshot(
            uses_dra=self._uses_dra(),
            layout=self._get_layout_label() or spec.mig.layout or None,
            was_disrupted=self._is_disrupted,
        )

    async def advance(
        self, request: ReconfigurationRequest, snapshot: ReconfigurationSnapshot
    ) -> ReconfigurationSnapshot:
        """Take the next step of any pending change, and return the initial `snapshot`, updated."""
        self._checkpoint.update(layout_label=self._get_layout_label())
        snapshot = replace(snapshot, layout_state="pending" if request.layout else None)
        try:
            mig_configs, snapshot = self._evaluate_layout(request, snapshot)
            uses_dra, snapshot = self._evaluate_dra_switch(request, snapshot)
            vfio_gpus = find_pending_vfio_gpus(request.health.devices, request.passthrough_devices)
            change = PendingChange(mig_configs, uses_dra, vfio_gpus)
            if self._layout_applier.changing_gpus:
                snapshot = self._resume_layout(snapshot)
            elif change and not self._find_binding_gpus(request):
                snapshot = await self._drain_gpus(change, request, snapshot)
        except OSError as error:
            snapshot = snapshot.with_unmet_setting(self._describe_write_error(error))
        if binding_uuids := self._find_binding_gpus(request):
            snapshot = snapshot.with_blocked_gpus(binding_uuids, Diagnostic(Reason.HandingOver))
            snapshot = replace(snapshot, stage=ReconfigurationStage.APPLYING)
        needs_uniform_profile = request.spec.mig.strategy == "single" and not snapshot.uses_dra
        if (
            needs_uniform_profile
            and not snapshot.stage
            and not has_uniform_profile(request.health.devices)
        ):
            snapshot = snapshot.with_unmet_setting(Diagnostic(Reason.MIGStrategyUnmet))
        return snapshot

    def apply(self, plan: ReconfigurationPlan) -> ComponentStatus:
        if plan.blocked_uuids != self._blocked_uuids:
            self._blocked_uuids, self._blocked_at = plan.blocked_uuids, time.monotonic()
        if plan.is_waiting_for_permit is not None:
            self._checkpoint.update(awaits_permit=plan.is_waiting_for_permit)
        self._is_disrupted = plan.stage not in (None, ReconfigurationStage.WAITING)
        return ComponentStatus()

    def cancel_pending_mig_modes(self) -> None:
        """Start to cancel every MIG mode change that waits for a reboot. Needs the driver."""
        self._layout_applier.reconcile_pending_modes(None)

    def clear_layout_failure(self) -> None:
        """Raises OSError."""
        self._layout_applier.clear_other_changes(None)

    def _uses_dra(self) -> bool:
        return self._checkpoint.state.dra or bool(self._device_state.state.claims)

    def _get_layout_label(self) -> str | None:
        if (node := self._node_reader.get_node()).uid:
            return get_layout_label(self._checkpoint.state.overrides, node)
        return self._checkpoint.state.layout_label

    def _evaluate_layout(
        self, request: ReconfigurationRequest, snapshot: ReconfigurationSnapshot
    ) -> tuple[dict[str, MIGConfig], ReconfigurationSnapshot]:
        """Return the MIG configurations to apply, by UUID, and the updated `snapshot`."""
        applier, key = self._layout_applier, request.layout_key
        applier.clear_other_changes(key)
        applier.clear_outdated_failure(
            request.driver_id, self._node_reader.get_retry_annotation(), self._get_cuda_checks()
        )
        applier.retry_if_mode_applied()
        applier.reconcile_pending_modes(key)
        failure = applier.get_failure(key)
        if not (request.layout and request.health.is_mig_synced):
            return {}, snapshot
        if applier.changing_gpus and not failure:
            return {}, snapshot
        try:
            configs = compute_mig_changes(
                request.spec, request.layout, request.health, request.passthrough_devices
            )
        except InvalidLayoutError as error:
            snapshot = snapshot.with_unmet_setting(Diagnostic(Reason.LayoutRefused, str(error)))
            return {}, replace(snapshot, layout_state="failed")
        if failure and (configs or applier.changing_gpus):
            message = f"{request.layout}: {failure}"
            outcome = applier.rollback_error or "The GPUs are as they were."
            needs_reboot = applier.is_reboot_required(key)
            reason = Reason.LayoutNeedsReboot if needs_reboot else Reason.LayoutFailed
            diagnostic = Diagnostic(reason, message).with_detail(
                "" if applier.is_running else outcome
            )
            snapshot = snapshot.with_unmet_setting(diagnostic)
            return {}, replace(snapshot, layout_state="failed", layout_failure=message)
        is_restoring = any(
            device.state is BindingState.RESTORING for device in request.passthrough_devices
        )
        is_pending = configs or self._is_disrupted or is_restoring
        return configs, replace(snapshot, layout_state="pending" if is_pending else "success")

    def _evaluate_dra_switch(
        self, request: ReconfigurationRequest, snapshot: ReconfigurationSnapshot
    ) -> tuple[bool | None, ReconfigurationSnapshot]:
        """Return whether to use DRA, or None for no switch, and the updated `snapshot`."""
        node, is_desired = self._node_reader.get_node(), request.spec.dra.enabled
        has_cdi = bool(request.toolkit.cdi_directory)
        if not (is_desired and (blocker := check_dra_support(node, has_cdi=has_cdi))):
            return (is_desired if is_desired != self._uses_dra() and node.uid else None), snapshot
        if not (restart := request.toolkit.pending_restart):
            return None, snapshot.with_unmet_setting(blocker)
        if request.was_advertising:
            return None, snapshot
        # Any pod that started now would have to be evicted once the restart enables CDI.
        uuids = PendingChange(uses_dra=True).get_affected_uuids(request.health.devices)
        return None, snapshot.with_blocked_gpus(uuids, restart)

    def _resume_layout(self, snapshot: ReconfigurationSnapshot) -> ReconfigurationSnapshot:
        applier = self._layout_applier
        applier.resume()
        if applier.rollback_error:
            failure = Diagnostic(Reason.LayoutFailed, applier.rollback_error)
            return snapshot.with_blocked_gpus(applier.changing_gpus, failure)
        progress = Diagnostic(Reason.ChangingLayout, "The GPUs are being repartitioned.")
        snapshot = snapshot.with_blocked_gpus(applier.changing_gpus, progress)
        return snapshot.with_operation(ReconfigurationStage.APPLYING, progress)

    async def _drain_gpus(
        self,
        change: PendingChange,
        request: ReconfigurationRequest,
        snapshot: ReconfigurationSnapshot,
    ) -> ReconfigurationSnapshot:
        """A node that is starting, and has no pod on the affected GPUs, needs no permit."""
        uuids = change.get_affected_uuids(request.health.devices)
        description, are_blocked = change.describe(request.layout), uuids <= self._blocked_uuids
        pods = await self._list_pods(uuids)
        is_in_service = request.was_advertising or self._checkpoint.state.awaits_permit
        is_disruptive = bool(pods) or (is_in_service and not are_blocked)
        other_blockers = [] if is_disruptive else await self._list_other_blockers(change, request)
        snapshot = replace(snapshot, affected_pods=pods)
        if (is_disruptive or other_blockers) and not self._node_reader.has_drain_permit():
            if blocker := self._node_reader.get_drain_blocker():
                snapshot = snapshot.with_unmet_setting(Diagnostic(Reason.DrainBlocked, blocker))
            waiting = description.with_detail(_WAITING_FOR_PERMIT)
            return snapshot.with_operation(ReconfigurationStage.WAITING, waiting)
        quiet_seconds = max(
            time.monotonic() - self._blocked_at, self._pod_resources.seconds_since_allocation
        )
        is_listing_final = (
            are_blocked and request.is_published and quiet_seconds > LISTING_DELAY_SECONDS
        )
        if is_listing_final and pods == [] and not other_blockers:
            snapshot = replace(snapshot, stage=ReconfigurationStage.DRAINING)
            return self._start_change(change, request, snapshot)
        progress = describe_drain(description, pods, other_blockers)
        snapshot = replace(snapshot, blocking_pods=pods if is_listing_final else None)
        snapshot = snapshot.with_blocked_gpus(uuids, progress)
        return snapshot.with_operation(ReconfigurationStage.DRAINING, progress)

    def _start_change(
        self,
        change: PendingChange,
        request: ReconfigurationRequest,
        snapshot: ReconfigurationSnapshot,
    ) -> ReconfigurationSnapshot:
        if change.uses_dra is not None:
            self._checkpoint.update(dra=change.uses_dra)
            snapshot = replace(
                snapshot, uses_dra=change.uses_dra, stage=ReconfigurationStage.APPLYING
            )
        for address in change.vfio_gpus.values():
            self._passthrough.request_rebind(address, to_vfio=True)
        if not change.mig_configs:
            return snapshot
        retry = self._node_reader.get_retry_annotation()
        try:
            self._layout_applier.start_change(
                request.layout_key, change.mig_configs, request.driver_id, retry
            )
        except OSError as error:
            return snapshot.with_unmet_setting(self._describe_write_error(error))
        return self._resume_layout(snapshot)

    def _find_binding_gpus(self, request: ReconfigurationRequest) -> list[str]:
        """A GPU that is being bound to vfio-pci stays unallocatable, even if the policy changes."""
        return [
            device.info.uuid or device.info.address
            for device in request.health.devices
            if self._passthrough.is_binding_to_vfio(device.address)
        ]

    async def _list_pods(self, uuids: Collection[str]) -> list[str] | None:
        """A MIG instance with no known parent may have been on any of the GPUs `uuids`."""
        if (pods_by_gpu := await self._pod_resources.list_pods_by_gpu()) is None:
            return None
        return sorted(
            {
                pod
                for uuid, pods in pods_by_gpu.items()
                if uuid in uuids or uuid.startswith("MIG-")
                for pod in pods
            }
        )

    async def _list_other_blockers(
        self, change: PendingChange, request: ReconfigurationRequest
    ) -> list[str]:
        """Return the claims, modes and processes that block `change`. None of them is evicted."""
        uuids, state = change.get_affected_uuids(request.health.devices), self._device_state.state
        blockers = [
            f"the claim {claim}"
            for claim in state.claims.values()
            if change.uses_dra is not None or any(item.gpu in uuids for item in claim.devices)
        ]
        geometries = request.health.hardware.geometries
        has_dynamic_mig = any(geometries[uuid].is_dynamic for uuid in uuids & geometries.keys())
        if has_dynamic_mig or not state.compute_settings.keys().isdisjoint(uuids):
            blockers.append("the GPUs' modes to be restored")
        for device in request.health.devices:
            if device.info.uuid in change.mig_configs:
                blockers += await list_compute_processes(self._host, device.info)
        for vfio_device in request.passthrough_devices:
            if vfio_device.address in change.vfio_gpus.values():
                processes = await self._passthrough.list_processes(vfio_device)
                blockers += [
                    str(process)
                    for process in processes
                    if process.pod_uid and is_external(process)
                ]
        return list(dict.fromkeys(blockers))

    def _describe_write_error(self, error: OSError) -> Diagnostic:
        return Diagnostic(Reason.HostWriteFailed, self._host.format_error(error))
