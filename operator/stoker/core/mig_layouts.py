"""Resolves a MIG layout name to a configuration for each GPU, before any GPU is changed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from stoker.api.mig import BUILT_IN_PREFIX, MIG, MIGLayout
from stoker.core.mig_geometry import (
    InstanceSpec,
    MIGConfig,
    MIGGeometry,
    MIGProfile,
    format_profile_label,
)

BALANCED_COUNTS = {1: 2, 2: 1, 3: 1}
"""The number of instances in the layout all-balanced, by slice count."""

ProfileCounts = Mapping[str, int]


class InvalidLayoutError(Exception):
    """A layout cannot be applied. The message names the field and the cause."""


class MIGCapableGPU(Protocol):
    """What `find_changed_gpus` needs to know about a GPU."""

    def get_built_in_counts(self, kind: str) -> ProfileCounts:
        """Return the instances of the layout all-`kind`, where `kind` is balanced or a profile."""

    def has_instances(self, counts: ProfileCounts | None) -> bool:
        """Return whether the GPU has exactly `counts`, or has MIG disabled if `counts` is None.

        Raises InvalidLayoutError if `counts` is known not to fit.
        """


class _Assignment(NamedTuple):
    gpu_index: int
    counts: ProfileCounts | None
    """None disables MIG."""
    source: str
    """The layout or layout entry, for error messages."""


def find_changed_gpus(
    name: str,
    settings: MIG,
    gpus: Sequence[MIGCapableGPU | None],
    *,
    uniform: bool,
    vfio_indexes: Collection[int] = (),
) -> dict[int, ProfileCounts | None]:
    """Return the desired instances, by index, of each GPU that differs from the layout `name`.

    None in `gpus` is a GPU without MIG support, and None in the result disables MIG. With
    `uniform`, a layout that partitions any GPU must use one profile on all of them. The GPUs in
    `vfio_indexes` are skipped. Raises InvalidLayoutError.
    """
    changes, profile_sets = {}, set()
    for index, counts, source in _resolve_layout(name, settings, gpus, vfio_indexes):
        if index in vfio_indexes:
            continue
        profile_sets.add(frozenset(map(format_profile_label, counts or ())))
        try:
            if (gpu := gpus[index]) and not gpu.has_instances(counts):
                changes[index] = counts
        except InvalidLayoutError as error:
            raise InvalidLayoutError(f"{source}: GPU {index} {error}.") from None
    if uniform and (len(profile_sets) > 1 or any(len(profiles) > 1 for profiles in profile_sets)):
        raise InvalidLayoutError(
            f"{name} does not give every GPU of this node the same profile, so it needs "
            "spec.mig.strategy: mixed."
        )
    return dict(sorted(changes.items()))


def compute_layout_changes(
    name: str,
    settings: MIG,
    gpus: Sequence[MIGGeometry | None],
    *,
    uniform: bool,
    vfio_indexes: Collection[int] = (),
) -> dict[int, MIGConfig]:
    """Like `find_changed_gpus`, but return each GPU's configuration with instance placements."""
    capable = {index: _GeometryGPU(geometry) for index, geometry in enumerate(gpus) if geometry}
    changes = find_changed_gpus(
        name,
        settings,
        [capable.get(index) for index in range(len(gpus))],
        uniform=uniform,
        vfio_indexes=vfio_indexes,
    )
    return {index: capable[index].build_config(counts) for index, counts in changes.items()}


@dataclass(frozen=True)
class _GeometryGPU:
    """A MIGCapableGPU whose profiles and placements are known from NVML."""

    geometry: MIGGeometry

    def get_built_in_counts(self, kind: str) -> ProfileCounts:
        profiles = self.geometry.profiles
        if kind != "balanced":
            limits = (item.most for item in profiles if format_profile_label(item.name) == kind)
            return {kind: next(limits, 1)}
        largest_first = sorted(profiles, key=lambda profile: -profile.memory_mib)
        smallest = {item.slices: item.name for item in largest_first if item.name.endswith("gb")}
        return {
            smallest[slices]: count
            for slices, count in BALANCED_COUNTS.items()
            if slices in smallest
        }

    def has_instances(self, counts: ProfileCounts | None) -> bool:
        desired = self.build_config(counts)
        return _get_comparison_key(self.geometry.static_config) == _get_comparison_key(desired)

    def build_config(self, counts: ProfileCounts | None) -> MIGConfig:
        if counts is None:
            return MIGConfig()
        return MIGConfig(True, place_instances(self.geometry, counts))


def place_instances(gpu: MIGGeometry, counts: ProfileCounts) -> tuple[InstanceSpec, ...]:
    """Return a placement for each instance in `counts`. Raises InvalidLayoutError."""
    profiles = {format_profile_label(item.name): item for item in gpu.profiles}
    desired: Counter[str] = Counter()
    for name, count in counts.items():
        if format_profile_label(name) not in profiles:
            profile_names = ", ".join(item.name for item in gpu.profiles) or "none"
            raise InvalidLayoutError(f"has no profile {name}; it has {profile_names}")
        desired[format_profile_label(name)] += count
    requested = sorted(
        (profiles[item] for item in desired.elements()), key=lambda profile: -profile.size
    )
    is_within_limits = all(count <= profiles[name].most for name, count in desired.items())
    if (
        not (is_within_limits and _has_enough_engines(gpu, requested))
        or (specs := _search_placements(requested)) is None
    ):
        description = " and ".join(f"{count} of {name}" for name, count in counts.items())
        raise InvalidLayoutError(f"has no room for {description}")
    return tuple(sorted(specs))


def count_engines(gpu: MIGGeometry) -> Counter[str]:
    """Return the GPU's engine counts, which are those of its largest profile."""
    counts: Counter[str] = Counter()
    for profile in gpu.profiles:
        counts |= Counter(profile.engines)
    return counts


def _has_enough_engines(gpu: MIGGeometry, profiles: Sequence[MIGProfile]) -> bool:
    return sum((Counter(profile.engines) for profile in profiles), Counter()) <= count_engines(gpu)


def _search_placements(
    profiles: Sequence[MIGProfile], used_slices: frozenset[int] = frozenset()
) -> list[InstanceSpec] | None:
    if not profiles:
        return []
    first, *rest = profiles
    for start in first.starts:
        slices = first.get_memory_slices(start)
        if (
            not slices & used_slices
            and (others := _search_placements(rest, used_slices | slices)) is not None
        ):
            return [first.make_instance_spec(start), *others]
    return None


def _get_comparison_key(config: MIGConfig) -> object:
    """Placements are ignored, because moving the same instances does not justify a drain."""
    return config.enabled, Counter(
        (spec.placement.profile, spec.compute_slices) for spec in config.instances
    )


def _resolve_layout(
    name: str, settings: MIG, gpus: Sequence[MIGCapableGPU | None], vfio_indexes: Collection[int]
) -> Iterator[_Assignment]:
    if settings.strategy == "none":
        raise InvalidLayoutError(f"The Node requests {name}, but spec.mig.strategy is none.")
    for layout_index, layout in enumerate(settings.layouts):
        if layout.name == name:
            field = f"spec.mig.layouts[{layout_index}].gpus"
            return _resolve_custom_layout(layout, field, gpus, vfio_indexes)
    if not name.startswith(BUILT_IN_PREFIX):
        layout_names = ", ".join(layout.name for layout in settings.layouts) or "none"
        raise InvalidLayoutError(f"There is no layout {name}. spec.mig.layouts has {layout_names}.")
    return _resolve_built_in_layout(name, gpus)


def _resolve_custom_layout(
    layout: MIGLayout,
    field: str,
    gpus: Sequence[MIGCapableGPU | None],
    vfio_indexes: Collection[int],
) -> Iterator[_Assignment]:
    """Assign each GPU the first entry that selects it, or disable MIG on it if none does."""
    resolved = set(vfio_indexes)
    for entry_index, entry in enumerate(layout.gpus):
        source = f"{field}[{entry_index}] of {layout.name}"
        indexes = entry.indexes or [index for index, gpu in enumerate(gpus) if gpu]
        if entry.instances and not indexes:
            raise InvalidLayoutError(f"{source}: no GPU of this node has MIG.")
        for index in indexes:
            if index in resolved:
                continue
            if index >= len(gpus):
                raise InvalidLayoutError(f"{source}: the node has no GPU {index}.")
            if entry.instances and gpus[index] is None:
                raise InvalidLayoutError(f"{source}: GPU {index} has no MIG.")
            resolved.add(index)
            yield _Assignment(index, entry.instances or None, source)
    yield from (
        _Assignment(index, None, layout.name) for index in range(len(gpus)) if index not in resolved
    )


def _resolve_built_in_layout(
    name: str, gpus: Sequence[MIGCapableGPU | None]
) -> Iterator[_Assignment]:
    kind = name.removeprefix(BUILT_IN_PREFIX)
    if kind != "disabled" and not any(gpus):
        raise InvalidLayoutError(f"{name}: no GPU of this node has MIG.")
    for index, gpu in enumerate(gpus):
        if gpu is None or kind == "disabled":
            yield _Assignment(index, None, name)
        else:
            counts = {} if kind == "enabled" else gpu.get_built_in_counts(kind)
            yield _Assignment(index, counts, name)
