"""API version conversion, on random objects that are generated from the CRD schemas."""

from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.api import crds, versions
from stoker.api.errors import InvalidSpec
from stoker.api.parse import parse_spec
from stoker.api.versions import ALPHA, KINDS, convert_object
from stoker.controller.webhook.server import convert_review
from stoker.core import managed_fields
from stoker.core.digest import compute_digest

DIRECTIONS = [(kind, *pair) for kind in KINDS for pair in (("v1", ALPHA), (ALPHA, "v1"))]


def list_field_paths(schema, prefix=""):
    if "items" in schema:
        return list_field_paths(schema["items"], f"{prefix}[]")
    fields = schema.get("properties", {})
    return {
        path for name in fields for path in list_field_paths(fields[name], f"{prefix}.{name}")
    } or {prefix}


def generate_value(schema, random):
    """Return a random subset of fields, with no empty section and with distinguishable values."""
    if "items" in schema:
        return [generate_value(schema["items"], random) for _ in range(random.randrange(3))]
    if names := list(schema.get("properties", ())):
        chosen = random.sample(names, random.randint(1, len(names)))
        return {name: generate_value(schema["properties"][name], random) for name in chosen}
    return random.choice([random.random(), False, 0, "", {"free": "text"}])


def generate_object(kind, version, random, schema=None):
    parts = (schema or crds.get_schema(kind, version))["properties"]
    item = {part: generate_value(parts[part], random) for part in ("spec", "status")}
    return item | {"apiVersion": f"stoker.dev/{version}", "kind": kind, "metadata": {"name": "a"}}


def prune(value, schema):
    """Drop unknown fields, as the API server does with a webhook's response."""
    if "items" in schema:
        return [prune(element, schema["items"]) for element in value]
    if fields := schema.get("properties"):
        return {name: prune(value[name], fields[name]) for name in value if name in fields}
    return value


@pytest.mark.parametrize(("kind", "start", "other"), DIRECTIONS)
@given(random=st.randoms(use_true_random=True))
@settings(max_examples=200)
def test_round_trip_is_lossless(kind, start, other, random):
    item = generate_object(kind, start, random)
    original = deepcopy(item)

    converted = convert_object(item, other)

    assert prune(converted, crds.get_schema(kind, other)) == converted
    assert (converted["apiVersion"], versions.find_misplaced_fields(converted)) == (
        f"stoker.dev/{other}",
        [],
    )
    assert convert_object(converted, start) == item == original


@pytest.mark.parametrize("kind", KINDS)
@given(random=st.randoms(use_true_random=True))
def test_round_trip_keeps_fields_added_to_schema(kind, random):
    def add_fields(schema):
        if "items" in schema:
            return schema | {"items": add_fields(schema["items"])}
        fields = {name: add_fields(field) for name, field in schema.get("properties", {}).items()}
        return schema | {"properties": fields | {"later": {"type": "string"}}} if fields else schema

    schema = add_fields(crds.get_schema(kind, "v1"))
    item = generate_object(kind, "v1", random, schema)

    converted = prune(convert_object(item, ALPHA), versions.build_alpha_schema(schema, kind))

    assert convert_object(converted, "v1") == item


@pytest.mark.parametrize("spec", [None, 7, {"driver": None}, {"driver": []}, {"pools": [7, {}]}])
def test_conversion_keeps_invalid_spec_for_validation(spec):
    item = {"apiVersion": f"stoker.dev/{ALPHA}", "kind": "ClusterPolicy", "spec": spec}

    assert convert_object(item, "v1")["spec"] == spec


def test_new_field_requires_new_revision():
    """Otherwise an older controller would restore its own CRDs, and the field's values would be
    lost.
    """
    fields = sorted(
        f"{kind}{path}" for kind in KINDS for path in list_field_paths(crds.get_schema(kind, "v1"))
    )

    assert (crds.REVISION, compute_digest(fields)) == (6, "afe80ec92b78c3c1")


def test_webhook_reports_unknown_version():
    item = {"apiVersion": "stoker.dev/v2", "kind": "GPUNode"}

    response = convert_review({"uid": "u", "desiredAPIVersion": "stoker.dev/v1", "objects": [item]})

    assert response["response"] == {
        "uid": "u",
        "result": {
            "status": "Failure",
            "message": "this release of Stoker does not know stoker.dev/v2",
        },
    }


def make_entry(manager, version, second, fields):
    time = f"2026-01-01T00:00:0{second}Z"
    head = {"manager": manager, "operation": "Update", "apiVersion": f"stoker.dev/{version}"}
    return head | {"time": time, "fieldsV1": {"f:spec": fields}}


def make_managed_object(*entries):
    return {"metadata": {"managedFields": list(entries)}}


def test_manager_keeps_moved_fields_in_one_entry():
    old = make_entry(
        "me", ALPHA, 1, {"f:health": {".": {}, "f:reset": {".": {}, "f:maxNodes": {}}}}
    )
    new = make_entry("me", "v1", 2, {"f:toolkit": {}})
    merged = make_entry("me", "v1", 2, {"f:disruption": {"f:maxGPUResets": {}}, "f:toolkit": {}})

    assert managed_fields.convert_if_superseded(make_managed_object(old, new), "GPUNode") == [
        merged
    ]


@pytest.mark.parametrize("other", [make_entry("me", "v1", 0, {}), make_entry("you", "v1", 2, {})])
def test_manager_that_still_uses_old_version_is_unchanged(other):
    assert (
        managed_fields.convert_if_superseded(
            make_managed_object(make_entry("me", ALPHA, 1, {}), other), "GPUNode"
        )
        is None
    )


@pytest.mark.parametrize(
    ("spec", "expected_error"),
    [
        ({"driver": {"proxi": {}}}, "spec.driver.proxi: unknown field; did you mean proxy?"),
        ({"disruption": {}}, "spec.disruption: unknown field"),
    ],
)
def test_error_hint_uses_fields_of_submitted_version(spec, expected_error):
    with pytest.raises(InvalidSpec) as raised:
        parse_spec(spec, ALPHA)

    assert raised.value.errors[0].startswith(expected_error)
