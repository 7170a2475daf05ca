"""Time-slicing."""

from collections import Counter

import yaml

from tests.support.cluster import ROOT, get_condition
from tests.support.explain import get_messages, run_explain
from tests.support.metrics import MIB
from tests.support.waiting import wait_until

PLAIN, RENAMED = "nvidia.com/gpu", "nvidia.com/gpu.shared"
SHARED = {"resources": {"limits": {RENAMED: 1}}}


def make_sharing_spec(node, **sharing):
    pool = {"name": "shared", "nodeSelector": {"kubernetes.io/hostname": node}, "sharing": sharing}
    return {"pools": [pool], "monitoring": {"intervalSeconds": 1}}


def wait_for_allocatable(cluster, node, plain, renamed=0):
    def check_counts():
        allocatable = cluster.get("node", node)["status"]["allocatable"]
        assert [int(allocatable.get(resource, 0)) for resource in (PLAIN, RENAMED)] == [
            plain,
            renamed,
        ]
        return True

    wait_until(check_counts)


def explain_pending(cluster, pod, cause):
    cluster.assert_unschedulable(pod, "Insufficient")
    groups = {
        group["reason"]: group
        for group in run_explain(cluster, f"pod/{pod}", usable=False)["nodes"]
    }
    return groups[cause]["cases"][0]["detail"]


def test_four_pods_share_a_gb10_with_separate_metrics_and_fifth_is_pending(cluster):
    first = cluster.start_allocating_pod("spark", 700, percent=30)

    cluster.apply_policy_and_wait(make_sharing_spec("spark", replicas=4))
    pods = [first, *(cluster.start_allocating_pod("spark", mib) for mib in (1700, 2700, 3700))]
    fifth = cluster.start_pod("spark")

    assert explain_pending(cluster, fifth, "GPUsInUse").startswith("4 of 4 GPU replicas taken")
    assert cluster.get_labels("spark")["nvidia.com/gpu.product"] == "NVIDIA-GB10-SHARED"
    assert "1/1, 4 replicas" in cluster.run_stoker("status").stdout
    assert (cluster.get_allocatable("spark"), cluster.get_allocatable("hgx")) == (4, 8)

    def check_pod_metrics():
        scrape = cluster.scrape_metrics("spark")
        memory = [scrape.get_value("stoker_pod_gpu_memory_bytes", pod=pod) for pod in pods]
        idle = [bool(scrape.get_value("stoker_gpu_idle_seconds", pod=pod)) for pod in pods]
        assert [(value or 0) // MIB for value in memory] == [1000, 2000, 3000, 4000]
        assert idle == [False, True, True, True]
        return scrape.get_label_values("DCGM_FI_DEV_GPU_TEMP", "pod") == set(pods)

    wait_until(check_pod_metrics)

    # The first pod has an id from before the GPU was shared, and a new agent has to count it.
    cluster.restart_agent("spark")
    cluster.wait_for_condition("gpunode", "spark", "Ready")
    cluster.kubectl("delete", "pod", pods.pop())
    assert cluster.wait_for_pod_exit(fifth)[0] == "Succeeded"

    policy = cluster.wait_for_condition("gpupolicy", "default", "Ready")
    cluster.set_policy()
    spark = cluster.wait_for_condition("gpunode", "spark", "Ready", "False", "SharingChanging")
    assert spark["status"]["phase"] == "Standby"
    assert all(f"default/{pod}" in spark["status"]["message"] for pod in pods)
    waiting = cluster.wait_for_condition("gpupolicy", "default", "Ready")
    assert waiting["status"]["observedGeneration"] > policy["status"]["observedGeneration"]
    assert get_condition(waiting, "Reconciling")["reason"] == "SharingChanging"
    wait_for_allocatable(cluster, "spark", 0)

    cluster.kubectl("delete", "pod", *pods[:2])
    wait_for_allocatable(cluster, "spark", 1)
    cluster.assert_unschedulable(cluster.start_pod("spark"), "Insufficient")
    cluster.assert_job_running(pods[2])


def test_replicas_are_spread_and_fault_removes_only_one_gpus_replicas(cluster):
    uuids = [gpu.uuid for gpu in cluster.lab.host("cdi-off").gpus]
    chosen = {"indexes": [0, 1], "uuids": [uuids[3]]}
    cluster.apply_policy_and_wait(make_sharing_spec("cdi-off", replicas=3, rename=True, **chosen))
    wait_for_allocatable(cluster, "cdi-off", 1, 9)

    jobs = [cluster.start_job("cdi-off", container=SHARED) for _ in range(4)]
    pod_counts = Counter(
        uuid for job in jobs for uuid in wait_until(lambda j=job: cluster.get_pod_gpus(j))
    )
    whole = cluster.start_pod("cdi-off")

    assert pod_counts == {uuids[0]: 2, uuids[1]: 1, uuids[3]: 1}
    assert (cluster.wait_for_pod_exit(whole)[0], cluster.get_pod_gpus(whole)) == (
        "Succeeded",
        {uuids[2]},
    )
    explanation = run_explain(cluster, f"pod/{jobs[1]}", usable=True)
    assert (explanation["gpus"], explanation["given"]) == (1, [uuids[1]])

    cluster.inject_fault("cdi-off", "gpu-lost", gpu=1)
    wait_for_allocatable(cluster, "cdi-off", 1, 6)
    assert uuids[1] in get_messages(
        run_explain(cluster, f"pod/{jobs[1]}", usable=True), "GPUWithdrawn"
    )
    oversized = cluster.start_pod("cdi-off", container={"resources": {"limits": {RENAMED: 3}}})
    cluster.assert_unschedulable(oversized, f"Insufficient {RENAMED}")


def test_rename_waits_for_running_pod_and_enforces_one_replica(cluster):
    job = cluster.start_job("rhel")
    (uuid,) = wait_until(lambda: cluster.get_pod_gpus(job))
    index = [gpu.uuid for gpu in cluster.lab.host("rhel").gpus].index(uuid)

    cluster.set_policy(
        make_sharing_spec("rhel", replicas=2, rename=True, failRequestsGreaterThanOne=True)
    )

    cluster.wait_for_gpu("rhel", index, reason="SharingChanging", healthy=True)
    wait_for_allocatable(cluster, "rhel", 0, 2)
    assert RENAMED in explain_pending(cluster, cluster.start_pod("rhel"), "OtherResource")
    oversized = cluster.start_pod("rhel", container={"resources": {"limits": {RENAMED: 2}}})
    assert (
        "failRequestsGreaterThanOne" in cluster.wait_for_pod_phase(oversized, "Failed")["message"]
    )
    cluster.assert_job_running(job)

    cluster.kubectl("delete", "pod", job)
    wait_for_allocatable(cluster, "rhel", 0, 4)
    before = wait_until(
        lambda: len(sockets := cluster.list_plugin_sockets("rhel")) == 1 and sockets
    )
    cluster.lab.kill("rhel", "kubelet")
    wait_until(lambda: cluster.list_plugin_sockets("rhel") - before)
    cluster.wait_for_condition("gpunode", "rhel", "DevicePluginReady")
    assert cluster.run_pod("rhel", container=SHARED)[0] == "Succeeded"


def test_sample_model_servers_run_on_one_gb10(cluster):
    sample = yaml.safe_load((ROOT / "config/samples/spark-shared.yaml").read_text())
    servers = list(yaml.safe_load_all((ROOT / "config/model-servers.yaml").read_text()))
    cluster.apply_policy_and_wait(sample["spec"])
    try:
        for server in servers:
            pod = server["spec"]["template"]["spec"]
            pod["nodeSelector"] = {"kubernetes.io/hostname": "spark"}
            pod["terminationGracePeriodSeconds"] = 0
            stub = {"image": "stoker.local/cuda-check", "command": ["cuda-check", "--hold"]}
            pod["containers"][0] |= stub
            cluster.apply(server)

        limits = "stoker_unified_memory_limit_bytes"
        expected = {64 * 2**30, 40 * 2**30}
        wait_until(
            lambda: (
                {sample.value for sample in cluster.scrape_metrics("spark").list_series(limits)}
                == expected
            )
        )
    finally:
        cluster.kubectl("delete", "deployments", "--all", "--cascade=foreground")
