"""The state that the agent keeps across restarts, in /var/lib/stoker/checkpoint.json."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import structlog
from pydantic import Field, ValidationError
from pydantic_core import from_json

from stoker.api import names, versions
from stoker.api.base import GROUP, VERSION, Model
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.monitoring import MemoryEviction
from stoker.core.gpu_state_machine import HealthHistory
from stoker.core.hardware import CudaCheck, Inventory
from stoker.core.health_evaluation import AdminOverrides
from stoker.core.mig_geometry import MIGGeometry
from stoker.core.node_overrides import SavedOverrides
from stoker.host.filesystem import HostFilesystem
from stoker.host.json_store import JsonStore

log = structlog.get_logger(__name__)

PATH = names.CHECKPOINT_FILE


class MigSnapshot(Model):
    """NVML's last description of each GPU in MIG mode, for a restart while NVML is unavailable."""

    fingerprint: str = ""
    """A digest of the instances in procfs. The snapshot is invalid once that changes."""
    geometries: dict[str, MIGGeometry] = Field(default_factory=dict)
    """By UUID."""


class VfioFailures(Model):
    key: str = ""
    """A digest of spec.passthrough and the boot id. Binding is retried once that changes."""
    messages: dict[str, str] = Field(default_factory=dict)
    """By PCI address."""


class Checkpoint(Model):
    """The content of checkpoint.json. An alias is the key of a field in format 2."""

    format: Literal[2] = 2
    spec: GPUNodeSpec | None = None
    """The last spec, so that the agent can serve the kubelet without the API server."""
    managed_paths: dict[str, str | None] = Field(default_factory=dict, alias="made")
    """The paths that Stoker has created, each with its target if it is a symlink."""
    boot_id: str = ""
    driver_version: str | None = None
    inventory: Inventory = Inventory()
    passed_checks: dict[str, CudaCheck] = Field(default_factory=dict, alias="proofs")
    """Passed CUDA checks by UUID. Like the inventory, they are valid for one boot and driver."""
    histories: dict[str, HealthHistory] = Field(default_factory=dict)
    """By UUID."""
    admin_overrides: AdminOverrides = Field(default=AdminOverrides(), alias="orders")
    """The admin's overrides, so that a withdrawn GPU stays so without the API server."""
    memory_evictions: list[MemoryEviction] = Field(default_factory=list)
    """So that each gets its Event, even if the agent restarts during an API server outage."""
    kernel_log_position: int | None = None
    layout_label: str | None = None
    """The Node's nvidia.com/mig.config label, for a restart without the API server."""
    dra: bool = False
    """Whether GPUs are advertised through DRA."""
    awaits_permit: bool = Field(default=False, alias="awaitsTurn")
    """Whether the node waits for a drain permit, so that a restarted agent keeps waiting.

    It expires with `passed_checks`.
    """
    has_device_state: bool = Field(default=False, alias="hasBookings")
    """Whether devices.json should exist."""
    mig_snapshot: MigSnapshot = MigSnapshot()
    overrides: SavedOverrides = SavedOverrides()
    vfio_failures: VfioFailures = VfioFailures()


class CheckpointStore:
    def __init__(self, host: HostFilesystem) -> None:
        self._host = host
        self._store = JsonStore(host, PATH, parse=self._parse_state, serialize=_serialize_state)
        self._has_invalid_fields = False
        self.state = self._store.load() or Checkpoint()
        self.is_incomplete = self.state.spec is None or self._has_invalid_fields
        """Whether the file was missing or corrupt at startup, as it is on a new node."""

    def update(self, **changes: Any) -> None:
        """Save `changes`. A failed write is only logged, because a full disk must not fail GPUs."""
        self.state = self.state.model_copy(update=changes)
        try:
            self._store.save(self.state)
        except OSError as error:
            log.warning("checkpoint not saved", path=PATH, error=error.strerror)

    def restore_fields(self, fields: Mapping[str, Any]) -> None:
        """Set each of `fields` that the file did not supply. With none, no file is created."""
        default = Checkpoint()
        if lost_names := [
            name for name in fields if getattr(self.state, name) == getattr(default, name)
        ]:
            self.update(**{name: fields[name] for name in lost_names})

    def erase(self) -> None:
        self._store.delete()
        with suppress(OSError):  # The directory stays if it has other files.
            self._host.resolve_path(PATH).parent.rmdir()
        self.state = Checkpoint()

    def _parse_state(self, text: str) -> Checkpoint:
        try:
            fields = from_json(text)
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            log.warning("checkpoint unreadable, rebuilding it", path=PATH)
            return Checkpoint()
        if fields.get("format") == 1:
            fields = _migrate_format_1(fields)
        if invalid_keys := [key for key in fields if not _is_valid_field(key, fields[key])]:
            log.warning(
                "checkpoint partly unreadable, rebuilding it", path=PATH, parts=invalid_keys
            )
            self._has_invalid_fields = invalid_keys != ["format"]
        return Checkpoint.model_validate(
            {key: fields[key] for key in fields if key not in invalid_keys}
        )


def _serialize_state(state: Checkpoint) -> str:
    return state.model_dump_json(by_alias=True)


def _migrate_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert a format 1 checkpoint, whose spec is v1alpha1."""
    gpu_node = {"apiVersion": f"{GROUP}/{versions.ALPHA}", "kind": "GPUNode"}
    spec = versions.convert_object(gpu_node | {"spec": fields.get("spec")}, VERSION)["spec"]
    return fields | {"format": 2, "spec": spec}


def _is_valid_field(key: str, value: Any) -> bool:
    """Fields are independent, and keep their meaning in later formats: see docs/versions.md."""
    try:
        Checkpoint.model_validate({key: value})
    except ValidationError:
        return False
    return True
