"""Ready stays true through changes that disturb no pod, and waiting on it still works."""

import pytest

from tests.support.cluster import ROOT, get_condition
from tests.support.waiting import wait_until


def get_ready_transition_time(cluster):
    policy = cluster.wait_for_condition("gpupolicy", "default", "Ready")
    return get_condition(policy, "Ready")["lastTransitionTime"]


def test_ready_stays_true_while_time_slicing_by_product_label(cluster):
    transition_time = get_ready_transition_time(cluster)
    pool = {"name": "t4", "nodeSelector": {"nvidia.com/gpu.product": "Tesla-T4"}}

    cluster.set_policy({"pools": [pool | {"sharing": {"replicas": 4}}]})
    cluster.kubectl("wait", "--for=condition=Ready", "gpupolicy/default", "--timeout=300s")

    assert cluster.get_allocatable("cdi-off") == 16
    assert cluster.get_labels("cdi-off")["nvidia.com/gpu.product"] == "Tesla-T4-SHARED"
    assert cluster.get("gpunode", "cdi-off")["spec"]["pool"] == "t4"
    assert get_ready_transition_time(cluster) == transition_time


@pytest.mark.long
def test_ready_stays_true_while_helm_replaces_all_agents(cluster):
    def get_agent_uids():
        return {pod["metadata"]["uid"] for pod in cluster.list_stoker_pods("agent")}

    def upgrade_chart(log_level):
        old_uids = get_agent_uids()
        options = ("-nstoker", "--reuse-values", "--wait", f"--set=logLevel={log_level}")
        cluster.lab.helm("upgrade", "stoker", ROOT / "deploy/helm/stoker", *options)
        wait_until(lambda: get_agent_uids().isdisjoint(old_uids))
        cluster.wait_for_condition("gpupolicy", "default", "Reconciling", "False")

    cluster.apply_policy_and_wait({"rollout": {"maxUnavailable": "100%"}})
    transition_time = get_ready_transition_time(cluster)

    try:
        upgrade_chart("debug")
        assert get_ready_transition_time(cluster) == transition_time
    finally:
        upgrade_chart("info")
