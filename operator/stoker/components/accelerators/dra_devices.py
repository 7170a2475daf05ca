"""Builds the DRA devices of other vendors' accelerators."""

from stoker.components.accelerators.devices import AcceleratorDevice
from stoker.core.dra_devices import DeviceGroup, SliceDevice

_STANDARD_DOMAIN = "resource.kubernetes.io"


def build_accelerator_group(device: AcceleratorDevice) -> DeviceGroup:
    """Return the DRA devices of `device`.

    One that has never been usable is omitted, not tainted.
    """
    description, function, is_faulty = device.description, device.function, device.fault is not None
    attributes = {
        **description.attributes,
        **(description.unhealthy_attributes if is_faulty else {}),
        f"{_STANDARD_DOMAIN}/pciBusID": function.address,
        **({f"{_STANDARD_DOMAIN}/pcieRoot": function.root} if function.root else {}),
    }
    typed = {
        name: {"bool" if isinstance(value, bool) else "string": value}
        for name, value in attributes.items()
    }
    capacity = dict(description.capacity)
    if device.probe and device.probe.memory_mib is not None:
        capacity["memory"] = f"{device.probe.memory_mib}Mi"
    elif description.probe_nodes or is_faulty:
        capacity["memory"] = "0"  # A selector on a capacity that some device lacks is an error.
    slice_device = SliceDevice(description.name, typed, capacity)
    is_tainted = is_faulty and not description.setup_action
    return DeviceGroup(
        slice_device.name,
        function.address,
        (slice_device,),
        blocker=device.blocker,
        is_faulty=is_tainted,
    )
