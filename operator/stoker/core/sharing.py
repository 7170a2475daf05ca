"""Computes each GPU's replicas for time-slicing and MPS, and the transition between settings.

The kubelet counts device IDs and does not know which GPU is behind each. If a GPU's IDs were
replaced while pods use it, all the new IDs would look free and the GPU would be allocated twice.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker.api import names
from stoker.api.sharing import MPS, Sharing
from stoker.core import devices as core_devices
from stoker.core.devices import AllocatableUnit, GPUDevice
from stoker.core.digest import compute_digest
from stoker.core.hardware import COMPUTE_MODE_DEFAULT, COMPUTE_MODE_PROHIBITED
from stoker.core.mig_geometry import format_profile_label
from stoker.core.mps import MPSLimits
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list

_SEPARATOR = "::"  # As in NVIDIA's plugin, whose pods may still be running.


def get_replica_uuid(device_id: str) -> str:
    """Return the UUID of the GPU or MIG instance behind `device_id`."""
    return device_id.partition(_SEPARATOR)[0]


def get_replica_daemon(device_id: str) -> str | None:
    """Return the MPS daemon that `device_id` names, which tells replicas with different limits
    apart.
    """
    uuid, _, replica = device_id.partition(_SEPARATOR)
    tag, dash, _ = replica.partition("-")
    return f"{uuid}-{tag}" if dash else None


class DeviceReplica(NamedTuple):
    """A device that the kubelet allocates: a whole GPU, or one replica of it."""

    resource: str
    id: str


class ReplicaConfig(NamedTuple):
    """The resource name, replica count and MPS limits of one GPU or MIG instance."""

    resource: str = names.GPU_RESOURCE
    replicas: int = 1
    mps: MPSLimits | None = None

    @property
    def is_shared(self) -> bool:
        return self.replicas > 1

    def list_device_ids(self, uuid: str) -> list[str]:
        prefix = uuid + _SEPARATOR + (f"{compute_digest(self.mps)[:8]}-" if self.mps else "")
        return [f"{prefix}{index}" for index in range(self.replicas)] if self.is_shared else [uuid]

    def get_daemon(self, uuid: str) -> str | None:
        return get_replica_daemon(self.list_device_ids(uuid)[0]) if self.mps else None


@dataclass(frozen=True)
class SharingConstraints:
    """The inputs to a replica configuration, other than spec.sharing."""

    uses_profile_resources: bool = False
    """Whether each MIG profile has its own resource name."""
    memory_mib: Mapping[str, int] = field(default_factory=dict)
    """The memory that the pods of each whole GPU share, by PCI address."""
    configured_uuids: Collection[str] = ()
    """The GPUs whose compute mode Stoker has set."""


_DEFAULT_CONSTRAINTS = SharingConstraints()


@dataclass(frozen=True)
class SharingState:
    """The replicas that are listed to the kubelet for one GPU."""

    config: ReplicaConfig
    replicas: tuple[DeviceReplica, ...]
    blocking_pods: tuple[str, ...] = ()
    """The pods that do not fit `config`. If any, `replicas` are theirs and are not allocatable."""
    mps_blocker: Diagnostic | None = None
    """Why the MPS daemon is not ready."""

    @property
    def blocker(self) -> Diagnostic | None:
        if not self.blocking_pods:
            return self.mps_blocker
        resource, replicas, mps = self.config
        description = f"{replicas} {resource}" + (f" through MPS ({mps})" if mps else "")
        pods = format_list(self.blocking_pods)
        detail = f"Cannot be advertised as {description} while in use by {pods}."
        return Diagnostic(Reason.SharingChanging, detail)


def compute_replica_configs(
    settings: Sharing,
    devices: Sequence[GPUDevice],
    constraints: SharingConstraints = _DEFAULT_CONSTRAINTS,
) -> dict[str, ReplicaConfig]:
    """Return the replica configuration of each GPU or MIG instance, by UUID."""
    selected = _select_devices(settings, devices)
    shared_addresses = {
        device.address for device in selected if not _is_exclusive(device, settings, constraints)
    }
    return {
        unit.uuid: _build_shared_config(settings, unit, device, constraints)
        if device.address in shared_addresses
        else ReplicaConfig(_get_resource_name(unit, constraints))
        for device in devices
        for unit in device.units
    }


def has_uniform_profile(devices: Sequence[GPUDevice]) -> bool:
    """Return whether one resource name fits all `devices`. Unresponsive GPUs are ignored."""
    responsive = (device for device in devices if device.geometry or not device.fault)
    return len({unit.profile for device in responsive for unit in device.units}) <= 1


def find_unmet_sharing(
    settings: Sharing,
    devices: Sequence[GPUDevice],
    constraints: SharingConstraints = _DEFAULT_CONSTRAINTS,
) -> list[Diagnostic]:
    selected = _select_devices(settings, devices)
    if settings.replicas > 1 and devices and not selected:
        return [Diagnostic(Reason.SharingUnmet, "Its indexes and uuids name no GPU of this node.")]
    if settings.replicas > 1 and settings.strategy != "MPS" and settings.mps != MPS():
        return [Diagnostic(Reason.SharingUnmet, "Its limits in mps need the strategy MPS.")]
    if settings.strategy == "MPS" and (limit := settings.mps.memory_mib):
        sizes = (
            _get_memory_mib(unit, device, constraints)
            for device in selected
            for unit in device.units
        )
        if (smallest := min(filter(None, sizes), default=limit)) < limit:
            detail = (
                f"mps.memoryMiB is {limit}, which limits nothing on a device of {smallest} MiB."
            )
            return [Diagnostic(Reason.SharingUnmet, detail)]
    exclusive_mode = Diagnostic(
        Reason.SharingUnmet,
        "In an exclusive compute mode a GPU runs one process, so it is advertised whole. "
        "`nvidia-smi -c DEFAULT` changes the mode.",
    )
    exclusive = (device for device in selected if _is_exclusive(device, settings, constraints))
    return core_devices.group_diagnostics(
        devices, [(device, exclusive_mode) for device in exclusive]
    )


def compute_replicas(
    uuid: str, config: ReplicaConfig, allocations: Mapping[DeviceReplica, Sequence[str]]
) -> SharingState:
    """Apply `config` to a GPU. `allocations` has the pods of each replica in use, which is kept."""
    allocated = sorted(replica for replica in allocations if get_replica_uuid(replica.id) == uuid)
    resource, replica_count, _ = config
    kinds = {(replica.resource, get_replica_daemon(replica.id)) for replica in allocated}
    if len(allocated) > replica_count or kinds - {(resource, config.get_daemon(uuid))}:
        pods = {pod for replica in allocated for pod in allocations[replica]}
        return SharingState(config, tuple(allocated), tuple(sorted(pods)))
    listed = dict.fromkeys(
        [
            *allocated,
            *(DeviceReplica(resource, device_id) for device_id in config.list_device_ids(uuid)),
        ]
    )
    return SharingState(config, tuple(listed)[:replica_count])


def can_block_on_pods(old: Sharing, new: Sharing) -> bool:
    """Return whether pods that were allocated under `old` might not fit under `new`."""
    both = old, new
    was_renamed, is_renamed = (sharing.rename and sharing.replicas > 1 for sharing in both)
    is_reselected = (old.indexes, old.uuids) != (new.indexes, new.uuids)
    return (
        new.replicas < old.replicas
        or was_renamed != is_renamed
        or (
            old != new
            and any(sharing.strategy == "MPS" and sharing.replicas > 1 for sharing in both)
        )
        or (is_reselected and old.replicas > 1)
    )


def is_up_to_date(
    state: SharingState | None, config: ReplicaConfig, allocated: Iterable[DeviceReplica]
) -> bool:
    """Return whether `state` needs no recomputation for `config` and the `allocated` replicas."""
    if state is None or state.blocking_pods:
        return False
    return state.config == config and set(allocated) <= set(state.replicas)


def select_preferred_devices(
    advertised: Sequence[str], available: Iterable[str], required: Sequence[str], size: int
) -> list[str]:
    """Return `size` device IDs from as many GPUs as possible, preferring the least loaded."""
    selected, candidates = list(required), set(available).difference(required)
    load, selected_counts = Counter[str](), Counter(map(get_replica_uuid, required))
    free: dict[str, list[str]] = {}
    for device_id in advertised:
        if device_id in candidates:
            free.setdefault(get_replica_uuid(device_id), []).append(device_id)
        else:
            load[get_replica_uuid(device_id)] += 1
    while free and len(selected) < size:
        gpu = min(free, key=lambda gpu: (selected_counts[gpu], load[gpu]))
        selected.append(free[gpu].pop(0))
        selected_counts[gpu] += 1
        if not free[gpu]:
            del free[gpu]
    return selected


def _select_devices(settings: Sharing, devices: Sequence[GPUDevice]) -> list[GPUDevice]:
    selects_all = not (settings.indexes or settings.uuids)
    return [
        device
        for index, device in enumerate(devices if settings.replicas > 1 else ())
        if selects_all
        or index + device.index_offset in settings.indexes
        or device.info.uuid in settings.uuids
    ]


def _get_resource_name(unit: AllocatableUnit, constraints: SharingConstraints) -> str:
    if unit.profile and constraints.uses_profile_resources:
        return names.MIG_RESOURCE_PREFIX + format_profile_label(unit.profile)
    return names.GPU_RESOURCE


def _build_shared_config(
    settings: Sharing, unit: AllocatableUnit, device: GPUDevice, constraints: SharingConstraints
) -> ReplicaConfig:
    resource = _get_resource_name(unit, constraints) + names.SHARED_SUFFIX * settings.rename
    if settings.strategy != "MPS":
        return ReplicaConfig(resource, settings.replicas)
    mps, memory = settings.mps, _get_memory_mib(unit, device, constraints)
    limits = MPSLimits(
        mps.thread_percent or 100 // settings.replicas,
        mps.memory_mib or (max(memory // settings.replicas, 1) if memory else None),
        mps.multi_user,
    )
    return ReplicaConfig(resource, settings.replicas, limits)


def _get_memory_mib(
    unit: AllocatableUnit, device: GPUDevice, constraints: SharingConstraints
) -> int | None:
    return unit.memory_mib or constraints.memory_mib.get(device.address)


def _is_exclusive(device: GPUDevice, settings: Sharing, constraints: SharingConstraints) -> bool:
    if settings.strategy == "MPS" or device.info.uuid in constraints.configured_uuids:
        return False
    return device.info.compute_mode not in (None, COMPUTE_MODE_DEFAULT, COMPUTE_MODE_PROHIBITED)
