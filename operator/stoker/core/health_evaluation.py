"""Evaluates the health of each GPU from a hardware snapshot and the stored history."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from stoker.api.policy import NodeSettings
from stoker.core import devices as core_devices
from stoker.core import faults, gpu_identity, gpu_state_machine, xids
from stoker.core.devices import GPUDevice
from stoker.core.faults import Fault
from stoker.core.gpu_state_machine import HealthHistory
from stoker.core.hardware import CudaCheck, HardwareSnapshot, Inventory
from stoker.core.nvml_results import NvmlFunction, get_value
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.xids import Xid, XidAction


@dataclass(frozen=True)
class AdminOverrides:
    """An admin's withdraw and restore requests, by GPU UUID."""

    withdraw: Mapping[str, str] = field(default_factory=dict)
    """The values are the admin's reasons."""
    restore: Mapping[str, str] = field(default_factory=dict)
    """The values are tokens that differ for each request."""


@dataclass(frozen=True)
class HealthInput:
    hardware: HardwareSnapshot
    inventory: Inventory = field(default_factory=Inventory)
    histories: Mapping[str, HealthHistory] = field(default_factory=dict)
    checks: Mapping[str, CudaCheck] = field(default_factory=dict)
    xids: Collection[Xid] = ()
    """The Xids received since the previous evaluation."""
    overrides: AdminOverrides = field(default_factory=AdminOverrides)


@dataclass(frozen=True)
class HealthResult:
    inventory: Inventory
    devices: list[GPUDevice]
    histories: dict[str, HealthHistory]
    fault: Diagnostic | None
    """The fault that prevents CUDA from working on the whole node."""
    recheck_uuids: set[str]
    """The GPUs whose CUDA check must run again because of an Xid."""


def evaluate_health(inputs: HealthInput, spec: NodeSettings, now: float) -> HealthResult:
    hardware = inputs.hardware
    inventory = gpu_identity.update_inventory(_drop_removed_gpus(inputs), hardware)
    fault = core_devices.find_driver_fault(hardware, spec.driver)
    discovered = core_devices.build_devices(hardware, inventory)
    is_peer_lost = any(map(_is_lost, discovered))
    devices = [
        _evaluate_device(device, inputs, spec, now, fault, is_peer_lost=is_peer_lost)
        for device in discovered
    ]
    histories = {device.info.uuid: device.history for device in devices if device.info.uuid}
    recheck_uuids = {
        uuid
        for device in devices
        if (uuid := device.info.uuid)
        for xid in _get_device_xids(device, inputs)
        if xids.classify_xid(xid, spec.health.xids) is XidAction.RECHECK
    }
    return HealthResult(inventory, devices, {**inputs.histories, **histories}, fault, recheck_uuids)


def _evaluate_device(
    device: GPUDevice,
    inputs: HealthInput,
    spec: NodeSettings,
    now: float,
    node_fault: Diagnostic | None,
    *,
    is_peer_lost: bool,
) -> GPUDevice:
    uuid, policy, overrides = device.info.uuid, spec.health, inputs.overrides
    if uuid is None:
        return replace(device, fault=node_fault or device.fault)
    if spec.mig.strategy == "none" and device.geometry and device.geometry.is_partitioned:
        mig_fault = Diagnostic(
            Reason.MIGUnsupported, "It is in MIG mode; spec.mig.strategy is none."
        )
        device = replace(device, fault=device.fault or mig_fault)
    previous = inputs.histories.get(uuid, HealthHistory()).apply_restore(
        overrides.restore.get(uuid)
    )
    detected = [
        *([Fault(device.fault)] if device.fault and _is_lost(device) else []),
        *faults.find_xid_faults(_get_device_xids(device, inputs), policy),
        *faults.find_nvml_faults(
            device.nvml_results, previous.baseline, policy, is_peer_lost=is_peer_lost
        ),
    ]
    admin_fault = None
    if (admin_reason := overrides.withdraw.get(uuid)) is not None:
        admin_fault = Diagnostic(Reason.WithdrawnByAdmin, f"An admin withdrew {uuid}.")
        admin_fault = admin_fault.with_detail(
            f'The reason given: "{admin_reason}".' if admin_reason else ""
        )

    check = None if node_fault or device.fault or admin_fault else inputs.checks.get(uuid)
    current = gpu_state_machine.update_history(
        previous, detected, device.nvml_results, check, policy, now
    )
    return replace(
        device,
        fault=node_fault or admin_fault or current.blocking_fault or device.fault,
        check=check,
        history=replace(current, baseline=previous.baseline.update(device.nvml_results)),
        warnings=tuple(fault.diagnostic for fault in detected if fault.response == "Report"),
    )


def _is_lost(device: GPUDevice) -> bool:
    """A GPU that the driver never initialized has no UUID, and does not count as lost."""
    return bool(device.info.uuid and device.fault and device.fault.reason is Reason.GPULost)


def _drop_removed_gpus(inputs: HealthInput) -> Inventory:
    """Return the inventory without GPUs that are off the bus and that an admin has restored.

    Restoring such a GPU declares that it has been physically removed.
    """
    bus_addresses = {gpu.address for gpu in inputs.hardware.pci}
    restored = {
        uuid
        for uuid, token in inputs.overrides.restore.items()
        if token != inputs.histories.get(uuid, HealthHistory()).restored
    }
    kept = (
        gpu
        for gpu in inputs.inventory.gpus
        if gpu.address in bus_addresses or gpu.uuid not in restored
    )
    return replace(inputs.inventory, gpus=tuple(kept))


def get_missing_gpus(
    inventory: Inventory, histories: Mapping[str, HealthHistory], hardware: HardwareSnapshot
) -> Inventory:
    """Return the part of `inventory` that survives a reboot: faulty GPUs that are still off the
    bus.
    """
    bus_addresses = {gpu.address for gpu in hardware.pci}
    return Inventory(
        tuple(
            replace(gpu, minor=None)
            for gpu in inventory.gpus
            if gpu.address not in bus_addresses
            and histories.get(gpu.uuid or "", HealthHistory()).incident
        )
    )


def _get_device_xids(device: GPUDevice, inputs: HealthInput) -> list[Xid]:
    return [xid for xid in inputs.xids if xid.gpu in (device.address, device.info.uuid)]


def compute_fingerprints(devices: Sequence[GPUDevice]) -> dict[str, object]:
    """Return a fingerprint by GPU UUID. When it changes, the GPU's CUDA check must run again."""
    is_peer_lost = any(map(_is_lost, devices))
    return {
        uuid: (
            bool(device.nvml_results),
            device.info.fabric_ready,
            get_value(device.nvml_results, NvmlFunction.RECOVERY_ACTION),
            is_peer_lost,
            device.units,
        )
        for device in devices
        if (uuid := device.info.uuid)
    }


def find_unknown_overrides(
    overrides: AdminOverrides, devices: Sequence[GPUDevice]
) -> list[Diagnostic]:
    """Return a diagnostic if `overrides` withdraws UUIDs that are not among `devices`."""
    uuids = {device.info.uuid for device in devices}
    unknown_uuids = [] if None in uuids else sorted(overrides.withdraw.keys() - uuids)
    return (
        [Diagnostic(Reason.UnknownGPU).with_subject(", ".join(unknown_uuids))]
        if unknown_uuids
        else []
    )
