"""The controller's Events for what a node's memory guard reports."""

from tests.support.cluster import make_policy
from tests.support.exposition import parse_series
from tests.support.waiting import wait_until

EVICTION_COUNTER = 'stoker_evictions_total{cause="memory",result="evicted"}'


def create_node_and_pod(cluster):
    """Return the pod's namespace, name and uid."""
    cluster.apply(make_policy())
    cluster.add_node("spark")
    cluster.make_node_ready("spark")
    spec = {"nodeName": "spark", "containers": [{"name": "main", "image": "any"}]}
    spec |= {"automountServiceAccountToken": False}
    metadata = {"name": "train", "namespace": "stoker"}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    return metadata | {"uid": cluster.get("pod", "train", "stoker")["metadata"]["uid"]}


def patch_status(cluster, **status):
    cluster.patch("gpunode", "spark", {"status": status}, subresource="status")


def list_messages(cluster, pod, reason):
    fields = f"involvedObject.uid={pod['uid']},reason={reason}"
    return sorted(
        event["message"] for event in cluster.list_objects("event", "stoker", fields=fields)
    )


def test_over_limit_pod_gets_event_and_is_not_deleted(cluster, controller):
    """Deleting the pod would let its ReplicaSet bypass the kubelet's restart backoff."""
    pod = create_node_and_pod(cluster)
    offender = pod | {"reason": "HostMemoryCritical", "message": "It uses 100 GiB."}

    patch_status(cluster, memoryOffenders=[offender])

    messages = wait_until(lambda: list_messages(cluster, pod, "HostMemoryCritical"))
    assert messages == ["It uses 100 GiB."]
    assert "deletionTimestamp" not in cluster.get("pod", "train", "stoker")["metadata"]


def test_each_eviction_is_reported_and_counted_once_across_leaders(cluster, replica):
    first_leader = replica("first", {})
    pod = create_node_and_pod(cluster)
    evictions = [
        pod | {"time": f"2026-01-01T00:00:0{index}Z", "message": f"Eviction {index}."}
        for index in range(2)
    ]
    patch_status(cluster, memoryEvictions=evictions[:1])
    wait_until(lambda: parse_series(first_leader.fetch("/metrics"))[EVICTION_COUNTER] == 1)
    first_leader.process.terminate()
    first_leader.process.wait()

    patch_status(cluster, memoryEvictions=evictions)
    second_leader = replica("second", {})

    wait_until(lambda: len(cluster.list_events("spark", "EvictedForMemory")) == 2)
    assert list_messages(cluster, pod, "EvictedForMemory") == ["Eviction 0.", "Eviction 1."]
    assert wait_until(lambda: parse_series(second_leader.fetch("/metrics"))[EVICTION_COUNTER]) == 1
