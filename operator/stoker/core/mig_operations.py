"""Computes the NVML calls that change a GPU's MIG configuration, one call at a time.

Each operation depends only on the GPU's current geometry, so an interrupted change can resume.
"""

from collections import Counter
from collections.abc import Collection
from enum import StrEnum, auto
from typing import NamedTuple

from stoker.core.mig_geometry import MIGConfig, MIGGeometry, Placement


class MIGAction(StrEnum):
    SET_MODE = auto()
    CREATE_INSTANCE = auto()
    CREATE_PART = auto()
    DESTROY_PART = auto()
    DESTROY_INSTANCE = auto()


class MIGOperation(NamedTuple):
    action: MIGAction
    arguments: tuple[int, ...]


def get_next_operation(current: MIGGeometry, desired: MIGConfig) -> MIGOperation | None:
    desired_slices = {
        spec.placement: _sort_for_creation(spec.compute_slices) for spec in desired.instances
    }
    for instance in current.instances:
        first = desired_slices.get(instance.placement, [])[: len(instance.parts)]
        surplus = Counter(instance.spec.compute_slices) - Counter(first)
        if compute_instance := next(
            (candidate for candidate in instance.parts if surplus[candidate.slices]), None
        ):
            return MIGOperation(MIGAction.DESTROY_PART, (instance.id, compute_instance.id))
        if instance.placement not in desired_slices:
            return MIGOperation(MIGAction.DESTROY_INSTANCE, (instance.id,))
    if {current.enabled, current.pending} != {desired.enabled}:
        return MIGOperation(MIGAction.SET_MODE, (int(desired.enabled),))
    for placement, slices in desired_slices.items():
        if (existing := current.find_instance(placement)) is None:
            return MIGOperation(
                MIGAction.CREATE_INSTANCE, (*placement, current.get_profile(placement.profile).size)
            )
        if missing := slices[len(existing.parts) :]:
            return MIGOperation(MIGAction.CREATE_PART, (existing.id, missing[0]))
    return None


def _sort_for_creation(slice_counts: Collection[int]) -> list[int]:
    """The driver chooses the placements.

    In another order, such as 3c before 2c, the last may not fit.
    """
    return sorted(slice_counts, key=lambda size: (size % 2, -size))


def add_instances(current: MIGGeometry, placements: Collection[Placement]) -> MIGConfig:
    """Return the configuration of `current` with an instance at each of `placements`."""
    others = (spec for spec in current.config.instances if spec.placement not in placements)
    new = (
        current.get_profile(placement.profile).make_instance_spec(placement.start)
        for placement in placements
    )
    return MIGConfig(True, (*others, *new))


def remove_instances(current: MIGGeometry, placements: Collection[Placement]) -> MIGConfig:
    """Return the configuration of `current` without `placements`. The MIG mode is unchanged."""
    return MIGConfig(
        current.enabled,
        tuple(spec for spec in current.config.instances if spec.placement not in placements),
    )
