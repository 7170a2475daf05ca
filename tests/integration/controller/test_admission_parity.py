"""The controller accepts every policy that the API server accepts."""

from zoneinfo import available_timezones

import pytest

from stoker.api import crds
from stoker.api.errors import InvalidSpec
from stoker.api.parse import parse_spec
from stoker.kube.client import ApiError, Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import POLICIES
from tests.support.cluster import make_policy

EDGE_VALUES = {
    "string": ["", "a", "A", "a\n", "é" * 32, "/a//b", "UTC/", "Europe//Berlin", "580", "1", None],
    "integer": [-1, 0, 1, 5, 5.0, 2**31, None],
    "boolean": [False, None],
    None: [0, 1, 1.0, "1", "1%", "01%", None],
}
REQUIRED_VALUES = {
    "name": "a",
    "start": "22:00",
    "end": "02:00",
    "gpus": [{}],
    "key": "a",
    "operator": "In",
    "values": ["a"],
    "targetLabel": "a",
    "nodeSelector": {},
}
TIME_ZONES = ["Europe//Berlin", "Europe/./Berlin", "Europe/Berlin/", "Europe", "UTC", "Etc/GMT+5"]


def generate_values(schema):
    """Yield values for `schema` that each have an edge value in one field."""
    if "properties" in schema:
        fields = schema["properties"]
        needs_base = "required" in schema or "targetLabel" in fields
        base = {
            key: REQUIRED_VALUES[key] for key in fields if key in REQUIRED_VALUES and needs_base
        }
        for name, field in fields.items():
            yield from (base | {name: value} for value in generate_values(field))
    elif "items" in schema:
        yield []
        yield from ([value] for value in generate_values(schema["items"]))
    elif "additionalProperties" in schema:
        values = list(generate_values(schema["additionalProperties"]))
        yield from ({key: value} for key in ("a", "1g.5gb") for value in values)
        yield from ({key: "a"} for key in EDGE_VALUES["string"] if key is not None)
    else:
        yield from schema.get("enum") or EDGE_VALUES[schema.get("type")]


async def find_controller_errors(plane, specs):
    """Return how many of `specs` the API server accepts, and the controller's errors for those."""
    accepted_count, errors = 0, []
    async with Client(load_connection(str(plane.kubeconfig))) as client:
        for spec in specs:
            manifest = make_policy(spec, name="dry-run")
            try:
                stored = await client.create(POLICIES, manifest, dry_run=True)
            except ApiError as error:
                if not error.is_permanent:
                    raise
                continue
            accepted_count += 1
            try:
                parse_spec(stored["spec"])
            except InvalidSpec as error:
                errors.append(f"{spec}: {error}")
    return accepted_count, errors


def build_window_spec(time_zone):
    return {"rollout": {"windows": [{"start": "22:00", "end": "02:00", "timeZone": time_zone}]}}


async def test_admission_rejects_malformed_time_zones(plane):
    assert await find_controller_errors(plane, map(build_window_spec, TIME_ZONES)) == (2, [])


@pytest.mark.long
async def test_admission_accepts_the_time_zones_of_the_controller(plane):
    zones = [name for name in available_timezones() if name[0].isupper()]

    accepted_count, errors = await find_controller_errors(plane, map(build_window_spec, zones))

    assert errors == []
    assert accepted_count > 0.99 * len(zones)  # The two time zone databases can differ in age.


@pytest.mark.long
async def test_controller_accepts_every_edge_value_that_admission_accepts(plane):
    specs = generate_values(crds.get_schema("ClusterPolicy")["properties"]["spec"])

    accepted_count, errors = await find_controller_errors(plane, specs)

    assert errors == []
    assert accepted_count > 500
