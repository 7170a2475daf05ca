"""A user's report: three GB10 nodes on K3s 1.30, where GPU pods stayed Pending.

NVML reported no memory, the device plugin's stream to the kubelet ended, and the reporter fell back
on a privileged pod with manual mounts. Here that pod runs before Stoker is installed.
"""

import json
import os
import platform
import subprocess
import sys
from types import SimpleNamespace

import pytest

from stoker_lab.cluster import Lab, NodeSpec
from tests.support.cluster import get_condition
from tests.support.explain import create_read_only_user, get_messages, get_reasons, run_explain
from tests.support.lab import LabCluster, parse_uuids
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab

SPARKS = ["spark-1", "spark-2", "spark-3"]
LIBRARIES = f"/usr/lib/{platform.machine()}-linux-gnu"
MANUAL_MOUNTS = [
    *("/dev/nvidia0", "/dev/nvidiactl", "/dev/nvidia-uvm"),
    *(f"{LIBRARIES}/libcuda.so.1", f"{LIBRARIES}/libnvidia-ptxjitcompiler.so.1"),
]
KUBELET_SOCKET = "/var/lib/kubelet/device-plugins/kubelet.sock"


def write_reported_machine(path):
    """Write a GB10 recording with the reporter's memory size, which no real GB10 has."""
    record = [sys.executable, "-m", "stoker.cli", "doctor", "--record", "-"]
    simulated = [sys.executable, "-m", "stoker_lab", "sim", "gb10", "--", *record]
    recording = json.loads(subprocess.check_output(simulated))
    path.write_text(json.dumps(recording | {"systemMemoryMiB": 49152}))
    return str(path)


def start_workaround(cluster, node, gpus):
    """Start a privileged pod that mounts the driver itself, and wait until it opens the GPU."""
    files = {f"file-{number}": path for number, path in enumerate(MANUAL_MOUNTS)}
    pod = cluster.start_pod(
        node,
        gpus,
        "exec cuda-check --hold",
        container={
            "securityContext": {"privileged": True},
            "volumeMounts": [{"name": name, "mountPath": path} for name, path in files.items()],
        },
        volumes=[{"name": name, "hostPath": {"path": path}} for name, path in files.items()],
    )
    wait_until(lambda: parse_uuids(cluster.read_log(pod)))
    return pod


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """The reporter's cluster, and the output of `explain` during the installation."""
    directory = tmp_path_factory.mktemp("report")
    machines = ["gb10", "gb10", write_reported_machine(directory / "hardware.json")]
    nodes = [NodeSpec(*subject, runtime="k3s") for subject in zip(SPARKS, machines, strict=True)]
    with Lab.up(
        nodes,
        directory / "lab",
        kubernetes=os.environ.get("STOKER_TEST_KUBERNETES") or "1.30",
        node_status_seconds=2,
    ) as lab:
        cluster = LabCluster(lab)
        workaround = start_workaround(cluster, "spark-1", gpus=0)
        waiting = cluster.start_pod("spark-1")
        cluster.assert_unschedulable(waiting, "Insufficient nvidia.com/gpu")
        explanations = [
            run_explain(cluster, subject, usable=False) for subject in ("spark-1", f"pod/{waiting}")
        ]
        lab.install()
        explanations += [
            run_explain(cluster, subject, usable=False) for subject in ("spark-1", f"pod/{waiting}")
        ]
        cluster.apply_policy_and_wait()
        yield SimpleNamespace(
            cluster=cluster, workaround=workaround, waiting=waiting, explanations=explanations
        )


@pytest.fixture
def cluster(installation):
    installation.cluster.apply_policy_and_wait()
    return installation.cluster


def test_explain_names_missing_installation_and_policy(installation):
    first_reasons = [
        explanation["findings"][0]["reason"] for explanation in installation.explanations
    ]

    assert first_reasons == ["NotInstalled", "NotInstalled", "NoPolicy", "NoPolicy"]


def test_each_node_is_degraded_and_runs_unprivileged_pods(cluster, installation):
    pods = [installation.waiting, *(cluster.start_pod(node) for node in SPARKS[1:])]

    for node, pod in zip(SPARKS, pods, strict=True):
        gpu_node, (phase, output) = cluster.get("gpunode", node), cluster.wait_for_pod_exit(pod)
        status = gpu_node["status"]
        assert (status["phase"], status["reason"]) == ("Degraded", "UnifiedMemory")
        assert (status["driver"]["version"], cluster.get_allocatable(node)) == ("580.95.05", 1)
        assert get_condition(gpu_node, "Ready")["status"] == "True"
        assert (phase, parse_uuids(output)) == ("Succeeded", {cluster.lab.host(node).gpus[0].uuid})
    memories = [cluster.get_labels(node)["nvidia.com/gpu.memory"] for node in SPARKS]
    assert memories == ["122548", "122548", "49152"]
    cluster.assert_job_running(installation.workaround)


def test_explain_names_the_preexisting_privileged_pod(cluster, installation, tmp_path):
    expected_text = f"of pod default/{installation.workaround}"

    assert expected_text in get_messages(
        run_explain(cluster, "spark-1", usable=True), "GPUOpenUnasked"
    )
    pod_explanation = run_explain(cluster, f"pod/{installation.workaround}", usable=True)
    assert get_reasons(pod_explanation) == {"GPUOpenUnasked"}

    readable = "nodes,pods,events,gpunodes,clusterpolicies.stoker.dev"
    with create_read_only_user(cluster, tmp_path, readable) as as_reader:
        partial = run_explain(cluster, "spark-1", *as_reader, usable=True)
    (missing_data,) = partial["gaps"]
    assert "forbidden: exec in the agent" in missing_data["why"]


def test_explain_names_privileged_pod_that_holds_the_allocation(cluster):
    workaround = start_workaround(cluster, "spark-2", gpus=1)
    pod = cluster.start_pod("spark-2")
    cluster.assert_unschedulable(pod, "Insufficient nvidia.com/gpu")

    explanation = run_explain(cluster, f"pod/{pod}", usable=False)

    assert cluster.get_allocatable("spark-2") == 1
    assert get_reasons(explanation) == {"GPUsInUse", "SelectorMismatch"}
    assert (
        get_messages(explanation, "GPUsInUse")
        == f"spark-2: 1 of 1 GPU taken by default/{workaround} (1)."
    )
    cluster.kubectl("delete", "pod", workaround, "--grace-period=1")
    assert cluster.wait_for_pod_exit(pod)[0] == "Succeeded"


def test_processes_without_request_block_no_pod_and_are_named(cluster):
    workaround = start_workaround(cluster, "spark-3", gpus=0)
    use_cuda = "import ctypes; c = ctypes.CDLL('libcuda.so.1'); print(c.cuInit(0)); input()"
    on_host = cluster.lab.exec_command("spark-3", "python3", "-uc", use_cuda)
    with subprocess.Popen(on_host, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"0\n"
        job = cluster.start_job("spark-3")

        message = get_messages(run_explain(cluster, f"pod/{job}", usable=True), "GPUOpenUnasked")
        process.communicate(b"\n")

    assert f"of pod default/{workaround}" in message
    assert "of the host" in message
    cluster.kubectl("delete", "pod", workaround, job, "--grace-period=1")


def test_lost_stream_is_reported_and_recovers(cluster):
    """The kubelet's socket is moved, so that the agent cannot reconnect before the assertions."""
    cluster.lab.exec("spark-2", "mv", KUBELET_SOCKET, "/var/lib/kubelet/away")
    try:
        cluster.close_plugin_stream("spark-2")
        wait_until(lambda: cluster.get_allocatable("spark-2") == 0)
        pod = cluster.start_pod("spark-2")
        cluster.assert_unschedulable(pod, "Insufficient nvidia.com/gpu")

        for subject in (f"pod/{pod}", "spark-2"):
            assert "found 1 GPU" in get_messages(
                run_explain(cluster, subject, usable=False), "StreamLost"
            )
    finally:
        cluster.lab.exec("spark-2", "mv", "/var/lib/kubelet/away", KUBELET_SOCKET)

    assert cluster.wait_for_pod_exit(pod)[0] == "Succeeded"
