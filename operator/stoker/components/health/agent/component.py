"""Evaluates the GPUs' health from the pollers' results, and schedules checks and resets."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import structlog

from stoker.api.gpunode import GPUNodeSpec
from stoker.components.base import AgentContext, Component
from stoker.components.checkpoint import MigSnapshot
from stoker.components.health.agent.cuda_checker import CudaChecker
from stoker.components.health.agent.fallback_discovery import FallbackDiscovery
from stoker.components.health.agent.gpu_resetter import GPUResetter
from stoker.components.health.agent.hardware_poller import HardwarePoller
from stoker.components.health.agent.xid_collector import XidCollector
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.mig.agent.manager import MIGManager
from stoker.core import gpu_identity, health_evaluation
from stoker.core.devices import GPUDevice
from stoker.core.digest import compute_digest
from stoker.core.gpu_state_machine import HealthHistory
from stoker.core.hardware import DriverFiles, GPUInfo, HardwareSnapshot, PciGPU
from stoker.core.health_evaluation import AdminOverrides, HealthInput, HealthResult
from stoker.core.node_overrides import get_admin_overrides
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.resets import list_pending_resets
from stoker.core.views import NodeView
from stoker.gpu import mig, sysfs
from stoker.kubelet.other_plugins import OtherPlugin

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class HealthRequest:
    """What the health evaluation needs from the rest of the reconcile."""

    spec: GPUNodeSpec
    node: NodeView | None
    """The source of an admin's overrides. With None, the last overrides remain in effect."""
    is_managed_driver: bool
    has_passthrough_devices: bool
    has_layout: bool
    uses_dra: bool
    has_reset_permit: bool


class HealthComponent(Component[None]):
    def __init__(
        self,
        context: AgentContext,
        boot_id: str,
        gpu_lock: asyncio.Lock,
        *,
        hardware_poller: HardwarePoller,
        xid_collector: XidCollector,
        cuda_checker: CudaChecker,
        fallback_discovery: FallbackDiscovery,
        resetter: GPUResetter,
        mig_manager: MIGManager,
    ) -> None:
        self._host = context.host
        self._checkpoint = context.checkpoint
        self._device_state = context.device_state
        self._pod_resources = context.pod_resources
        self._boot_id = boot_id
        self._gpu_lock = gpu_lock
        self._hardware_poller = hardware_poller
        self._xid_collector = xid_collector
        self._cuda_checker = cuda_checker
        self._fallback_discovery = fallback_discovery
        self._resetter = resetter
        self._mig_manager = mig_manager
        self._fingerprints: dict[str, object] = {}
        self._has_evaluated = False
        self._driver_files: DriverFiles | None = None
        self._device_nodes: Mapping[str, str | None] = frozendict()
        saved = self._checkpoint.state.mig_snapshot
        if saved.fingerprint == compute_digest(mig.get_fingerprint(self._host)):
            mig_manager.restore_geometries(saved.geometries)

    @property
    def last_polled_at(self) -> float:
        """The monotonic time at which the last hardware poll finished."""
        return self._hardware_poller.finished_at

    @property
    def driver_files(self) -> DriverFiles | None:
        """From the last hardware poll that `observe` read, even if it returned None."""
        return self._driver_files

    @property
    def device_nodes(self) -> Mapping[str, str | None]:
        """The device node of each GPU in the last evaluation, by PCI address."""
        return self._device_nodes

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for worker in (
                self._xid_collector,
                self._hardware_poller,
                self._cuda_checker,
                self._fallback_discovery,
                self._resetter,
                self._mig_manager,
            ):
                group.create_task(worker.run())

    def observe(self, request: HealthRequest) -> HealthSnapshot | None:
        """Evaluate the latest poll results. Return None until they are complete."""
        spec, inventory = request.spec, self._checkpoint.state.inventory
        minors = {gpu.minor for gpu in inventory.gpus if gpu.minor is not None}
        may_repair = spec.health.repair or request.is_managed_driver
        self._hardware_poller.set_repairable_minors(minors if may_repair else None)
        if not (hardware := self._hardware_poller.get_snapshot(spec.driver.search_paths)):
            return None
        hardware = hardware.with_vfio_addresses(self._device_state.state.vfio_bindings)
        self._driver_files = self._mig_manager.driver_files = hardware.files
        if not hardware.pci and self._list_container_gpus():
            return None  # A GPU has returned from vfio-pci since that poll.
        if not (hardware.pci or inventory.gpus or request.has_passthrough_devices):
            return HealthSnapshot()  # No file is written on a node that has no GPU.
        self._reset_after_boot_or_driver_change(hardware)
        if not (hardware := self._add_fallback_discovery(hardware)):
            return None
        if not (hardware := self._add_mig_geometry(hardware, request)):
            return None
        return self._evaluate_health(hardware, request)

    def load_known_gpus(self, spec: GPUNodeSpec) -> HealthSnapshot:
        """Return the checkpointed GPUs while no driver is usable, and discard their validation."""
        known_gpus = {gpu.address: gpu for gpu in self._checkpoint.state.inventory.gpus}
        devices = tuple(
            GPUDevice(
                known_gpus.get(pci.address) or GPUInfo(pci.address),
                pci,
                fault=Diagnostic(Reason.DriverNotReady),
            )
            for pci in self._list_container_gpus()
        )
        self._checkpoint.update(spec=spec, passed_checks={}, awaits_permit=False)
        return HealthSnapshot(devices=devices)

    def release_gpus(self) -> bool:
        """Stop every worker that opens a GPU. Return whether all of them have stopped."""
        self._cuda_checker.set_target(())
        self._fallback_discovery.reset()
        self._resetter.set_target((), HardwareSnapshot(), has_permit=False)
        self._clear_mig_geometries()
        self._hardware_poller.stop_polling()
        return self._hardware_poller.is_stopped and not self._gpu_lock.locked()

    def suspend(self, other_plugins: Sequence[OtherPlugin]) -> None:
        self.release_gpus()

    def record_allocation(self, uuids: Sequence[str]) -> None:
        """Cancel any CUDA check of the GPUs or MIG instances `uuids`, which a pod now has."""
        parents = self._pod_resources.mig_parents
        self._cuda_checker.record_allocation([parents.get(uuid, uuid) for uuid in uuids])
        self._pod_resources.record_allocation()

    def save_spec(self, spec: GPUNodeSpec) -> None:
        """Mark a node that has no NVIDIA GPU to evaluate as managed."""
        self._checkpoint.update(spec=spec)

    def _evaluate_health(
        self, hardware: HardwareSnapshot, request: HealthRequest
    ) -> HealthSnapshot:
        self._has_evaluated = True
        spec, node, saved = request.spec, request.node, self._checkpoint.state
        overrides = get_admin_overrides(saved.overrides, node) if node and node.uid else None
        health_input = HealthInput(
            hardware,
            saved.inventory,
            self._get_histories(),
            self._cuda_checker.checks,
            self._xid_collector.pop_xids(spec.health.xids),
            overrides or saved.admin_overrides,
        )
        result = health_evaluation.evaluate_health(health_input, spec, time.time())
        self._schedule_checks(result, spec.health.check_interval_seconds)
        self._log_state_changes(result)
        self._resetter.set_target(
            list_pending_resets(result, spec.health), hardware, has_permit=request.has_reset_permit
        )
        self._checkpoint.update(
            spec=spec,
            inventory=result.inventory,
            passed_checks=self._cuda_checker.passed_checks,
            histories=result.histories,
            admin_overrides=health_input.overrides,
            mig_snapshot=self._create_mig_snapshot(),
            kernel_log_position=self._xid_collector.kernel_log_position,
        )
        self._device_nodes = frozendict(
            (gpu.address, gpu.device_node) for gpu in result.inventory.gpus
        )
        # An inherited withdrawal has no annotation that an admin could correct.
        annotated = {
            uuid: reason
            for uuid, reason in health_input.overrides.withdraw.items()
            if uuid not in saved.overrides.inherited
        }
        return HealthSnapshot(
            hardware=hardware,
            inventory=result.inventory,
            devices=tuple(result.devices),
            driver_fault=result.fault,
            is_kernel_log_readable=self._xid_collector.is_kernel_log_readable,
            is_mig_synced=self._mig_manager.is_synced,
            resets=frozendict(self._resetter.progress),
            unknown_overrides=tuple(
                health_evaluation.find_unknown_overrides(AdminOverrides(annotated), result.devices)
            ),
        )

    def _create_mig_snapshot(self) -> MigSnapshot:
        if not (geometries := self._mig_manager.get_mig_geometries()):
            return MigSnapshot()
        fingerprint = compute_digest(mig.get_fingerprint(self._host))
        return MigSnapshot(fingerprint=fingerprint, geometries=geometries)

    def _list_container_gpus(self) -> list[PciGPU]:
        bindings = self._device_state.state.vfio_bindings
        return [
            gpu for gpu in sysfs.list_unreserved_gpus(self._host) if gpu.address not in bindings
        ]

    def _reset_after_boot_or_driver_change(self, hardware: HardwareSnapshot) -> None:
        """The inventory and the validation results are valid for one boot and one driver."""
        saved = self._checkpoint.state
        if (saved.boot_id, saved.driver_version) == (self._boot_id, hardware.module_version):
            return
        self._cuda_checker.set_target(())
        self._fallback_discovery.reset()
        self._clear_mig_geometries()
        self._checkpoint.update(
            boot_id=self._boot_id,
            driver_version=hardware.module_version,
            inventory=health_evaluation.get_missing_gpus(
                saved.inventory, saved.histories, hardware
            ),
            passed_checks={},
            mig_snapshot=MigSnapshot(),
            awaits_permit=False,
            histories={uuid: history.record_reboot() for uuid, history in saved.histories.items()},
            kernel_log_position=self._xid_collector.kernel_log_position,
        )

    def _add_fallback_discovery(self, hardware: HardwareSnapshot) -> HardwareSnapshot | None:
        """Return None until procfs and CUDA have been queried once, if NVML leaves gaps."""
        discovery, checker = self._fallback_discovery, self._cuda_checker
        hardware = replace(hardware, fallback_inventories=discovery.inventories)
        inventory = gpu_identity.update_inventory(self._checkpoint.state.inventory, hardware)
        if not gpu_identity.needs_fallback_discovery(inventory, hardware):
            discovery.set_target(None)
            return hardware
        discovery.set_target((hardware.files, hardware.device_nodes, set(checker.passed_checks)))
        return hardware if hardware.fallback_inventories or checker.checks else None

    def _add_mig_geometry(
        self, hardware: HardwareSnapshot, request: HealthRequest
    ) -> HardwareSnapshot | None:
        """Return None until NVML has been queried once about the GPUs that are in MIG mode."""
        manager, dra = self._mig_manager, request.spec.dra
        gpus = gpu_identity.update_inventory(self._checkpoint.state.inventory, hardware).gpus
        manager.set_target(
            gpus if hardware.nvml and not hardware.nvml.failure else (),
            needs_all_geometries=request.has_layout or (dra.enabled and dra.dynamic_mig),
            needs_attributes=dra.enabled or request.uses_dra,
        )
        geometries = manager.geometries
        uses_mig = bool(geometries) or any(gpu.mig_enabled for gpu in gpus)
        if uses_mig and not (self._has_evaluated or manager.is_synced):
            return None
        self._pod_resources.mig_parents |= {
            instance.uuid: uuid
            for uuid, geometry in geometries.items()
            for _, instance in geometry.iter_compute_instances()
        }
        return replace(hardware, geometries=geometries, nvml_attributes=manager.attributes)

    def _clear_mig_geometries(self) -> None:
        self._has_evaluated = False
        self._mig_manager.clear_cache()

    def _get_histories(self) -> dict[str, HealthHistory]:
        """Return the checkpointed histories, updated with the resets that have just finished."""
        histories = dict(self._checkpoint.state.histories)
        for uuid, failure in self._resetter.pop_results().items():
            histories[uuid] = histories.get(uuid, HealthHistory()).record_reset(failure)
        return histories

    def _schedule_checks(self, result: HealthResult, interval_seconds: float) -> None:
        previous = self._fingerprints
        self._fingerprints = health_evaluation.compute_fingerprints(result.devices)
        changed_uuids = {
            uuid
            for uuid, fingerprint in self._fingerprints.items()
            if previous.get(uuid, fingerprint) != fingerprint
        }
        candidates = [device for device in result.devices if not device.fault]
        self._cuda_checker.set_target(candidates, interval_seconds)
        self._cuda_checker.request_recheck(changed_uuids | result.recheck_uuids)

    def _log_state_changes(self, result: HealthResult) -> None:
        for uuid, history in result.histories.items():
            if history.state != self._checkpoint.state.histories.get(uuid, HealthHistory()).state:
                detail = history.incident.diagnostic.detail if history.incident else ""
                log.info("GPU changed state", gpu=uuid, state=history.state.value, why=detail)
