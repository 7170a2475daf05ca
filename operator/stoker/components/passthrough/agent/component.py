"""Tracks the GPUs of spec.passthrough, and starts the rebinds that need no drain."""

import asyncio
import os
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from stoker.api import names
from stoker.api.passthrough import Passthrough
from stoker.components.base import AgentContext, Component
from stoker.components.checkpoint import VfioFailures
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.components.passthrough.snapshot import PassthroughSnapshot
from stoker.components.status import ComponentStatus
from stoker.core import passthrough
from stoker.core.digest import compute_digest
from stoker.core.hardware import DriverFiles, GPUProcess
from stoker.core.passthrough import TRANSIENT_BINDING_REASONS, BindingState, PassthroughDevice
from stoker.core.pci import PciDevice, check_not_in_use, check_vfio_support
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list
from stoker.gpu import pci
from stoker.gpu.pci_binding import BindError
from stoker.host import remediation
from stoker.host.system_info import read_system_info
from stoker.kubelet.pod_resources import LISTING_DELAY_SECONDS
from stoker.process.backoff import Backoff
from stoker.process.worker import BackgroundWorker


class PassthroughComponent(Component[None]):
    def __init__(self, context: AgentContext, binder: VfioBinder) -> None:
        self._host = context.host
        self._device_state = context.device_state
        self._checkpoint = context.checkpoint
        self._pod_resources = context.pod_resources
        self._timing = context.timing
        self._request_reconcile = context.request_reconcile
        self._binder = binder
        self._settings = Passthrough()
        # By PCI address: True to bind the GPU to vfio-pci, False to restore its driver.
        self._pending_rebinds: dict[str, bool] = {}
        self._restore_backoffs: dict[str, Backoff] = {}
        self._worker = BackgroundWorker(self._run_rebinds, run_at_start=False)

    @property
    def is_stopped(self) -> bool:
        return not self._pending_rebinds

    async def run(self) -> None:
        await self._worker.run()

    async def observe(self, settings: Passthrough, *, uses_dra: bool) -> PassthroughSnapshot:
        """Return the GPUs' binding states. Reads nothing on a node that has no passthrough."""
        self._settings = settings
        saved = self._checkpoint.state.vfio_failures
        if saved.messages and saved.key != self._get_failure_key():
            self._checkpoint.update(vfio_failures=VfioFailures())
        if not (settings.enabled or self._device_state.state.vfio_bindings):
            self._binder.reserved_addresses, self._restore_backoffs = set(), {}
            return PassthroughSnapshot()
        has_listing = await self._pod_resources.list_allocations() is not None
        pci_devices = await asyncio.to_thread(pci.list_devices, self._host)
        addresses = [pci_device.address for pci_device in pci_devices]
        self._binder.reserved_addresses = set(filter(settings.reserves_gpu, addresses))
        devices = []
        for pci_device in pci_devices:
            if state := self._get_binding_state(pci_device):
                product = pci.find_product_name(self._host, pci_device.pci.device_id)
                resource = settings.resource_name or passthrough.get_resource_name(
                    pci_device, product
                )
                device = PassthroughDevice(pci_device, state, resource, product)
                blocker = await self._reconcile_device(
                    device, uses_dra=uses_dra, has_listing=has_listing
                )
                devices.append(replace(device, blocker=blocker))
        self._restore_backoffs = {
            device.address: self._restore_backoffs[device.address]
            for device in devices
            if device.state is BindingState.RESTORING
        }
        for missing_address in self._device_state.state.vfio_bindings.keys() - addresses:
            self.request_rebind(missing_address, to_vfio=False)
        return PassthroughSnapshot(tuple(devices), _build_status(settings, addresses, devices))

    def set_driver_state(
        self, files: DriverFiles | None, device_nodes: Mapping[str, str | None]
    ) -> None:
        """Set the NVIDIA driver's files, and its device node for each GPU by PCI address."""
        self._binder.driver_files, self._binder.device_nodes = files, dict(device_nodes)

    def request_rebind(self, address: str, *, to_vfio: bool) -> None:
        """Queue a rebind of the GPU at `address`, unless it already has one pending."""
        self._pending_rebinds.setdefault(address, to_vfio)
        self._worker.trigger()

    def is_binding_to_vfio(self, address: str) -> bool:
        return self._pending_rebinds.get(address, False)

    async def list_processes(self, device: PassthroughDevice) -> list[GPUProcess]:
        return await self._binder.list_processes(device.pci_device)

    async def _run_rebinds(self) -> None:
        for address, to_vfio in list(self._pending_rebinds.items()):
            rebind = self._binder.bind_vfio if to_vfio else self._binder.restore_driver
            try:
                await rebind(address)
            except (BindError, OSError) as error:
                self._record_failure(address, self._host.format_error(error))
                if backoff := self._restore_backoffs.get(address):
                    backoff.record_failure()
                await asyncio.sleep(self._timing.initial_backoff)
            del self._pending_rebinds[address]
            self._request_reconcile()

    def _get_failure(self, address: str) -> Diagnostic | None:
        message = self._checkpoint.state.vfio_failures.messages.get(address)
        return None if message is None else Diagnostic(Reason.PassthroughFailed, message)

    def _get_failure_key(self) -> str:
        return compute_digest([self._device_state.state.boot_id, self._settings.to_wire()])

    def _record_failure(self, address: str, message: str) -> None:
        messages = self._checkpoint.state.vfio_failures.messages | {address: message}
        failures = VfioFailures(key=self._get_failure_key(), messages=messages)
        self._checkpoint.update(vfio_failures=failures)

    def _get_binding_state(self, pci_device: PciDevice) -> BindingState | None:
        address, is_enabled = pci_device.address, self._settings.enabled
        binding = self._device_state.state.vfio_bindings.get(address)
        is_claimed = is_enabled and binding is not None and address in self._get_claims()
        if binding and self._get_failure(address) and not is_claimed and not pci_device.is_bound:
            return BindingState.RESTORING  # Both the bind and its rollback have failed.
        return passthrough.get_binding_state(
            pci_device,
            binding.drivers if binding else None,
            enabled=is_enabled,
            reserved=is_claimed or address in self._binder.reserved_addresses,
        )

    def _get_claims(self) -> Mapping[str, str]:
        """Return a description of the claim that has each GPU, by PCI address."""
        return {
            device.vfio: f"the claim {claim}"
            for claim in self._device_state.state.claims.values()
            for device in claim.devices
            if device.vfio
        }

    async def _reconcile_device(
        self, device: PassthroughDevice, *, uses_dra: bool, has_listing: bool
    ) -> Diagnostic | None:
        """Start a rebind that needs no drain. Return why virtual machines cannot have `device`."""
        pci_device, address = device.pci_device, device.address
        if device.state is BindingState.RESTORING:
            return self._restore_when_idle(address, has_listing=has_listing)
        remedy = "" if pci_device.group else self._iommu_remedy
        if blocker := check_vfio_support(pci_device, remedy):
            return blocker
        if device.state is BindingState.AVAILABLE:
            return None
        if device.state is BindingState.BOUND and self._pending_rebinds.get(address) is not False:
            resource = names.DRA_DRIVER if uses_dra else device.resource
            if self._check_pods(address):
                return self._check_pods(address, ignored_resources=(resource,))
            return await self._check_host_processes(pci_device)
        if address not in self._pending_rebinds and address not in self._get_claims():
            if blocker := self._get_failure(address) or await self._check_host_processes(
                pci_device
            ):
                return blocker
            if device.is_detached or pci_device.pci.driver != "nvidia":  # No container can use it.
                self.request_rebind(address, to_vfio=True)
        return Diagnostic(Reason.HandingOver)

    async def _check_host_processes(self, pci_device: PciDevice) -> Diagnostic | None:
        """A drain only evicts pods, so it is pointless while another process has the GPU open."""
        is_unknown = pci_device.address not in self._binder.device_nodes
        if pci_device.pci.driver == "nvidia" and is_unknown:
            return None
        return check_not_in_use(
            [
                process
                for process in await self._binder.list_processes(pci_device)
                if process.parent != os.getpid() and (process.installer or not process.pod_uid)
            ]
        )

    def _restore_when_idle(self, address: str, *, has_listing: bool) -> Diagnostic:
        """The kubelet's listing is complete only some time after the GPU became unallocatable."""
        if address not in self._restore_backoffs:
            backoff = Backoff(self._timing.initial_backoff, self._timing.max_backoff)
            backoff.retry_at = time.monotonic() + LISTING_DELAY_SECONDS
            self._restore_backoffs[address] = backoff
        if blocker := self._check_pods(address):
            return blocker
        if not has_listing:
            detail = "The kubelet does not say whether a virtual machine has it."
            return Diagnostic(Reason.WaitingForVM, detail)
        if self._restore_backoffs[address].is_due:
            self.request_rebind(address, to_vfio=False)
        return self._get_failure(address) or Diagnostic(Reason.TakingBack)

    def _check_pods(
        self, address: str, ignored_resources: Collection[str] = ()
    ) -> Diagnostic | None:
        """Return WaitingForVM if a pod or a claim has the GPU at `address`."""
        pods_by_resource = self._pod_resources.get_passthrough_pods(address)
        if claim := self._get_claims().get(address):
            pods_by_resource.setdefault(names.DRA_DRIVER, [claim])
        users = {
            pod
            for resource, pods in pods_by_resource.items()
            if resource not in ignored_resources
            for pod in pods
        }
        if not users:
            return None
        return Diagnostic(Reason.WaitingForVM, f"It is in use by {format_list(sorted(users))}.")

    @cached_property
    def _iommu_remedy(self) -> str:
        return remediation.format_iommu_setup(read_system_info(self._host))


def _build_status(
    settings: Passthrough, addresses: Sequence[str], devices: Sequence[PassthroughDevice]
) -> ComponentStatus:
    """`addresses` are the PCI addresses of all of the node's GPUs."""
    unmet_settings: list[Diagnostic] = []
    operations: list[Diagnostic] = []
    reserves_none = not any(map(settings.reserves_gpu, addresses))
    if settings.enabled and settings.addresses and addresses and reserves_none:
        gpus = format_list(addresses, 8)
        detail = f"spec.passthrough.addresses names none of this node's GPUs, which are {gpus}."
        unmet_settings.append(Diagnostic(Reason.PassthroughRefused, detail))
    for device in devices:
        if device.state is not BindingState.AVAILABLE and device.blocker:
            is_transient = device.blocker.reason in TRANSIENT_BINDING_REASONS
            diagnostics = operations if is_transient else unmet_settings
            diagnostics.append(device.blocker.with_subject(f"GPU {device.address}"))
    return ComponentStatus(
        unmet_settings=tuple(unmet_settings), background_operations=tuple(operations)
    )
