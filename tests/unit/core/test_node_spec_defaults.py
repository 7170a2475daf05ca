"""A GPUNode's spec is stored without its defaults, and has the same meaning for every reader."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stoker.api import crds
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.parse import parse_spec
from stoker.api.policy import NodeSettings
from stoker.core.digest import compute_digest
from stoker.core.effective_policy import EffectivePolicy
from tests.support.cluster import ROOT

STORED = crds.get_schema("GPUNode")["properties"]["spec"]


def generate_values(schema):
    """Return a strategy for any value of the booleans, enums and ranges in `schema`."""
    if fields := schema.get("properties"):
        drawn = {name: generate_values(field) for name, field in fields.items()}
        return st.fixed_dictionaries({}, optional=drawn)
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if {"minimum", "maximum"} <= schema.keys():
        return st.integers(schema["minimum"], schema["maximum"])
    return st.booleans() if schema.get("type") == "boolean" else st.none()


@given(generate_values(STORED | {"properties": STORED["properties"] | {"installer": {}}}))
def test_any_spec_round_trips_without_defaults(chosen):
    spec = GPUNodeSpec.model_validate(chosen)

    assert GPUNodeSpec.model_validate(spec.to_wire_without_defaults()) == spec


@pytest.mark.parametrize(
    "sample", sorted(ROOT.glob("config/samples/*")), ids=lambda path: path.name
)
def test_sample_policy_node_specs_round_trip(sample):
    (policy,) = (
        document
        for document in yaml.safe_load_all(sample.read_text())
        if document["kind"] == "ClusterPolicy"
    )
    effective_policy = EffectivePolicy(parse_spec(policy.get("spec") or {}))

    for labels in ({}, *(pool.node_selector for pool in effective_policy.spec.pools)):
        spec = effective_policy.get_node_spec(labels)
        assert GPUNodeSpec.model_validate(spec.to_wire_without_defaults()) == spec


def test_only_non_default_values_are_stored():
    spec = GPUNodeSpec.model_validate({"health": {"repair": False, "quietSeconds": 30}})

    assert spec.to_wire_without_defaults() == {
        "health": {"repair": False},
        "monitoring": {"memoryGuard": {"action": "Evict"}},
        "toolkit": {"image": spec.toolkit.image},
    }
    assert "'default':" not in str(STORED["properties"])


def test_omitted_settings_keep_their_defaults_across_releases():
    """A new field changes this digest. A default that changes must be stored, as the image is."""
    defaults = NodeSettings().to_wire()
    del defaults["toolkit"]["image"]
    del defaults["monitoring"]["memoryGuard"]["action"]

    assert compute_digest(defaults) == "f7645e3acd584ee3"
