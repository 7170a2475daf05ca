"""Rebuilds a prepared claim from the kubelet's checkpoint and its ResourceClaim."""

import re
from collections.abc import Mapping
from contextlib import suppress

from stoker.api import names
from stoker.api.base import Object
from stoker.core import claims, dra_devices
from stoker.core.claims import PreparedClaim, PreparedDevice, PrepareError
from stoker.core.dra_devices import DeviceGroup, SliceDevice
from stoker.core.kubelet_claims import KubeletClaim, KubeletDevice
from stoker.core.mig_geometry import Placement
from stoker.core.passthrough import parse_vfio_address
from stoker.core.simple_claims import AllocatedDevice, SimpleClaim

_PLACEMENT = re.compile(r"-mig-.+-([0-9]+)-([0-9]+)$")


def rebuild_prepared_claim(
    prepared: KubeletClaim, claim: Object | None, node: str, uuids: Mapping[str, str]
) -> PreparedClaim:
    """`claim` is None if it has been deleted. `uuids` has GPU UUIDs by PCI address.

    The CDI device names identify the hardware, and only `claim` has the sharing config.
    """
    devices = tuple(_rebuild_device(device, uuids) for device in prepared.devices)
    rebuilt = PreparedClaim(namespace=prepared.namespace, name=prepared.name, devices=devices)
    if claim:
        with suppress(PrepareError):  # It has been deallocated, or allocated again elsewhere.
            configured = claims.resolve_claim(
                claim, node, list(map(_create_device_group, devices)), {}
            )
            if len(configured.devices) == len(devices):
                rebuilt = configured
    return rebuilt.model_copy(
        update={"stage": "Prepared", "started_gpus": tuple(rebuilt.placements)}
    )


def rebuild_simple_claim(prepared: KubeletClaim, claim: Object | None, node: str) -> SimpleClaim:
    """Return the claim with empty `terms`. `claim` is None if it has been deleted."""
    if claim:
        with suppress(PrepareError):
            return SimpleClaim.from_object(claim, prepared.driver, node)
    devices = tuple(
        AllocatedDevice(request=device.request, device=device.name) for device in prepared.devices
    )
    return SimpleClaim(namespace=prepared.namespace, name=prepared.name, devices=devices)


def _rebuild_device(device: KubeletDevice, uuids: Mapping[str, str]) -> PreparedDevice:
    common = {"request": device.request, "device": device.name}
    if address := parse_vfio_address(device.name):
        gpu = uuids.get(address, address)
        return PreparedDevice.model_validate(common | {"gpu": gpu, "unit": gpu, "vfio": address})
    prefix = f"{names.CDI_KIND}="
    cdi_names = (
        name.removeprefix(prefix) for name in device.cdi_devices if name.startswith(prefix)
    )
    uuid, placement = next(cdi_names, device.name), _PLACEMENT.search(device.name)
    if uuid.startswith("MIG-"):
        parent_name = device.name.partition("-mig-")[0]
        parents = {dra_devices.get_device_name(address): gpu for address, gpu in uuids.items()}
        gpu = parents.get(parent_name, parent_name)
        return PreparedDevice.model_validate(common | {"gpu": gpu, "unit": uuid})
    if placement:
        # The name has only the first memory slice. Instance creation checks all the slices.
        mig_placement = Placement(int(placement[1]), int(placement[2]))
        return PreparedDevice.model_validate(
            common | {"gpu": uuid, "placement": mig_placement, "span": {mig_placement.start}}
        )
    return PreparedDevice.model_validate(common | {"gpu": uuid, "unit": uuid})


def _create_device_group(device: PreparedDevice) -> DeviceGroup:
    slice_device = SliceDevice(
        device.device,
        attributes={},
        capacity={},
        uuid=device.unit,
        placement=device.placement,
        memory_slices=device.span,
        vfio_address=device.vfio,
    )
    return DeviceGroup(device.device, device.gpu, (slice_device,))
