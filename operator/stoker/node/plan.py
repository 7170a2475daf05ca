"""Decides, from a node's state and phase, what each component advertises and runs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from stoker.api.gpunode import Phase, ReconfigurationStage
from stoker.components.accelerators.plan import AcceleratorPlan
from stoker.components.compute_domains.plan import ComputeDomainPlan, plan_compute_domains
from stoker.components.device_plugin.plan import (
    DevicePluginPlan,
    list_gpu_replicas,
    list_passthrough_gpus,
)
from stoker.components.dra.device_health import get_gpu_health
from stoker.components.dra.plan import DRAPlan, build_gpu_group
from stoker.components.mps.plan import MPSPlan, plan_daemons
from stoker.components.reconfiguration.plan import ReconfigurationPlan, plan_reconfiguration
from stoker.core.dra_devices import DeviceGroup, build_vfio_group
from stoker.core.passthrough import TRANSIENT_BINDING_REASONS, PassthroughDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import ADVERTISING_PHASES, FAILED_PHASES, SCHEDULABLE_PHASES
from stoker.core.views import NodeView
from stoker.node.state import NodeState

_MPS_PHASES = ADVERTISING_PHASES | {Phase.STANDBY, Phase.VALIDATING}


@dataclass(frozen=True)
class AdvertisedDevices:
    """What a plan makes allocatable. The next plan is compared with it."""

    gpu_addresses: frozenset[str] = frozenset()
    passthrough_gpus: tuple[PassthroughDevice, ...] = ()
    """Only those of the device plugin."""
    is_in_service: bool = False
    """Whether containers can get a GPU or, on a node that has none, another accelerator."""


@dataclass(frozen=True)
class NodePlan:
    state: NodeState
    """The state to report once the plan is applied."""
    advertised: AdvertisedDevices
    needs_barrier: bool
    """Whether scheduling must stop first, because the plan removes a device that has no fault."""
    compute_domains: ComputeDomainPlan
    accelerators: AcceleratorPlan
    device_plugin: DevicePluginPlan
    dra: DRAPlan
    mps: MPSPlan
    reconfiguration: ReconfigurationPlan


def plan_node(
    state: NodeState, phase: Phase, node: NodeView, previous: AdvertisedDevices
) -> NodePlan:
    """Return the plan for a reconcile that has ended in `phase`."""
    addresses = _get_advertised_addresses(state, phase)
    reconfiguration = plan_reconfiguration(
        state.reconfiguration, phase, has_blockers=bool(state.blockers)
    )
    return NodePlan(
        state=replace(
            state, reconfiguration=replace(state.reconfiguration, stage=reconfiguration.stage)
        ),
        advertised=AdvertisedDevices(
            addresses,
            () if state.uses_dra else tuple(state.advertised_passthrough_gpus),
            is_in_service=bool(addresses) or (state.is_non_nvidia and phase in SCHEDULABLE_PHASES),
        ),
        needs_barrier=removes_healthy_gpu(state, phase, previous.gpu_addresses)
        or _removes_healthy_passthrough_gpu(state, previous.passthrough_gpus),
        compute_domains=plan_compute_domains(
            state.spec,
            phase,
            node,
            state.health,
            state.toolkit,
            is_removing=state.is_removing,
            is_removal_pending=state.is_removal_pending,
        ),
        accelerators=plan_accelerators(state, phase, node),
        device_plugin=_plan_device_plugin(state, addresses),
        dra=_plan_dra(state, phase),
        mps=_plan_mps(state, phase),
        reconfiguration=reconfiguration,
    )


def plan_accelerators(state: NodeState, phase: Phase, node: NodeView) -> AcceleratorPlan:
    return AcceleratorPlan(
        state.accelerators,
        is_advertised=not state.accelerator_blocker,
        is_removing=state.is_removing,
        reports_pending_slices=phase is not Phase.ADVERTISING,
        node_uid=node.uid,
        toolkit=state.toolkit,
    )


def build_device_groups(state: NodeState, phase: Phase) -> list[DeviceGroup]:
    """Return the DRA devices of every GPU. The group of an unallocatable GPU has a blocker."""
    addresses, groups = _get_advertised_addresses(state, phase), []
    for device in (device for device in state.health.devices if device.info.uuid):
        group = build_gpu_group(device, state.health, state.dra, state.passthrough.devices)
        if device.address not in addresses:
            node_blocker = next(iter(state.blockers), Diagnostic(Reason.WaitingForLabels))
            is_blocked = device.info.uuid in state.reconfiguration.blocked_gpus
            is_draining = is_blocked or phase is Phase.DRAINING
            group = replace(
                group,
                blocker=device.blocker or state.get_allocation_blocker(device) or node_blocker,
                is_faulty=device.healthy is False and not is_draining,
            )
        groups.append(group)
    return groups + [build_vfio_group(device) for device in state.advertised_passthrough_gpus]


def removes_healthy_gpu(state: NodeState, phase: Phase, addresses: Collection[str]) -> bool:
    """Return whether a GPU at one of `addresses` becomes unallocatable although it has no fault.

    Such a change waits for the admission barrier. A faulty GPU is removed at once.
    """
    removed = set(addresses) - _get_advertised_addresses(state, phase)
    blockers = (device.blocker for device in state.health.devices if device.address in removed)
    return phase not in FAILED_PHASES and any(
        blocker is None or blocker.reason is Reason.WithdrawnByAdmin for blocker in blockers
    )


def _removes_healthy_passthrough_gpu(
    state: NodeState, previous: Iterable[PassthroughDevice]
) -> bool:
    """A passthrough GPU is also removed when its resource is renamed."""
    devices = {device.address: device for device in state.passthrough.devices}
    advertised = () if state.uses_dra else state.advertised_passthrough_gpus
    remaining = {(device.address, device.resource) for device in advertised}

    def is_faulty(address: str) -> bool:
        if (device := devices.get(address)) is None:  # With passthrough on, it has left the bus.
            return state.spec.passthrough.enabled
        return device.blocker is not None and device.blocker.reason not in TRANSIENT_BINDING_REASONS

    return any(
        (device.address, device.resource) not in remaining and not is_faulty(device.address)
        for device in previous
    )


def _get_advertised_addresses(state: NodeState, phase: Phase) -> frozenset[str]:
    return frozenset(device.address for device in state.get_advertised_gpus(phase))


def _plan_device_plugin(state: NodeState, addresses: Collection[str]) -> DevicePluginPlan:
    reconfiguration = state.reconfiguration
    # Each intermediate MIG configuration would leave its resource names on the Node.
    is_applying = reconfiguration.stage is ReconfigurationStage.APPLYING
    hidden_uuids = reconfiguration.blocked_gpus.keys() if is_applying else frozenset[str]()
    devices = [device for device in state.health.devices if device.info.uuid not in hidden_uuids]
    pci_devices = frozendict(
        (device.address, device.pci_device) for device in state.advertised_passthrough_gpus
    )
    lists_passthrough = state.uses_device_plugin and not state.is_removing
    passthrough_devices = state.passthrough.devices if lists_passthrough else ()
    return DevicePluginPlan(
        gpus=tuple(list_gpu_replicas(devices, state.sharing, addresses)),
        passthrough_gpus=tuple(list_passthrough_gpus(passthrough_devices, pci_devices)),
        pci_devices=pci_devices,
        may_skip_registration=state.spec.dra.enabled and not addresses,
    )


def _plan_dra(state: NodeState, phase: Phase) -> DRAPlan:
    groups = build_device_groups(state, phase) if state.uses_dra else []
    return DRAPlan(
        is_enabled=state.uses_dra,
        is_removing=state.is_removing,
        has_inspected_gpus=bool(state.health.hardware.files or state.passthrough.devices),
        device_groups=groups,
        device_health=get_gpu_health(state.health.devices, state.passthrough.devices, groups),
        toolkit=state.toolkit,
    )


def _plan_mps(state: NodeState, phase: Phase) -> MPSPlan:
    validated = state.health.validated_devices if phase in _MPS_PHASES else []
    blocked_gpus = state.reconfiguration.blocked_gpus
    devices = (device for device in validated if device.info.uuid not in blocked_gpus)
    return MPSPlan(
        plan_daemons(devices, state.sharing, state.health.hardware.files),
        needs_pod=state.needs_mps_pod,
        is_removing=state.is_removing,
    )
