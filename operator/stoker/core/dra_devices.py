"""Builds a node's DRA devices, with the same attributes as NVIDIA's DRA driver."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from stoker.api.base import Object
from stoker.core import mig_layouts
from stoker.core.devices import GPUDevice
from stoker.core.hardware import HardwareSnapshot, Inventory, PciGPU
from stoker.core.mig_geometry import MIGGeometry, MIGProfile, Placement
from stoker.core.passthrough import PassthroughDevice, get_vfio_device_name
from stoker.core.reasons import Diagnostic

# Indexed by their enum values in nvml.h.
_BRANDS = (
    *("Unknown", "Quadro", "Tesla", "NVS", "Grid", "GeForce", "Titan", "NvidiaVApps", "NvidiaVPC"),
    *("NvidiaVCS", "NvidiaVWS", "NvidiaCloudGaming", "QuadroRTX", "NvidiaRTX", "Nvidia"),
    *("GeForceRTX", "TitanRTX"),
)
_ARCHITECTURES = (
    *("Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Ampere", "Ada Lovelace", "Hopper"),
    "Blackwell",
)
_NVML_ATTRIBUTES = {
    "Brand": ("brand", dict(enumerate(_BRANDS))),
    "Architecture": ("architecture", {**dict(enumerate(_ARCHITECTURES, 2)), 13: "Rubin"}),
    "AddressingMode": ("addressingMode", dict(enumerate(("None", "HMM", "ATS")))),
}
_STANDARD_DOMAIN = "resource.kubernetes.io"
_MAX_ATTRIBUTE_LENGTH = 64


@dataclass(frozen=True)
class SliceDevice:
    """One device of a ResourceSlice."""

    name: str
    attributes: Object
    capacity: Mapping[str, str]
    uuid: str | None = None
    """The UUID of the GPU or of a static MIG instance."""
    placement: Placement | None = None
    """Set for a MIG instance that is created on demand."""
    memory_slices: frozenset[int] = frozenset()
    """The memory slices of `placement`."""
    consumes: Mapping[str, int] = field(default_factory=dict)
    vfio_address: str | None = None
    """The PCI address of a GPU for passthrough."""


@dataclass(frozen=True)
class DeviceGroup:
    """The DRA devices of one GPU."""

    name: str
    gpu: str
    devices: tuple[SliceDevice, ...]
    counters: Mapping[str, int] = field(default_factory=dict)
    """The shared counters of its devices. Empty if they can all be allocated at once."""
    blocker: Diagnostic | None = None
    is_faulty: bool = False


def build_device_group(
    device: GPUDevice, hardware: HardwareSnapshot, inventory: Inventory, *, dynamic_mig: bool
) -> DeviceGroup:
    """Return the DRA devices of a GPU.

    They are named by PCI address, so a replacement keeps the names.
    """
    uuid, geometry = device.info.uuid, device.geometry
    assert uuid is not None
    name, common = get_device_name(device.address), _build_common_attributes(device, hardware)
    common |= _build_version_attributes(
        driverVersion=hardware.module_version,
        cudaDriverVersion=inventory.cuda_version,
        cudaComputeCapability=device.info.compute_capability,
    )
    counters = _get_available_counters(geometry) if geometry and dynamic_mig else {}
    devices = []
    # Without counters, the scheduler would not see that claims use parts of the GPU.
    if not (geometry and (geometry.is_partitioned or (geometry.claimed and not dynamic_mig))):
        memory = device.get_memory(hardware)
        capacity = {"memory": f"{memory[0]}Mi"} if memory else {}
        attributes = common | _build_string_attributes(type="gpu", uuid=uuid)
        devices.append(SliceDevice(name, attributes, capacity, uuid, consumes=counters))
    if geometry:
        common |= _build_string_attributes(type="mig", parentUUID=uuid)
        devices += (
            _build_dynamic_mig_devices(name, common, geometry)
            if dynamic_mig
            else _build_static_mig_devices(name, common, geometry)
        )
    return DeviceGroup(name, uuid, tuple(devices), counters)


def get_device_name(address: str) -> str:
    """Return the ResourceSlice device name of the whole GPU at the PCI `address`."""
    return f"gpu-{_format_dns_label(address.removesuffix('.0'))}"


def build_vfio_group(device: PassthroughDevice) -> DeviceGroup:
    """Return the group of a GPU that is bound to vfio-pci, and so has no known UUID."""
    slice_device = _build_vfio_device(device)
    return DeviceGroup(
        slice_device.name, device.address, (replace(slice_device, uuid=device.address),)
    )


def add_vfio_device(group: DeviceGroup, device: PassthroughDevice) -> DeviceGroup:
    """Return `group` with a passthrough device that excludes all its other devices."""
    if not any(member.uuid == group.gpu for member in group.devices):
        return group
    counters = group.counters or {"gpu": 1}
    members = (replace(member, consumes=member.consumes or counters) for member in group.devices)
    vfio = replace(_build_vfio_device(device), uuid=group.gpu, consumes=counters)
    return replace(group, devices=(*members, vfio), counters=counters)


def _build_vfio_device(device: PassthroughDevice) -> SliceDevice:
    pci = device.pci_device.pci
    attributes = _build_pci_attributes(device.address, pci) | _build_string_attributes(
        type="vfio", vendorID="0x10de", deviceID=f"{pci.device_id:#06x}", productName=device.product
    )
    attributes |= {} if pci.numa_node is None else {"numa": {"int": pci.numa_node}}
    return SliceDevice(
        get_vfio_device_name(device.address), attributes, {}, vfio_address=device.address
    )


def _build_static_mig_devices(
    parent: str, common: Object, geometry: MIGGeometry
) -> Iterator[SliceDevice]:
    for instance, compute_instance in geometry.iter_compute_instances():
        profile = instance.profile
        is_whole = compute_instance.slices == profile.slices
        yield SliceDevice(
            _get_instance_name(parent, profile, instance.start)
            + ("" if is_whole else f"-{compute_instance.id}"),
            common
            | _build_string_attributes(
                uuid=compute_instance.uuid, profile=instance.get_profile_name(compute_instance)
            ),
            _build_capacity(profile) | {"multiprocessors": str(compute_instance.multiprocessors)},
            compute_instance.uuid,
        )


def _build_dynamic_mig_devices(
    parent: str, common: Object, geometry: MIGGeometry
) -> Iterator[SliceDevice]:
    available = Counter(_get_available_counters(geometry))
    for profile in geometry.profiles:
        for start in profile.starts:
            if Counter(consumed := _get_consumed_counters(profile, start)) <= available:
                yield SliceDevice(
                    _get_instance_name(parent, profile, start),
                    common | _build_string_attributes(profile=profile.name),
                    _build_capacity(profile),
                    placement=Placement(profile.id, start),
                    memory_slices=profile.get_memory_slices(start),
                    consumes=consumed,
                )


def _get_available_counters(geometry: MIGGeometry) -> dict[str, int]:
    """Return the counters that the static instances leave available."""
    spans = (
        profile.get_memory_slices(start)
        for profile in geometry.profiles
        for start in profile.starts
    )
    available = Counter(
        _build_counters(frozenset[int]().union(*spans), mig_layouts.count_engines(geometry))
    )
    for instance in geometry.static_instances:
        available -= Counter(_get_consumed_counters(instance.profile, instance.start))
    return dict(available)


def _get_consumed_counters(profile: MIGProfile, start: int) -> dict[str, int]:
    return _build_counters(profile.get_memory_slices(start), profile.engines)


def _build_counters(memory_slices: frozenset[int], engines: Mapping[str, int]) -> dict[str, int]:
    named = {
        _format_dns_label(re.sub("(?=[A-Z])", "-", name)): count
        for name, count in engines.items()
        if count
    }
    return named | {f"memory-slice-{index}": 1 for index in sorted(memory_slices)}


def _get_instance_name(parent: str, profile: MIGProfile, start: int) -> str:
    return f"{parent}-mig-{_format_dns_label(profile.name.replace('.', ''))}-{profile.id}-{start}"


def _format_dns_label(text: str) -> str:
    return re.sub("[^a-z0-9]", "-", text.lower())


def _build_capacity(profile: MIGProfile) -> dict[str, str]:
    engines = {name: str(count) for name, count in profile.engines.items()}
    return engines | {"memory": f"{profile.memory_mib}Mi"}


def _build_common_attributes(device: GPUDevice, hardware: HardwareSnapshot) -> Object:
    values = hardware.nvml_attributes.get(device.info.uuid or "", {})
    texts = {
        "productName": device.name,
        **{
            attribute: value_names.get(values[key], "Unknown")
            for key, (attribute, value_names) in _NVML_ATTRIBUTES.items()
            if key in values
        },
    }
    return _build_string_attributes(**texts) | _build_pci_attributes(device.address, device.pci)


def _build_pci_attributes(address: str, pci: PciGPU | None) -> Object:
    texts = {
        f"{_STANDARD_DOMAIN}/pciBusID": address,
        f"{_STANDARD_DOMAIN}/pcieRoot": pci.root if pci else None,
    }
    numa = pci.numa_node if pci else None
    return _build_string_attributes(**texts) | (
        {} if numa is None else {f"{_STANDARD_DOMAIN}/numaNode": {"int": numa}}
    )


def _build_string_attributes(**values: str | None) -> Object:
    return {name: {"string": text[:_MAX_ATTRIBUTE_LENGTH]} for name, text in values.items() if text}


def _build_version_attributes(**values: str | tuple[int, int] | None) -> Object:
    """The API server accepts only strict semver, so 580.95.05 becomes 580.95.5."""
    numbers = {name: re.findall("[0-9]+", str(value)) for name, value in values.items() if value}
    return {
        name: {"version": ".".join(str(int(value)) for value in [*parts, "0", "0"][:3])}
        for name, parts in numbers.items()
        if parts
    }
