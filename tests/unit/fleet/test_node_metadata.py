from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from stoker.core.views import NodeView
from stoker.fleet import node_metadata
from stoker.fleet.node_metadata import NodeMetadata, StartupTaintState

FEATURES = ["nvidia.com/gpu.count", "nvidia.com/gpu.product", "nvidia.com/cuda.driver.major"]
values = st.sampled_from(["1", "2", ""])
any_metadata = st.builds(
    NodeMetadata,
    st.dictionaries(st.sampled_from([*FEATURES, "stoker.dev/gpu.present"]), values),
    st.frozensets(st.sampled_from(["stoker.dev/degraded", "stoker.dev/gpu-lost"])),
    st.none() | st.just("boot"),
    startup=st.builds(
        StartupTaintState,
        st.sampled_from([None, "a", "b"]),
        st.booleans(),
        st.none() | st.just("boot"),
    ),
)


def make_node(labels=(), taints=(), annotations=()):
    metadata = {"name": "n", "uid": "u", "labels": dict(labels), "annotations": dict(annotations)}
    return {"metadata": metadata, "spec": {"taints": list(taints)} if taints else {}}


def apply_merge_patch(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = {key: apply_merge_patch(target.get(key, {}), value) for key, value in patch.items()}
    return {key: value for key, value in (target | result).items() if value is not None}


def apply_metadata(item, desired):
    return apply_merge_patch(
        item, node_metadata.build_node_patch(NodeView.from_object(item), desired) or {}
    )


@given(
    st.dictionaries(st.sampled_from([*FEATURES, "team"]), values),
    st.sampled_from([(), ({"key": "theirs", "effect": "NoExecute"},)]),
    st.lists(any_metadata, max_size=5),
)
def test_metadata_is_applied_in_one_patch_and_fully_reversible(labels, taints, history):
    original = item = make_node(labels, taints)
    for desired in history:
        item = apply_metadata(item, desired)
        view = NodeView.from_object(item)
        assert desired.labels.items() <= view.labels.items()
        startup = {desired.startup.key} - {None} if desired.startup.is_tainted else set()
        assert view.taint_keys - {"theirs"} == desired.taints | startup
        assert view.gpuless_boot_id == desired.gpuless_boot_id
        assert node_metadata.build_node_patch(view, desired) is None
        assert (
            node_metadata.build_node_patch(
                view, replace(node_metadata.get_current_metadata(view), startup=desired.startup)
            )
            is None
        )

    assert apply_metadata(item, NodeMetadata()) == original


def test_agent_cannot_set_arbitrary_labels():
    desired = NodeMetadata(
        {"node-role.kubernetes.io/control-plane": "", "nvidia.com/mig.config": "x"}
    )

    assert node_metadata.build_node_patch(NodeView.from_object(make_node()), desired) is None


@given(st.text() | st.sampled_from(['{"team": null}', "[1]", "[" * 5000]))
def test_corrupt_annotation_removes_no_other_label(text):
    item = make_node({"team": "a"}, annotations={"stoker.dev/owned-labels": text})

    assert apply_metadata(item, NodeMetadata())["metadata"]["labels"] == {"team": "a"}
