"""For each injected fault: the node's status, its allocatable GPUs, its pods, and recovery."""

from typing import NamedTuple

import pytest

from tests.support.cluster import get_condition
from tests.support.lab import parse_uuids
from tests.support.waiting import wait_until


class Case(NamedTuple):
    fault: str
    node: str
    gpu: int | None
    phase: str
    reason: str
    allocatable: int


CASES = [
    Case("nvml-hang", "cdi-off", None, "Degraded", "NVMLUnavailable", 4),
    Case("nvml-missing", "cdi-off", None, "Degraded", "NVMLUnavailable", 4),
    Case("nvml-crash", "cdi-off", None, "Degraded", "NVMLUnavailable", 4),
    Case("nvml-crash", "hgx", 5, "Degraded", "NVMLPartial", 8),
    Case("unsupported=nvmlDeviceGetMemoryInfo", "rhel", None, "Degraded", "NVMLPartial", 2),
    Case("gpu-lost", "hgx", 3, "Degraded", "GPULost", 7),
    Case("xid=48", "hgx", 6, "Degraded", "ResetRequired", 7),
    Case("xid=79", "spark", 0, "RebootRequired", "RebootRequired", 0),
    Case("version-mismatch", "hgx", None, "Failed", "DriverVersionMismatch", 0),
    Case("no-uvm", "hgx", None, "Failed", "UVMMissing", 0),
    Case("fabric-down", "hgx", None, "Failed", "FabricNotReady", 0),
    Case("cuda-broken", "cdi-off", None, "Failed", "CUDACheckFailed", 0),
    Case("row-remap-failed", "rhel", 1, "Degraded", "RowRemapFailed", 1),
    Case("nvlink-down", "hgx", 2, "Degraded", "NVLinkDown", 8),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.fault}-{case.node}")
def test_fault_is_reported_affects_only_broken_gpus_and_recovers(cluster, case):
    node, gpus = case.node, cluster.lab.host(case.node).gpus
    all_uuids = {gpu.uuid for gpu in gpus}
    if case.fault == "cuda-broken":  # Only the periodic CUDA check detects this fault.
        cluster.apply_policy_and_wait({"health": {"checkIntervalSeconds": 5}})
    before = cluster.get("gpunode", node)["status"]

    cluster.inject_fault(node, case.fault, case.gpu)

    def check_status(phase, reason, allocatable):
        item = cluster.get("gpunode", node)
        status = item["status"]
        assert (status["phase"], status["reason"]) == (phase, reason), status["message"]
        assert status["allocatable"] == cluster.get_allocatable(node) == allocatable
        assert get_condition(item, "Ready")["status"] == str(allocatable > 0)
        return status

    status = wait_until(lambda: check_status(case.phase, case.reason, case.allocatable))
    assert {gpu["uuid"] for gpu in status["gpus"]} == all_uuids
    is_fully_allocatable = case.allocatable == len(gpus)
    if case.allocatable:
        phase, output = cluster.run_pod(node, case.allocatable)
        working = all_uuids if is_fully_allocatable else all_uuids - {gpus[case.gpu].uuid}
        assert (phase, parse_uuids(output)) == ("Succeeded", working)
    if not is_fully_allocatable:
        waiting = cluster.start_pod(node, len(gpus))
        cluster.assert_unschedulable(waiting, "Insufficient nvidia.com/gpu")
    wait_until(lambda: cluster.get_node_condition(node)["status"] == str(is_fully_allocatable))

    cluster.clear_faults()

    wait_until(lambda: check_status(before["phase"], before["reason"], len(gpus)))
    if not is_fully_allocatable:
        phase, output = cluster.wait_for_pod_exit(waiting)
        assert (phase, parse_uuids(output)) == ("Succeeded", all_uuids)


def test_node_without_nvml_advertises_the_same_gpus_and_detects_xids(cluster):
    all_uuids = {gpu.uuid for gpu in cluster.lab.host("rhel").gpus}
    cluster.inject_fault("rhel", "nvml-missing")
    cluster.lab.reboot("rhel")

    def is_discovered_through_procfs(gpu):
        return gpu["schedulable"] and gpu.get("sources", {}).get("uuid") == "procfs"

    wait_until(
        lambda: is_discovered_through_procfs(cluster.wait_for_gpu("rhel", 0, xidSource="KernelLog"))
    )
    cluster.wait_for_condition("gpunode", "rhel", "Degraded", reason="NVMLUnavailable")
    phase, output = cluster.run_pod("rhel", 2)
    assert (phase, parse_uuids(output)) == ("Succeeded", all_uuids)

    cluster.inject_fault("rhel", "xid=119", gpu=1)
    assert (
        "Xid 119"
        in cluster.wait_for_gpu("rhel", 1, schedulable=False, reason="XidError")["message"]
    )

    cluster.clear_faults()
    cluster.wait_for_gpu(
        "rhel", 1, schedulable=True, sources=None, xidSource="NVML", memorySource="NVML"
    )


@pytest.mark.parametrize(
    ("fault", "reason", "repair"),
    [
        ("uvm-unloaded", "UVMMissing", "loaded nvidia-uvm"),
        ("no-device-nodes", "UVMMissing", "made /dev/nvidiactl"),
    ],
)
def test_driver_is_repaired_only_when_the_policy_allows(cluster, fault, reason, repair):
    cluster.apply_policy_and_wait({"health": {"repair": False}})
    cluster.inject_fault("cdi-off", fault)
    cluster.wait_for_condition("gpunode", "cdi-off", "Ready", "False", reason)

    cluster.set_policy()

    repaired = cluster.wait_for_condition("gpunode", "cdi-off", "Ready")
    assert repair in get_condition(repaired, "DriverReady")["message"]
    assert cluster.run_pod("cdi-off", 4)[0] == "Succeeded"
