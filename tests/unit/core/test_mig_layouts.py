"""Resolving MIG layouts for real GPU models, and the operations between two configurations."""

from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stoker.api.mig import MIG
from stoker.core import mig_operations
from stoker.core.mig_geometry import ComputeInstance, GPUInstance, MIGConfig, MIGGeometry, Placement
from stoker.core.mig_layouts import InvalidLayoutError, compute_layout_changes, place_instances
from stoker.core.mig_operations import MIGAction
from stoker_lab.sim import load_machine
from stoker_lab.sim.mig import WHOLE_GPU, MIGError, MIGState
from stoker_lab.sim.mig_profiles import get_compute_profiles
from tests.support import gpus

for_each_model = pytest.mark.parametrize("model", gpus.MIG_MODELS)


def get_placements(geometry, specs):
    return [(geometry.get_profile(placement.profile), placement.start) for placement, _ in specs]


def count_profiles(placements):
    return Counter(profile.name for profile, _ in placements)


def plan_layout(name, node, *entries, uniform=False, strategy="mixed"):
    """Return the instances of each GPU that changes, or None for one that leaves MIG mode."""
    layouts = [{"name": "mine", "gpus": list(entries)}] if entries else []
    configs = compute_layout_changes(
        name, MIG(strategy=strategy, layouts=layouts), node, uniform=uniform
    )
    return {
        index: count_profiles(get_placements(node[index], config.instances))
        if config.enabled
        else None
        for index, config in configs.items()
    }


@for_each_model
def test_every_valid_combination_is_placed_and_one_more_is_rejected(model):
    gpu = gpus.make_geometry(model)
    possible = {frozenset(count_profiles(item).items()) for item in gpus.list_instance_sets(model)}

    for counts in (Counter(dict(item)) for item in possible):
        placed = get_placements(gpu, place_instances(gpu, counts))
        assert (gpus.can_coexist(placed), count_profiles(placed)) == (True, counts)
        for more in (counts + Counter([item.name]) for item in gpu.profiles):
            if frozenset(more.items()) not in possible:
                with pytest.raises(InvalidLayoutError, match="has no room for"):
                    place_instances(gpu, more)


def test_both_profile_spellings_count_as_one():
    gpu = gpus.make_geometry("h100")

    assert place_instances(gpu, {"1g.10gb.me": 1}) == place_instances(gpu, {"1g.10gb+me": 1})
    with pytest.raises(InvalidLayoutError):
        place_instances(gpu, {"1g.10gb.me": 1, "1g.10gb+me": 1})


@pytest.mark.parametrize(
    ("model", "layout", "instances"),
    [
        ("a100", "all-balanced", {"1g.5gb": 2, "2g.10gb": 1, "3g.20gb": 1}),
        ("h100", "all-balanced", {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}),
        ("b200", "all-balanced", {"1g.23gb": 2, "2g.45gb": 1, "3g.90gb": 1}),
        ("a100", "all-1g.10gb", {"1g.10gb": 4}),
        ("h100", "all-1g.10gb", {"1g.10gb": 7}),
        ("h100", "all-1g.10gb.me", {"1g.10gb+me": 1}),
        ("b200", "all-7g.180gb", {"7g.180gb": 1}),
        ("h100", "all-enabled", {}),
    ],
)
def test_built_in_layout_partitions_each_mig_capable_gpu(model, layout, instances):
    gpu = gpus.make_geometry(model)

    assert plan_layout(layout, [gpu, None, gpu]) == {0: instances, 2: instances}


def test_only_gpus_with_different_instances_change():
    small = gpus.get_profile("h100", "1g.10gb")
    node = [gpus.make_geometry("h100", (small, 3)), gpus.make_geometry("h100")]

    assert plan_layout("mine", node, {"instances": {"1g.10gb": 1}}) == {1: {"1g.10gb": 1}}
    assert plan_layout("all-disabled", node) == {0: None}
    assert plan_layout("all-disabled", [None]) == {}


@pytest.mark.parametrize("rest", [{}, {"indexes": [0, 1, 2, 3]}])
def test_first_matching_layout_entry_applies(rest):
    node = [
        gpus.make_geometry("a100"),
        gpus.make_geometry("h100"),
        gpus.make_geometry("b200"),
        None,
    ]
    first = {"indexes": [0], "instances": {"3g.20gb": 2}}
    others = rest | {"instances": {"3g.40gb": 2}}

    assert plan_layout("mine", node, first, {"indexes": [2, 3]}, others) == {
        0: {"3g.20gb": 2},
        1: {"3g.40gb": 2},
    }


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ({"instances": {"4g.40gb": 2}}, "GPU 0 has no room for 2 of 4g.40gb"),
        ({"instances": {"1g.5gb": 1}}, "GPU 0 has no profile 1g.5gb; it has 1g.10gb"),
        ({"indexes": [1], "instances": {"1g.10gb": 1}}, "GPU 1 has no MIG"),
        ({"indexes": [3]}, "the node has no GPU 3"),
    ],
)
def test_invalid_layout_entry_is_rejected_with_field_path(entry, expected_message):
    with pytest.raises(InvalidLayoutError) as error:
        plan_layout("mine", [gpus.make_geometry("h100"), None, None], {"indexes": [2]}, entry)

    assert f"spec.mig.layouts[0].gpus[1] of mine: {expected_message}" in str(error.value)


@pytest.mark.parametrize(
    ("layout", "models", "options", "expected_message"),
    [
        ("mien", ["h100"], {}, "There is no layout mien"),
        ("all-1g.5gb", ["a100", "h100"], {}, "GPU 1 has no profile 1g.5gb"),
        ("all-enabled", [None], {}, "no GPU of this node has MIG"),
        ("all-enabled", ["h100"], {"strategy": "none"}, "spec.mig.strategy is none"),
        ("all-balanced", ["h100"], {"uniform": True}, "spec.mig.strategy: mixed"),
        ("all-1g.10gb", ["h100", None], {"uniform": True}, "spec.mig.strategy: mixed"),
    ],
)
def test_layout_unsupported_by_node_is_rejected(layout, models, options, expected_message):
    with pytest.raises(InvalidLayoutError, match=expected_message):
        plan_layout(layout, [item and gpus.make_geometry(item) for item in models], **options)


@cache
def load_gpu(model):
    return load_machine(model).gpus[0]


class SimulatedDriver:
    """The simulator's rules for one GPU. Raises an error for a call that NVML would reject."""

    def __init__(self, model, *, enabled, pending):
        self.model, self.gpu, self.serials = model, load_gpu(model), count()
        self.mig = MIGState(enabled=enabled, pending=pending)

    @property
    def geometry(self):
        unpartitioned = gpus.make_geometry(self.model)
        instances = tuple(
            GPUInstance(
                unpartitioned.get_profile(gpu_instance.profile),
                gpu_instance.start,
                gpu_instance.id,
                tuple(
                    ComputeInstance("", item.id, item.size, 1)
                    for item in self.mig.list_children(gpu_instance.id)
                ),
            )
            for gpu_instance in self.mig.list_children(WHOLE_GPU)
        )
        return MIGGeometry(self.mig.enabled, self.mig.pending, unpartitioned.profiles, instances)

    def find_instance(self, number, parent=WHOLE_GPU):
        return next(item for item in self.mig.list_children(parent) if item.id == number)

    def create_instance(self, parent, profile, start=None):
        self.mig = self.mig.with_instance(self.gpu, parent, profile, start, next(self.serials))
        return self.mig.instances[-1]

    def apply_operation(self, operation):
        match operation:
            case MIGAction.SET_MODE, (mode,):
                assert mode == self.mig.enabled or not self.mig.instances
                self.mig = self.mig.but(enabled=bool(mode), pending=bool(mode))
            case MIGAction.CREATE_INSTANCE, (profile, start, _):
                self.create_instance(None, profile, start)
            case MIGAction.CREATE_PART, (number, slices):
                profiles = get_compute_profiles(
                    self.gpu.pci_device, self.find_instance(number).profile
                ).values()
                self.create_instance(
                    self.find_instance(number),
                    next(candidate.id for candidate in profiles if candidate.slices == slices),
                )
            case MIGAction.DESTROY_PART, (number, compute_id):
                self.mig = self.mig.without_instance(self.find_instance(compute_id, number))
            case MIGAction.DESTROY_INSTANCE, (number,):
                self.mig = self.mig.without_instance(self.find_instance(number))

    def apply_config(self, expected, max_operations=64):
        for _ in range(max_operations):
            if operation := mig_operations.get_next_operation(self.geometry, expected):
                self.apply_operation(operation)
            else:
                break


@st.composite
def drivers(draw, model):
    """Any state that nvidia-smi or an interrupted change can leave a GPU in."""
    enabled = draw(st.integers(0, 4)) < 4
    driver = SimulatedDriver(model, enabled=enabled, pending=draw(st.booleans()))
    large = [(placement,) for placement in gpus.list_placements(model) if placement[0].slices > 2]
    placements = (
        draw(gpus.generate_instance_sets(model) | st.sampled_from(large)) if enabled else ()
    )
    for profile, start in placements:
        gpu_instance = driver.create_instance(None, profile.id, start)
        profiles = [*get_compute_profiles(driver.gpu.pci_device, profile.id)]
        for compute_profile in draw(st.lists(st.sampled_from(profiles), max_size=profile.slices)):
            with suppress(MIGError):
                driver.create_instance(gpu_instance, compute_profile)
    return driver


@settings(max_examples=150, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data(), model=st.sampled_from(gpus.MIG_MODELS), stop=st.integers(0, 12))
def test_operations_reach_any_config_and_roll_back(data, model, stop):
    driver = data.draw(drivers(model))
    old, placements = driver.geometry.config, data.draw(gpus.generate_instance_sets(model))
    new = gpus.make_geometry(model, *placements, enabled=data.draw(st.booleans())).config

    driver.apply_config(new, stop)
    for expected in (old, new):
        driver.apply_config(expected)
        assert (driver.geometry.config, driver.mig.pending) == (expected, expected.enabled)


@settings(max_examples=40)
@given(data=st.data(), model=st.sampled_from(gpus.MIG_MODELS))
def test_claim_instances_do_not_affect_other_instances(data, model):
    placements = data.draw(gpus.generate_instance_sets(model).filter(bool))
    split = data.draw(st.integers(0, len(placements) - 1))
    claimed = [Placement(profile.id, start) for profile, start in placements[split:]]
    driver = SimulatedDriver(model, enabled=True, pending=True)
    driver.apply_config(gpus.make_geometry(model, *placements[:split], enabled=True).config)
    before = driver.mig

    driver.apply_config(mig_operations.add_instances(driver.geometry, claimed))
    assert driver.geometry.config == gpus.make_geometry(model, *placements).config
    driver.apply_config(mig_operations.remove_instances(driver.geometry, claimed))
    assert driver.mig == before


@pytest.mark.parametrize(
    "compute_slices", [(3, 2, 1, 1), (4, 2, 1), (1, 1, 1, 3), (3, 3, 1)], ids=str
)
def test_external_compute_instances_are_restored_after_interruption(compute_slices):
    whole = gpus.get_profile("h100", "7g.80gb")
    for stop in range(len(compute_slices) + 2):
        driver = SimulatedDriver("h100", enabled=True, pending=True)
        gpu_instance = driver.create_instance(None, whole.id, 0)
        for slices in compute_slices:
            driver.apply_operation((MIGAction.CREATE_PART, (gpu_instance.id, slices)))
        old = driver.geometry.config

        driver.apply_config(MIGConfig(), stop)
        driver.apply_config(old)

        assert driver.geometry.config == old
