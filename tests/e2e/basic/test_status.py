"""The status, labels and command output that an admin sees."""

import json
import re

from tests.support.cluster import get_condition
from tests.support.waiting import wait_until


def parse_rows(output):
    return {line.split()[0]: re.split(r"\s{2,}", line) for line in output.splitlines()}


def test_kubectl_get_shows_status_columns(cluster):
    nodes = parse_rows(cluster.kubectl("get", "gpunodes").stdout)
    (header, summary) = parse_rows(cluster.kubectl("get", "gpupolicy").stdout).values()

    assert set(nodes) == {"NAME", "spark", "hgx", "cdi-off", "rhel"}
    assert nodes["hgx"][1:6] == ["Ready", "True", "8", "8", "NVIDIA H100 80GB HBM3"]
    assert nodes["spark"][1:8] == [
        *("Degraded", "True", "1", "1", "NVIDIA GB10", "580.95.05", "UnifiedMemory")
    ]
    assert get_condition(cluster.get("gpupolicy", "default"), "Healthy")["status"] == "True"
    header.remove("ROLLOUT")  # It is empty, as these nodes have drivers of their own.
    assert dict(zip(header[1:-1], summary[1:-1], strict=True)) == {
        "READY": "True",
        "NODES": "4",
        "SCHEDULABLE": "4",
        "DEGRADED": "1",
        "GPUS": "15",
        "REASON": "UnifiedMemory",
    }


def test_gb10_is_degraded_and_reports_system_memory(cluster):
    spark = cluster.get("gpunode", "spark")
    total_kib = int(cluster.lab.exec("spark", "head", "-1", "/proc/meminfo").stdout.split()[1])

    assert spark["status"]["phase"] == "Degraded"
    assert get_condition(spark, "Ready")["status"] == "True"
    assert "NVML reports no memory size" in get_condition(spark, "Degraded")["message"]
    assert "GPU pods run as usual" in get_condition(spark, "Degraded")["message"]
    assert spark["status"]["gpus"][0]["memorySource"] == "System"
    assert cluster.get_labels("spark")["nvidia.com/gpu.memory"] == str(total_kib // 1024)
    assert get_condition(spark, "ToolkitReady")["reason"] == "PlainMounts"
    assert {event["type"] for event in cluster.list_events("spark", "UnifiedMemory")} == {"Normal"}


def test_gpu_nodes_have_feature_labels(cluster):
    assert {
        "nvidia.com/gpu.present": "true",
        "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
        "stoker.dev/gpu.model": "NVIDIA-H100-80GB-HBM3",
        "nvidia.com/gpu.count": "8",
        "nvidia.com/gpu.memory": "81559",
        "nvidia.com/gpu.family": "hopper",
        "nvidia.com/gpu.compute.major": "9",
        "nvidia.com/gpu.compute.minor": "0",
        "nvidia.com/gpu.mode": "compute",
        "nvidia.com/mig.capable": "true",
        "nvidia.com/cuda.driver-version.major": "580",
        "nvidia.com/cuda.runtime-version.full": "13.0",
        "stoker.dev/gpu.health": "healthy",
    }.items() <= cluster.get_labels("hgx").items()
    assert {
        "nvidia.com/gpu.product": "NVIDIA-GB10",
        "nvidia.com/gpu.family": "blackwell",
        "nvidia.com/mig.capable": "false",
        "stoker.dev/gpu.health": "degraded",
    }.items() <= cluster.get_labels("spark").items()


def test_cpu_node_has_no_agent_and_no_files(cluster):
    wait_until(lambda: not cluster.list_stoker_pods("agent", "cpu"))

    assert cluster.get_labels("cpu")["stoker.dev/gpu.present"] == "false"
    assert cluster.lab.exec("cpu", "find", "/var/lib/stoker", "/run/cdi", check=False).stdout == ""


def test_status_prints_reason_and_remedy(cluster):
    text, as_json = cluster.run_stoker("status"), cluster.run_stoker("status", "-o", "json")

    assert (text.returncode, as_json.returncode) == (0, 0)
    assert "ClusterPolicy default: Ready, degraded" in text.stdout
    assert re.search(r"spark +Degraded +1/1 +NVIDIA GB10 +120 GiB shared", text.stdout)
    assert "leave free memory for the host" in " ".join(text.stdout.split())
    report = json.loads(as_json.stdout)
    assert report["ready"] is True
    assert sum(node["allocatable"] for node in report["nodes"]) == 15


def test_node_without_driver_is_reported_and_blocks_no_other_node(cluster):
    cluster.apply_policy_and_wait({"driver": {"enabled": False}})
    cluster.kubectl("label", "node", "bare", "managed=yes")
    try:
        bare = cluster.wait_for_condition(
            "gpunode", "bare", "DriverReady", "False", "DriverNotFound"
        )
        policy = cluster.wait_for_condition(
            "gpupolicy", "default", "Stalled", reason="DriverNotFound"
        )

        assert (bare["status"]["phase"], bare["status"]["capacity"]) == ("Failed", 1)
        cluster.wait_for_condition("gpunode", "bare", "NodeFeaturesReady")
        assert get_condition(policy, "Degraded")["message"].startswith("bare: ")
        assert get_condition(policy, "Healthy")["reason"] == "DriverNotFound"
        cluster.wait_for_condition("gpupolicy", "default", "Ready")
        assert (policy["status"]["nodes"], policy["status"]["readyNodes"]) == (5, 4)
        assert cluster.run_stoker("status").returncode == 0
        assert cluster.run_pod("hgx")[0] == "Succeeded"
    finally:
        cluster.kubectl("label", "node", "bare", "managed-")
    wait_until(lambda: not cluster.get("gpunode", "bare") and not cluster.get_managed_keys("bare"))


def test_rbac_allows_every_request(cluster):
    """A restarted API server briefly returns 403 to everyone, so one success is enough."""
    forbidden, allowed = set(), set()
    for event in cluster.list_requests():
        account = event["user"]["username"].rpartition(":")[2]
        request = account, event["verb"], event["requestURI"].partition("?")[0]
        (forbidden if event["responseStatus"]["code"] == 403 else allowed).add(request)

    assert {account for account, *_ in allowed} == {"stoker-agent", "stoker-controller"}
    assert forbidden <= allowed
