"""Resolves an allocated ResourceClaim to this node's devices, before any of them is changed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple

from pydantic import Field

from stoker.api import names
from stoker.api.base import Model, Object
from stoker.api.claims import INTERVALS, DeviceConfig, IOMMUConfig, MpsConfig, TimeSlicingConfig
from stoker.api.errors import InvalidSpec
from stoker.core.digest import compute_digest
from stoker.core.dra_devices import DeviceGroup
from stoker.core.mig_geometry import Placement
from stoker.core.mps import ComputeSettings, MPSLimits

NODE_NOT_READY = "The node is not ready. `kubectl describe gpunode` shows why."
NO_CDI = "CDI is not in use. The GPUNode's ToolkitReady condition shows why."


class PrepareError(Exception):
    """A claim cannot be prepared. The message is shown to the pod's owner."""


class RetryablePrepareError(PrepareError):
    """A claim cannot be prepared yet, and a retry may succeed."""


class PreparedDevice(Model):
    """One device of a PreparedClaim."""

    request: str
    device: str
    gpu: str
    unit: str | None = None
    placement: Placement | None = Field(default=None, alias="place")
    span: frozenset[int] = frozenset()
    """`unit`, `placement` and `span` are the SliceDevice's UUID, placement and memory slices."""
    admin: bool = False
    time_slice: int = 0
    daemon: str | None = None
    limits: MPSLimits = MPSLimits()
    vfio: str | None = None
    """The GPU's PCI address, if it is passed through."""
    iommu: IOMMUConfig | None = None

    @property
    def is_whole_gpu(self) -> bool:
        return self.unit == self.gpu

    @property
    def compute_settings(self) -> ComputeSettings:
        return (
            ComputeSettings(self.daemon is not None, self.time_slice)
            if self.is_whole_gpu
            else ComputeSettings()
        )

    def overlaps(self, other: PreparedDevice) -> bool:
        if self.vfio and self.vfio == other.vfio:  # A bound GPU is identified by its address.
            return True
        if self.gpu != other.gpu or self.admin or other.admin:
            return False
        is_same_unit = self.unit is not None and self.unit == other.unit
        return (
            self.is_whole_gpu or other.is_whole_gpu or is_same_unit or bool(self.span & other.span)
        )


class PreparedClaim(Model):
    """The stored state of a gpu.nvidia.com claim on this node."""

    namespace: str
    name: str
    devices: tuple[PreparedDevice, ...] = Field(alias="allotments")
    stage: Literal["Preparing", "Prepared", "Leaving"] = "Preparing"
    started_gpus: tuple[str, ...] = Field(default=(), alias="begun")
    """The GPUs on which its placements were verified to be free, so it owns the instances there."""

    @property
    def needs_no_setup(self) -> bool:
        return not any(
            device.placement or device.daemon or device.time_slice or device.vfio
            for device in self.devices
        )

    @property
    def placements(self) -> dict[str, list[Placement]]:
        """The MIG placements, by GPU UUID."""
        placements: dict[str, list[Placement]] = {}
        for device in self.devices:
            if device.placement:
                placements.setdefault(device.gpu, []).append(device.placement)
        return placements

    @property
    def created_placements(self) -> dict[str, list[Placement]]:
        return {
            gpu: placements
            for gpu, placements in self.placements.items()
            if gpu in self.started_gpus
        }

    @property
    def daemons(self) -> set[str]:
        return {device.daemon for device in self.devices if device.daemon}

    @property
    def vfio_addresses(self) -> list[str]:
        return [device.vfio for device in self.devices if device.vfio]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class _Config(NamedTuple):
    path: str
    requests: Sequence[str]
    parsed: DeviceConfig


def resolve_claim(
    claim: Object, node: str, groups: Sequence[DeviceGroup], others: Mapping[str, PreparedClaim]
) -> PreparedClaim:
    """Return the devices and settings of `claim`. Raises PrepareError.

    `others` has the claims that are already prepared, by UID.
    """
    metadata = claim["metadata"]
    allocation = claim.get("status", {}).get("allocation", {}).get("devices", {})
    results = [item for item in allocation.get("results", ()) if item["driver"] == names.DRA_DRIVER]
    if not results or any(result["pool"] != node for result in results):
        raise PrepareError(f"It has not been allocated {names.DRA_DRIVER} devices of {node}.")
    configs = list(_parse_configs(allocation.get("config", ())))
    devices = [_resolve_device(result, groups) for result in results]
    chosen = [
        _select_config(devices[index], configs, item["request"])
        for index, item in enumerate(results)
    ]
    for config in configs:
        indexes = [item for item, choice in enumerate(chosen) if choice is config]
        shared = _apply_config([devices[item] for item in indexes], config, metadata["uid"])
        for item, device in zip(indexes, shared, strict=True):
            devices[item] = device
    for first, second in combinations(devices, 2):
        if first.overlaps(second):
            raise PrepareError(
                f"Its devices {first.device} and {second.device} overlap. Enable the feature gate "
                "DRAPartitionableDevices in the scheduler too, and recreate the claim."
            )
    _check_devices_available(devices, groups, others)
    return PreparedClaim(namespace=metadata["namespace"], name=metadata["name"], devices=devices)


def is_claim_reserved(claim: Object | None, uid: str) -> bool:
    return bool(
        claim and claim["metadata"]["uid"] == uid and claim.get("status", {}).get("reservedFor")
    )


def _parse_configs(entries: Sequence[Object]) -> Iterator[_Config]:
    """Yield the DeviceClass's configs before the claim's, because the last applicable one wins."""
    for source, field in (("FromClass", "The DeviceClass's spec"), ("FromClaim", "spec.devices")):
        for index, entry in enumerate(item for item in entries if item["source"] == source):
            opaque, path = entry.get("opaque", {}), f"{field}.config[{index}]"
            if opaque.get("driver") == names.DRA_DRIVER:
                try:
                    parsed = DeviceConfig.parse(opaque["parameters"], f"{path}.opaque.parameters")
                except InvalidSpec as error:
                    raise PrepareError(f"{error}.") from None
                yield _Config(path, entry.get("requests", ()), parsed)


def _resolve_device(result: Object, groups: Sequence[DeviceGroup]) -> PreparedDevice:
    name, is_admin = result["device"], bool(result.get("adminAccess"))
    match = next(
        (
            (candidate, item)
            for candidate in groups
            for item in candidate.devices
            if item.name == name
        ),
        None,
    )
    if match is None:
        raise RetryablePrepareError(
            f"The node no longer has {name}. Recreate the pod and its claim."
        )
    group, item = match
    if is_admin and item.placement:
        raise PrepareError(f"{name} is created on demand, so adminAccess cannot request it.")
    if is_admin and item.vfio_address:
        raise PrepareError(f"{name} is a passthrough device, so adminAccess cannot request it.")
    return PreparedDevice(
        request=result["request"].partition("/")[0],
        device=name,
        gpu=group.gpu,
        unit=item.uuid,
        placement=item.placement,
        span=item.memory_slices,
        admin=is_admin,
        vfio=item.vfio_address,
    )


def _select_config(
    device: PreparedDevice, configs: Sequence[_Config], request: str
) -> _Config | None:
    kind = "GpuConfig" if device.is_whole_gpu else "MigDeviceConfig"
    kind = "VfioDeviceConfig" if device.vfio else kind
    for config in reversed(configs):
        is_named = {request, device.request}.intersection(config.requests)
        if is_named and config.parsed.kind != kind:
            raise PrepareError(
                f"{config.path}.opaque.parameters.kind: must be {kind}, as the request {request} "
                f"was allocated {device.device}."
            )
        if is_named or (not config.requests and config.parsed.kind == kind):
            return config
    return None


def _apply_config(
    devices: Sequence[PreparedDevice], config: _Config, uid: str
) -> Sequence[PreparedDevice]:
    """Apply `config` to `devices`, which share one MPS daemon."""
    if not (devices and (sharing := config.parsed.sharing)):
        return [device.model_copy(update={"iommu": config.parsed.iommu}) for device in devices]
    path = f"{config.path}.opaque.parameters.sharing"
    if any(device.admin for device in devices):
        raise PrepareError(f"{path}: adminAccess must not change how others' devices are shared.")
    if sharing.strategy == "TimeSlicing":
        number = INTERVALS.index((sharing.time_slicing_config or TimeSlicingConfig()).interval)
        return [device.model_copy(update={"time_slice": number}) for device in devices]
    mps, daemon = sharing.mps_config or MpsConfig(), f"claim-{compute_digest([uid, config.path])}"
    device_limits = mps.default_per_device_pinned_memory_limit
    keys = [(device.unit or "", str(index)) for index, device in enumerate(devices)]
    if unknown_keys := sorted(device_limits.keys() - {key for pair in keys for key in pair if key}):
        raise PrepareError(
            f"{path}.mpsConfig.defaultPerDevicePinnedMemoryLimit: "
            f"{unknown_keys[0]!r} is neither the UUID of one of its devices nor a "
            f"number below {len(devices)}."
        )
    threads = mps.default_active_thread_percentage or None
    sizes = (
        device_limits.get(uuid)
        or device_limits.get(position)
        or mps.default_pinned_device_memory_limit
        for uuid, position in keys
    )
    return [
        device.model_copy(
            update={"daemon": daemon, "limits": MPSLimits(threads, size, mps.multi_user)}
        )
        for device, size in zip(devices, sizes, strict=True)
    ]


def _check_devices_available(
    devices: Sequence[PreparedDevice],
    groups: Sequence[DeviceGroup],
    others: Mapping[str, PreparedClaim],
) -> None:
    """The scheduler allocates a device again as soon as its Pod object is deleted."""
    for device, group in product(devices, groups):
        if group.gpu == device.gpu and group.blocker and not (device.admin and group.is_faulty):
            raise RetryablePrepareError(
                f"{device.device} is not available. {group.blocker.message}"
            )
    for device, other in product(devices, others.values()):
        if any(map(device.overlaps, other.devices)):
            raise RetryablePrepareError(
                f"{device.device} is not free yet: an earlier claim is still prepared."
            )
