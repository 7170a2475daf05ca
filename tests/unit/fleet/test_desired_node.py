"""Node registration, selection of the active policy, and the policy's status."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.policy import ClusterPolicySpec, ClusterPolicyStatus
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Reason
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet import active_policy, desired_node, node_metadata, node_summary, policy_status
from stoker.fleet.desired_node import ManagedNode
from stoker.node.status import build_node_status
from tests.support.factories import AGENT_INFO, BOOT_ID, NOW, make_node_state

POLICY = EffectivePolicy(ClusterPolicySpec())
POD = AgentPodView(AGENT_INFO.pod_uid, "node", digest="digest")
AFTER_A_CLOCK_STEP = replace(
    POD, last_exit_at="2026-01-01T15:00:00Z", running_since="2026-01-01T10:59:59Z"
)


def make_managed_node(phase=Phase.READY, name="node", pods=(POD,), hardware=None, **node):
    gpu_node = GPUNodeView("uid", 1, GPUNodeSpec(), GPUNodeStatus())
    if phase:
        state = make_node_state(phase, **hardware or {})
        gpu_node = replace(
            gpu_node, status=build_node_status(phase, state, gpu_node, AGENT_INFO, NOW)
        )
    node = {"labels": {"kubernetes.io/os": "linux"}, "boot_id": BOOT_ID} | node
    return ManagedNode(NodeView(name, **node), gpu_node, pods)


def plan_node(managed_node, policy=POLICY, now=NOW, agents_deployed=True):
    return desired_node.plan_desired_state(
        policy, managed_node, now, agents_deployed=agents_deployed
    )


def build_status(managed_nodes, previous=None):
    nodes = [node_summary.summarize_node(node, plan_node(node), "digest") for node in managed_nodes]
    previous = previous or ClusterPolicyStatus()
    return policy_status.build_policy_status(
        POLICY, list(filter(None, nodes)), [], previous, 1, NOW
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"pods": (replace(POD, last_exit_at="2026-01-01T10:59:59Z"),)}, None),
        ({"pods": (replace(POD, last_exit_at="2026-01-01T11:30:00Z"),)}, Reason.AgentUnavailable),
        ({"pods": (replace(POD, uid="another"),)}, Reason.AgentUnavailable),
        ({"pods": (replace(POD, running_since="2026-01-01T11:30:00Z"),)}, Reason.AgentUnavailable),
        ({"pods": (replace(POD, error="CreateContainerError"),)}, Reason.AgentUnavailable),
        ({"pods": (AFTER_A_CLOCK_STEP,)}, None),
        ({"pods": ()}, Reason.AgentUnavailable),
        ({"boot_id": "boot-2"}, Reason.AgentUnavailable),
        ({"is_ready": False}, Reason.NodeNotReady),
    ],
)
def test_status_is_valid_only_while_reporting_agent_runs(change, reason):
    managed_node = make_managed_node(**change)
    stale_reason = plan_node(managed_node).stale_reason

    assert (stale_reason and stale_reason.reason) == reason
    if stale_reason:
        gpu_node = replace(
            managed_node.gpu_node,
            status=desired_node.build_stale_status(managed_node.gpu_node, stale_reason, NOW),
        )
        again = plan_node(replace(managed_node, gpu_node=gpu_node)).stale_reason
        assert (
            desired_node.build_stale_status(gpu_node, again, NOW + timedelta(hours=1))
            == gpu_node.status
        )


def test_cpu_node_stays_labelled_until_reboot_or_uninstall():
    assert plan_node(make_managed_node(Phase.NO_GPU)) == desired_node.DesiredNodeState(
        node_metadata.make_gpuless_metadata(BOOT_ID)
    )
    marked = replace(make_managed_node(gpuless_boot_id=BOOT_ID), gpu_node=None, pods=())
    rebooted = replace(marked, node=replace(marked.node, boot_id="boot-2"))

    assert (
        plan_node(marked).metadata
        == plan_node(marked, None).metadata
        == node_metadata.make_gpuless_metadata(BOOT_ID)
    )
    assert (
        plan_node(rebooted)
        == plan_node(marked, None, agents_deployed=False)
        == desired_node.DesiredNodeState()
    )


def test_missing_nfd_label_does_not_remove_gpu_node():
    nfd_only = EffectivePolicy(
        ClusterPolicySpec(nodeFeatures={"discovery": "NFD"}), nfd_installed=True
    )

    assert plan_node(make_managed_node(), nfd_only).is_registered
    assert not plan_node(make_managed_node(None, pods=()), nfd_only).is_registered


def test_removal_waits_for_agent_until_timeout():
    requested = plan_node(make_managed_node(), None)
    leaving = replace(
        make_managed_node(), gpu_node=replace(make_managed_node().gpu_node, spec=requested.spec)
    )

    assert plan_node(leaving, None, NOW + timedelta(seconds=45)).requeue_after == timedelta(
        seconds=15
    )
    assert (
        plan_node(leaving, None, NOW + timedelta(seconds=60)).warning.reason
        is Reason.RemovalUnconfirmed
    )
    assert plan_node(leaving).spec == POLICY.default_node_spec


STATES = {
    "ready": lambda name: make_managed_node(name=name),
    "failed": lambda name: make_managed_node(Phase.FAILED, name, hardware={"uvm_loaded": False}),
    "orphaned": lambda name: make_managed_node(name=name, pods=()),
    "down": lambda name: make_managed_node(name=name, is_ready=False),
    "unexamined": lambda name: make_managed_node(None, name),
    "cpu": lambda name: make_managed_node(Phase.NO_GPU, name),
    "dead and unexamined": lambda name: make_managed_node(None, name, is_ready=False),
}


@given(st.lists(st.sampled_from(sorted(STATES)), max_size=6), st.booleans())
def test_policy_is_ready_when_one_node_is_ready_and_none_is_pending(states, was_ready):
    previous = build_status([make_managed_node()]) if was_ready else None
    status = build_status(
        [STATES[state](f"node-{index}") for index, state in enumerate(states)], previous
    )

    blocking = set() if was_ready else {"orphaned", "unexamined", "cpu"}
    assert status.is_condition_true(ConditionType.READY) == (
        "ready" in states and not blocking & set(states)
    )
    has_failed_node = bool({"failed", "down"} & set(states))
    assert status.is_condition_true(ConditionType.DEGRADED) == (
        "ready" in states and has_failed_node
    )
    assert status.allocatable == 2 * states.count("ready")
    assert status.get_condition(ConditionType.READY).reason != "AsExpected"


def test_policy_status_size_is_bounded():
    failed = STATES["failed"]("node")
    managed_nodes = [
        replace(failed, node=replace(failed.node, name=f"n{index:04}")) for index in range(2000)
    ]
    status = build_status(managed_nodes)

    assert status.message.endswith("See also n0001, n0002, n0003 and 1996 more.")
    assert len(json.dumps(status.to_wire())) < 5000


def test_active_policy_wins_creation_time_tie():
    def make_policy(name, version, **metadata):
        common = {"uid": name, "generation": 1, "creationTimestamp": "2026-01-01T00:00:00Z"}
        metadata = common | {"name": name, "resourceVersion": version} | metadata
        return active_policy.PolicyView.from_object({"metadata": metadata})

    active = make_policy("z", "10", finalizers=["stoker.dev/cleanup"])

    assert active_policy.select_active_policy([make_policy("a", "9"), active]) is active
    assert (
        active_policy.select_active_policy([make_policy("a", "10"), make_policy("z", "9")]).name
        == "z"
    )
    assert (
        active_policy.select_active_policy([make_policy("a", "1", deletionTimestamp="now")]) is None
    )
