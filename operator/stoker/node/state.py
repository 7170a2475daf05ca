"""The immutable state of a node in one reconcile, and what follows from it for pods."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from stoker.api.gpunode import GPUNodeSpec, Phase
from stoker.components.accelerators.devices import AcceleratorDevice
from stoker.components.accelerators.plan import AcceleratorSnapshot
from stoker.components.adoption.snapshot import AdoptionSnapshot
from stoker.components.device_plugin.plan import DevicePluginSnapshot
from stoker.components.dra.plan import DRASnapshot
from stoker.components.driver.snapshot import DriverSnapshot
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.monitoring.plan import MonitoringSnapshot
from stoker.components.mps.plan import MPSSnapshot
from stoker.components.passthrough.snapshot import PassthroughSnapshot
from stoker.components.reconfiguration.plan import ReconfigurationSnapshot
from stoker.components.status import ComponentStatus, merge_statuses
from stoker.components.toolkit.snapshot import ToolkitSnapshot
from stoker.core.devices import AllocatableUnit, GPUDevice, group_diagnostics
from stoker.core.passthrough import BindingState, PassthroughDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.sharing import ReplicaConfig, SharingState
from stoker.core.state_machine import ADVERTISING_PHASES


@dataclass(frozen=True, kw_only=True)
class NodeState:
    """One snapshot for each component. That of a component that was not reached is empty."""

    spec: GPUNodeSpec
    was_advertising: bool = False
    """Whether the last reconcile ended with allocatable devices."""
    was_ready: bool = False
    """Whether the last reconcile ended in a schedulable phase, with the same spec."""
    is_removal_pending: bool = False
    """Whether a removal waits for pods. No device is allocatable, and nothing is removed yet."""

    adoption: AdoptionSnapshot = field(default_factory=AdoptionSnapshot)
    passthrough: PassthroughSnapshot = field(default_factory=PassthroughSnapshot)
    accelerators: AcceleratorSnapshot = field(default_factory=AcceleratorSnapshot)
    driver: DriverSnapshot = field(default_factory=DriverSnapshot)
    health: HealthSnapshot = field(default_factory=HealthSnapshot)
    toolkit: ToolkitSnapshot = field(default_factory=ToolkitSnapshot)
    reconfiguration: ReconfigurationSnapshot = field(default_factory=ReconfigurationSnapshot)
    device_plugin: DevicePluginSnapshot = field(default_factory=DevicePluginSnapshot)
    mps: MPSSnapshot = field(default_factory=MPSSnapshot)
    dra: DRASnapshot = field(default_factory=DRASnapshot)
    monitoring: MonitoringSnapshot = field(default_factory=MonitoringSnapshot)

    blockers: tuple[Diagnostic, ...] = ()
    """Why the reconcile ended in its phase or, on a schedulable node, what is still pending."""
    removal_blocker: Diagnostic | None = None
    """The pods for which a pending removal waits."""
    is_waiting_for_taint: bool = False
    """Whether validated GPUs stay unallocatable until the Node has the degraded taint."""
    driver_status: ComponentStatus = field(default_factory=ComponentStatus)
    """What the phases that discover, install, drain and release have reported."""
    extra_status: ComponentStatus = field(default_factory=ComponentStatus)
    """What the later phases and the components' `apply` methods have reported."""
    clique: str | None = None
    state_backup: str | None = None

    def with_status(self, status: ComponentStatus) -> Self:
        return replace(self, extra_status=merge_statuses(self.extra_status, status))

    @cached_property
    def status(self) -> ComponentStatus:
        """All statuses. The first diagnostic of each kind gives its condition's reason."""
        return merge_statuses(
            ComponentStatus(unmet_settings=(self.removal_blocker,) if self.removal_blocker else ()),
            self.adoption.status,
            self.passthrough.status,
            self.accelerators.status,
            self.driver_status,
            self.toolkit.status,
            self.reconfiguration.status,
            self.device_plugin.status,
            self.dra.status,
            self.extra_status,
            self.monitoring.status,
        )

    @property
    def is_removing(self) -> bool:
        """Whether the node is being cleaned up, after its pods and its driver have gone."""
        is_requested = bool(self.spec.removal_requested_at) and not self.spec.installer
        return is_requested and not self.is_removal_pending

    @property
    def is_non_nvidia(self) -> bool:
        """Whether the node has only other vendors' accelerators."""
        has_nvidia_gpus = self.health.devices or self.passthrough.devices
        return bool(self.accelerators.devices) and not has_nvidia_gpus

    @property
    def is_passthrough_only(self) -> bool:
        return bool(self.passthrough.devices) and not self.health.devices

    @property
    def is_observe_only(self) -> bool:
        return self.adoption.unmanaged_node is not None

    @property
    def uses_dra(self) -> bool:
        return self.reconfiguration.uses_dra

    @property
    def uses_device_plugin(self) -> bool:
        return self.spec.device_plugin.enabled and not self.uses_dra

    @property
    def needs_mps_pod(self) -> bool:
        return self.mps.needs_pod or self.dra.needs_mps_pod

    @property
    def needs_taint(self) -> bool:
        return bool(self.status.degradations) and self.spec.fallback.mode == "Taint"

    @property
    def degraded_rejection(self) -> Diagnostic | None:
        """DegradedRefused, if the node is degraded and spec.fallback.mode is Refuse."""
        is_rejected = self.status.degradations and self.spec.fallback.mode == "Refuse"
        return Diagnostic(Reason.DegradedRefused) if is_rejected else None

    @cached_property
    def sharing(self) -> Mapping[str, SharingState]:
        """The device plugin's replicas with their MPS daemons' blockers, by UUID."""
        return frozendict(
            (uuid, replace(state, mps_blocker=self.mps.blockers.get(uuid)))
            for uuid, state in self.device_plugin.sharing.items()
        )

    def get_replica_config(self, unit: AllocatableUnit) -> ReplicaConfig:
        state = self.sharing.get(unit.uuid)
        return state.config if state else ReplicaConfig()

    def count_resources(self, devices: Sequence[GPUDevice]) -> Counter[str]:
        """Return how many of each extended resource `devices` provide."""
        counts = Counter[str]()
        for device in () if self.uses_dra else devices:
            for config in map(self.get_replica_config, device.units):
                counts[config.resource] += config.replicas
        return counts

    def get_allocation_blocker(self, device: GPUDevice) -> Diagnostic | None:
        """Return why `device` is not allocatable, apart from its own health."""
        if blocker := self.reconfiguration.blocked_gpus.get(device.info.uuid or ""):
            return blocker
        if device.geometry and not device.units and device.address not in self.dra.dynamic_mig_gpus:
            return Diagnostic(Reason.NoMIGInstances)
        states = filter(None, (self.sharing.get(unit.uuid) for unit in device.units))
        return next(filter(None, (state.blocker for state in states)), None)

    def list_allocation_blockers(self) -> list[Diagnostic]:
        devices = self.health.devices
        blockers = [
            (gpu, blocker) for gpu in devices if (blocker := self.get_allocation_blocker(gpu))
        ]
        return group_diagnostics(devices, blockers)

    @property
    def allocatable_gpus(self) -> list[GPUDevice]:
        validated = self.health.validated_devices
        return [device for device in validated if not self.get_allocation_blocker(device)]

    def get_advertised_gpus(self, phase: Phase) -> list[GPUDevice]:
        """Return the GPUs that pods may get. No other code decides this."""
        if phase not in ADVERTISING_PHASES or self.is_waiting_for_taint:
            return []
        return self.allocatable_gpus

    @property
    def advertised_passthrough_gpus(self) -> list[PassthroughDevice]:
        """These need no NVIDIA driver, so they do not depend on the phase."""
        is_leaving_dra = self.uses_dra and not self.spec.dra.enabled and self.reconfiguration.stage
        has_allocator = self.uses_dra or self.uses_device_plugin
        if is_leaving_dra or self.is_removal_pending or not has_allocator:
            return []
        return [
            device
            for device in self.passthrough.devices
            if device.state is BindingState.BOUND and not device.blocker
        ]

    @property
    def passthrough_counts(self) -> Counter[str]:
        """How many passthrough GPUs the device plugin advertises, by resource name."""
        devices = () if self.uses_dra else self.advertised_passthrough_gpus
        return Counter(device.resource for device in devices)

    @property
    def accelerator_blocker(self) -> Diagnostic | None:
        """Why none of the other vendors' devices is advertised."""
        if self.is_removal_pending:
            return Diagnostic(Reason.Removing)
        missing_taint = Diagnostic(Reason.WaitingForLabels) if self.is_waiting_for_taint else None
        return self.accelerators.dra_blocker or self.degraded_rejection or missing_taint

    @property
    def advertised_accelerators(self) -> list[AcceleratorDevice]:
        devices = () if self.accelerator_blocker else self.accelerators.devices
        return [device for device in devices if not device.blocker]
