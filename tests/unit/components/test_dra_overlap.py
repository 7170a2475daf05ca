"""No two allocations of a GPU overlap, although the scheduler knows only the slices' counters."""

from collections import Counter
from itertools import combinations_with_replacement

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.components.dra import slices
from stoker.components.dra.slices import FeatureGates
from stoker.core.claims import PrepareError, RetryablePrepareError, resolve_claim
from tests.support import gpus
from tests.support.claims import make_allocated_claim

pytestmark = pytest.mark.parametrize("model", gpus.MIG_MODELS)
WHOLE = None


class Scheduler:
    """Kubernetes' rule for partitionable devices, applied to the published slices."""

    def __init__(self, groups, *, split=False):
        contents = slices.build_slice_contents(
            groups, FeatureGates(counters=True, separate_counters=split)
        )
        specs = [item["spec"] for item in slices.render_slices("node", "uid", contents, 1)]
        devices = [device for spec in specs for device in spec.get("devices", ())]
        self.capacity = parse_counters(
            counter_set for spec in specs for counter_set in spec.get("sharedCounters", ())
        )
        self.consumed = {
            item["name"]: parse_counters(item.get("consumesCounters", ())) for item in devices
        }
        assert len(self.consumed) == len(devices)

    def can_allocate(self, names):
        needed = sum((self.consumed[name] for name in names), Counter())
        return len(set(names)) == len(names) and needed <= self.capacity


def parse_counters(counter_sets):
    return Counter(
        {
            (counter_set.get("name") or counter_set["counterSet"], name): int(amount["value"])
            for counter_set in counter_sets
            for name, amount in counter_set["counters"].items()
        }
    )


def get_device_targets(model, groups):
    """Return, by device name, its GPU and the instance that NVML would create."""
    profiles = {profile.id: profile for profile in gpus.make_geometry(model).profiles}
    return {
        item.name: (
            group.gpu,
            item.placement and (profiles[item.placement.profile], item.placement.start),
        )
        for group in groups
        for item in group.devices
    }


def can_coexist(requested):
    """Return whether the hardware can provide all the `requested` devices at once."""
    placements_by_gpu = [
        [placement for owner, placement in requested if owner == gpu] for gpu in dict(requested)
    ]
    return all(
        len(placements) == 1 if WHOLE in placements else gpus.can_coexist(placements)
        for placements in placements_by_gpu
    )


@settings(max_examples=25)
@given(data=st.data(), split=st.booleans())
def test_allocations_never_overlap_and_valid_ones_are_accepted(model, data, split):
    """The second GPU may have instances that someone else has made."""
    external = data.draw(gpus.generate_instance_sets(model))[:2]
    groups = [
        gpus.make_device_group(gpus.make_geometry(model), 0, on_demand=True),
        gpus.make_device_group(gpus.make_geometry(model, *external), 1, on_demand=True),
    ]
    scheduler, targets = Scheduler(groups, split=split), get_device_targets(model, groups)
    existing, prepared = [("GPU-1", item) for item in external], {}

    for step in data.draw(st.lists(st.sampled_from([*targets]), min_size=25, max_size=40)):
        if prepared.pop(step, None):
            continue
        fits = can_coexist([*existing, *(targets[item] for item in (*prepared, step))])
        assert scheduler.can_allocate([*prepared, step]) == fits
        if fits:
            prepared[step] = resolve_claim(
                make_allocated_claim(step, uid=step), "node", groups, prepared
            )


def test_counters_allow_exactly_the_valid_placement_sets(model):
    groups = [gpus.make_device_group(gpus.make_geometry(model), on_demand=True)]
    scheduler, targets = Scheduler(groups), get_device_targets(model, groups)
    allowed = [()]
    for name in targets:
        allowed += [(*item, name) for item in allowed if scheduler.can_allocate((*item, name))]

    assert all(can_coexist([targets[name] for name in item]) for item in allowed)
    assert len(allowed) == len(gpus.list_instance_sets(model)) + 1  # The whole GPU.


@settings(max_examples=25)
@given(data=st.data())
def test_only_placements_free_of_external_instances_are_published(model, data):
    external = data.draw(gpus.generate_instance_sets(model).filter(bool))
    groups = [gpus.make_device_group(gpus.make_geometry(model, *external), on_demand=True)]

    published = [placement for _, placement in get_device_targets(model, groups).values()]

    assert published == [
        candidate
        for candidate in gpus.list_placements(model)
        if gpus.can_coexist((*external, candidate))
    ]


def test_node_rejects_overlapping_allocation(model):
    groups = [gpus.make_device_group(gpus.make_geometry(model), on_demand=True)]
    targets = {
        name: placement for name, (_, placement) in get_device_targets(model, groups).items()
    }
    alone = {
        name: resolve_claim(make_allocated_claim(name), "node", groups, {}) for name in targets
    }

    def get_memory_slices(name):
        profile, start = targets[name] or (None, 0)
        return set(range(start, start + (profile.size if profile else 8)))

    for one, other in combinations_with_replacement(targets, 2):
        if get_memory_slices(one) & get_memory_slices(other):
            with pytest.raises(PrepareError, match=f"{one} and {other} overlap"):
                resolve_claim(make_allocated_claim(one, other), "node", groups, {})
            for first, second in ((one, other), (other, one)):
                with pytest.raises(RetryablePrepareError, match=f"{second} is not free yet"):
                    resolve_claim(
                        make_allocated_claim(second), "node", groups, {"earlier": alone[first]}
                    )
        else:
            assert (
                resolve_claim(make_allocated_claim(other), "node", groups, {"earlier": alone[one]})
                == alone[other]
            )
