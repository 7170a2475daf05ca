"""`stoker plan` and the agent agree on which GPUs a MIG layout changes."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.gpunode import GPU
from stoker.api.mig import MIG
from stoker.cli.plan.reported_gpu import ReportedGPU
from stoker.core.mig_geometry import format_profile_label
from stoker.core.mig_layouts import compute_layout_changes, find_changed_gpus
from tests.support import gpus
from tests.support.gpu_status import make_mig_gpu

for_each_model = pytest.mark.parametrize("model", gpus.MIG_MODELS)


def find_changes(model, placements, name, settings):
    """Return the GPU indexes that the agent changes, and those that the plan predicts."""
    geometry = gpus.make_geometry(model, *placements)
    fields = make_mig_gpu(*(profile.name for profile, _ in placements)) if placements else {}
    reported = ReportedGPU(GPU(pci_address="0", **{"schedulable": True} | fields))
    return (
        set(compute_layout_changes(name, settings, [geometry], uniform=False)),
        set(find_changed_gpus(name, settings, [reported], uniform=False)),
    )


@for_each_model
@given(data=st.data())
def test_plan_predicts_exactly_the_changes_of_custom_layout(model, data):
    current = data.draw(gpus.generate_instance_sets(model))
    desired = data.draw(st.just(current) | gpus.generate_instance_sets(model))
    counts = Counter(profile.name for profile, _ in desired)
    settings = MIG(layouts=[{"name": "custom", "gpus": [{"instances": dict(counts)}]}])

    actual, predicted = find_changes(model, current, "custom", settings)

    assert predicted == actual


@for_each_model
@given(data=st.data())
def test_plan_predicts_every_change_of_built_in_layout(model, data):
    current = data.draw(gpus.generate_instance_sets(model))
    labels = [format_profile_label(profile.name) for profile in gpus.make_geometry(model).profiles]
    kind = data.draw(st.sampled_from(["disabled", "enabled", "balanced", *labels]))

    actual, predicted = find_changes(model, current, f"all-{kind}", MIG())

    assert predicted >= actual
