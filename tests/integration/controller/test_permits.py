"""Drain permits, with the real controller and the real Eviction API."""

import pytest

from tests.support.cluster import get_condition, make_policy
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("controller")

LAYOUT = "all-3g.20gb"
WAITING = {"migLayout": LAYOUT, "rearrangement": "WaitingForTurn"}


def start_nodes(cluster, **rollout):
    cluster.apply(make_policy({"mig": {"layout": LAYOUT}, "rollout": rollout}))
    for node in "ab":
        cluster.add_node(node)
        cluster.start_agent(node)
        cluster.report_status(node)
    cluster.wait_for_condition("gpupolicy", "default", "Ready")


def patch_status(cluster, kind, name, status, **options):
    cluster.patch(kind, name, {"status": status}, subresource="status", **options)


def list_permit_holders(cluster):
    return [
        record["metadata"]["name"]
        for record in cluster.list_objects("gpunode")
        if "stoker.dev/drain-allowed-at" in record["metadata"].get("annotations", {})
    ]


def test_layout_failure_on_canary_blocks_other_drains_until_retry(cluster):
    start_nodes(cluster, maxUnavailable=2)
    for node in "ab":
        patch_status(cluster, "gpunode", node, WAITING)
    assert wait_until(lambda: list_permit_holders(cluster)) == ["a"]

    patch_status(cluster, "gpunode", "a", {"rearrangement": None, "layoutFailure": "No memory."})

    stalled = cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="ChangeStopped")
    assert "It failed on a. No memory." in get_condition(stalled, "Stalled")["message"]
    wait_until(lambda: not list_permit_holders(cluster))

    cluster.kubectl("delete", "node", "a")
    wait_until(lambda: cluster.get("gpupolicy", "default")["status"]["nodes"] == 1)
    assert (
        get_condition(cluster.get("gpupolicy", "default"), "Stalled")["reason"] == "ChangeStopped"
    )
    wait_until(lambda: not cluster.get("gpunode", "a"))
    cluster.add_node("a")
    cluster.report_status("a")
    patch_status(cluster, "gpunode", "a", {"migLayout": LAYOUT, "layoutFailure": "No memory."})
    wait_until(lambda: "disruption-state" in str(cluster.get("gpunode", "a")["metadata"]))
    assert list_permit_holders(cluster) == []

    cluster.kubectl("annotate", "gpupolicy", "default", "stoker.dev/retry=1")
    wait_until(
        lambda: (
            cluster.get("gpunode", "a")["metadata"].get("annotations", {}).get("stoker.dev/retry")
        )
    )


@pytest.mark.long
def test_rejected_eviction_times_out_and_resumes_after_successful_dry_run(cluster):
    start_nodes(cluster, maxUnavailable=1, drainTimeoutSeconds=10)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"}
    container = {"name": "main", "image": "any", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    metadata = {"name": "web", "namespace": "stoker", "labels": {"app": "web"}}
    cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata | {"ownerReferences": [owner | {"controller": True}]},
            "spec": {"nodeName": "a", "containers": [container]},
        }
    )
    patch_status(cluster, "pod", "web", {"phase": "Running"}, namespace="stoker")
    cluster.kubectl("create", "pdb", "web", "-nstoker", "--selector=app=web", "--min-available=1")
    counts = {"currentHealthy": 0, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0}
    patch_status(cluster, "pdb", "web", counts | {"observedGeneration": 1}, namespace="stoker")
    waiting = WAITING | {"affectedPods": ["stoker/web"], "occupants": None}
    draining = {"rearrangement": "Draining", "occupants": ["stoker/web"]}
    patch_status(cluster, "gpunode", "a", waiting)
    wait_until(lambda: list_permit_holders(cluster))
    patch_status(cluster, "gpunode", "a", draining)

    stalled = cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="DrainBlocked")
    assert "stoker/web cannot be evicted" in get_condition(stalled, "Stalled")["message"]
    assert list_permit_holders(cluster) == []

    patch_status(cluster, "gpunode", "a", waiting)
    cluster.kubectl("delete", "pdb", "web", "-nstoker")
    wait_until(lambda: list_permit_holders(cluster))
    assert "deletionTimestamp" not in cluster.get("pod", "web", "stoker")["metadata"]

    patch_status(cluster, "gpunode", "a", draining)
    (event,) = wait_until(
        lambda: cluster.list_objects("event", "stoker", fields="reason=PodEvicted")
    )
    assert (event["involvedObject"]["name"], "MIG layout" in event["message"]) == ("web", True)
