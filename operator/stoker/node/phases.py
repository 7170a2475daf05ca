"""The pure part of each phase: from the snapshots so far to the event that ends the phase."""

from dataclasses import replace
from typing import NamedTuple

from stoker.api.base import ConditionType
from stoker.api.installer import InstallerProgress
from stoker.components.accelerators.devices import list_faults
from stoker.components.accelerators.plan import AcceleratorSnapshot
from stoker.components.adoption.snapshot import UnmanagedNode
from stoker.components.dra.availability import get_driver_blocker
from stoker.components.driver import preflight
from stoker.components.driver.snapshot import DriverSnapshot
from stoker.components.health.degradation import list_degradations
from stoker.components.status import ComponentStatus, make_condition_status, merge_statuses
from stoker.components.toolkit.snapshot import ToolkitSnapshot
from stoker.core.conditions import (
    COMPONENT_CONDITIONS,
    ConditionState,
    make_false_condition,
    make_true_condition,
    make_unknown_condition,
)
from stoker.core.devices import list_blockers
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import PhaseEvent
from stoker.core.views import NodeView
from stoker.node.state import NodeState

_TRANSIENT_BLOCKERS = (Reason.SharingChanging, Reason.StartingMPS)
_PERSISTENT_BLOCKERS = (Reason.MPSUnavailable, Reason.NoMIGInstances)


class PhaseResult(NamedTuple):
    event: PhaseEvent
    state: NodeState


def end_reconcile(state: NodeState, event: PhaseEvent, *blockers: Diagnostic) -> PhaseResult:
    """Return the result of the reconcile's last phase, with `blockers` as its explanation."""
    return PhaseResult(event, replace(state, blockers=blockers))


def wait_in_phase(state: NodeState, *blockers: Diagnostic) -> PhaseResult:
    return end_reconcile(state, PhaseEvent.WAITING, *blockers)


def set_driver_condition(state: NodeState, condition: ConditionState) -> NodeState:
    return replace(state, driver_status=make_condition_status(ConditionType.DRIVER, condition))


def describe_unmanaged_node(state: NodeState, node: UnmanagedNode) -> NodeState:
    """Return the state of a node in the phase Observing."""
    condition = make_unknown_condition(node.diagnostic)
    return replace(
        state,
        health=node.health,
        accelerators=AcceleratorSnapshot(node.accelerators, dra_blocker=node.diagnostic),
        toolkit=ToolkitSnapshot(node.runtime),
        blockers=(node.diagnostic,),
    ).with_status(ComponentStatus(frozendict.fromkeys(COMPONENT_CONDITIONS, condition)))


def evaluate_discovery(state: NodeState, *, is_peermem_missing: bool = False) -> PhaseResult:
    """Evaluate the driver of a node that has at least one device."""
    if state.is_passthrough_only or state.is_non_nvidia:
        # With no platform in its status, no rollout selects the node to try an NVIDIA driver.
        state = replace(state, driver=DriverSnapshot())
        condition = _evaluate_other_drivers(state)
        return PhaseResult(PhaseEvent.DISCOVERED, set_driver_condition(state, condition))
    host_state = state.driver.host_state
    assert host_state is not None
    if fault := state.health.driver_fault:
        fault = preflight.add_host_driver_hint(fault, host_state.platform, state.spec)
        state = set_driver_condition(state, make_false_condition(fault))
        return end_reconcile(state, PhaseEvent.FAULT, fault)
    loaded = preflight.describe_loaded_driver(
        state.health.hardware, state.spec, is_abandoned=host_state.installer.is_abandoned
    )
    state = set_driver_condition(state, make_true_condition(loaded))
    if is_peermem_missing:
        degraded = ComponentStatus(degradations=(Diagnostic(Reason.PeermemMissing),))
        state = replace(
            state,
            driver=replace(state.driver, progress=InstallerProgress.INCOMPLETE),
            driver_status=merge_statuses(state.driver_status, degraded),
        )
    return PhaseResult(PhaseEvent.DISCOVERED, state)


def evaluate_installation(state: NodeState, blocker: Diagnostic | None) -> PhaseResult:
    """`blocker` is why the installer may not start."""
    host_state = state.driver.host_state
    assert host_state is not None
    blocker = blocker or preflight.describe_installation(state.spec.installer, host_state.installer)
    is_transient = blocker.reason in preflight.TRANSIENT_DRIVER_REASONS
    state = set_driver_condition(state, make_false_condition(blocker))
    return end_reconcile(state, PhaseEvent.WAITING if is_transient else PhaseEvent.FAULT, blocker)


def evaluate_runtime(state: NodeState, node: NodeView) -> PhaseResult:
    """While the runtime does not respond, the last DRA blocker of the accelerators remains."""
    if state.toolkit.runtime:
        blocker = get_driver_blocker(node, state.toolkit, Reason.AcceleratorsUnavailable)
        state = replace(state, accelerators=replace(state.accelerators, dra_blocker=blocker))
    return PhaseResult(PhaseEvent.CONFIGURED, state)


def evaluate_validation(state: NodeState) -> PhaseResult:
    """A starting node waits for all of its devices. One that is in service waits for none."""
    if state.is_non_nvidia:
        return _evaluate_accelerators(state)
    health = state.health
    blockers = list_blockers(health.devices)
    reasons = {blocker.reason for blocker in blockers}
    if Reason.Validating in reasons and not (health.validated_devices and state.was_advertising):
        return wait_in_phase(state, Diagnostic(Reason.Validating))
    if not health.devices:  # Every GPU is bound to vfio-pci.
        return PhaseResult(PhaseEvent.VALIDATED, state)
    if health.validated_devices:
        degradations = list_degradations(
            health.hardware, health.devices, kernel_log=health.is_kernel_log_readable
        )
        status = ComponentStatus(degradations=tuple(degradations))
        return PhaseResult(PhaseEvent.VALIDATED, state.with_status(status))
    if Reason.CUDACheckInconclusive in reasons:
        return wait_in_phase(state, *blockers)
    event = PhaseEvent.NEEDS_REBOOT if Reason.RebootRequired in reasons else PhaseEvent.FAULT
    return end_reconcile(state, event, *blockers)


def report_allocation_blockers(state: NodeState) -> NodeState:
    """Add the reasons for which sharing or MIG keeps healthy GPUs unallocatable to the status."""
    blockers = state.list_allocation_blockers()
    transient = tuple(blocker for blocker in blockers if blocker.reason in _TRANSIENT_BLOCKERS)
    persistent = tuple(blocker for blocker in blockers if blocker.reason in _PERSISTENT_BLOCKERS)
    status = ComponentStatus(unmet_settings=persistent, background_operations=transient)
    return state.with_status(status)


def _evaluate_other_drivers(state: NodeState) -> ConditionState:
    """Return DriverReady for a node that needs no NVIDIA driver."""
    if state.is_passthrough_only:
        return make_true_condition(Diagnostic(Reason.DriverNotNeeded))
    devices = state.accelerators.devices
    if drivers := sorted(filter(None, {device.function.driver for device in devices})):
        names = " and ".join(drivers)
        detail = f"The node's own {names} is in use. Stoker installs no driver for these devices."
        return make_true_condition(Diagnostic(Reason.DriverLoaded, detail))
    # New virtual functions have neither a driver nor a fault until they are bound.
    cause = next(iter(list_faults(devices)), Diagnostic(Reason.PreparingAccelerator))
    return make_false_condition(cause)


def _evaluate_accelerators(state: NodeState) -> PhaseResult:
    devices = state.accelerators.devices
    has_healthy = any(device.blocker is None for device in devices)
    has_pending = any(device.blocker and not device.fault for device in devices)
    if has_pending and not (has_healthy and state.was_advertising):
        return wait_in_phase(state, Diagnostic(Reason.PreparingAccelerator))
    if has_healthy:
        return PhaseResult(PhaseEvent.VALIDATED, state)
    # With no healthy device the node is failed, and not degraded.
    state = replace(
        state,
        accelerators=replace(state.accelerators, status=ComponentStatus()),
        toolkit=replace(state.toolkit, status=replace(state.toolkit.status, degradations=())),
    )
    return end_reconcile(state, PhaseEvent.FAULT, *list_faults(devices))
