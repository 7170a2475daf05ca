"""The agent's reconcile loop: observe the node, plan with a pure function, apply, and report."""

import asyncio
import time
from dataclasses import replace
from pathlib import Path

import structlog

from stoker.agent.admission_barrier import SchedulingBarrier
from stoker.agent.node_client import NodeClient
from stoker.agent.phase_handlers import PhaseHandlers
from stoker.agent.removal_gate import RemovalGate
from stoker.agent.state_recovery import StateRecovery
from stoker.agent.wiring import create_components, create_context
from stoker.api.base import ConditionType
from stoker.api.gpunode import AgentInfo, GPUNodeSpec, Phase, ReconfigurationStage, RestartStage
from stoker.components.monitoring.agent.component import MonitoringRequest
from stoker.components.status import make_condition_status
from stoker.core.state_machine import PHASE_TRANSITIONS, SCHEDULABLE_PHASES, get_next_phase
from stoker.host.filesystem import HostFilesystem
from stoker.kube.client import Client
from stoker.kube.workqueue import WorkQueue
from stoker.node.plan import AdvertisedDevices, plan_node
from stoker.node.readiness import evaluate_labels
from stoker.node.state import NodeState
from stoker.node.status import build_node_report
from stoker.process.timeouts import Timing

log = structlog.get_logger(__name__)

_LIVENESS_TIMEOUT_SECONDS = 180
_IDLE_POLL_MULTIPLIER = 3
_FAST_POLL_DIVISOR = 5
_FAST_POLL_PHASES = (Phase.INSTALLING_DRIVER, Phase.RELEASING)


class NodeReconciler:
    def __init__(
        self,
        client: Client,
        host: HostFilesystem,
        node_name: str,
        agent_info: AgentInfo,
        temp_directory: Path,
        timing: Timing | None = None,
        namespace: str = "stoker",
    ) -> None:
        self._node_name = node_name
        self._timing = timing or Timing()
        self._queue = WorkQueue()
        context = create_context(
            client, host, node_name, agent_info, self._timing, self._request_reconcile
        )
        self._node_client = NodeClient(client, node_name, agent_info, self._request_reconcile)
        self._barrier = SchedulingBarrier(
            self._node_client,
            self._can_admit_pods,
            lambda: context.pod_resources.seconds_since_allocation,
        )
        self._components = create_components(
            context,
            self._node_client,
            agent_info,
            namespace=namespace,
            temp_directory=temp_directory,
            stop_scheduling=self._barrier.engage,
        )
        self._recovery = StateRecovery(context)
        self._removal_gate = RemovalGate(context)
        self._handlers = PhaseHandlers(
            context, self._components, self._node_client, self._barrier, self._removal_gate
        )
        self._reconciled_at = time.monotonic()
        self._phase = Phase.DISCOVERING
        self._spec = context.checkpoint.state.spec
        self._advertised = AdvertisedDevices()

    def is_live(self) -> bool:
        """A hardware poll can hang on the host's files, such as on NFS, and then sees no change."""
        last_progress_at = min(self._reconciled_at, self._components.health.last_polled_at)
        return time.monotonic() - last_progress_at < _LIVENESS_TIMEOUT_SECONDS

    def is_ready(self) -> bool:
        """Gates a rolling update. A failed node is ready, or it would block all other nodes."""
        is_starting = self._phase in PHASE_TRANSITIONS
        return not is_starting or self._phase in (*_FAST_POLL_PHASES, Phase.DRAINING)

    def render_metrics(self) -> bytes:
        return self._components.monitoring.render_metrics()

    async def run(self) -> None:
        self._request_reconcile()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._node_client.run())
            for component in self._components:
                group.create_task(component.run())
            group.create_task(self._queue.run(self._reconcile))

    async def prepare_to_stop(self) -> None:
        """Stop the scheduler from sending pods, while `run` still admits those on their way."""
        await self._barrier.engage(permanently=True)

    def _request_reconcile(self) -> None:
        self._queue.add(self._node_name)

    def _can_admit_pods(self) -> bool:
        return self._components.device_plugin.has_healthy_devices()

    async def _reconcile(self, _key: str) -> float:
        await self._recover_state()
        spec = None if self._recovery.is_pending else self._node_client.get_spec() or self._spec
        state = await self._reconcile_spec(spec) if spec else None
        self._reconciled_at = time.monotonic()
        return _get_requeue_seconds(state, self._phase, self._timing.poll_interval)

    async def _recover_state(self) -> None:
        if not (self._recovery.is_pending and (spec := self._node_client.get_spec())):
            return
        if failure := await self._recovery.rebuild_state(spec, self._node_client.get_status()):
            self._node_client.report_status(Phase.DISCOVERING, failure)

    async def _reconcile_spec(self, spec: GPUNodeSpec) -> NodeState:
        event, state = await self._handlers.get_initial_event(self._create_initial_state(spec))
        phase = get_next_phase(self._phase, event)
        if phase is Phase.OBSERVING:
            self._suspend_components()
            phase, state = await self._handlers.observe_unmanaged_node(state)
        else:
            phase, state = await self._reconcile_managed_node(phase, state)
        if phase is not self._phase:
            reasons = [item.reason.name for item in (*state.blockers, *state.status.degradations)]
            log.info("phase changed", phase=phase.value, reasons=reasons)
        self._phase, self._spec = phase, spec
        state_backup = self._recovery.save_state(self._node_client.get_node())
        state = self._update_monitoring(phase, replace(state, state_backup=state_backup))
        self._update_barrier(phase, state)
        self._node_client.report_status(phase, state)
        return state

    def _create_initial_state(self, spec: GPUNodeSpec) -> NodeState:
        return NodeState(
            spec=spec,
            was_advertising=self._advertised.is_in_service,
            was_ready=self._phase in SCHEDULABLE_PHASES and spec == self._spec,
            is_removal_pending=self._removal_gate.is_removal_pending(spec),
            reconfiguration=self._components.reconfiguration.get_initial_snapshot(spec),
        )

    def _suspend_components(self) -> None:
        """Close the GPUs and advertise none. Running pods keep their GPUs and the CDI spec."""
        other_plugins = self._components.adoption.other_plugins
        for component in self._components:
            component.suspend(other_plugins)
        self._advertised = replace(self._advertised, is_in_service=False)

    async def _reconcile_managed_node(
        self, phase: Phase, state: NodeState
    ) -> tuple[Phase, NodeState]:
        # A drain for a driver change leaves passthrough GPUs advertised.
        is_draining = phase is Phase.DRAINING and bool(self._advertised.gpu_addresses)
        if is_draining or state.is_removal_pending or phase is Phase.RELEASING:
            await self._barrier.engage()
        phase, state = await self._handlers.observe_node(phase, state)
        if phase is not Phase.DISCOVERING:  # With nothing new known, the last plan stays in effect.
            plan = plan_node(state, phase, self._node_client.get_node(), self._advertised)
            if plan.needs_barrier:
                await self._barrier.engage()
            state = plan.state.with_status(self._components.apply(plan))
            self._advertised = plan.advertised
            if compute_domains := self._components.compute_domains.instance:
                state = replace(state, clique=compute_domains.clique)
        condition = evaluate_labels(state, self._node_client.get_node(), phase)
        status = make_condition_status(ConditionType.NODE_FEATURES, condition)
        return phase, state.with_status(status)

    def _update_monitoring(self, phase: Phase, state: NodeState) -> NodeState:
        monitoring = self._components.monitoring
        request = MonitoringRequest(
            state.spec,
            state.health,
            is_observe_only=state.is_observe_only,
            is_non_nvidia=state.is_non_nvidia,
            is_passthrough_only=state.is_passthrough_only,
        )
        state = replace(state, monitoring=monitoring.observe(request))
        monitoring.apply(build_node_report(phase, state))
        return state

    def _update_barrier(self, phase: Phase, state: NodeState) -> None:
        node, barrier = self._node_client.get_node(), self._barrier
        if state.toolkit.restart_stage is RestartStage.RUNNING:
            barrier.extend_timeout()
        elif phase is Phase.OBSERVING or (
            barrier.is_inherited and not state.spec.device_plugin.enabled
        ):
            barrier.update(is_needed=False)  # Any device that the Node shows is another plugin's.
        elif node.uid:
            may_have_passthrough = phase is Phase.DISCOVERING and bool(node.passthrough_allocatable)
            can_admit = self._components.device_plugin.can_admit_allocatable(node)
            barrier.update(is_needed=may_have_passthrough or not can_admit)


def _get_requeue_seconds(state: NodeState | None, phase: Phase, poll_interval: float) -> float:
    """Return the delay until the next periodic reconcile. Watch events trigger one sooner."""
    if state is not None and _is_idle(state, phase):
        return poll_interval * _IDLE_POLL_MULTIPLIER
    is_draining = state is not None and (
        state.is_removal_pending or state.reconfiguration.stage is ReconfigurationStage.DRAINING
    )
    if is_draining or phase in _FAST_POLL_PHASES:
        # An installer's progress and a pod's end emit no event, and the GPUs are unschedulable.
        return poll_interval / _FAST_POLL_DIVISOR
    return poll_interval


def _is_idle(state: NodeState, phase: Phase) -> bool:
    """Return whether nothing is pending, not even the recovery of an unhealthy GPU."""
    status, health = state.status, state.health
    is_pending = state.blockers or status.background_operations or status.unmet_settings
    are_all_validated = len(health.validated_devices) == len(health.devices)
    is_stable = not (is_pending or state.reconfiguration.stage)
    return phase in SCHEDULABLE_PHASES and is_stable and are_all_validated
