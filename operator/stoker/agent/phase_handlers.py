"""The observe step of a reconcile: one handler for each phase of the transition table.

A handler calls the components that its phase needs, and adds their snapshots to the state. It is
idempotent and quick. What the snapshots mean is decided by the pure functions in `stoker.node`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from stoker.agent.admission_barrier import SchedulingBarrier
from stoker.agent.cleanup import NodeCleaner
from stoker.agent.node_client import NodeClient
from stoker.agent.removal_gate import RemovalGate
from stoker.agent.wiring import Components
from stoker.api.gpunode import Phase
from stoker.api.installer import InstallerProgress, InstallerSpec, InstallerStep
from stoker.api.passthrough import Passthrough
from stoker.components.base import AgentContext
from stoker.components.device_plugin.plan import DevicePluginSnapshot
from stoker.components.driver import preflight
from stoker.components.driver.agent.unloader import DriverUnloader
from stoker.components.driver.snapshot import DriverSnapshot
from stoker.components.health.agent.component import HealthRequest
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.reconfiguration.plan import ReconfigurationRequest
from stoker.core.conditions import make_false_condition
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import ADVERTISING_PHASES, PhaseEvent, get_next_phase
from stoker.core.views import NodeView
from stoker.node import phases, readiness
from stoker.node.phases import PhaseResult, end_reconcile, set_driver_condition, wait_in_phase
from stoker.node.plan import build_device_groups, plan_accelerators
from stoker.node.state import NodeState


class PhaseHandlers:
    def __init__(
        self,
        context: AgentContext,
        components: Components,
        node_client: NodeClient,
        barrier: SchedulingBarrier,
        removal_gate: RemovalGate,
    ) -> None:
        self._host = context.host
        self._components = components
        self._node_client = node_client
        self._barrier = barrier
        self._removal_gate = removal_gate
        self._unloader = DriverUnloader(context.host, context.checkpoint, context.pod_resources)
        self._cleaner = NodeCleaner(context, components, node_client, barrier)
        self._handlers: dict[Phase, Callable[[NodeState], Awaitable[PhaseResult]]] = {
            Phase.DISCOVERING: self._discover_devices,
            Phase.INSTALLING_DRIVER: self._install_driver,
            Phase.CONFIGURING_RUNTIME: self._configure_runtime,
            Phase.VALIDATING: self._validate_devices,
            Phase.ADVERTISING: self._check_readiness,
            Phase.DRAINING: self._drain_node,
            Phase.RELEASING: self._release_node,
        }

    async def get_initial_event(self, state: NodeState) -> PhaseResult:
        """Another GPU stack never prevents Stoker from removing what it has put on the node."""
        spec, installer, adoption = state.spec, state.spec.installer, self._components.adoption
        is_unloading = installer is not None and installer.step in preflight.UNLOADING_STEPS
        is_uninstalling = is_unloading and installer is not None and installer.next is None
        if not ((state.is_removing or is_uninstalling) and adoption.is_managed(spec)):
            has_layout = state.reconfiguration.layout is not None
            node = self._node_client.get_node()
            state = replace(
                state, adoption=await adoption.observe(spec, node, has_layout=has_layout)
            )
        if unmanaged_node := state.adoption.unmanaged_node:
            state = phases.describe_unmanaged_node(state, unmanaged_node)
            return PhaseResult(PhaseEvent.OBSERVE_ONLY, state)
        if is_unloading or state.is_removal_pending:
            return PhaseResult(PhaseEvent.UNLOAD_DRIVER, state)
        return PhaseResult(PhaseEvent.REMOVE if state.is_removing else PhaseEvent.RECHECK, state)

    async def observe_unmanaged_node(self, state: NodeState) -> tuple[Phase, NodeState]:
        """Return the final phase and state of a node that the agent must not change."""
        if state.is_removal_pending and self._components.adoption.is_managed(state.spec):
            blocker = await self._removal_gate.check_blockers(state.passthrough.devices)
            return Phase.OBSERVING, replace(state, blockers=(blocker, *state.blockers))
        if state.is_removing or state.is_removal_pending:  # There is nothing to clean up.
            return Phase.REMOVED, replace(state, blockers=(Diagnostic(Reason.Removed),))
        return Phase.OBSERVING, state

    async def observe_node(self, phase: Phase, state: NodeState) -> tuple[Phase, NodeState]:
        """Run the handlers, starting with that of `phase`. Return the final phase and state."""
        state = await self._observe_driverless_devices(state)
        while handler := self._handlers.get(phase):
            event, state = await handler(state)
            if event is PhaseEvent.WAITING:
                break
            phase = get_next_phase(phase, event)
        has_checked_readiness = phase in ADVERTISING_PHASES or phase is Phase.STANDBY
        if not (has_checked_readiness or phase is Phase.DISCOVERING):
            # In every phase, running pods need their plugin in order to restart.
            state = await self._observe_allocators(state)
        return phase, state

    async def _observe_driverless_devices(self, state: NodeState) -> NodeState:
        """Passthrough GPUs and other vendors' devices do not depend on NVIDIA's driver."""
        components, spec = self._components, state.spec
        settings = Passthrough() if state.is_removing else spec.passthrough
        passthrough = await components.passthrough.observe(settings, uses_dra=state.uses_dra)
        state = replace(state, passthrough=passthrough)
        components.compute_domains.load_if_needed(spec)
        components.accelerators.load_if_needed(spec)
        if not (accelerators := components.accelerators.instance):
            return state
        return replace(
            state, accelerators=accelerators.observe(spec, is_removing=state.is_removing)
        )

    async def _discover_devices(self, state: NodeState) -> PhaseResult:
        components, spec, node = self._components, state.spec, self._node_client.get_node()
        host_state = await components.driver.observe(spec, node.labels)
        state = replace(state, driver=DriverSnapshot(host_state))
        if host_state.needs_installer(spec):
            if not components.passthrough.is_stopped:  # The rebind may leave no GPU for a driver.
                return wait_in_phase(state, Diagnostic(Reason.HandingOver))
            return PhaseResult(PhaseEvent.NEEDS_DRIVER, state)
        has_permit = self._node_client.has_reset_permit()
        if not (health := self._observe_health(state, node, has_reset_permit=has_permit)):
            return wait_in_phase(state, Diagnostic(Reason.Discovering))
        state = replace(state, health=health)
        if state.is_non_nvidia:
            components.health.save_spec(spec)
        elif not (health.devices or state.passthrough.devices):
            if not state.accelerators.is_scanned:
                return wait_in_phase(state, Diagnostic(Reason.Discovering))
            return await self._cleaner.release_empty_node(state)
        is_peermem_missing = components.driver.is_peermem_missing(spec.installer)
        return phases.evaluate_discovery(state, is_peermem_missing=is_peermem_missing)

    async def _install_driver(self, state: NodeState) -> PhaseResult:
        state, host_state = self._stop_health_checks(state), state.driver.host_state
        assert host_state is not None
        try:
            blocker = await self._components.driver.prepare_installer(host_state, state.spec)
        except OSError as error:
            blocker = Diagnostic(Reason.HostWriteFailed, self._host.format_error(error))
        return phases.evaluate_installation(state, blocker)

    async def _configure_runtime(self, state: NodeState) -> PhaseResult:
        if has_permit := self._node_client.has_restart_permit():
            await self._barrier.engage()
        toolkit = await self._components.toolkit.configure(
            state.spec, state.health, is_non_nvidia=state.is_non_nvidia, has_permit=has_permit
        )
        state = replace(state, toolkit=toolkit)
        return phases.evaluate_runtime(state, self._node_client.get_node())

    async def _validate_devices(self, state: NodeState) -> PhaseResult:
        if state.is_non_nvidia:
            return phases.evaluate_validation(state)
        components, node = self._components, self._node_client.get_node()
        is_synced = components.device_plugin.is_published(node) and components.dra.is_synced
        request = ReconfigurationRequest(
            state.spec,
            state.reconfiguration.layout,
            state.health,
            state.passthrough.devices,
            state.toolkit,
            was_advertising=state.was_advertising,
            # While the API server is unreachable the Node has no UID, and no pod is scheduled.
            is_published=is_synced or not node.uid,
        )
        snapshot = await components.reconfiguration.advance(request, state.reconfiguration)
        return phases.evaluate_validation(replace(state, reconfiguration=snapshot))

    async def _check_readiness(self, state: NodeState) -> PhaseResult:
        state = await self._observe_allocators(state)
        node = self._node_client.get_node()
        state = replace(state, is_waiting_for_taint=readiness.must_wait_for_taint(state, node))
        is_published = self._is_published(state, node)
        result = readiness.evaluate_readiness(state, node, is_published=is_published)
        is_behind = any(item.reason is Reason.WaitingForKubelet for item in result.state.blockers)
        self._components.device_plugin.reregister_if_stuck(
            is_kubelet_behind=is_behind and state.was_advertising and node.is_ready
        )
        return result

    async def _drain_node(self, state: NodeState) -> PhaseResult:
        if state.is_removal_pending:
            return await self._wait_for_pods(state)
        components, installer = self._components, state.spec.installer
        assert installer is not None
        if installer.next is None:  # The driver is being uninstalled, and this needs it.
            components.reconfiguration.cancel_pending_mig_modes()
        if not components.reconfiguration.is_stopped:
            return wait_in_phase(state, Diagnostic(Reason.ChangingLayout))
        labels = self._node_client.get_node().labels
        host_state = await components.driver.observe(state.spec, labels)
        state = replace(state, driver=DriverSnapshot(host_state))
        if installer.forced or host_state.platform.owner == "Host":
            return PhaseResult(PhaseEvent.DRAINED, state)
        blocker, pods = await self._unloader.check_usage(installer)
        if state.uses_dra:
            state = replace(state, driver=replace(state.driver, blocking_pods=pods))
        if not blocker:
            return PhaseResult(PhaseEvent.DRAINED, state)
        # Jobs can run for days, and the faults of their GPUs must still be detected.
        if host_state.installer.is_ready_for(installer) and (health := self._observe_health(state)):
            state = replace(state, health=health)
        else:
            state = self._stop_health_checks(state)
        is_stuck = blocker.reason is Reason.DriverStuck
        event = PhaseEvent.NEEDS_REBOOT if is_stuck else PhaseEvent.WAITING
        state = set_driver_condition(state, make_false_condition(blocker))
        return end_reconcile(state, event, blocker)

    async def _wait_for_pods(self, state: NodeState) -> PhaseResult:
        """Keep the plugins and the health checks running, with no device allocatable."""
        blocker = await self._removal_gate.check_blockers(state.passthrough.devices)
        if blocker.reason is Reason.GPUsInUse:
            health = self._observe_health(state) or state.health
            state = replace(state, health=health, removal_blocker=blocker)
        return wait_in_phase(state, blocker)

    async def _release_node(self, state: NodeState) -> PhaseResult:
        if state.spec.installer:
            return await self._release_driver(state, state.spec.installer)
        return await self._cleaner.release_node(state)

    async def _release_driver(self, state: NodeState, installer: InstallerSpec) -> PhaseResult:
        operation = Diagnostic(Reason.ChangingDriver if installer.next else Reason.Removing)
        if failure := preflight.parse_notice(installer.failure):
            operation = operation.with_detail(failure.detail)
        driver = replace(state.driver, blocking_pods=() if state.uses_dra else None)
        health = self._components.health.load_known_gpus(state.spec)
        state = replace(state, driver=driver, health=health)
        state = set_driver_condition(state, make_false_condition(operation))
        if not self._components.health.release_gpus():
            return wait_in_phase(state, operation)
        if error := await self._unloader.release_driver(installer):
            stuck = Diagnostic(Reason.DriverStuck, error)
            return end_reconcile(state, PhaseEvent.NEEDS_REBOOT, stuck)
        is_unloaded = installer.step == InstallerStep.UNLOAD
        progress = InstallerProgress.UNLOADED if is_unloaded else InstallerProgress.RELEASED
        return wait_in_phase(replace(state, driver=replace(driver, progress=progress)), operation)

    def _observe_health(
        self, state: NodeState, node: NodeView | None = None, *, has_reset_permit: bool = False
    ) -> HealthSnapshot | None:
        health, platform = self._components.health, state.driver.platform
        snapshot = health.observe(
            HealthRequest(
                state.spec,
                node,
                is_managed_driver=platform is not None and platform.owner == "Stoker",
                has_passthrough_devices=bool(state.passthrough.devices),
                has_layout=bool(state.reconfiguration.layout),
                uses_dra=state.uses_dra,
                has_reset_permit=has_reset_permit,
            )
        )
        self._components.passthrough.set_driver_state(health.driver_files, health.device_nodes)
        return snapshot

    def _stop_health_checks(self, state: NodeState) -> NodeState:
        self._components.health.release_gpus()
        return replace(state, health=self._components.health.load_known_gpus(state.spec))

    async def _observe_allocators(self, state: NodeState) -> NodeState:
        """Observe the device plugin, MPS and DRA. See `DevicePluginComponent.observe`."""
        components, spec, health = self._components, state.spec, state.health
        configured_uuids = components.mps.configured_uuids
        components.mps.set_driver_files(health.hardware.files)
        device_plugin = DevicePluginSnapshot()
        if state.uses_device_plugin:
            device_plugin = await components.device_plugin.observe(spec, health, configured_uuids)
        mps = components.mps.observe(device_plugin.sharing, configured_uuids)
        dra = components.dra.observe(
            spec,
            health,
            state.passthrough.devices,
            node_uid=self._node_client.get_node().uid,
            is_enabled=state.uses_dra,
            has_layout=bool(state.reconfiguration.layout),
            needs_mps_pod=mps.needs_pod,
        )
        state = replace(state, device_plugin=device_plugin, mps=mps, dra=dra)
        return phases.report_allocation_blockers(state)

    def _is_published(self, state: NodeState, node: NodeView) -> bool:
        components = self._components
        if state.is_non_nvidia and (accelerators := components.accelerators.instance):
            return accelerators.is_published(plan_accelerators(state, Phase.ADVERTISING, node))
        if state.uses_dra:
            return components.dra.is_published(build_device_groups(state, Phase.ADVERTISING))
        return components.device_plugin.is_streaming
