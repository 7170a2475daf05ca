"""The changes that need a drain: a new MIG layout, a switch to or from DRA, and passthrough."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec, Phase, ReconfigurationStage
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.components.toolkit.snapshot import ToolkitSnapshot
from stoker.core.devices import GPUDevice
from stoker.core.digest import compute_digest
from stoker.core.mig_geometry import MIGConfig
from stoker.core.mig_layouts import compute_layout_changes
from stoker.core.passthrough import BindingState, PassthroughDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.state_machine import SCHEDULABLE_PHASES
from stoker.core.text import format_list

_RECOVERING_PHASES = (Phase.VALIDATING, Phase.ADVERTISING)


@dataclass(frozen=True)
class ReconfigurationSnapshot:
    uses_dra: bool = False
    """Whether DRA is in effect. It follows the spec only after a drain."""
    layout: str | None = None
    """The name of the requested MIG layout."""
    was_disrupted: bool = False
    """Whether the last reconcile was draining, applying a change, or recovering from one."""
    stage: ReconfigurationStage | None = None
    blocked_gpus: Mapping[str, Diagnostic] = frozendict()
    """By UUID, why a healthy GPU is not allocatable."""
    affected_pods: Sequence[str] | None = None
    blocking_pods: Sequence[str] | None = None
    """The pods that the controller is to evict."""
    layout_state: str | None = None
    layout_failure: str | None = None
    unmet_settings: tuple[Diagnostic, ...] = ()
    background_operations: tuple[Diagnostic, ...] = ()

    @property
    def status(self) -> ComponentStatus:
        labels = {names.LAYOUT_STATE_LABEL: self.layout_state} if self.layout_state else {}
        return ComponentStatus(
            labels=frozendict(labels),
            unmet_settings=self.unmet_settings,
            background_operations=self.background_operations,
        )

    def with_blocked_gpus(self, uuids: Collection[str], diagnostic: Diagnostic) -> Self:
        blocked_gpus = frozendict({**self.blocked_gpus, **dict.fromkeys(uuids, diagnostic)})
        return replace(self, blocked_gpus=blocked_gpus)

    def with_unmet_setting(self, diagnostic: Diagnostic) -> Self:
        return replace(self, unmet_settings=(*self.unmet_settings, diagnostic))

    def with_operation(self, stage: ReconfigurationStage, diagnostic: Diagnostic) -> Self:
        operations = (*self.background_operations, diagnostic)
        return replace(self, stage=stage, background_operations=operations)


@dataclass(frozen=True)
class ReconfigurationRequest:
    """What a reconfiguration needs from the rest of the reconcile."""

    spec: GPUNodeSpec
    layout: str | None
    health: HealthSnapshot
    passthrough_devices: Sequence[PassthroughDevice]
    toolkit: ToolkitSnapshot
    was_advertising: bool
    is_published: bool
    """Whether the scheduler sees the devices of the last applied plan."""

    @property
    def layout_key(self) -> str:
        """A digest that changes when another layout is requested, or its definition changes."""
        layouts = self.spec.mig.layouts
        definitions = [layout.to_wire() for layout in layouts if layout.name == self.layout]
        return compute_digest([self.layout, definitions])

    @property
    def driver_id(self) -> str:
        """Identifies the loaded driver. The build's revision covers its module parameters."""
        revision = self.spec.installer.current.revision if self.spec.installer else "host"
        return f"{self.health.hardware.module_version}/{revision}"


@dataclass(frozen=True)
class PendingChange:
    mig_configs: Mapping[str, MIGConfig] = frozendict()
    """The new configuration of each GPU to repartition, by UUID."""
    uses_dra: bool | None = None
    """None unless the node is to switch to or from DRA."""
    vfio_gpus: Mapping[str, str] = frozendict()
    """The PCI address of each GPU to bind to vfio-pci, by UUID."""

    def __bool__(self) -> bool:
        return bool(self.mig_configs or self.vfio_gpus) or self.uses_dra is not None

    def get_affected_uuids(self, devices: Sequence[GPUDevice]) -> set[str]:
        if self.uses_dra is None:
            return {*self.mig_configs, *self.vfio_gpus}
        return {uuid for device in devices if (uuid := device.info.uuid)}

    def describe(self, layout: str | None) -> Diagnostic:
        if self.uses_dra is not None:
            target = "DRA" if self.uses_dra else "the device plugin"
            return Diagnostic(Reason.MovingGPUs, f"Moving to {target}.")
        if self.mig_configs:
            return Diagnostic(Reason.ChangingLayout, f"Changing to the MIG layout {layout}.")
        return Diagnostic(Reason.HandingOver, "Binding GPUs to vfio-pci for virtual machines.")


@dataclass(frozen=True)
class ReconfigurationPlan:
    blocked_uuids: frozenset[str]
    stage: ReconfigurationStage | None
    """The stage to report."""
    is_waiting_for_permit: bool | None
    """None leaves the checkpointed value unchanged."""


def plan_reconfiguration(
    snapshot: ReconfigurationSnapshot, phase: Phase, *, has_blockers: bool
) -> ReconfigurationPlan:
    """A node reports Applying, and so keeps its permit, until it advertises its GPUs again."""
    stage, is_schedulable = snapshot.stage, phase in SCHEDULABLE_PHASES
    is_waiting = stage is ReconfigurationStage.WAITING if stage or is_schedulable else None
    is_recovering = phase in _RECOVERING_PHASES or (is_schedulable and has_blockers)
    if not stage and snapshot.was_disrupted and is_recovering:
        stage = ReconfigurationStage.APPLYING
    return ReconfigurationPlan(frozenset(snapshot.blocked_gpus), stage, is_waiting)


def find_pending_vfio_gpus(
    devices: Sequence[GPUDevice], passthrough_devices: Sequence[PassthroughDevice]
) -> dict[str, str]:
    """Return, by UUID, the PCI address of each GPU that needs only a drain to go to vfio-pci."""
    addresses = {
        device.address
        for device in passthrough_devices
        if device.state is BindingState.PENDING and device.blocker == Diagnostic(Reason.HandingOver)
    }
    return {
        device.info.uuid or device.address: device.address
        for device in devices
        if device.address in addresses
    }


def compute_mig_changes(
    spec: GPUNodeSpec,
    layout: str,
    health: HealthSnapshot,
    passthrough_devices: Sequence[PassthroughDevice],
) -> dict[str, MIGConfig]:
    """Return the new configuration of each GPU that `layout` changes, by UUID.

    A GPU that has fallen off the bus is omitted. Raises InvalidLayoutError.
    """
    pending_gpus = find_pending_vfio_gpus(health.devices, passthrough_devices)
    vfio_addresses = {*health.hardware.vfio_addresses, *pending_gpus.values()}
    devices = {
        device.address: device for device in health.devices if device.address not in vfio_addresses
    }
    if not devices:
        return {}
    addresses = sorted({*devices, *vfio_addresses})
    geometries = (
        devices[address].geometry if address in devices else None for address in addresses
    )
    configs = compute_layout_changes(
        layout,
        spec.mig,
        [geometry if geometry and geometry.profiles else None for geometry in geometries],
        uniform=spec.mig.strategy == "single" and not spec.dra.enabled,
        vfio_indexes=[addresses.index(address) for address in vfio_addresses],
    )
    changes = ((devices[addresses[index]], config) for index, config in configs.items())
    return {
        uuid: config
        for device, config in changes
        if (uuid := device.info.uuid)
        and not (device.fault and device.fault.reason is Reason.GPULost)
    }


def describe_drain(
    change: Diagnostic, pods: Sequence[str] | None, other_blockers: Sequence[str]
) -> Diagnostic:
    """Add to `change` what it waits for. `pods` is None if the kubelet does not respond."""
    if pods is None:
        return change.with_detail(
            "The kubelet does not say which pods have GPUs: check paths.kubelet."
        )
    if pods:
        return change.with_detail(
            f"Waiting for {format_list(pods)} to end. Jobs and pods that nothing would replace are "
            "evicted only after spec.rollout.evictJobsAfterSeconds."
        )
    if other_blockers:
        return change.with_detail(f"Waiting for {format_list(other_blockers)}.")
    return change
