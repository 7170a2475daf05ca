"""JSON output that no model defines keeps the keys and values of a release.

The code of commit b9f90a6 produced each file in released/outputs/, from NAME-input.json where that
exists. Do not regenerate one: add a file for a new format.
"""

import json
from pathlib import Path

from stoker.cli.status.render import StatusReport
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet import node_metadata
from stoker.fleet.active_policy import PolicyView
from tests.support.nvidia import run_stoker
from tests.unit.test_released_formats import flatten_values

SAMPLE_DIRECTORY = Path(__file__).with_name("released") / "outputs"


def load_sample(name):
    return json.loads((SAMPLE_DIRECTORY / f"{name}.json").read_text())


def assert_contains_sample(output, name, *, message_keys):
    """Compare `output` with a sample. Text under `message_keys` must exist, but may be reworded."""

    def mask_messages(value):
        return {
            path: bool(scalar) if message_keys & set(path.split("/")) else scalar
            for path, scalar in flatten_values(value).items()
        }

    actual, expected = mask_messages(output), mask_messages(load_sample(name))
    assert {path: actual.get(path, "<absent>") for path in expected} == expected


def test_status_json_matches_release():
    cluster = load_sample("status-input")
    policies = [PolicyView.from_object(policy) for policy in cluster["policies"]]
    nodes = {
        node["metadata"]["name"]: GPUNodeView.from_object(node) for node in cluster["gpuNodes"]
    }

    output = StatusReport(policies, nodes, cluster["migrations"]).to_json()

    assert_contains_sample(output, "status", message_keys={"change"})


def test_convert_json_matches_release():
    result = run_stoker("convert", "-ojson", "-", data=json.dumps(load_sample("convert-input")))

    assert_contains_sample(json.loads(result.stdout), "convert", message_keys={"detail", "notes"})


def test_owned_labels_annotation_is_written_as_in_release():
    expected = load_sample("owned-labels")
    labels = {"nvidia.com/gpu.product": "Original"}
    node = NodeView.from_object({"metadata": {"name": "gpu-1", "uid": "1", "labels": labels}})

    patch = node_metadata.build_node_patch(node, node_metadata.NodeMetadata(expected["labels"]))

    assert patch["metadata"] == expected


def test_released_owned_labels_annotation_restores_original_labels():
    node = NodeView.from_object(
        {"metadata": {"name": "gpu-1", "uid": "1", **load_sample("owned-labels")}}
    )

    assert node_metadata.get_original_labels(node) == {"nvidia.com/gpu.product": "Original"}
