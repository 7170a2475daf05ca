"""The MIG mode, profiles and instances of one GPU, as NVML reports them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# By NVML_GPU_INSTANCE_PROFILE_*, from nvml.h.
_SUFFIXES = {
    **dict.fromkeys((7, 8), "+me"),
    **dict.fromkeys((10, 11, 12, 17), "+gfx"),
    **dict.fromkeys((13, 14), "-me"),
    **dict.fromkeys((15, 16), "+me.all"),
}


def compute_profile_name(number: int, slices: int, memory_mib: int, gpu_memory_mib: int) -> str:
    """Compute the name as NVIDIA's tools do, because NVML reports it only in MIG mode."""
    eighths = math.ceil(8 * memory_mib / gpu_memory_mib)
    gigabytes = math.floor(eighths * math.ceil(gpu_memory_mib / 1024) / 8 + 0.5)
    return f"{slices}g.{gigabytes}gb{_SUFFIXES.get(number, '')}"


def format_profile_label(profile: str) -> str:
    """Replace the plus sign, which is not valid in labels and resource names."""
    return profile.replace("+", ".")


class Placement(NamedTuple):
    """The profile and first memory slice of a GPU instance.

    Unlike its ID, this is known in advance.
    """

    profile: int
    start: int


class InstanceSpec(NamedTuple):
    """An existing or desired GPU instance."""

    placement: Placement
    compute_slices: tuple[int, ...]
    """The slice count of each compute instance, in descending order."""


class MIGConfig(NamedTuple):
    """The MIG mode and instances of one GPU."""

    enabled: bool = False
    instances: tuple[InstanceSpec, ...] = ()


@dataclass(frozen=True)
class MIGProfile:
    name: str
    id: int
    slices: int
    most: int
    """The maximum number of instances of this profile on one GPU."""
    size: int
    starts: tuple[int, ...]
    """The valid first memory slices. `size` is in memory slices too."""
    memory_mib: int
    engines: Mapping[str, int] = field(default_factory=dict)
    """Its multiprocessors, copyEngines, decoders and so on."""

    def get_memory_slices(self, start: int) -> frozenset[int]:
        return frozenset(range(start, start + self.size))

    def make_instance_spec(self, start: int) -> InstanceSpec:
        return InstanceSpec(Placement(self.id, start), (self.slices,))


@dataclass(frozen=True)
class ComputeInstance:
    """A MIG compute instance, which is the unit that a pod is allocated."""

    uuid: str
    id: int
    slices: int
    multiprocessors: int
    nodes: Mapping[str, str] = field(default_factory=dict)
    """The capability device nodes that grant access to it, with their major:minor numbers."""


@dataclass(frozen=True)
class GPUInstance:
    """A MIG GPU instance."""

    profile: MIGProfile
    start: int
    id: int
    parts: tuple[ComputeInstance, ...] = ()
    """Its compute instances."""

    @property
    def placement(self) -> Placement:
        return Placement(self.profile.id, self.start)

    @property
    def spec(self) -> InstanceSpec:
        return InstanceSpec(
            self.placement,
            tuple(sorted((instance.slices for instance in self.parts), reverse=True)),
        )

    def get_profile_name(self, compute_instance: ComputeInstance) -> str:
        is_whole = compute_instance.slices == self.profile.slices
        return self.profile.name if is_whole else f"{compute_instance.slices}c.{self.profile.name}"


@dataclass(frozen=True)
class MIGGeometry:
    enabled: bool
    pending: bool
    """The MIG mode after the next reset."""
    profiles: tuple[MIGProfile, ...] = ()
    instances: tuple[GPUInstance, ...] = ()
    claimed: frozenset[Placement] = frozenset()
    """The placements of the instances that were created for claims."""
    is_dynamic: bool = False
    """Whether MIG mode is enabled only for claims."""
    mode_error: str = ""
    """Why the last recent change of MIG mode failed."""

    @property
    def has_failed_to_enable(self) -> bool:
        return bool(self.mode_error) and not self.enabled

    @property
    def is_partitioned(self) -> bool:
        """Whether MIG mode is enabled independently of claims."""
        return self.enabled and not self.is_dynamic

    @property
    def static_instances(self) -> list[GPUInstance]:
        """The instances that were not created for claims."""
        return [instance for instance in self.instances if instance.placement not in self.claimed]

    @property
    def config(self) -> MIGConfig:
        return MIGConfig(self.enabled, tuple(sorted(instance.spec for instance in self.instances)))

    @property
    def static_config(self) -> MIGConfig:
        """The configuration that remains when all claims have been released."""
        specs = tuple(sorted(instance.spec for instance in self.static_instances))
        return MIGConfig(self.is_partitioned or bool(specs), specs)

    def iter_compute_instances(self) -> Iterator[tuple[GPUInstance, ComputeInstance]]:
        return (
            (instance, compute_instance)
            for instance in self.static_instances
            for compute_instance in instance.parts
        )

    def get_profile(self, profile_id: int) -> MIGProfile:
        return next(profile for profile in self.profiles if profile.id == profile_id)

    def get_memory_slices(self, placement: Placement) -> frozenset[int]:
        return self.get_profile(placement.profile).get_memory_slices(placement.start)

    def find_instance(self, placement: Placement) -> GPUInstance | None:
        return next(
            (instance for instance in self.instances if instance.placement == placement), None
        )
