"""The controller's decisions while pods block a removal."""

from dataclasses import replace
from datetime import timedelta

import pytest

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.names import PRESENT_LABEL
from stoker.api.passthrough import PassthroughGPU
from stoker.core import conditions, removal
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet import desired_node, node_summary
from stoker.node.state import NodeState
from stoker.node.status import build_node_status
from tests.support.factories import AGENT_INFO, NOW
from tests.unit.fleet.test_desired_node import POD, build_status, make_managed_node, plan_node

REQUEST = GPUNodeSpec(removal_requested_at=conditions.format_timestamp(NOW))
NEXT_DAY = NOW + timedelta(days=1)


def apply_report(managed_node, phase, diagnostic, now=NOW):
    gpu_node = replace(managed_node.gpu_node, spec=REQUEST)
    removal_blocker = diagnostic if diagnostic.reason is Reason.GPUsInUse else None
    state = NodeState(spec=REQUEST, blockers=(diagnostic,), removal_blocker=removal_blocker)
    status = build_node_status(phase, state, gpu_node, AGENT_INFO, now)
    return replace(managed_node, gpu_node=replace(gpu_node, status=status))


def make_blocked_member(**options):
    return apply_report(
        make_managed_node(**options), Phase.DRAINING, removal.describe_blockers(["ml/train"])
    )


def test_wait_for_pods_has_no_timeout():
    blocked = make_blocked_member()

    result = plan_node(blocked, None, NEXT_DAY)

    assert (result.spec, result.warning) == (REQUEST, None)
    assert node_summary.describe_removal([blocked]) == Diagnostic(
        Reason.GPUsInUse, "node: GPUs are in use by ml/train."
    )


def test_cleanup_timeout_starts_when_last_pod_ends():
    releasing = apply_report(
        make_blocked_member(), Phase.RELEASING, Diagnostic(Reason.Removing), NEXT_DAY
    )

    assert plan_node(releasing, None, NEXT_DAY).requeue_after == desired_node.REMOVAL_TIMEOUT
    assert plan_node(releasing, None, NEXT_DAY + desired_node.REMOVAL_TIMEOUT).spec is None


@pytest.mark.parametrize("source", ["node", "policy"])
def test_force_annotation_reaches_agent_and_restarts_timeout(source):
    blocked = make_blocked_member(force_removal=source == "node")
    blocked = replace(blocked, is_forced_by_policy=source == "policy", blocking_pods=("ml/train",))

    result = plan_node(blocked, None, NEXT_DAY)
    forced = replace(blocked, gpu_node=replace(blocked.gpu_node, spec=result.spec))

    assert (result.spec.removal_forced, result.requeue_after) == (
        True,
        desired_node.REMOVAL_TIMEOUT,
    )
    assert plan_node(forced, None, NEXT_DAY + desired_node.REMOVAL_TIMEOUT).spec is None


@pytest.mark.parametrize("outage", [{"pods": ()}, {"is_ready": False}])
def test_stale_pod_report_does_not_block_removal(outage):
    blocked = make_blocked_member(**outage)

    assert plan_node(blocked, None, NEXT_DAY).warning.reason is Reason.RemovalUnconfirmed
    assert plan_node(replace(blocked, blocking_pods=("ml/train",)), None, NEXT_DAY).spec == REQUEST


def test_deleting_the_gpunode_does_not_skip_the_wait():
    running_agent = replace(POD, running_since=AGENT_INFO.started_at)
    labelled = make_managed_node(labels={PRESENT_LABEL: "true"}, pods=(running_agent,))
    cleaned = make_managed_node(pods=(running_agent,))

    result = plan_node(replace(labelled, gpu_node=None), None)

    assert (result.spec, result.metadata.labels) == (REQUEST, {PRESENT_LABEL: "true"})
    assert plan_node(replace(cleaned, gpu_node=None), None) == desired_node.DesiredNodeState()


def test_blocked_unselected_node_stalls_policy_but_leaves_it_ready():
    blocked = make_blocked_member(name="leaving", labels={"stoker.dev/ignore": "true"})

    status = build_status([make_managed_node(), blocked])

    assert status.is_condition_true(ConditionType.READY)
    assert "ml/train" in status.get_condition(ConditionType.STALLED).message


BOUND_GPU = PassthroughGPU(
    pci_address="0", ids="10de:1eb8", bound=True, resource="nvidia.com/T4", schedulable=True
)


@pytest.mark.parametrize(
    ("resource", "status", "expected"),
    [
        ("nvidia.com/gpu", {}, True),
        ("nvidia.com/mig-1g.5gb", {}, True),
        ("nvidia.com/gpu", {"observation": {}}, False),
        ("nvidia.com/T4", {"passthrough": [BOUND_GPU]}, True),
        ("nvidia.com/hostdev", {"passthrough": [BOUND_GPU]}, False),
        (None, {}, False),
        (None, {"dra": True}, True),
        (None, {"clique": "rack.1"}, True),
    ],
)
def test_which_pods_block_removal(resource, status, expected):
    """A `resource` of None stands for a pod with a claim."""
    container = {"resources": {"limits": {resource: "1"} if resource else {}}}
    spec = {"containers": [container], "resourceClaims": [] if resource else [{"name": "gpu"}]}
    pod = {"metadata": {"namespace": "ml", "name": "train", "uid": "uid"}, "spec": spec}

    assert removal.is_blocking_pod(pod, GPUNodeStatus(**status)) is expected
