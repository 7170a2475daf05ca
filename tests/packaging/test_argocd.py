"""Argo CD's health checks, run by Lua 5.1 on statuses that Stoker produces."""

import json
import subprocess
from dataclasses import replace

import pytest
import yaml

from stoker.api.base import GROUP, ConditionType
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.policy import ClusterPolicySpec, ClusterPolicyStatus
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet import desired_node, node_summary, policy_status
from stoker.fleet.rollout.decision import RolloutDecision
from stoker.node.status import build_node_status
from stoker_lab import project
from stoker_lab.programs import program
from tests.support.factories import (
    AGENT_INFO,
    BOOT_ID,
    NOW,
    UNSUPPORTED_CALL,
    make_node_state,
    make_nvml_gpu,
)

pytestmark = pytest.mark.downloads

EFFECTIVE_POLICY = EffectivePolicy(ClusterPolicySpec())
GPU_NODE = GPUNodeView("uid", 1, GPUNodeSpec(), GPUNodeStatus())
ROLLING = RolloutDecision(in_progress=[Diagnostic(Reason.RollingOut)])
# Removes the libraries that Argo CD omits, including the string metatable.
HARNESS = """
local script, write = assert(loadstring({script})), io.write
obj = {obj}
getmetatable("").__index = nil
string, math, io, os, debug, coroutine = nil
local health = script()
write(health.status, "\\n", health.message or "")
"""


def to_lua(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{to_lua(key)}] = {to_lua(value[key])}" for key in value) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(to_lua, value)) + "}"
    return json.dumps(value, ensure_ascii=False)


def run_health_check(kind, status, **metadata):
    patch = yaml.safe_load((project.get_root() / "config/argocd/health.yaml").read_text())
    script = patch["data"][f"resource.customizations.health.{GROUP}_{kind}"]
    obj = {"metadata": {"generation": 1} | metadata}
    if status:
        obj["status"] = status.to_wire()
    source = HARNESS.format(script=to_lua(script), obj=to_lua(obj))
    output = subprocess.check_output([program("lua5.1"), "-"], input=source, text=True)
    return tuple(output.split("\n", 1))


def make_node_status(phase=Phase.READY, blocker=None, **hardware):
    state = make_node_state(phase, **hardware)
    if blocker:
        state = replace(state, blockers=(Diagnostic(blocker),))
    return build_node_status(phase, state, GPU_NODE, AGENT_INFO, NOW)


def make_policy_status(*statuses, blockers=(), drivers=None):
    view = NodeView("node", labels={"kubernetes.io/os": "linux"}, boot_id=BOOT_ID)
    pods = (AgentPodView(AGENT_INFO.pod_uid, "node", digest="digest"),)
    managed_nodes = [
        desired_node.ManagedNode(view, replace(GPU_NODE, status=item), pods) for item in statuses
    ]
    nodes = [
        node_summary.summarize_node(
            item,
            desired_node.plan_desired_state(EFFECTIVE_POLICY, item, NOW, agents_deployed=True),
            "digest",
        )
        for item in managed_nodes
    ]
    return policy_status.build_policy_status(
        EFFECTIVE_POLICY, nodes, blockers, ClusterPolicyStatus(), 1, NOW, drivers
    )


@pytest.fixture(params=["GPUNode", "ClusterPolicy"])
def kind(request):
    return request.param


def make_status_for_kind(kind, status):
    return status if kind == "GPUNode" else make_policy_status(status)


@pytest.mark.parametrize(
    ("phase", "blocker", "expected"),
    [
        (Phase.READY, None, "Healthy"),
        (Phase.INSTALLING_DRIVER, Reason.DriverNotReady, "Progressing"),
        (Phase.FAILED, Reason.DriverNotFound, "Degraded"),
    ],
)
def test_health_follows_node_phase(kind, phase, blocker, expected):
    status = make_status_for_kind(kind, make_node_status(phase, blocker))

    assert run_health_check(kind, status) == (expected, status.message)


def test_degraded_ready_node_is_healthy_with_message(kind):
    status = make_status_for_kind(
        kind, make_node_status(Phase.DEGRADED, gpus=[make_nvml_gpu(0, memory=UNSUPPORTED_CALL)])
    )

    assert status.is_condition_true(ConditionType.DEGRADED)
    assert run_health_check(kind, status) == ("Healthy", status.message)


@pytest.mark.parametrize("metadata", [{"generation": 2}, {"deletionTimestamp": NOW.isoformat()}])
@pytest.mark.parametrize("node_arguments", [(), (Phase.FAILED, Reason.DriverNotFound)])
def test_outdated_status_is_progressing(kind, node_arguments, metadata):
    assert (
        run_health_check(
            kind, make_status_for_kind(kind, make_node_status(*node_arguments)), **metadata
        )[0]
        == "Progressing"
    )


def test_object_without_status_is_progressing(kind):
    assert run_health_check(kind, None)[0] == "Progressing"


def test_node_with_invalidated_status_is_progressing():
    status = desired_node.build_stale_status(
        replace(GPU_NODE, status=make_node_status()), Diagnostic(Reason.NodeNotReady), NOW
    )

    assert run_health_check("GPUNode", status) == ("Progressing", status.message)


def test_rollout_and_stalled_take_precedence_over_ready():
    blocker = Diagnostic(Reason.NFDNotFound)
    rolling, stalled = (
        make_policy_status(make_node_status(), drivers=ROLLING),
        make_policy_status(make_node_status(), blockers=[blocker]),
    )
    both = make_policy_status(make_node_status(), blockers=[blocker], drivers=ROLLING)

    assert all(status.is_condition_true(ConditionType.READY) for status in (rolling, stalled, both))
    assert run_health_check("ClusterPolicy", rolling) == (
        "Progressing",
        ROLLING.in_progress[0].message,
    )
    assert run_health_check("ClusterPolicy", stalled) == ("Degraded", blocker.message)
    assert run_health_check("ClusterPolicy", both) == ("Progressing", blocker.message)


def test_cluster_without_gpus_is_degraded():
    assert run_health_check("ClusterPolicy", make_policy_status()) == (
        "Degraded",
        Diagnostic(Reason.NoGPUNodes).message,
    )
