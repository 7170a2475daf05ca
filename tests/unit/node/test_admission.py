"""The decisions that keep pods from a node whose devices or agent are changing."""

import math
from dataclasses import replace

import pytest
from kubernetes.utils import parse_quantity

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.names import DEVICES_CHANGING_TAINT
from stoker.api.policy import ClusterPolicySpec
from stoker.components.reconfiguration.plan import ReconfigurationSnapshot
from stoker.components.status import make_condition_status
from stoker.core.conditions import make_true_condition
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.pod_requests import parse_milli_units
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet import desired_node, node_summary
from stoker.fleet.agent_replacement import choose_replacement
from stoker.fleet.desired_node import ManagedNode
from stoker.node.plan import removes_healthy_gpu
from stoker.node.status import build_node_status
from tests.support.factories import (
    AGENT_INFO,
    BOOT_ID,
    NOW,
    make_node_state,
    make_nvml_gpu,
    make_pci_address,
    replace_devices,
)

POLICY = EffectivePolicy(ClusterPolicySpec())
POD = AgentPodView(AGENT_INFO.pod_uid, "node", digest="digest", takes_lock=True)
SUCCESSOR = AgentPodView("new", "node", error="Unschedulable", is_scheduled=False)


def make_managed_node(pods=(POD,), allocatable=1, **status_changes):
    gpu_node = GPUNodeView("uid", 1, GPUNodeSpec(), GPUNodeStatus())
    registered = make_true_condition(Diagnostic(Reason.Registered))
    state = make_node_state().with_status(
        make_condition_status(ConditionType.DEVICE_PLUGIN, registered)
    )
    status = build_node_status(Phase.READY, state, gpu_node, AGENT_INFO, NOW)
    gpu_node = replace(gpu_node, status=status.model_copy(update=status_changes))
    labels = {"kubernetes.io/os": "linux"}
    node = NodeView("node", labels=labels, boot_id=BOOT_ID, allocatable=allocatable)
    return ManagedNode(node, gpu_node, pods)


def get_plan(managed_node):
    return desired_node.plan_desired_state(POLICY, managed_node, NOW, agents_deployed=True)


@pytest.mark.parametrize("allocatable", [0, 1])
@pytest.mark.parametrize("devices_changing", [None, True])
def test_taint_follows_running_agent_status(devices_changing, allocatable):
    managed_node = make_managed_node(allocatable=allocatable, devices_changing=devices_changing)

    assert (DEVICES_CHANGING_TAINT in get_plan(managed_node).metadata.taints) is bool(
        devices_changing
    )


@pytest.mark.parametrize(("uid", "expected"), [(POD.uid, True), ("predecessor", False)])
def test_deleting_agent_pod_taints_node(uid, expected):
    managed_node = make_managed_node(pods=(POD, replace(POD, uid=uid, is_terminating=True)))

    assert (DEVICES_CHANGING_TAINT in get_plan(managed_node).metadata.taints) is expected


@pytest.mark.parametrize(
    ("allocatable", "dra", "expected"), [(1, None, True), (0, None, False), (1, True, False)]
)
def test_crashed_device_plugin_taints_node_until_allocatable_is_zero(allocatable, dra, expected):
    managed_node = make_managed_node(pods=(), allocatable=allocatable, dra=dra)
    status = desired_node.build_stale_status(
        managed_node.gpu_node, get_plan(managed_node).stale_reason, NOW
    )
    managed_node = replace(managed_node, gpu_node=replace(managed_node.gpu_node, status=status))

    assert (DEVICES_CHANGING_TAINT in get_plan(managed_node).metadata.taints) is expected


def build_node_pod(uid, **requests):
    return {
        "metadata": {"uid": uid},
        "spec": {"containers": [{"resources": {"requests": requests}}]},
    }


@pytest.mark.parametrize(
    ("allocatable", "takes_lock", "expected"),
    [
        ({}, True, "Overlap"),
        ({}, False, "Recreate"),
        ({"pods": "2"}, True, "Recreate"),
        ({"cpu": "1609m"}, True, "Recreate"),
        ({"memory": "1279Mi"}, True, "Recreate"),
        ({"cpu": "1599m"}, True, "Blocked"),
    ],
)
def test_agents_overlap_only_where_both_fit_and_take_the_lock(allocatable, takes_lock, expected):
    requests = parse_milli_units({"cpu": "100m", "memory": "128Mi"})
    successor = replace(SUCCESSOR, pending_requests=tuple(requests.items()))
    node_pods = [
        build_node_pod(POD.uid, cpu="10m", memory="134217728"),
        build_node_pod("workload", cpu="1.5", memory="1Gi"),
    ]
    allocatable = {"pods": "3", "cpu": "1610m", "memory": "1280Mi"} | allocatable
    predecessors = [replace(POD, takes_lock=takes_lock)]

    assert choose_replacement(successor, predecessors, allocatable, node_pods) == expected


@pytest.mark.parametrize("quantity", ["0", "5u", "250m", "1.5", "2k", "12e6", "1E", "1Ei", "3Ki"])
def test_quantities_are_parsed_as_by_the_kubernetes_client(quantity):
    expected = math.ceil(parse_quantity(quantity) * 1000)

    assert parse_milli_units({"cpu": quantity})["cpu"] == expected


@pytest.mark.parametrize(
    ("predecessors", "label", "expected"),
    [([POD], None, False), ([], "Recreate", False), ([POD], "Blocked", True), ([], None, True)],
)
def test_unscheduled_agent_is_stalled_unless_it_awaits_predecessor(predecessors, label, expected):
    managed_node = make_managed_node(pods=(*predecessors, replace(SUCCESSOR, replacement=label)))

    summary = node_summary.summarize_node(managed_node, get_plan(managed_node), "digest")

    assert summary.conditions[ConditionType.STALLED].is_true is expected


def test_failing_successor_is_stalled_and_node_stays_ready():
    successor = AgentPodView("new", "node", error="the image stoker:typo cannot be pulled")
    managed_node = make_managed_node(pods=(POD, successor))

    summary = node_summary.summarize_node(managed_node, get_plan(managed_node), "digest")

    assert summary.is_ready
    assert "stoker:typo" in summary.conditions[ConditionType.STALLED].message


@pytest.mark.parametrize(
    ("block_reason", "fault", "expected"),
    [
        (None, None, False),
        (Reason.ChangingLayout, None, True),
        (None, Reason.WithdrawnByAdmin, True),
        (None, Reason.GPULost, False),
    ],
)
def test_only_removal_of_healthy_gpu_needs_barrier(block_reason, fault, expected):
    state = make_node_state(gpus=[make_nvml_gpu(0), make_nvml_gpu(1)])
    if block_reason:
        state = replace(
            state,
            reconfiguration=ReconfigurationSnapshot(
                blocked_gpus={"GPU-0": Diagnostic(block_reason)}
            ),
        )
    if fault:
        first, second = state.health.devices
        state = replace_devices(state, [replace(first, fault=Diagnostic(fault)), second])

    assert (
        removes_healthy_gpu(state, Phase.READY, [make_pci_address(0), make_pci_address(1)])
        is expected
    )
