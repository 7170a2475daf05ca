"""Renders a node's ResourceSlices for the feature gates that its API server has enabled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from stoker.api import names
from stoker.api.base import GROUP, Object
from stoker.core.digest import compute_digest
from stoker.core.dra_devices import DeviceGroup, SliceDevice
from stoker.core.reasons import Reason

API_VERSION = "resource.k8s.io/v1"
_MAX_DEVICES_PER_SLICE = 64
_MAX_NODE_NAME_LENGTH = 200
_TAINTS = {
    Reason.XidError: f"{names.DRA_DRIVER}/xid",
    Reason.GPULost: f"{names.DRA_DRIVER}/gpu-lost",
}
_DEFAULT_TAINT = f"{GROUP}/unhealthy"


@dataclass(frozen=True)
class FeatureGates:
    """The fields that the API server stores. It silently drops those of a disabled feature gate."""

    counters: bool = False
    taints: bool = False
    separate_counters: bool = False
    """From 1.35, counters and devices must be in separate slices. Before, they must be in one."""


@dataclass(frozen=True)
class SliceView:
    uid: str
    generation: int
    """The generation of its pool."""
    digest: str | None
    is_modified: bool
    """Whether devices, counters or taints have been added or removed since it was rendered."""

    @classmethod
    def from_object(cls, item: Object) -> Self:
        metadata, spec = item["metadata"], item["spec"]
        annotation = metadata.get("annotations", {}).get(names.DIGEST_ANNOTATION, "")
        pool_digest, _, structure_digest = annotation.partition("-")
        return cls(
            metadata["uid"],
            spec["pool"]["generation"],
            pool_digest,
            structure_digest != _compute_structure_digest(spec),
        )


def build_slice_contents(groups: Sequence[DeviceGroup], features: FeatureGates) -> list[Object]:
    """Return the contents of each slice.

    A faulty GPU is tainted if possible, and otherwise omitted.
    """
    published = [
        group for group in groups if group.blocker is None or (group.is_faulty and features.taints)
    ]
    plain = [
        _render_device(item, group)
        for group in published
        if not group.counters
        for item in group.devices
    ]
    offsets = range(0, len(plain), _MAX_DEVICES_PER_SLICE)
    result = [{"devices": plain[start : start + _MAX_DEVICES_PER_SLICE]} for start in offsets]
    # Without their counters, overlapping devices would be allocated at the same time.
    for counted_group in (
        group for group in published if group.counters and group.devices and features.counters
    ):
        result += _build_counter_slices(counted_group, separate_counters=features.separate_counters)
    return result


def render_slices(
    node: str,
    node_uid: str,
    contents: Sequence[Object],
    generation: int,
    driver: str = names.DRA_DRIVER,
) -> list[Object]:
    prefix = node if len(node) <= _MAX_NODE_NAME_LENGTH else compute_digest(node)
    owner = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": node_uid, "controller": True}
    pool = {"name": node, "generation": generation, "resourceSliceCount": len(contents)}
    pool_digest = compute_digest([node_uid, contents])
    return [
        {
            "apiVersion": API_VERSION,
            "kind": "ResourceSlice",
            "metadata": {
                "name": f"{prefix}-{driver}-{index}",
                "labels": names.MANAGED,
                "annotations": {
                    names.DIGEST_ANNOTATION: f"{pool_digest}-{_compute_structure_digest(content)}"
                },
                "ownerReferences": [owner],
            },
            "spec": {"driver": driver, "nodeName": node, "pool": pool, **content},
        }
        for index, content in enumerate(contents)
    ]


def are_slices_synced(desired: Sequence[Object], live: Mapping[str, SliceView]) -> bool:
    digests = {
        item["metadata"]["name"]: item["metadata"]["annotations"][names.DIGEST_ANNOTATION]
        for item in desired
    }
    return (
        digests.keys() == live.keys()
        and len({view.generation for view in live.values()}) <= 1
        and all(digests[item].startswith(f"{view.digest}-") for item, view in live.items())
        and not any(view.is_modified for view in live.values())
    )


def build_probe_content(*, counters: bool) -> Object:
    """Return slice contents for a dry run that tests support for counters, or else taints."""
    if not counters:
        return {"devices": [{"name": "trial", "taints": [_build_taint(Reason.XidError)]}]}
    consumed = {"trial": 1}
    group = DeviceGroup("trial", "", (SliceDevice("trial", {}, {}, consumes=consumed),), consumed)
    return next(_build_counter_slices(group, separate_counters=False))


def _build_counter_slices(group: DeviceGroup, *, separate_counters: bool) -> Iterator[Object]:
    counters = {
        "sharedCounters": [{"name": group.name, "counters": _render_values(group.counters)}]
    }
    devices = {"devices": [_render_device(item, group) for item in group.devices]}
    yield from (counters, devices) if separate_counters else (counters | devices,)


def _render_device(item: SliceDevice, group: DeviceGroup) -> Object:
    device = {
        "name": item.name,
        "attributes": item.attributes,
        "capacity": _render_values(item.capacity),
    }
    extras: Object = {}
    if item.consumes:
        extras["consumesCounters"] = [
            {"counterSet": group.name, "counters": _render_values(item.consumes)}
        ]
    if group.blocker:
        extras["taints"] = [_build_taint(group.blocker.reason)]
    return device | extras


def _build_taint(reason: Reason) -> Object:
    """The effect is not NoExecute, because evicting running pods is their owners' decision."""
    return {
        "key": _TAINTS.get(reason, _DEFAULT_TAINT),
        "value": reason.name,
        "effect": "NoSchedule",
    }


def _render_values(amounts: Mapping[str, object]) -> Object:
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def _compute_structure_digest(spec: Object) -> str:
    """The server normalizes quantities and timestamps taints, so whole specs cannot be compared."""
    devices = [
        (device["name"], "consumesCounters" in device, "taints" in device)
        for device in spec.get("devices", ())
    ]
    return compute_digest([devices, "sharedCounters" in spec])
