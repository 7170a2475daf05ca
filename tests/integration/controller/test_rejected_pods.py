"""The controller deletes the replicas that a reboot has failed, once they are replaced."""

from stoker.kube.resources import PODS
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until

# As written by kubelet 1.34 after a reboot.
NO_PLUGIN = (
    "Pod was rejected: Allocate failed due to no healthy devices present; "
    "cannot allocate unhealthy devices nvidia.com/gpu, which is unexpected"
)
ALLOCATE_FAILED = "Pod was rejected: Allocate failed due to rpc error: the container asks for 2"


def create_pod(cluster, name, owner, message=None, kind="ReplicaSet", node="gpu"):
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner}
    metadata = {"name": name, "ownerReferences": [reference | {"controller": True}]}
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "any"}]}
    spec["automountServiceAccountToken"] = False
    cluster.create(PODS.in_namespace("stoker"), {"metadata": metadata, "spec": spec})
    if message:
        status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}
        cluster.patch("pod", name, {"status": status}, namespace="stoker", subresource="status")


def test_only_replaced_gpu_replica_on_managed_node_is_deleted(cluster, controller):
    cluster.apply(make_policy())
    cluster.add_node("gpu")
    cluster.make_node_ready("gpu")
    create_pod(cluster, "unreplaced", "other", NO_PLUGIN)
    create_pod(cluster, "refused", "server", ALLOCATE_FAILED)
    create_pod(cluster, "other-vendor", "server", NO_PLUGIN.replace("nvidia.com", "amd.com"))
    create_pod(cluster, "unmanaged", "server", NO_PLUGIN, node="elsewhere")
    create_pod(cluster, "job", "batch", NO_PLUGIN, kind="Job")
    create_pod(cluster, "job-replacement", "batch", kind="Job")
    create_pod(cluster, "rejected", "server", NO_PLUGIN)

    create_pod(cluster, "replacement", "server")

    (event,) = wait_until(lambda: cluster.list_events("gpu", "RejectedPodDeleted"))
    assert "stoker/rejected" in event["message"]
    failed = cluster.list_objects("pod", "stoker", fields="status.phase=Failed")
    expected = {"unreplaced", "refused", "other-vendor", "unmanaged", "job"}
    assert {pod["metadata"]["name"] for pod in failed} == expected
