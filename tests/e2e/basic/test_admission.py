"""No pod fails during a planned change of a node. benchmarks/admission.py counts more pods."""

import pytest
from kubernetes.utils import parse_quantity

from stoker.kube.resources import PODS
from tests.support.arrivals import PodStream
from tests.support.waiting import wait_until

TAINT = "stoker.dev/devices-changing"
NODE = "hgx"


def get_reporting_pod(cluster):
    return cluster.get("gpunode", NODE)["status"]["agent"]["podUID"]


def list_unfinished_pods(cluster, node):
    pods = (pod for pod in cluster.read(PODS)["items"] if pod["spec"].get("nodeName") == node)
    return [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]


def start_pod_with_all_free_memory(cluster, node):
    agent = cluster.wait_for_stoker_pod("agent", node)["spec"]["containers"][0]
    allocatable = parse_quantity(cluster.get("node", node)["status"]["allocatable"]["memory"])
    free_bytes = allocatable - parse_quantity(agent["resources"]["requests"]["memory"])
    resources = {"requests": {"memory": str(free_bytes)}, "limits": {"nvidia.com/gpu": 1}}
    return cluster.start_job(node, container={"resources": resources})


def fill_pod_slots(cluster, node):
    """Return how many pods bring `node` to maxPods. A missing volume keeps them from starting."""
    max_pods = int(cluster.get("node", node)["status"]["allocatable"]["pods"])
    pod_count = max_pods - len(list_unfinished_pods(cluster, node))
    mount = {"name": "missing", "mountPath": "/missing"}
    spec = {
        "nodeName": node,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "containers": [{"name": "main", "image": "unused", "volumeMounts": [mount]}],
        "volumes": [{"name": "missing", "hostPath": {"path": "/missing", "type": "File"}}],
    }
    metadata = {"generateName": "filler-", "labels": {"app": "filler"}}
    for _ in range(pod_count):
        cluster.create(PODS.in_namespace("default"), {"metadata": metadata, "spec": spec})
    return pod_count


def test_no_pod_fails_while_the_agent_restarts(cluster):
    old_pod = cluster.wait_for_stoker_pod("agent", NODE)["metadata"]
    stream, observed_taints = PodStream(cluster, NODE, max_unfinished=4), set()

    def has_new_reporter():
        observed_taints.update(cluster.get_taint_keys(NODE))
        return get_reporting_pod(cluster) != old_pod["uid"]

    with stream.keep_creating():
        cluster.kubectl("delete", "pod", "-nstoker", old_pod["name"], "--wait=false")
        wait_until(has_new_reporter)
        wait_until(
            lambda: cluster.get_allocatable(NODE) and TAINT not in cluster.get_taint_keys(NODE)
        )

    assert (stream.collect_failures(), observed_taints) == ([], {TAINT})


def test_no_pod_fails_while_sharing_changes(cluster):
    sharing = {"replicas": 2, "rename": True}
    pool = {"name": "shared", "nodeSelector": {"kubernetes.io/hostname": NODE}, "sharing": sharing}
    stream, observed_taints = PodStream(cluster, NODE, max_unfinished=4), set()

    def has_changed():
        observed_taints.update(cluster.get_taint_keys(NODE))
        return cluster.get_allocatable(NODE) == 0 and TAINT not in cluster.get_taint_keys(NODE)

    with stream.keep_creating():
        cluster.set_policy({"pools": [pool]})
        wait_until(has_changed)

    stream.delete_unscheduled()
    assert (stream.collect_failures(), observed_taints) == ([], {TAINT})


@pytest.mark.parametrize("at_max_pods", [False, pytest.param(True, marks=pytest.mark.long)])
def test_agents_overlap_where_both_fit_and_no_pod_fails_or_is_preempted(cluster, at_max_pods):
    cluster.apply_policy_and_wait({"rollout": {"maxUnavailable": "100%"}})
    old_uid = get_reporting_pod(cluster)
    job = start_pod_with_all_free_memory(cluster, "rhel")
    filler_count = fill_pod_slots(cluster, "cdi-off") if at_max_pods else 0
    stream, running_counts = PodStream(cluster, NODE, max_unfinished=4), set()

    def has_new_reporter():
        pods = cluster.list_stoker_pods("agent", NODE)
        running_counts.add(sum(pod["status"]["phase"] == "Running" for pod in pods))
        return get_reporting_pod(cluster) != old_uid and len(pods) == 1

    with stream.keep_creating():
        cluster.kubectl("rollout", "restart", "-nstoker", "daemonset/stoker-agent")
        wait_until(has_new_reporter)
    cluster.kubectl("rollout", "status", "-nstoker", "daemonset/stoker-agent")
    wait_until(
        lambda: len(cluster.list_stoker_pods("agent")) == len(cluster.list_objects("gpunode"))
    )

    fillers = cluster.list_objects("pod", labels="app=filler", fields="status.phase=Pending")
    cluster.kubectl("delete", "--raw", "/api/v1/namespaces/default/pods?labelSelector=app%3Dfiller")
    assert (stream.collect_failures(), max(running_counts), len(fillers)) == ([], 2, filler_count)
    cluster.assert_job_running(job)
    (status,) = cluster.wait_for_stoker_pod("agent", NODE)["status"]["containerStatuses"]
    assert status["restartCount"] == 0
