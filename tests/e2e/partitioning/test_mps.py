"""MPS through the device plugin."""

from tests.e2e.partitioning.cluster import CHECK_AND_SLEEP
from tests.support.metrics import MIB
from tests.support.waiting import wait_until


def test_four_pods_share_a_gb10_within_limits_and_fifth_is_pending(cluster):
    host = cluster.lab.host("spark")
    cluster.set_pool_and_wait("spark", sharing={"replicas": 4, "strategy": "MPS"})
    cluster.wait_for_resources("spark", gpu=4)

    limited = cluster.start_pod("spark", script=CHECK_AND_SLEEP, securityContext={"runAsUser": 0})
    pods = [cluster.start_allocating_pod("spark", mib) for mib in (700, 1700, 2700)]
    fifth = cluster.start_pod("spark", script="cuda-check --allocate 30000")

    reserve = cluster.get_node_spec("spark").monitoring.memory_guard.reserve_mib
    limit_mib = (cluster.wait_for_gpu("spark", 0)["memoryMiB"] - reserve) // 4
    assert f"limits: 12 SMs, {limit_mib - 300} MiB" in cluster.wait_for_output(limited)
    assert cluster.wait_for_gpu("spark", 0)["mps"] == f"25% of threads, {limit_mib} MiB"
    assert host.compute_modes == ["Exclusive_Process"]
    assert cluster.get_labels("spark")["nvidia.com/gpu.sharing-strategy"] == "mps"
    cluster.assert_unschedulable(fifth, "Insufficient nvidia.com/gpu")

    def has_pod_metrics():
        scrape = cluster.scrape_metrics("spark")
        memory = [scrape.get_value("stoker_pod_gpu_memory_bytes", pod=pod) for pod in pods]
        return [(limit_mib or 0) // MIB for limit_mib in memory] == [1000, 2000, 3000]

    wait_until(has_pod_metrics)

    cluster.restart_agent("spark")
    cluster.restart_agent_without_state("spark")
    cluster.kubectl("delete", "pod", limited)
    assert "OUT_OF_MEMORY" in cluster.wait_for_pod_exit(fifth)[1]

    cluster.set_pool("spark", sharing={"replicas": 4})
    cluster.wait_for_condition("gpunode", "spark", "Ready", "False", "SharingChanging")
    cluster.assert_job_running(pods[0])
    cluster.kubectl("delete", "pod", *pods)
    assert "limits: 48 SMs" in cluster.wait_for_output(
        cluster.start_pod("spark", script=CHECK_AND_SLEEP)
    )
    assert (host.compute_modes, cluster.list_claim_files("spark")) == (["Default"], [])
    assert "stoker.dev/mps" not in cluster.get_labels("spark")
