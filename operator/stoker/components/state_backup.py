"""The state that neither the kubelet nor the hardware records, as stored in GPUNode status."""

from dataclasses import replace
from typing import Any

import structlog
from pydantic import ValidationError

from stoker.api.base import Model
from stoker.components.checkpoint import Checkpoint
from stoker.components.device_state import DeviceState, VfioBinding
from stoker.core.gpu_state_machine import HealthHistory
from stoker.core.hardware import Inventory

log = structlog.get_logger(__name__)

# A backup is input from the API server, so it must never supply host paths such as `made`.
_CHECKPOINT_FIELDS = (
    "boot_id",
    "driver_version",
    "inventory",
    "histories",
    "overrides",
    "vfio_failures",
)


class StateBackup(Model):
    checkpoint: Checkpoint = Checkpoint()
    devices: DeviceState = DeviceState()

    def get_checkpoint_fields(self, now: float) -> dict[str, Any]:
        """Return the checkpoint fields that the backup has. Quiet periods restart at `now`."""
        histories = {
            uuid: _set_last_xid_time(history, now)
            for uuid, history in self.checkpoint.histories.items()
        }
        restored, default = (
            self.checkpoint.model_copy(update={"histories": histories}),
            Checkpoint(),
        )
        return {
            name: value
            for name in _CHECKPOINT_FIELDS
            if (value := getattr(restored, name)) != getattr(default, name)
        }

    def get_device_state(self) -> DeviceState:
        return _select_backup_state(self.devices)


def encode_backup(checkpoint: Checkpoint, device_state: DeviceState) -> str | None:
    """Return the value of `status.stateBackup`, or None if all state can be rebuilt without it.

    Counters and Xid timestamps are omitted, because each change would be a status write.
    """
    histories = {
        uuid: replace(
            _set_last_xid_time(history, 0.0), baseline=replace(history.baseline, ecc_errors=None)
        )
        for uuid, history in checkpoint.histories.items()
        if history.incident or history.faults or history.blocking_fault
    }
    fields: dict[str, Any] = {}
    if histories:
        gpus = tuple(gpu for gpu in checkpoint.inventory.gpus if gpu.uuid in histories)
        fields |= {
            "boot_id": checkpoint.boot_id,
            "driver_version": checkpoint.driver_version,
            "inventory": Inventory(gpus),
            "histories": histories,
        }
    if checkpoint.overrides.inherited:
        fields["overrides"] = checkpoint.overrides
    if checkpoint.vfio_failures.messages:
        fields["vfio_failures"] = checkpoint.vfio_failures
    devices = _select_backup_state(device_state)
    if not fields and devices == DeviceState(boot_id=device_state.boot_id):
        return None
    backup = StateBackup(checkpoint=Checkpoint(**fields), devices=devices)
    return backup.model_dump_json(by_alias=True, exclude_defaults=True)


def decode_backup(text: str | None) -> StateBackup:
    try:
        return StateBackup.model_validate_json(text or "{}")
    except ValidationError as error:
        log.warning("status.stateBackup is invalid and is ignored", errors=error.error_count())
        return StateBackup()


def _select_backup_state(state: DeviceState) -> DeviceState:
    """Omit claims, which the kubelet records, and a layout in progress, which the spec records."""
    change = state.layout_change
    return DeviceState(
        boot_id=state.boot_id,
        dynamic_mig_gpus=state.dynamic_mig_gpus,
        compute_settings=state.compute_settings,
        suspended_persistence=state.suspended_persistence,
        layout_change=change.model_copy(update={"old": {}}) if change and change.failure else None,
        vfio_bindings={
            address: _limit_to_slot(address, binding)
            for address, binding in state.vfio_bindings.items()
        },
    )


def _limit_to_slot(address: str, binding: VfioBinding) -> VfioBinding:
    """Keep only the PCI functions of the GPU at `address`, so that no other device is rebound."""
    drivers = {key: driver for key, driver in binding.drivers.items() if key[:-1] == address[:-1]}
    return binding.model_copy(update={"drivers": drivers})


def _set_last_xid_time(history: HealthHistory, timestamp: float) -> HealthHistory:
    if history.incident is None or history.incident.noisy_at is None:
        return history
    return replace(history, incident=replace(history.incident, noisy_at=timestamp))
