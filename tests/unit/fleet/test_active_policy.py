"""Which spec is active when a stored policy is invalid."""

import pytest

from stoker.api.errors import InvalidSpec
from stoker.fleet import active_policy

INVALID_SPEC = {"unknownField": True}


def build_policy(spec, active_spec=None):
    metadata = {"name": "a", "uid": "a", "generation": 1, "resourceVersion": "1"}
    metadata |= {"creationTimestamp": "", "finalizers": ["stoker.dev/cleanup"]}
    status = {"activeSpec": active_spec}
    return active_policy.PolicyView.from_object(
        {"metadata": metadata, "spec": spec, "status": status}
    )


def test_invalid_policy_inherits_spec_of_predecessor():
    encoded = active_policy.resolve_spec(build_policy({"sharing": {"replicas": 4}})).encoded

    active = active_policy.resolve_spec(build_policy(INVALID_SPEC), [build_policy({}, encoded)])

    assert (active.spec.sharing.replicas, active.encoded) == (4, encoded)
    assert "unknownField" in str(active.error)


@pytest.mark.parametrize("active_spec", [None, "{", "[]", '{"otherField": 1}'])
def test_policy_error_is_raised_without_valid_stored_spec(active_spec):
    with pytest.raises(InvalidSpec, match="unknownField"):
        active_policy.resolve_spec(build_policy(INVALID_SPEC, active_spec))
