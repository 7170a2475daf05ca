"""The devices, libraries and environment that a pod receives."""

import json
import platform
import re

import pytest

from tests.support.hook import make_hook_script
from tests.support.lab import parse_uuids

INSPECT_SCRIPT = "cuda-check && nvidia-smi -L && ls /dev/nvidia* && env"
LOCKED_DOWN = {
    "securityContext": {
        "runAsUser": 12345,
        "runAsNonRoot": True,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
}


def get_allocated_gpus(cluster, node, pod):
    """Return the NUMA node of each device that the kubelet recorded for `pod`."""
    path = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
    entries = json.loads(cluster.lab.exec(node, "cat", path).stdout)["Data"]["PodDeviceEntries"]
    uid = cluster.get("pod", pod)["metadata"]["uid"]
    (entry,) = (item for item in entries if item["PodUID"] == uid)
    return {uuid: int(numa) for numa, ids in entry["DeviceIDs"].items() for uuid in ids}


@pytest.mark.parametrize(("node", "cdi"), [("hgx", True), ("cdi-off", False), ("rhel", True)])
def test_pod_sees_exactly_its_allocated_gpus(cluster, node, cdi):
    assert cluster.get("gpunode", node)["status"]["runtime"]["cdi"] is cdi
    gpus = {gpu.uuid: gpu for gpu in cluster.lab.host(node).gpus}
    seen = set()
    for count in (1, len(gpus) - 1):
        job = cluster.start_job(node, count)
        allocated = get_allocated_gpus(cluster, node, job)
        output = cluster.kubectl("exec", job, "--", "sh", "-c", INSPECT_SCRIPT).stdout

        assert len(allocated) == count
        assert parse_uuids(output) == set(allocated)
        minors = set(map(int, re.findall(r"^/dev/nvidia(\d+)$", output, re.MULTILINE)))
        assert minors == {gpus[uuid].minor for uuid in allocated}
        assert allocated == {uuid: gpus[uuid].numa_node for uuid in allocated}
        assert "NVIDIA_VISIBLE_DEVICES=void" in output.split()
        assert "LD_LIBRARY_PATH" not in output
        seen |= set(allocated)
    assert seen == set(gpus)


@pytest.mark.parametrize("node", ["hgx", "cdi-off"])
def test_pod_cannot_access_another_gpu_through_mknod(cluster, node):
    minors = " ".join(str(gpu.minor) for gpu in cluster.lab.host(node).gpus)
    make = f"for n in {minors}; do [ -e /dev/nvidia$n ] || mknod /dev/nvidia$n c 195 $n; done"
    phase, output = cluster.run_pod(node, 1, f"{make}; ls /dev/nvidia[0-9]*; cuda-check")

    assert phase == "Succeeded"
    assert output.count("/dev/nvidia") == len(minors.split())
    assert len(parse_uuids(output)) == 1


@pytest.mark.parametrize("node", ["hgx", "cdi-off"])
def test_pod_without_request_sees_no_gpu(cluster, node):
    phase, output = cluster.run_pod(node, 0, "env; ls /dev /usr/bin /usr/lib/*/; cuda-check")

    assert phase == "Failed"
    assert "NVIDIA_VISIBLE_DEVICES=all" in output  # The image requests every GPU.
    assert not re.search(r"^(nvidia|libcuda|libnvidia)", output, re.MULTILINE)
    assert not parse_uuids(output)


@pytest.mark.parametrize("node", ["hgx", "spark"])
@pytest.mark.parametrize("tag", ["latest", "rhel"])
def test_unmodified_image_runs_unprivileged(cluster, node, tag):
    directory = "/usr/lib64" if tag == "rhel" else f"/usr/lib/{platform.machine()}-linux-gnu"
    script = f"cuda-check && nvidia-smi -L && ls {directory}/libcuda.so /lib/firmware/nvidia/*/gsp*"
    phase, output = cluster.run_pod(node, 1, script, tag, LOCKED_DOWN)

    assert phase == "Succeeded", output


def test_ninth_pod_is_pending_until_a_gpu_is_released(cluster):
    jobs = [cluster.start_pod("hgx", 1, "exec sleep 100000") for _ in range(8)]
    for job in jobs:
        cluster.wait_for_pod_phase(job, "Running")
    freed = set(get_allocated_gpus(cluster, "hgx", jobs[0]))

    ninth = cluster.start_pod("hgx")
    cluster.assert_unschedulable(ninth, "Insufficient nvidia.com/gpu")
    cluster.kubectl("delete", "pod", jobs[0], "--grace-period=1")

    phase, output = cluster.wait_for_pod_exit(ninth)
    assert (phase, parse_uuids(output)) == ("Succeeded", freed)


def test_host_cdi_hook_is_used_once_installed(cluster):
    """The stub records the arguments and environment that the runtime passes."""
    stub = make_hook_script("1.20.3", 'echo "$@" >> /var/hook-calls; env >> /var/hook-env\n')
    container = {"env": [{"name": "FROM_CONTAINER", "value": "1"}]}
    script = '[ "$FROM_CONTAINER" ] && ls /usr/lib/*/libcuda.*'
    hook = "/usr/bin/nvidia-cdi-hook"
    cluster.lab.exec("hgx", "install", "/dev/stdin", hook, input=stub)
    try:
        cluster.wait_for_condition("gpunode", "hgx", "ToolkitReady", reason="CDI")
        _, output = cluster.run_pod("hgx", 1, script, "latest", container)
        calls = cluster.lab.exec("hgx", "cat", "/var/hook-calls").stdout.splitlines()
        environment = cluster.lab.exec("hgx", "cat", "/var/hook-env").stdout.splitlines()
    finally:
        cluster.lab.exec("hgx", "rm", "-f", hook, "/var/hook-calls", "/var/hook-env")
        cluster.wait_for_condition("gpunode", "hgx", "ToolkitReady", reason="CDIWithoutHook")

    directory, _, library = output.strip().rpartition("/")
    assert [call.split()[0] for call in calls] == ["create-symlinks", "update-ldcache"]
    assert f"--link {library}::{directory}/libcuda.so.1" in calls[0]
    assert f"--link libcuda.so.1::{directory}/libcuda.so" in calls[0]
    assert calls[1] == f"update-ldcache --folder {directory}"
    assert environment.count("NVIDIA_CTK_DEBUG=false") == len(calls)
    assert "FROM_CONTAINER=1" not in environment
