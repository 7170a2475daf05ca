"""The memory guard of a GB10, with real pods."""

import math
import subprocess

from tests.support.cluster import get_condition
from tests.support.metrics import MIB
from tests.support.waiting import wait_until

MIB_PER_GIB = 1024
CONTEXT_MIB = 300  # The memory that the simulator counts for one CUDA context.
# Pipe buffers are allocated with __GFP_ACCOUNT, as CUDA memory is from driver 615 on (nv-vm.c).
CHARGE_KERNEL_MEMORY = """
import fcntl, glob, os, sys
for path in glob.glob(f"/sys/fs/cgroup/**/*{sys.argv[1]}*/cgroup.procs", recursive=True):
    with open(path, "w") as procs:
        procs.write("0")
for _ in range(200):
    _, descriptor = os.pipe()
    os.write(descriptor, bytes(fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 2**20)))
print("charged", flush=True)
sys.stdin.read()
"""


def test_guard_warns_then_evicts_only_the_pod_furthest_over_its_limit(cluster):
    cluster.apply_policy_and_wait(
        {"monitoring": {"intervalSeconds": 1, "memoryGuard": {"action": "Warn"}}}
    )
    # Of 114 GiB that are available, the largest user keeps to its limit, and one is just over.
    large = cluster.start_allocating_pod("spark", 60 * MIB_PER_GIB, limit="64Gi", gpus=0)
    slightly_over = cluster.start_allocating_pod("spark", 2 * MIB_PER_GIB, limit="2Gi", gpus=0)
    far_over = cluster.start_allocating_pod(
        "spark", 1 * MIB_PER_GIB, limit="8Gi", step=22 * MIB_PER_GIB
    )
    cpu_pod = cluster.start_pod("spark", 0, "exec sleep 100000")

    def wait_for_event_message(pod, reason):
        return wait_until(lambda: cluster.list_events(pod, reason))[0]["message"]

    def get_over_limit_pods():
        status = cluster.get("gpunode", "spark")["status"]
        return {item["name"]: item["reason"] for item in status.get("memoryOffenders", [])}

    assert f"{2 * MIB_PER_GIB + CONTEXT_MIB} MiB of it through CUDA" in wait_for_event_message(
        slightly_over, "MemoryLimitEscaped"
    )
    assert get_over_limit_pods() == {slightly_over: "MemoryLimitEscaped"}

    cluster.allocate_more(far_over)
    assert "has a limit of 8192 MiB" in wait_for_event_message(far_over, "MemoryLimitEscaped")
    scrape = cluster.scrape_metrics("spark")
    excess = scrape.get_value("stoker_unified_memory_excess_bytes", pod=far_over) / MIB
    assert 0 <= excess - (15 * MIB_PER_GIB + CONTEXT_MIB) < 50
    assert scrape.get_value("stoker_unified_memory_excess_bytes", pod=large) == 0

    cluster.allocate_more(far_over)
    assert "its reserve is 4096 MiB" in wait_for_event_message(far_over, "HostMemoryLow")

    # The host itself takes the last of it. With action Warn, that is still only a warning.
    cluster.set_readings("spark", host_memory_mib=9 * MIB_PER_GIB)
    wait_for_event_message(far_over, "HostMemoryCritical")
    assert cluster.list_pids(cluster.get("pod", far_over))
    assert f"default/{far_over} is the main cause" in cluster.run_stoker("status").stdout.replace(
        "\n ", ""
    )

    cluster.apply_policy_and_wait({"monitoring": {"intervalSeconds": 1}})
    wait_for_event_message(far_over, "EvictedForMemory")
    cluster.wait_for_pod_phase(far_over, "Failed")
    wait_until(lambda: get_over_limit_pods() == {slightly_over: "MemoryLimitEscaped"})

    for pod in (large, slightly_over, cpu_pod):
        item = cluster.get("pod", pod)
        assert (item["status"]["phase"], item["metadata"].get("deletionTimestamp")) == (
            "Running",
            None,
        )
    assert not cluster.list_events(large, "MemoryLimitEscaped") + cluster.list_events(
        large, "HostMemoryLow"
    )
    assert wait_until(
        lambda: [
            event
            for event in cluster.list_events("spark", "EvictedForMemory")
            if far_over in event["message"]
        ]
    )
    assert len(cluster.list_events(slightly_over, "MemoryLimitEscaped")) == 1
    assert get_condition(cluster.get("gpunode", "spark"), "Ready")["status"] == "True"


def test_guard_evicts_between_polls_with_metrics_disabled(cluster):
    guard = {"action": "Evict", "reserveMiB": 20 * MIB_PER_GIB}
    pod = cluster.start_allocating_pod("spark", 1 * MIB_PER_GIB, step=100 * MIB_PER_GIB)
    cluster.apply_policy_and_wait(
        {"monitoring": {"enabled": False, "intervalSeconds": 300, "memoryGuard": guard}}
    )

    cluster.allocate_more(pod)

    cluster.wait_for_pod_phase(pod, "Failed")
    (event,) = wait_until(lambda: cluster.list_events(pod, "EvictedForMemory"))
    assert "has no limit" in event["message"]
    assert cluster.scrape_metrics("spark").text == ""


def test_default_policy_terminates_a_critical_pod_and_its_sidecar_without_the_api_server(cluster):
    image = "stoker.local/cuda-check"
    main = {
        "name": "main",
        "image": image,
        "command": ["cuda-check", "--allocate", "100", "--grow", "115400"],
        "resources": {"limits": {"nvidia.com/gpu": 1, "memory": "1Gi"}},
    }
    sidecar = {"name": "sidecar", "image": image, "command": ["sleep", "100000"]}
    pod = cluster.start_pod(
        "spark", containers=[main, sidecar], priorityClassName="system-cluster-critical"
    )
    wait_until(lambda: "holding" in cluster.kubectl("logs", pod, "-cmain", check=False).stdout)
    cluster.wait_for_pod_phase(pod, "Running")
    pids = cluster.list_pids(cluster.get("pod", pod))

    cluster.lab.stop(None, "kube-apiserver")
    try:
        seconds = cluster.measure_termination("spark", pids)
    finally:
        cluster.lab.start(None, "kube-apiserver")
        wait_until(lambda: not cluster.kubectl("get", "--raw=/readyz", check=False).returncode)

    assert seconds < math.inf
    cluster.wait_for_pod_phase(pod, "Failed")
    (event,) = wait_until(lambda: cluster.list_events(pod, "EvictedForMemory"))
    assert "has a limit of 1024 MiB" in event["message"]


def test_container_that_repeats_the_allocation_is_restarted_with_backoff(cluster):
    limits = {"resources": {"limits": {"nvidia.com/gpu": 1, "memory": "1Gi"}}}
    script = "exec cuda-check --allocate 115500"
    pod = cluster.start_pod("spark", 1, script, container=limits, restartPolicy="Always")

    wait_until(lambda: len(cluster.list_events(pod, "EvictedForMemory")) >= 2)
    wait_until(lambda: cluster.list_events(pod, "BackOff"))

    (status,) = cluster.get("pod", pod)["status"]["containerStatuses"]
    assert status["lastState"]["terminated"]["exitCode"] == 137


def test_memory_that_the_driver_charges_to_the_cgroup_is_counted_once(cluster):
    cluster.apply_policy_and_wait({"monitoring": {"intervalSeconds": 1}})
    pod = cluster.start_allocating_pod("spark", 700, limit="2Gi", step=MIB_PER_GIB)
    _, container_id = cluster.get_container(cluster.get("pod", pod))
    command = cluster.lab.exec_command("spark", "python3", "-c", CHARGE_KERNEL_MEMORY, container_id)

    def get_used_mib():
        series = cluster.scrape_metrics("spark").list_series(
            "stoker_unified_memory_used_bytes", pod=pod
        )
        return sum(item.value for item in series) / MIB

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as charger:
        assert charger.stdout.readline() == b"charged\n"
        cluster.allocate_more(pod)
        cuda_mib = 700 + CONTEXT_MIB + MIB_PER_GIB
        wait_until(lambda: get_used_mib() >= cuda_mib)

        assert get_used_mib() - cuda_mib < 100
