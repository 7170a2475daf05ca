"""`stoker top` with real pods, through the API server's proxy."""

import json
import re

from tests.support.explain import create_read_only_user, get_messages, run_explain
from tests.support.waiting import wait_until

MIB = 2**20


def run_top(cluster, *arguments, status=0):
    result = cluster.run_stoker("top", *arguments, "-ojson")
    assert (result.returncode, result.stderr) == (status, ""), result.stdout
    return json.loads(result.stdout)


def list_node_names(report):
    return [node["name"] for node in report["nodes"]]


def test_top_shows_gpus_with_pods_and_reports_missing_data(cluster, tmp_path):
    busy = {"env": [{"name": "STOKER_SIM_SM_PERCENT", "value": "35"}]}
    limited = {"resources": {"limits": {"nvidia.com/gpu": 1, "memory": "1Gi"}}}
    train = cluster.start_pod("hgx", 1, "exec cuda-check --allocate 2048", container=busy)
    over_limit = cluster.start_pod("spark", 1, "exec cuda-check --allocate 4096", container=limited)

    def check_measurements():
        report = run_top(cluster, "-n", "default")
        pods = {item["name"]: item for item in report["pods"]}
        assert pods.get(train, {}).get("utilizationPercent") == 35, report
        assert pods.get(over_limit, {}).get("unifiedMemory", {}).get("excessBytes"), report
        assert all(item.get("memoryUsedBytes", 0) > 2048 * MIB for item in pods.values()), report
        return report, pods

    report, pods = wait_until(check_measurements, interval=1)
    hgx, spark = report["gpus"]
    assert (list_node_names(report), report["gaps"]) == (["hgx", "spark"], [])
    assert (hgx["utilizationPercent"], hgx["pods"][0]["name"]) == (35, train)
    assert (spark["memoryShared"], hgx["memoryShared"]) == (True, False)
    assert spark["memoryUsedBytes"] // MIB == pods[over_limit]["memoryUsedBytes"] // MIB
    assert pods[over_limit]["unifiedMemory"]["limitBytes"] == 1024 * MIB
    row = r"spark +0 +GB10 +0% +4\.3/119\.7 GiB shared +\d+ C +\d+ W +Serving +\w+ +"
    row += f"default/{over_limit}"

    def check_idle_row():
        """The row appears once the kubelet lists the pod, which can be after NVML lists its
        process.
        """
        text = cluster.run_stoker("top", "spark", "cpu").stdout
        assert re.search(row, text), text
        return text

    assert "cpu: Stoker manages no GPU there" in wait_until(check_idle_row, interval=1)

    wait_until(lambda: cluster.list_events(over_limit, "MemoryLimitEscaped"))
    explanation = run_explain(cluster, f"pod/{over_limit}", usable=True)
    assert "a limit of 1024 MiB" in get_messages(explanation, "MemoryLimitEscaped")
    assert [item["reason"] for item in explanation["events"]].count("MemoryLimitEscaped") == 1

    first = run_top(cluster, "-l", "kubernetes.io/hostname in (hgx,spark,cpu)", "--max-nodes=1")
    assert (list_node_names(first), first["matchingNodes"]) == (["hgx"], 2)
    assert len(first["gpus"]) == cluster.get_allocatable("hgx")
    for bad, hint in (("sprak", "spark?"), ("-ndefualt", "default?"), ("-la=(", "--selector")):
        result = cluster.run_stoker("top", bad)
        assert (result.returncode, hint in result.stderr) == (2, True), result.stderr

    with create_read_only_user(cluster, tmp_path, "pods,gpunodes") as as_reader:
        forbidden = run_top(cluster, "spark", *as_reader, status=1)
    assert "get on pods/proxy in the namespace stoker" in forbidden["gaps"][0]["why"]
    assert forbidden["gpus"][0]["model"] == "NVIDIA GB10"
    assert "memoryUsedBytes" not in forbidden["gpus"][0]
