"""Reconciliation of Nodes and GPUNodes."""

import json
import subprocess

import pytest

from stoker.api.gpunode import Phase
from tests.support import factories
from tests.support.cluster import get_condition, make_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("controller")


def test_healthy_node_takes_two_writes_and_restart_takes_none(cluster, controller):
    before = len(cluster.list_writes())
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    wait_until(lambda: cluster.list_events("default", "Schedulable"))

    writes = (write for write in cluster.list_writes()[before:] if "/apiextensions" not in write)
    assert [write for write in writes if "/gpu" in write] == [
        "create /apis/stoker.dev/v1/gpunodes",
        "patch /api/v1/nodes/gpu/status",
    ]

    controller.stop()
    before = len(cluster.list_writes())
    cluster.apply(make_policy(name="sentinel"))
    controller.start()
    cluster.wait_for_condition("gpupolicy", "sentinel", "Stalled")
    wait_until(lambda: len(cluster.list_writes()) >= before + 2)
    assert cluster.list_writes()[before:] == [
        "patch /apis/stoker.dev/v1/clusterpolicies/sentinel/status",
        "create /api/v1/namespaces/default/events",
    ]


def test_ready_waits_for_discovery_and_for_each_spec_change(cluster):
    cluster.add_node("gpu")
    cluster.add_node("slow")
    cluster.add_node("windows", {"kubernetes.io/os": "windows"})
    cluster.apply(make_policy())
    cluster.start_agent("gpu")
    cluster.report_status("gpu")

    wait_until(lambda: cluster.get("gpupolicy", "default")["status"].get("readyNodes") == 1)
    waiting = get_condition(cluster.get("gpupolicy", "default"), "Ready")
    assert (waiting["status"], waiting["message"][:5]) == ("False", "slow:")

    cluster.start_agent("slow")
    cluster.report_status("slow", Phase.NO_GPU)
    cluster.wait_for_condition("gpupolicy", "default", "Ready")
    assert cluster.list_names("gpunode") == {"gpu"}

    cluster.apply(make_policy({"toolkit": {"enabled": False}}))
    cluster.wait_for_condition("gpupolicy", "default", "Reconciling", reason="WaitingForAgent")

    # Ready stays true for the previous generation, which `kubectl wait` does not accept.
    wait_arguments = ("wait", "--for=condition=Ready", "gpupolicy/default", "--timeout=0")
    status = cluster.get("gpupolicy", "default")["status"]
    ready = next(condition for condition in status["conditions"] if condition["type"] == "Ready")
    assert (ready["status"], ready["observedGeneration"], status["allocatable"]) == ("True", 1, 2)
    assert cluster.kubectl(*wait_arguments, check=False).returncode == 1

    wait_until(lambda: cluster.get("gpunode", "gpu")["metadata"]["generation"] == 2)
    cluster.report_status("gpu")
    cluster.wait_for_condition("gpupolicy", "default", "Ready")
    assert cluster.kubectl(*wait_arguments, check=False).returncode == 0

    cluster.kubectl("cordon", "gpu")
    wait_until(lambda: cluster.get("gpupolicy", "default")["status"]["allocatable"] == 0)


def test_stale_ready_status_is_invalidated(cluster):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    labels = cluster.get_labels("gpu")

    cluster.set_agent_state(
        "gpu", {"terminated": {"exitCode": 1, "finishedAt": "2026-06-01T00:00:00Z"}}
    )

    node = cluster.wait_for_condition("gpunode", "gpu", "Ready", "False", "AgentUnavailable")
    assert (node["status"]["phase"], node["status"]["allocatable"]) == ("Unknown", 0)
    cluster.wait_for_condition("gpupolicy", "default", "Ready", "False", "AgentUnavailable")
    wait_until(lambda: cluster.list_events("gpu", "AgentUnavailable"))
    assert cluster.get_labels("gpu") == labels


def test_image_pull_failure_stalls_policy(cluster):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.start_agent("gpu")

    cluster.set_agent_state("gpu", {"waiting": {"reason": "ImagePullBackOff"}})

    stalled = cluster.wait_for_condition(
        "gpupolicy", "default", "Stalled", reason="AgentUnavailable"
    )
    assert "the image stoker:typo cannot be pulled" in stalled["status"]["message"]


def test_manual_edits_of_labels_taints_and_gpunodes_are_reverted(cluster):
    external_taint = {"key": "theirs", "effect": "NoSchedule"}
    cluster.add_node("gpu", taints=[external_taint])
    cluster.apply(make_policy({"fallback": {"mode": "Taint"}}))
    partial = factories.make_nvml_gpu(0, memory=factories.UNSUPPORTED_CALL)
    cluster.make_node_ready("gpu", phase=Phase.DEGRADED, gpus=[partial])
    wait_until(lambda: "stoker.dev/degraded" in cluster.get_managed_keys("gpu"))
    node, spec = cluster.get("node", "gpu"), cluster.get("gpunode", "gpu")["spec"]

    cluster.kubectl(
        "label", "node", "gpu", "--overwrite", "nvidia.com/gpu.count=9", "stoker.dev/gpu.present-"
    )
    cluster.kubectl("taint", "node", "gpu", "stoker.dev/degraded-")
    cluster.patch("gpunode", "gpu", {"spec": {"driver": {"version": "470", "enabled": False}}})

    wait_until(lambda: cluster.get_labels("gpu") == node["metadata"]["labels"])
    wait_until(lambda: cluster.get("node", "gpu")["spec"] == node["spec"])
    wait_until(lambda: cluster.get("gpunode", "gpu")["spec"] == spec)
    assert external_taint in node["spec"]["taints"]

    cluster.kubectl("delete", "gpunode", "gpu", "--wait=false")
    assert wait_until(lambda: cluster.get("gpunode", "gpu"))["spec"] == spec
    assert cluster.get_labels("gpu") == node["metadata"]["labels"]

    cluster.kubectl("delete", "node", "gpu")
    wait_until(lambda: not cluster.get("gpunode", "gpu"))


def test_status_command_detects_stopped_controller(cluster, controller):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    assert cluster.run_stoker("status").returncode == 0

    controller.stop()
    cluster.report_status("gpu", Phase.FAILED, uvm_loaded=False)

    status = cluster.run_stoker("status")
    assert (status.returncode, status.stdout.splitlines()[0]) == (
        1,
        "ClusterPolicy default: not ready",
    )
    assert "check that stoker-controller is running" in status.stdout


def test_status_watch_prints_each_change(cluster):
    cluster.add_node("gpu")
    command = cluster.client.stoker_command("status", "--watch", "-o", "json")
    with subprocess.Popen(command, env=cluster.client.environment, stdout=subprocess.PIPE) as watch:
        try:
            reports = map(json.loads, watch.stdout)
            assert next(reports) == {"ready": False, "policies": [], "nodes": []}
            cluster.apply(make_policy())
            cluster.make_node_ready("gpu")
            ready = next(report for report in reports if report["ready"])
        finally:
            watch.kill()

    assert ready["policies"][0]["allocatable"] == 2
