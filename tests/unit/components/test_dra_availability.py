"""The devices that a node publishes through DRA, and their ResourceSlices."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.api.gpunode import GPUNodeSpec, Phase
from stoker.components.dra import availability, slices
from stoker.components.dra.slices import FeatureGates, SliceView
from stoker.core.mig_geometry import Placement
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import NodeView
from stoker.node.plan import build_device_groups
from tests.support import factories, gpus

GATES_ON = FeatureGates(counters=True, taints=True)
XID = Diagnostic(Reason.XidError)


def make_dra_state(feature_gates, *devices, layout=None, dynamic=True, **spec):
    settings = GPUNodeSpec.model_validate({"dra": {"dynamicMIG": dynamic}, **spec})
    state = factories.replace_devices(factories.make_node_state(spec=settings), devices)
    dra = availability.evaluate_dynamic_gpus(
        settings, devices, (), feature_gates, has_layout=bool(layout)
    )
    return replace(state, dra=dra)


def list_published_devices(state, feature_gates, phase=Phase.READY):
    pages = slices.build_slice_contents(build_device_groups(state, phase), feature_gates)
    return {item["name"]: item for page in pages for item in page.get("devices", ())}


def list_unmet_reasons(state):
    return [item.reason for item in state.status.unmet_settings]


def make_two_instances():
    half = gpus.get_profile("h100", "3g.40gb")
    return gpus.make_geometry("h100", (half, 0), (half, 4))


@pytest.mark.parametrize(
    ("kubelet", "cdi", "expected_text"),
    [
        ("v1.33.4+k3s1", "/run/cdi", "Kubernetes 1.34 or later, and the kubelet is 1.33"),
        ("v1.9.0", "/run/cdi", "the kubelet is 1.9"),
        ("v1.34.0", None, "DRA requires CDI"),
        ("v1.34.0-eks-1", "/run/cdi", None),
        ("v2.0.0", "/run/cdi", None),
    ],
)
def test_dra_requires_kubernetes_1_34_and_cdi(kubelet, cdi, expected_text):
    status = {"nodeInfo": {"kubeletVersion": kubelet}}
    node = NodeView.from_object({"metadata": {"name": "n", "uid": "u"}, "status": status})

    diagnostic = availability.check_dra_support(node, has_cdi=bool(cdi))

    if expected_text:
        assert (diagnostic.reason, expected_text in diagnostic.message) == (
            Reason.DRAUnavailable,
            True,
        )
    else:
        assert diagnostic is None


def test_gpu_is_published_whole_and_gate_is_named_without_counters():
    state = make_dra_state(FeatureGates(), gpus.make_device(gpus.make_geometry("h100")))

    assert list_unmet_reasons(state) == [Reason.DynamicMIGUnavailable]
    assert "DRAPartitionableDevices" in state.status.unmet_settings[0].message
    assert [*list_published_devices(state, FeatureGates())] == ["gpu-0000-00-00"]


def test_missing_gate_is_not_reported_without_dynamic_mig():
    assert list_unmet_reasons(make_dra_state(FeatureGates(), gpus.make_device())) == []
    assert (
        list_unmet_reasons(
            make_dra_state(
                FeatureGates(), gpus.make_device(gpus.make_geometry("h100")), dynamic=False
            )
        )
        == []
    )


def test_devices_that_overlap_are_never_published_without_counters():
    state = make_dra_state(
        GATES_ON, gpus.make_device(gpus.make_geometry("h100")), gpus.make_device(index=1)
    )

    assert [*list_published_devices(state, FeatureGates())] == ["gpu-0000-01-00"]


def test_partly_claimed_gpu_is_not_published_without_counters():
    geometry = replace(
        make_two_instances(), claimed=frozenset({Placement(9, 0), Placement(9, 4)}), is_dynamic=True
    )

    assert (
        list_published_devices(
            make_dra_state(FeatureGates(), gpus.make_device(geometry)), FeatureGates()
        )
        == {}
    )


def test_gpu_is_published_whole_when_mig_mode_change_fails():
    stuck = replace(gpus.make_geometry("a100"), mode_error="It needs a reset.")
    state = make_dra_state(GATES_ON, gpus.make_device(stuck))

    assert list_unmet_reasons(state) == [Reason.DynamicMIGUnavailable]
    assert [*list_published_devices(state, GATES_ON)] == ["gpu-0000-00-00"]


def test_layout_instances_are_published_and_external_ones_reported():
    with_layout = make_dra_state(
        GATES_ON, gpus.make_device(make_two_instances()), layout="all-3g.40gb"
    )
    without_layout = make_dra_state(GATES_ON, gpus.make_device(make_two_instances()))

    assert [*list_published_devices(with_layout, GATES_ON)] == [
        f"gpu-0000-00-00-mig-3g40gb-9-{entry}" for entry in (0, 4)
    ]
    assert (list_unmet_reasons(with_layout), list_unmet_reasons(without_layout)) == (
        [],
        [Reason.ForeignInstances],
    )
    assert list_published_devices(without_layout, GATES_ON) == {}


def test_sharing_is_reported_as_unmet():
    assert list_unmet_reasons(
        make_dra_state(GATES_ON, gpus.make_device(), sharing={"replicas": 2})
    ) == [Reason.SharingUnmet]


@pytest.mark.parametrize("taints", [False, True])
@pytest.mark.parametrize("kind", ["whole", "static", "dynamic"])
def test_fault_taints_or_removes_only_devices_of_its_gpu(kind, taints):
    feature_gates = FeatureGates(counters=True, taints=taints)
    geometry = {
        "whole": None,
        "static": make_two_instances(),
        "dynamic": gpus.make_geometry("h100"),
    }[kind]

    def publish_devices(fault):
        devices = gpus.make_device(geometry, 0, fault=fault), gpus.make_device(geometry, 1)
        return list_published_devices(
            make_dra_state(feature_gates, *devices, dynamic=kind == "dynamic"), feature_gates
        )

    before, after = publish_devices(None), publish_devices(XID)

    taint = {"key": "gpu.nvidia.com/xid", "value": "XidError", "effect": "NoSchedule"}
    faulty_names = {name for name in before if name.startswith("gpu-0000-00-00")}
    tainted = {name: before[name] | {"taints": [taint]} for name in faulty_names if taints}
    assert len(faulty_names) == len(before) / 2 > 0
    assert after == {name: before[name] for name in before.keys() - faulty_names} | tainted


def test_draining_gpu_is_removed_and_not_tainted():
    state = make_dra_state(GATES_ON, gpus.make_device(fault=XID), gpus.make_device(index=1))

    assert list_published_devices(state, GATES_ON, Phase.DRAINING) == {}


@settings(max_examples=25)
@given(kinds=st.lists(st.booleans(), max_size=16), split=st.booleans(), long_name=st.booleans())
def test_slices_stay_within_the_apis_limits_and_have_each_device_once(kinds, split, long_name):
    small = gpus.get_profile("b200", "1g.23gb")
    sevenths = gpus.make_geometry("b200", *((small, start) for start in range(7)))
    templates = (
        gpus.make_device_group(sevenths),
        gpus.make_device_group(gpus.make_geometry("b200"), on_demand=True),
    )
    groups = [
        replace(
            entry,
            name=f"{n}",
            devices=[replace(device, name=f"{n}-{device.name}") for device in entry.devices],
        )
        for n, entry in enumerate([*[templates[0]] * 10, *(templates[kind] for kind in kinds)])
    ]

    pages = slices.build_slice_contents(
        groups, FeatureGates(counters=True, separate_counters=split)
    )
    items = slices.render_slices("n" * 253 if long_name else "n", "uid", pages, 1)

    names = [item["name"] for page in pages for item in page.get("devices", ())]
    assert sorted(names) == sorted(item.name for item in groups for item in item.devices)
    assert len(
        {entry["metadata"]["name"] for entry in items if len(entry["metadata"]["name"]) < 254}
    ) == len(items)
    for spec in (item["spec"] for item in items):
        devices, sets = spec.get("devices", ()), spec.get("sharedCounters", ())
        needs = [need for item in devices for need in item.get("consumesCounters", ())]
        assert spec["pool"]["resourceSliceCount"] == len(items)
        assert len(devices) <= 64
        assert sum(len(item["counters"]) for item in sets) <= 32
        assert sum(len(item["counters"]) for item in needs) <= 1024
        assert all(len(item["attributes"]) + len(item["capacity"]) <= 32 for item in devices)
        if split:
            assert not (devices and sets)
        else:
            assert {item["counterSet"] for item in needs} == {item["name"] for item in sets}


@pytest.mark.parametrize("dropped", ["sharedCounters", "consumesCounters", "taints"])
def test_field_dropped_by_api_server_is_detected(dropped):
    state = make_dra_state(GATES_ON, gpus.make_device(gpus.make_geometry("h100"), fault=XID))
    desired = slices.render_slices(
        "n",
        "uid",
        slices.build_slice_contents(build_device_groups(state, Phase.READY), GATES_ON),
        1,
    )
    (metadata, spec) = desired[0]["metadata"] | {"uid": "1"}, desired[0]["spec"]

    def is_synced():
        live = SliceView.from_object({"metadata": metadata, "spec": spec})
        return slices.are_slices_synced(desired, {metadata["name"]: live})

    assert is_synced()
    for section in (spec, *spec["devices"]):
        section.pop(dropped, None)
    assert not is_synced()
