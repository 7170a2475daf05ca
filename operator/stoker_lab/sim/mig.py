"""A GPU's MIG mode and instances, and the rules for creating and destroying instances."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from typing import Self

from stoker_lab.sim.machine import FrozenModel, Gpu
from stoker_lab.sim.mig_profiles import Profile, get_compute_profiles, get_gpu_profiles

WHOLE_GPU = 255
"""The `parent` of a GPU instance. A compute instance has its GPU instance's ID there."""

_MEMORY_SLICES = 8
_HOPPER = (9, 0)


class ReturnCode(IntEnum):
    """NVML's return codes."""

    SUCCESS = 0
    INVALID_ARGUMENT = 2
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    RESET_REQUIRED = 16
    IN_USE = 19
    INSUFFICIENT_RESOURCES = 23


class MIGError(Exception):
    def __init__(self, code: ReturnCode) -> None:
        super().__init__(code.name)
        self.code = code


class Instance(FrozenModel):
    """A GPU instance or a compute instance. IDs are reused, and serials are not."""

    serial: int
    parent: int
    id: int
    profile: int
    start: int
    size: int


class MIGState(FrozenModel):
    enabled: bool = False
    pending: bool = False
    instances: tuple[Instance, ...] = ()

    def list_children(self, parent: int) -> list[Instance]:
        return [instance for instance in self.instances if instance.parent == parent]

    def iter_devices(self) -> Iterator[tuple[Instance, Instance]]:
        """Yield each compute instance as a (GPU instance, compute instance) pair."""
        for gpu_instance in self.list_children(WHOLE_GPU):
            yield from ((gpu_instance, child) for child in self.list_children(gpu_instance.id))

    def get_instance(self, serial: int) -> Instance:
        for instance in self.instances:
            if instance.serial == serial:
                return instance
        raise MIGError(ReturnCode.INVALID_ARGUMENT)

    def with_instance(
        self, gpu: Gpu, parent: Instance | None, profile_id: int, start: int | None, serial: int
    ) -> Self:
        """Return a copy with a new instance appended, at `start` or the first free placement."""
        device, parent_id = gpu.pci_device, parent.id if parent else WHOLE_GPU
        profiles = (
            get_compute_profiles(device, parent.profile) if parent else get_gpu_profiles(device)
        )
        if not self.enabled or profile_id not in profiles:
            raise MIGError(ReturnCode.NOT_SUPPORTED)
        profile, siblings = profiles[profile_id], self.list_children(parent_id)
        if start is not None and start not in profile.starts:
            raise MIGError(ReturnCode.INVALID_ARGUMENT)
        start = _find_free_start(profile, siblings, start)
        if parent:
            used_ids = {sibling.id for sibling in siblings}
            new_id = next(number for number in count() if number not in used_ids)
        else:  # IDs number the nodes of a binary tree of placements, level by level.
            new_id = (_MEMORY_SLICES + start) // profile.size - 1
        new = Instance(
            serial=serial,
            parent=parent_id,
            id=new_id,
            profile=profile_id,
            start=start,
            size=profile.size,
        )
        return self.but(instances=(*self.instances, new))

    def without_instance(self, instance: Instance) -> Self:
        if instance.parent == WHOLE_GPU and self.list_children(instance.id):
            raise MIGError(ReturnCode.IN_USE)
        return self.but(instances=tuple(other for other in self.instances if other != instance))

    def with_pending_mode(self) -> MIGState:
        """Return the state after a GPU reset: the pending mode, and no instances."""
        return MIGState(enabled=self.pending, pending=self.pending)


def has_persistent_mode(gpu: Gpu) -> bool:
    """Ampere stores the MIG mode in its InfoROM and reads it at a reset. Later GPUs do not."""
    return gpu.compute_capability < _HOPPER


def _find_free_start(profile: Profile, siblings: list[Instance], requested: int | None) -> int:
    occupied = {
        index
        for sibling in siblings
        for index in range(sibling.start, sibling.start + sibling.size)
    }
    if sum(sibling.profile == profile.id for sibling in siblings) < profile.count:
        for start in profile.starts:
            if requested in (None, start) and occupied.isdisjoint(
                range(start, start + profile.size)
            ):
                return start
    raise MIGError(ReturnCode.INSUFFICIENT_RESOURCES)
