"""Strict parsing of a spec, with errors that name the field and the fix."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from stoker.api import crds, versions
from stoker.api.base import GROUP, VERSION, Object
from stoker.api.compute_domain import ComputeDomainSpec
from stoker.api.errors import InvalidSpec, format_validation_error
from stoker.api.policy import ClusterPolicySpec


def parse_spec(spec: Any, version: str = VERSION) -> ClusterPolicySpec:
    """Parse a ClusterPolicy spec. Raises InvalidSpec, with the field paths of `version`."""
    policy = {"apiVersion": f"{GROUP}/{version}", "kind": "ClusterPolicy", "spec": spec}
    if errors := versions.find_misplaced_fields(policy):
        raise InvalidSpec(errors)
    errors = list(
        _iter_unknown_field_errors(
            spec, crds.get_schema("ClusterPolicy", version)["properties"]["spec"]
        )
    )
    try:
        parsed = ClusterPolicySpec.model_validate(
            versions.convert_object(policy, VERSION)["spec"], by_name=False
        )
    except ValidationError as error:
        messages = map(format_validation_error, error.errors())
        errors += (
            messages if version == VERSION else map(versions.translate_error_to_alpha, messages)
        )
    if errors:
        raise InvalidSpec(errors)
    return parsed


def parse_domain(spec: Any) -> ComputeDomainSpec:
    errors = list(
        _iter_unknown_field_errors(spec, crds.get_schema("ComputeDomain")["properties"]["spec"])
    )
    try:
        parsed = ComputeDomainSpec.model_validate(spec, by_name=False)
    except ValidationError as error:
        errors += map(format_validation_error, error.errors())
    if errors:
        raise InvalidSpec(errors)
    return parsed


def _iter_unknown_field_errors(value: Any, schema: Object, path: str = "spec") -> Iterator[str]:
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _iter_unknown_field_errors(item, schema["items"], f"{path}[{index}]")
    elif isinstance(value, dict) and (properties := schema.get("properties")):
        for name in value:
            if name in properties:
                yield from _iter_unknown_field_errors(
                    value[name], properties[name], f"{path}.{name}"
                )
            elif matches := get_close_matches(str(name), properties, n=1):
                yield f"{path}.{name}: unknown field; did you mean {matches[0]}?"
            else:
                yield f"{path}.{name}: unknown field; the fields here are {', '.join(properties)}"
