"""The MIG profiles of each GPU model. docs/simulator.md gives the sources of the values."""

from dataclasses import dataclass, replace
from functools import cache


@dataclass(frozen=True)
class Profile:
    """A GPU instance profile, placed in memory slices, or a compute one, in compute slices."""

    name: str
    number: int  # NVML_*_INSTANCE_PROFILE_*, by which it is looked up.
    id: int  # The driver's, by which it is created.
    slices: int
    count: int
    size: int
    starts: tuple[int, ...]  # In the order that the driver tries them.
    memory_mib: int
    multiprocessors: int
    copy_engines: int
    decoders: int
    jpeg: int
    ofa: int


# Number, id, slices, count, size and starts, which are the same on every GPU of seven slices.
_PLACEMENTS = (
    (0, 19, 1, 7, 1, (6, 4, 5, 0, 1, 2, 3)),
    (7, 20, 1, 1, 1, (6, 4, 5, 0, 1, 2, 3)),
    (9, 15, 1, 4, 2, (6, 4, 0, 2)),
    (1, 14, 2, 3, 2, (4, 0, 2)),
    (2, 9, 3, 2, 4, (4, 0)),
    (3, 5, 4, 1, 4, (0,)),
    (4, 0, 7, 1, 8, (0,)),
)
# By PCI device, for each placement: name, MiB, SMs, copy engines, decoders, JPEG and OFA engines.
_RESOURCES = {
    0x20B0: (  # A100-SXM4-40GB
        ("1g.5gb", 4864, 14, 1, 0, 0, 0),
        ("1g.5gb+me", 4864, 14, 1, 1, 1, 1),
        ("1g.10gb", 9856, 14, 1, 1, 0, 0),
        ("2g.10gb", 9856, 28, 2, 1, 0, 0),
        ("3g.20gb", 19968, 42, 3, 2, 0, 0),
        ("4g.20gb", 19968, 56, 4, 2, 0, 0),
        ("7g.40gb", 40192, 98, 7, 5, 1, 1),
    ),
    0x2330: (  # H100 80GB HBM3
        ("1g.10gb", 9984, 16, 1, 1, 1, 0),
        ("1g.10gb+me", 9984, 16, 1, 1, 1, 1),
        ("1g.20gb", 20096, 26, 1, 1, 1, 0),
        ("2g.20gb", 20096, 32, 2, 2, 2, 0),
        ("3g.40gb", 40448, 60, 3, 3, 3, 0),
        ("4g.40gb", 40448, 64, 4, 4, 4, 0),
        ("7g.80gb", 81152, 132, 8, 7, 7, 1),
    ),
    0x2901: (  # B200
        ("1g.23gb", 22272, 16, 2, 1, 1, 0),
        ("1g.23gb+me", 22272, 16, 2, 1, 1, 1),
        ("1g.45gb", 45312, 30, 2, 1, 1, 0),
        ("2g.45gb", 45312, 36, 3, 2, 2, 0),
        ("3g.90gb", 91648, 72, 6, 3, 3, 0),
        ("4g.90gb", 91648, 72, 8, 4, 4, 0),
        ("7g.180gb", 182784, 148, 16, 7, 7, 1),
    ),
}
# By the GPU instance's slice count: each compute profile's slice count and its starts.
_COMPUTE_STARTS: dict[int, dict[int, tuple[int, ...]]] = {
    1: {1: (0,)},
    2: {1: (0, 1), 2: (0,)},
    3: {1: (0, 1, 2), 2: (0,), 3: (0,)},
    4: {1: (0, 1, 2, 3), 2: (0, 2), 4: (0,)},
    7: {1: (0, 1, 2, 3, 4, 5, 6), 2: (0, 2, 4), 3: (0, 4), 4: (0,), 7: (0,)},
}
_COMPUTE_NUMBERS = {1: 0, 2: 1, 3: 2, 4: 3, 7: 4}
_ONE_SLICE_REV1 = 7


@cache
def get_gpu_profiles(pci_device: int) -> dict[int, Profile]:
    """Return the GPU instance profiles by ID, or none if the model is unknown."""
    rows = zip(_PLACEMENTS, _RESOURCES.get(pci_device, ()), strict=False)
    return {placement[1]: Profile(row[0], *placement, *row[1:]) for placement, row in rows}


@cache
def get_compute_profiles(pci_device: int, gpu_profile: int) -> dict[int, Profile]:
    """Return the compute instance profiles by ID.

    All share the GPU instance's memory and engines.
    """
    parent = get_gpu_profiles(pci_device)[gpu_profile]
    per_slice = min(profile.multiprocessors for profile in get_gpu_profiles(pci_device).values())
    profiles = {}
    for slices, starts in _COMPUTE_STARTS[parent.slices].items():
        number, is_full_size = _COMPUTE_NUMBERS[slices], slices == parent.slices
        profiles[number] = replace(
            parent,
            name=parent.name if is_full_size else f"{slices}c.{parent.name}",
            number=number,
            id=number,
            slices=slices,
            count=len(starts),
            size=slices,
            starts=starts,
            multiprocessors=parent.multiprocessors
            if is_full_size and slices > 1
            else slices * per_slice,
        )
    if parent.slices == 1 and parent.multiprocessors > per_slice:  # Only this one has all the SMs.
        profiles[_ONE_SLICE_REV1] = replace(
            profiles[0],
            number=_ONE_SLICE_REV1,
            id=_ONE_SLICE_REV1,
            multiprocessors=parent.multiprocessors,
        )
    return profiles
