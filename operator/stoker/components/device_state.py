"""The write-ahead record of Stoker's changes to the node's GPUs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import structlog
from pydantic import Field, ValidationError

from stoker.api.base import Model
from stoker.core.claims import PreparedClaim
from stoker.core.mig_geometry import MIGConfig
from stoker.core.mps import ComputeSettings
from stoker.core.simple_claims import SimpleClaim
from stoker.host.atomic_write import get_temp_path, remove_file
from stoker.host.filesystem import HostFilesystem
from stoker.host.json_store import JsonStore

log = structlog.get_logger(__name__)

PATH = "/var/lib/stoker/devices.json"


class LayoutChange(Model):
    """A MIG layout change. `old` and `new` are keyed by GPU UUID."""

    key: str
    """Identifies the layout request."""
    old: dict[str, MIGConfig]
    new: dict[str, MIGConfig]
    failure: str | None = None
    """Once set, the GPUs that remain in `old` are being rolled back."""
    driver: str | None = None
    """Identifies the driver that the change began with."""
    retry: str | None = None
    """The GPUNode's stoker.dev/retry annotation when the change began."""
    failed_checks: tuple[str, ...] = ()
    """The GPUs that have failed their CUDA check since the change failed."""


class VfioBinding(Model):
    """A GPU that is bound to vfio-pci, or is being bound or restored."""

    drivers: dict[str, str | None]
    """The original driver of each PCI function, by address."""
    device_node: str | None = None
    persistent: bool = False
    """Whether nvidia-persistenced had the GPU open."""


class DeviceState(Model):
    """The content of devices.json. An alias is the key of a field in format 1."""

    format: Literal[1] = 1
    boot_id: str = ""
    claims: dict[str, PreparedClaim] = Field(default_factory=dict)
    """The claims of gpu.nvidia.com, by UID."""
    dynamic_mig_gpus: tuple[str, ...] = Field(default=(), alias="borrowed")
    """The GPUs that are in MIG mode only for claims."""
    compute_settings: dict[str, ComputeSettings] = Field(default_factory=dict, alias="tuned")
    layout_change: LayoutChange | None = Field(default=None, alias="change")
    pending_modes: dict[str, str] = Field(default_factory=dict)
    """By UUID, the key of the layout whose MIG mode is pending until the next reboot."""
    suspended_persistence: tuple[str, ...] = ()
    """The GPUs whose persistence mode is off only for a reset or a change of MIG mode."""
    vfio_bindings: dict[str, VfioBinding] = Field(default_factory=dict, alias="loans")
    """The VFIO bindings, by the GPU's PCI address."""
    simple_claims: dict[str, dict[str, SimpleClaim]] = Field(default_factory=dict, alias="tickets")
    """The claims of the other DRA drivers, by driver name and UID."""


class DeviceStateStore:
    """Stores DeviceState in /var/lib/stoker/devices.json.

    A failed write raises OSError and leaves `state` unchanged. The file is deleted when the state
    is empty.
    """

    def __init__(
        self, host: HostFilesystem, boot_id: str, on_save: Callable[[bool], None] = lambda _: None
    ) -> None:
        """`on_save` is called after each update, with whether the file exists."""
        self._on_save = on_save
        self._empty = DeviceState(boot_id=boot_id)
        self._store = JsonStore(host, PATH, parse=self._parse_state, serialize=_serialize_state)
        self.is_corrupt = False
        saved = self._store.load()
        self.is_missing = saved is None
        """Like `is_corrupt`, the file's condition at startup."""
        self.state = saved or self._empty
        with suppress(OSError):
            remove_file(get_temp_path(host.resolve_path(PATH)))

    def update(self, **changes: Any) -> None:
        """Save `changes` to the fields of `state`. Raises OSError, and then nothing has changed."""
        state = self.state.model_copy(update=changes)
        if state == self._empty:
            self._store.delete()
        else:
            self._store.save(state)
        self.state = state
        self._on_save(state != self._empty)

    def restore_state(self, state: DeviceState) -> None:
        """Replace the state. It records past actions, so it applies even if the write fails."""
        self.state = state
        with suppress(OSError):
            self.update()

    def drop_expired(self, saved: DeviceState) -> DeviceState:
        """Return the part of `saved` that is valid in the current boot."""
        if saved.boot_id == self._empty.boot_id:
            return saved
        # An A100 keeps its MIG mode across a reboot. Everything else is reset, and the kubelet
        # prepares its claims again.
        change = saved.layout_change if saved.layout_change and saved.layout_change.old else None
        return self._empty.model_copy(
            update={"dynamic_mig_gpus": saved.dynamic_mig_gpus, "layout_change": change}
        )

    def set_claim(self, uid: str, claim: PreparedClaim | None) -> None:
        others = {key: other for key, other in self.state.claims.items() if key != uid}
        self.update(claims=others | ({uid: claim} if claim else {}))

    def update_claim(self, uid: str, **changes: Any) -> None:
        self.set_claim(uid, self.state.claims[uid].model_copy(update=changes))

    def set_simple_claim(self, driver: str, uid: str, claim: SimpleClaim | None) -> None:
        claims_by_driver = self.state.simple_claims
        others = {
            key: other for key, other in claims_by_driver.get(driver, {}).items() if key != uid
        }
        claims_by_driver = claims_by_driver | {driver: others | ({uid: claim} if claim else {})}
        self.update(
            simple_claims={name: other for name, other in claims_by_driver.items() if other}
        )

    def set_vfio_binding(self, address: str, binding: VfioBinding | None) -> None:
        others = {key: other for key, other in self.state.vfio_bindings.items() if key != address}
        self.update(vfio_bindings=others | ({address: binding} if binding else {}))

    def set_dynamic_mig(self, gpu: str, *, is_dynamic: bool) -> None:
        others = tuple(uuid for uuid in self.state.dynamic_mig_gpus if uuid != gpu)
        self.update(dynamic_mig_gpus=(*others, gpu) if is_dynamic else others)

    def list_suspended_persistence(self) -> tuple[str, ...]:
        return self.state.suspended_persistence

    def set_persistence_suspended(self, gpu: str, *, is_suspended: bool) -> None:
        """It applies even if the write fails, because a full disk must not block a GPU reset."""
        others = tuple(uuid for uuid in self.state.suspended_persistence if uuid != gpu)
        uuids = (*others, gpu) if is_suspended else others
        self.restore_state(self.state.model_copy(update={"suspended_persistence": uuids}))

    def _parse_state(self, text: str) -> DeviceState:
        try:
            saved = DeviceState.model_validate_json(text)
        except ValidationError:
            saved = DeviceState()
        # Every file that an agent writes has a boot id.
        if "boot_id" not in saved.model_fields_set:
            log.warning("state file is corrupt and will be rebuilt", path=PATH)
            self.is_corrupt = True
        return self.drop_expired(saved)


def _serialize_state(state: DeviceState) -> str:
    return state.model_dump_json(by_alias=True)
