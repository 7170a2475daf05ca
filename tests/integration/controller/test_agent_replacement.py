"""The controller's choice for a new agent pod that awaits its predecessor. No scheduler runs."""

from tests.support.cluster import make_policy
from tests.support.waiting import wait_until

TAINT = "stoker.dev/devices-changing"


def set_status(cluster, kind, name, status):
    cluster.patch(kind, name, {"status": status}, namespace="stoker", subresource="status")


def start_replacement(cluster, node, max_pods, cpu="1"):
    cluster.add_node(node)
    allocatable = {"pods": str(max_pods), "cpu": cpu, "memory": "1Gi"}
    set_status(cluster, "node", node, {"allocatable": allocatable})
    cluster.start_agent(node)
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    set_status(cluster, "pod", f"agent-{node}", ready)
    template = cluster.get_agent_daemon_set()["spec"]["template"]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    template["spec"]["affinity"]["nodeAffinity"] = required
    template["metadata"] |= {"name": f"new-{node}", "namespace": "stoker"}
    cluster.apply({"apiVersion": "v1", "kind": "Pod"} | template)


def wait_for_label(cluster, node, expected):
    def has_label():
        labels = cluster.get("pod", f"new-{node}", "stoker")["metadata"]["labels"]
        return labels.get("stoker.dev/replacement") == expected

    wait_until(has_label)


def is_old_pod_deleted(cluster, node):
    return "deletionTimestamp" in cluster.get("pod", f"agent-{node}", "stoker")["metadata"]


def test_old_agents_on_full_nodes_are_deleted_within_budget_after_tainting(cluster, controller):
    cluster.apply(make_policy({"rollout": {"maxUnavailable": 1}}))
    start_replacement(cluster, "first", max_pods=1)
    wait_until(lambda: is_old_pod_deleted(cluster, "first"))
    assert TAINT in cluster.get_taint_keys("first")

    start_replacement(cluster, "second", max_pods=1)
    start_replacement(cluster, "small", max_pods=2, cpu="50m")
    start_replacement(cluster, "large", max_pods=2)

    wait_for_label(cluster, "small", "Blocked")
    wait_for_label(cluster, "large", "Overlap")
    assert not any(is_old_pod_deleted(cluster, node) for node in ("second", "small", "large"))
    assert TAINT not in cluster.get_taint_keys("second") | cluster.get_taint_keys("small")

    cluster.kubectl("delete", "node", "first")
    wait_until(lambda: is_old_pod_deleted(cluster, "second"))
