"""Removes everything that the agent has put on a node that it no longer manages."""

from dataclasses import replace

from stoker.agent.admission_barrier import SchedulingBarrier
from stoker.agent.node_client import NodeClient
from stoker.agent.wiring import Components
from stoker.api import names
from stoker.api.gpunode import Phase
from stoker.components.base import AgentContext
from stoker.components.status import merge_statuses
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import PhaseEvent
from stoker.core.text import format_list
from stoker.node.phases import PhaseResult, end_reconcile, wait_in_phase
from stoker.node.plan import AdvertisedDevices, plan_node
from stoker.node.state import NodeState

_REMOVING = Diagnostic(Reason.Removing)


class NodeCleaner:
    def __init__(
        self,
        context: AgentContext,
        components: Components,
        node_client: NodeClient,
        barrier: SchedulingBarrier,
    ) -> None:
        self._host = context.host
        self._device_state = context.device_state
        self._components = components
        self._node_client = node_client
        self._barrier = barrier

    async def release_node(self, state: NodeState) -> PhaseResult:
        """Handle the phase Releasing of a removal: stop every component, then delete the files."""
        components = self._components
        state = replace(state, reconfiguration=replace(state.reconfiguration, uses_dra=False))
        components.reconfiguration.cancel_pending_mig_modes()
        components.device_plugin.stop_plugins()
        is_restoring_gpu = any(
            device.blocker == Diagnostic(Reason.TakingBack) for device in state.passthrough.devices
        )
        if is_restoring_gpu or not all(component.is_stopped for component in components):
            return wait_in_phase(state, _REMOVING)
        if not (components.health.release_gpus() and components.dra.is_synced):
            return wait_in_phase(state, _REMOVING)
        # The controller removes the barrier's taint only while the GPUNode exists.
        if self._barrier.is_engaged and self._node_client.get_node().uid:
            return wait_in_phase(state, _REMOVING)
        return await self._delete_files(state, PhaseEvent.RELEASED, Reason.Removed)

    async def release_empty_node(self, state: NodeState) -> PhaseResult:
        """Clean up a node that has no device. It may have had one, and gets no further agent."""
        domains, accelerators = self._components.compute_domains, self._components.accelerators
        plan = plan_node(state, Phase.NO_GPU, self._node_client.get_node(), AdvertisedDevices())
        statuses = domains.apply(plan.compute_domains), accelerators.apply(plan.accelerators)
        state = state.with_status(merge_statuses(*statuses))
        if claims := self._list_simple_claims():
            detail = f"These are {format_list(claims)}."
            return wait_in_phase(state, Diagnostic(Reason.WaitingForClaims).with_detail(detail))
        if not (domains.is_stopped and accelerators.is_stopped):
            return wait_in_phase(state, _REMOVING)
        return await self._delete_files(state, PhaseEvent.NO_GPU, Reason.NoGPU)

    async def _delete_files(
        self, state: NodeState, event: PhaseEvent, reason: Reason
    ) -> PhaseResult:
        components = self._components
        try:
            if (runtime_leftovers := await components.toolkit.restore_runtime()) is None:
                return wait_in_phase(state, _REMOVING)
            components.reconfiguration.clear_layout_failure()
            components.toolkit.delete_files()
            components.driver.delete_unused_permit()
        except OSError as error:
            failure = Diagnostic(Reason.HostWriteFailed, self._host.format_error(error))
            return wait_in_phase(state, failure)
        leftovers = [*runtime_leftovers, *self._describe_prepared_claims()]
        if addresses := [device.address for device in state.passthrough.devices]:
            gpus = format_list(addresses)
            leftovers.append(f"{gpus} stays bound to vfio-pci until the next boot or policy.")
        warnings = [Diagnostic(Reason.LeftBehind, " ".join(leftovers))] if leftovers else []
        return end_reconcile(state, event, *warnings, Diagnostic(reason))

    def _list_simple_claims(self) -> list[str]:
        """Return the prepared claims of every DRA driver but gpu.nvidia.com."""
        by_driver = self._device_state.state.simple_claims
        return sorted({str(claim) for claims in by_driver.values() for claim in claims.values()})

    def _describe_prepared_claims(self) -> list[str]:
        state = self._device_state.state
        gpu_claims = sorted(map(str, state.claims.values()))
        sentences = [
            f"The claims {format_list(claims)} stay prepared. Their pods cannot finish terminating "
            f"until a driver {drivers} is back, or they are deleted with --force."
            for claims, drivers in (
                (gpu_claims, names.DRA_DRIVER),
                (self._list_simple_claims(), " or ".join(state.simple_claims)),
            )
            if claims
        ]
        if state.simple_claims.get(names.CHANNEL_DRIVER):
            sentences.append("The node's IMEX daemon has been stopped.")
        return sentences
