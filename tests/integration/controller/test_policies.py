"""Reconciliation of ClusterPolicies."""

import json

import pytest

from stoker.api.gpunode import Phase
from stoker.api.toolkit import Toolkit
from tests.integration.controller.fake_nodes import NFD_CRD
from tests.support.cluster import get_condition, make_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("controller")

CONTAINER = "/spec/template/spec/containers/0"
EDITS = {
    "changed": {"op": "replace", "path": f"{CONTAINER}/image", "value": "other"},
    "added": {"op": "add", "path": f"{CONTAINER}/env/-", "value": {"name": "A", "value": "b"}},
    "added section": {"op": "add", "path": "/spec/template/spec/nodeSelector", "value": {"a": "b"}},
    "removed": {"op": "remove", "path": f"{CONTAINER}/livenessProbe"},
    "removed item": {"op": "remove", "path": f"{CONTAINER}/volumeMounts/2"},
}


def test_oldest_policy_is_active_and_next_takes_over_without_teardown(cluster):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    uids = [
        item["metadata"]["uid"]
        for item in (cluster.get_agent_daemon_set(), cluster.get("gpunode", "gpu"))
    ]

    cluster.apply(make_policy({"fallback": {"mode": "Taint"}}, name="a-second"))

    second = cluster.wait_for_condition("gpupolicy", "a-second", "Stalled", reason="Superseded")
    assert "default is older" in second["status"]["message"]
    assert get_condition(second, "Ready")["status"] == "False"
    assert cluster.get("gpunode", "gpu")["spec"] == {
        "monitoring": {"memoryGuard": {"action": "Evict"}},
        "toolkit": {"image": Toolkit().image},
    }
    wait_until(lambda: cluster.list_events("a-second", "Superseded"))

    cluster.kubectl("delete", "gpupolicy", "default", "--timeout=150s")
    wait_until(lambda: cluster.get("gpunode", "gpu")["spec"].get("fallback") == {"mode": "Taint"})
    now = cluster.get_agent_daemon_set(), cluster.get("gpunode", "gpu")
    assert [item["metadata"]["uid"] for item in now] == uids
    assert "removalRequestedAt" not in now[1]["spec"]


def test_manual_daemon_set_edits_are_reverted(cluster):
    cluster.apply(make_policy())
    original = wait_until(cluster.get_agent_daemon_set)["spec"]
    target = ("daemonset", "stoker-agent", "-nstoker")

    for name, edit in EDITS.items():
        patched = cluster.kubectl(
            "patch", *target, "--type=json", "-p", json.dumps([edit]), "-ojson"
        )
        assert json.loads(patched.stdout)["spec"] != original, name
        wait_until(lambda: cluster.get_agent_daemon_set()["spec"] == original)
    wait_until(lambda: len(cluster.list_events("default", "EditReverted")) == len(EDITS))

    cluster.kubectl("delete", *target, "--wait=false")
    assert wait_until(cluster.get_agent_daemon_set)["spec"] == original


def test_rollout_restart_is_not_reverted(cluster):
    cluster.apply(make_policy())
    wait_until(cluster.get_agent_daemon_set)

    cluster.kubectl("rollout", "restart", "daemonset/stoker-agent", "-nstoker")
    cluster.apply(make_policy({"rollout": {"maxUnavailable": 7}}))

    wait_until(
        lambda: (
            cluster.get_agent_daemon_set()["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"]
            == 7
        )
    )
    annotations = cluster.get_agent_daemon_set()["spec"]["template"]["metadata"]["annotations"]
    assert "kubectl.kubernetes.io/restartedAt" in annotations


def test_nfd_is_used_once_installed_and_its_rule_is_pruned(cluster):
    covered = {"feature.node.kubernetes.io/kernel-version.major": "6"}
    cluster.apply(make_policy({"nodeFeatures": {"discovery": "NFD"}}))
    cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="NFDNotFound")

    cluster.apply(NFD_CRD)
    cluster.apply(make_policy())
    (rule,) = wait_until(lambda: cluster.list_objects("nodefeaturerule"))
    cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="NoGPUNodes")
    cluster.add_node("nfd-cpu", covered)
    cluster.add_node("nfd-gpu", covered | rule["spec"]["rules"][0]["labels"])
    cluster.add_node("uncovered")

    wait_until(lambda: cluster.list_names("gpunode") == {"nfd-gpu", "uncovered"})
    assert cluster.get_managed_keys("nfd-cpu") == set()

    cluster.apply(make_policy({"nodeFeatures": {"discovery": "Builtin"}}))
    wait_until(lambda: cluster.list_objects("nodefeaturerule") == [])
    wait_until(lambda: "nfd-cpu" in cluster.list_names("gpunode"))


def test_sharing_pool_keeps_node_whose_product_label_it_changes(cluster):
    pool = {"name": "t4", "nodeSelector": {"nvidia.com/gpu.product": "Tesla-T4"}}
    cluster.add_node("gpu")
    cluster.apply(make_policy({"pools": [pool | {"sharing": {"replicas": 4}}]}))
    cluster.start_agent("gpu")
    cluster.report_status("gpu")
    wait_until(lambda: cluster.get("gpunode", "gpu")["spec"].get("pool") == "t4")
    generation = cluster.get("gpunode", "gpu")["metadata"]["generation"]

    cluster.report_status("gpu")

    wait_until(lambda: cluster.get_labels("gpu")["nvidia.com/gpu.product"] == "Tesla-T4-SHARED")
    assert cluster.get_labels("gpu")["stoker.dev/gpu.model"] == "Tesla-T4"
    cluster.wait_for_condition("gpupolicy", "default", "Reconciling", "False")
    assert cluster.get("gpunode", "gpu")["metadata"]["generation"] == generation


def test_unsatisfiable_scope_removes_nothing_and_restarts_no_agent(cluster):
    cluster.add_node("gpu", {"pool": "a"})
    cluster.apply(make_policy({"nodeSelector": {"pool": "a"}}))
    cluster.make_node_ready("gpu")
    marks, agents = cluster.get_managed_keys("gpu"), cluster.get_agent_daemon_set()["spec"]

    cluster.apply(make_policy({"nodeSelector": {"pool": "typo"}, "driver": {"enabled": False}}))

    cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="NoMatchingNodes")
    wait_until(lambda: cluster.get("gpunode", "gpu")["spec"].get("driver") == {"enabled": False})
    assert "removalRequestedAt" not in cluster.get("gpunode", "gpu")["spec"]
    assert (cluster.get_managed_keys("gpu"), cluster.get_agent_daemon_set()["spec"]) == (
        marks,
        agents,
    )

    cluster.apply(
        make_policy({"nodeSelector": {"pool": "a"}, "nodeFeatures": {"discovery": "NFD"}})
    )
    cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="NFDNotFound")
    assert (cluster.get_managed_keys("gpu"), cluster.get_agent_daemon_set()["spec"]) == (
        marks,
        agents,
    )


def test_last_node_leaving_selector_keeps_gpus_advertised(cluster):
    cluster.add_node("gpu", {"pool": "a"})
    cluster.apply(make_policy({"nodeSelector": {"pool": "a"}}))
    cluster.make_node_ready("gpu")

    cluster.kubectl("label", "node", "gpu", "pool-")

    cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="NoMatchingNodes")
    assert cluster.get("gpunode", "gpu")["metadata"]["generation"] == 1


def test_deletion_waits_for_agent_across_controller_restart(cluster, controller):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")

    controller.stop()
    cluster.kubectl("delete", "gpupolicy", "default", "--wait=false")
    controller.start()

    cluster.wait_for_condition("gpupolicy", "default", "Reconciling", reason="Removing")
    wait_until(lambda: "removalRequestedAt" in cluster.get("gpunode", "gpu")["spec"])
    assert cluster.get_agent_daemon_set()
    assert cluster.get_managed_keys("gpu")

    cluster.report_status("gpu", Phase.REMOVED)
    wait_until(lambda: not cluster.get_agent_daemon_set())
    assert cluster.get("gpupolicy", "default")
    cluster.stop_agent("gpu")
    wait_until(lambda: not cluster.get("gpupolicy", "default"))
    assert (cluster.get_managed_keys("gpu"), cluster.list_objects("gpunode")) == (set(), [])


def test_deletion_times_out_on_unresponsive_agent_and_reports_remainder(cluster):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    cluster.stop_agent("gpu")
    cluster.kubectl("delete", "gpupolicy", "default", "--wait=false")
    wait_until(lambda: "removalRequestedAt" in cluster.get("gpunode", "gpu")["spec"])

    def count_deletions():
        return sum(
            item.startswith("delete") and "gpunodes/gpu" in item for item in cluster.list_writes()
        )

    # The finalizer keeps the GPUNode cached, as a slow watch does, so the removal is repeated.
    before, late = count_deletions(), {"removalRequestedAt": "2020-01-01T00:00:00Z"}
    cluster.patch("gpunode", "gpu", {"metadata": {"finalizers": ["a.test/b"]}, "spec": late})
    wait_until(lambda: count_deletions() > before + 1)
    cluster.patch("gpunode", "gpu", {"metadata": {"finalizers": None}})

    wait_until(lambda: not cluster.get("gpupolicy", "default"))
    (event,) = cluster.list_events("gpu", "RemovalUnconfirmed")
    assert "/var/lib/stoker" in event["message"]


def test_agent_timeout_does_not_override_running_gpu_pod(cluster):
    cluster.add_node("gpu")
    cluster.apply(make_policy())
    cluster.make_node_ready("gpu")
    cluster.add_gpu_pod("train", "gpu")
    cluster.stop_agent("gpu")
    cluster.kubectl("delete", "gpupolicy", "default", "--wait=false")
    wait_until(lambda: "removalRequestedAt" in cluster.get("gpunode", "gpu")["spec"])
    expired = {"spec": {"removalRequestedAt": "2020-01-01T00:00:00Z"}}

    cluster.patch("gpunode", "gpu", expired)

    def is_blocked_or_deleted():
        item = cluster.get("gpupolicy", "default")
        return item is None or item["status"]["reason"] == "GPUsInUse"

    wait_until(is_blocked_or_deleted)
    assert cluster.get_agent_daemon_set()
    message = cluster.get("gpupolicy", "default")["status"]["message"]
    assert message.startswith("gpu: GPUs are in use by stoker/train. The agent")

    cluster.force_removal()
    wait_until(lambda: cluster.get("gpunode", "gpu")["spec"].get("removalForced"))
    cluster.patch("gpunode", "gpu", expired)
    wait_until(lambda: not cluster.get("gpupolicy", "default"))


def test_admission_mutation_of_daemon_set_is_not_reverted(cluster):
    """A mutating webhook's changes are attributed to the request's field manager."""
    cluster.apply(make_policy())
    wait_until(cluster.get_agent_daemon_set)
    first = {"op": "add", "path": f"{CONTAINER}/env/0", "value": {"name": "PROXY", "value": "x"}}
    target = ("daemonset", "stoker-agent", "-nstoker", "--field-manager=stoker")
    cluster.kubectl("patch", *target, "--type=json", "-p", json.dumps([first]))

    cluster.apply(make_policy(name="sentinel"))
    cluster.wait_for_condition("gpupolicy", "sentinel", "Stalled")

    assert cluster.list_events("default", "EditReverted") == []


def test_nodes_leave_the_selector_within_the_budget_and_not_while_paused(cluster):
    def list_leaving_nodes():
        gpu_nodes = cluster.list_objects("gpunode")
        return [
            item["metadata"]["name"] for item in gpu_nodes if "removalRequestedAt" in item["spec"]
        ]

    def apply_selector(*, paused):
        rollout = {"paused": paused, "maxUnavailable": 1}
        cluster.apply(make_policy({"nodeSelector": {"pool": "a"}, "rollout": rollout}))

    cluster.apply(make_policy())
    for node in "abc":
        cluster.add_node(node, {"pool": node})
        cluster.start_agent(node)
        cluster.report_status(node)
    cluster.wait_for_condition("gpupolicy", "default", "Ready")

    apply_selector(paused=True)
    cluster.wait_for_condition("gpupolicy", "default", "Reconciling", reason="RolloutPaused")
    assert list_leaving_nodes() == []

    apply_selector(paused=False)
    for node in "bc":
        assert wait_until(list_leaving_nodes) == [node]
        cluster.report_status(node, Phase.REMOVED)
        wait_until(lambda node=node: not cluster.get("gpunode", node))
