"""Serialize MIG state for the libraries: rows of numbers, as in the structs of native/mig.h."""

import uuid

from stoker_lab.sim.machine import Gpu
from stoker_lab.sim.mig import WHOLE_GPU, Instance
from stoker_lab.sim.mig_profiles import Profile, get_compute_profiles, get_gpu_profiles
from stoker_lab.sim.node import Node


def render_profile_rows(node: Node) -> dict[str, str]:
    """Return the profiles of each GPU model, keyed by the ID of the parent's profile."""
    rows = {}
    for device in sorted({gpu.pci_device for gpu in node.machine.gpus}):
        tables = {
            profile_id: get_compute_profiles(device, profile_id)
            for profile_id in get_gpu_profiles(device)
        }
        for parent, table in (tables | {WHOLE_GPU: get_gpu_profiles(device)}).items():
            for profile in table.values():
                rows[f"profile.{device}.{parent}.{profile.number}"] = _format_profile(profile)
    return rows


def get_mig_values(node: Node, gpu: Gpu) -> dict[str, str | int]:
    if gpu.mig is None:
        return {}
    mig = node.get_mig_state(gpu)
    rows = {
        f"instance.{item.parent}.{item.id}": (
            f"{item.serial} {item.profile} {item.start} {item.size}"
        )
        for item in mig.instances
    }
    uuids = {
        f"uuid.{child.parent}.{child.id}": _derive_mig_uuid(gpu, child)
        for _, child in mig.iter_devices()
    }
    return {"mig": mig.enabled, "mig_pending": mig.pending, **rows, **uuids}


def _format_profile(profile: Profile) -> str:
    starts = sum(1 << start for start in profile.starts)
    placement = (
        profile.id,
        profile.slices,
        profile.count,
        profile.size,
        starts,
        profile.memory_mib,
    )
    engines = (profile.multiprocessors, profile.copy_engines, profile.decoders, profile.jpeg)
    return " ".join(map(str, (*placement, *engines, profile.ofa, profile.name)))


def _derive_mig_uuid(gpu: Gpu, instance: Instance) -> str:
    name = f"{gpu.uuid}/{instance.parent}/{instance.id}"
    return f"MIG-{uuid.uuid5(uuid.NAMESPACE_OID, name)}"
