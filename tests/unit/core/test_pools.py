"""What a pool inherits from the policy when that conflicts with its own settings."""

from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import ValidationError

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.policy import ClusterPolicySpec
from stoker.core import sharing
from stoker.core.effective_policy import EffectivePolicy

LABELS = {"pool": "a"}


def get_pool_spec(policy, overrides):
    pools = [{"name": "a", "nodeSelector": LABELS} | overrides]
    return EffectivePolicy(
        ClusterPolicySpec.model_validate(policy | {"pools": pools})
    ).get_node_spec(LABELS)


def optional_fields(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def one_of(*values):
    return st.sampled_from(values)


XIDS = one_of([], [13], [79])
SECTIONS = {
    "sharing": optional_fields(strategy=one_of("MPS", "TimeSlicing"), replicas=one_of(4, 100)),
    "mig": optional_fields(strategy=one_of("none", "mixed"), layout=one_of("", "all-balanced")),
    "health": optional_fields(xids=optional_fields(ignore=XIDS, withdraw=XIDS)),
    "monitoring": optional_fields(counters=optional_fields(configMap=one_of("a"), key=one_of("b"))),
}


@given(one_of(*SECTIONS), st.data())
def test_valid_policy_gives_every_node_valid_spec(name, data):
    try:
        ClusterPolicySpec.model_validate(policy := {name: data.draw(SECTIONS[name])})
        pool = {"name": "a", "nodeSelector": LABELS, name: data.draw(SECTIONS[name])}
        spec = ClusterPolicySpec.model_validate(policy | {"pools": [pool]})
    except ValidationError:
        assume(False)

    wire = EffectivePolicy(spec).get_node_spec(LABELS).to_wire()

    assert GPUNodeSpec.model_validate(wire).to_wire() == wire


def test_pool_xid_setting_overrides_only_that_xid():
    policy, overrides = {"ignore": [13, 79]}, {"withdraw": [79]}

    xids = get_pool_spec({"health": {"xids": policy}}, {"health": {"xids": overrides}}).health.xids

    assert (xids.ignore, xids.withdraw) == ([13], [79])


def test_pool_without_mig_has_no_layout():
    spec = get_pool_spec({"mig": {"layout": "all-balanced"}}, {"mig": {"strategy": "none"}})

    assert spec.mig.layout is None


def test_mps_limits_without_mps_are_reported_unless_inherited():
    limited = {"replicas": 4, "mps": {"memoryMiB": 1024}}
    sliced = {"sharing": {"strategy": "TimeSlicing"}}

    (diagnostic,) = sharing.find_unmet_sharing(get_pool_spec({"sharing": limited}, {}).sharing, ())
    inherited = get_pool_spec({"sharing": limited | {"strategy": "MPS"}}, sliced)

    assert "need the strategy MPS" in diagnostic.message
    assert not sharing.find_unmet_sharing(inherited.sharing, ())
