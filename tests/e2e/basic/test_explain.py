"""`stoker explain`, `withdraw` and `restore` on a lab cluster."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.explain import create_read_only_user, get_messages, get_reasons, run_explain
from tests.support.lab import parse_uuids
from tests.support.waiting import wait_until

SLEEP = "exec sleep 100000"


@contextmanager
def apply_temporarily(cluster, do, undo):
    cluster.kubectl(*do.split())
    try:
        yield
    finally:
        cluster.kubectl(*undo.split())


def explain_unschedulable(cluster, pod):
    """Return the explanation of a pod that the real scheduler has rejected."""
    cluster.assert_unschedulable(pod, "nodes are available")
    return run_explain(cluster, f"pod/{pod}", usable=False)


def test_explain_node_reports_each_gpu(cluster):
    job = cluster.start_pod("spark", script="exec cuda-check --hold")
    (uuid,) = wait_until(lambda: parse_uuids(cluster.read_log(job)))

    result = cluster.run_stoker("explain", "node/spark")

    text = " ".join(result.stdout.split())
    assert result.returncode == 0
    assert text.startswith("Node spark: Degraded, 1 of 1 GPU in service")
    assert "UnifiedMemory NVML reports no memory size" in text
    assert f"{uuid} Serving" in text
    assert "System: memory" in text
    assert "nvmlDeviceGetMemoryInfo" in text
    assert f"Requested by default/{job} (1)" in text
    assert f"of pod default/{job}" in text
    assert "Normal UnifiedMemory" in text
    assert "GPUOpenUnasked" not in text
    assert run_explain(cluster, f"pod/{job}", usable=True)["processes"][0]["gpu"] == uuid


@pytest.mark.parametrize(
    ("node", "reason", "expected_text"),
    [("cpu", "NoGPU", "no NVIDIA GPU"), ("bare", "NotSelected", "only nodes with managed=yes")],
)
def test_explain_reports_why_a_node_is_unmanaged(cluster, node, reason, expected_text):
    assert expected_text in get_messages(run_explain(cluster, node, usable=False), reason)


def test_unknown_name_gets_suggestions(cluster):
    pod = cluster.start_pod("cpu", 0, SLEEP)
    uuid = cluster.lab.host("spark").gpus[0].uuid

    for arguments, hint in [
        (("explain", "sprak"), "Did you mean spark?"),
        (("explain", f"pod/{pod}x"), f"Did you mean {pod}?"),
        (("explain", f"pod/{pod}", "-n", "stoker"), "-n default"),
        (("withdraw", uuid[:12]), f"Did you mean {uuid}?"),
    ]:
        result = cluster.run_stoker(*arguments)
        assert (result.returncode, result.stdout) == (2, "")
        assert hint in result.stderr
    assert not [key for key in cluster.get_managed_keys("spark") if uuid in key]
    cluster.wait_for_pod_phase(pod, "Running")
    assert get_reasons(run_explain(cluster, f"pod/{pod}", usable=True)) == {"NoGPURequested"}


def test_explain_counts_gpu_requests_like_the_scheduler(cluster):
    def make_container(name, gpus, script, **more):
        image, limits = "stoker.local/cuda-check", {"limits": {"nvidia.com/gpu": gpus}}
        command = ["sh", "-c", script]
        return {"name": name, "image": image, "command": command, "resources": limits, **more}

    init_containers = [
        make_container("sidecar", 2, SLEEP, restartPolicy="Always"),
        make_container("setup", 5, "true"),
    ]
    gpu_pod = cluster.start_pod("hgx", 1, SLEEP, initContainers=init_containers)
    cluster.wait_for_pod_phase(gpu_pod, "Running")

    explanation = explain_unschedulable(cluster, cluster.start_pod("hgx", 2))

    assert (
        get_messages(explanation, "GPUsInUse")
        == f"hgx: 7 of 8 GPUs taken by default/{gpu_pod} (7)."
    )
    assert "Insufficient nvidia.com/gpu" in explanation["scheduler"]
    assert cluster.run_pod("hgx", 1)[0] == "Succeeded"


def test_explain_names_errors_in_the_pod_spec(cluster):
    def start_pod_with_limits(**limits):
        return cluster.start_pod("hgx", container={"resources": {"limits": limits}})

    newer = {"key": "nvidia.com/gpu.compute.major", "operator": "Gt", "values": ["9"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [newer]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    product = {"nvidia.com/gpu.product": "H100"}
    cases = [
        (cluster.start_pod("hgx", 9), "TooManyGPUs", "no node has more than 8"),
        (
            start_pod_with_limits(**{"nvidia.com/gpus": 1}),
            "UnknownResource",
            "Did you mean nvidia.com/gpu?",
        ),
        (cluster.start_pod("", nodeSelector=product), "NoSuchLabel", "NVIDIA-H100-80GB-HBM3?"),
        (cluster.start_pod("hgx", affinity=affinity), "AffinityMismatch", "major Gt (9)"),
        (cluster.start_pod("cpu"), "NoGPUsKnown", "cpu: "),
        (start_pod_with_limits(memory="900Ti"), "Fits", "hgx: "),
    ]
    gated = cluster.start_pod("hgx", schedulingGates=[{"name": "example.com/quota"}])

    for pod, reason, expected_text in cases:
        explanation = explain_unschedulable(cluster, pod)
        assert expected_text in get_messages(explanation, reason)
    assert "Insufficient memory" in explanation["scheduler"]
    explanation = run_explain(cluster, f"pod/{gated}", usable=False)
    assert "example.com/quota" in get_messages(explanation, "SchedulingGated")


def test_explain_reports_cordons_and_untolerated_taints(cluster):
    with (
        apply_temporarily(cluster, "cordon rhel", "uncordon rhel"),
        apply_temporarily(cluster, "taint node rhel team=ml:NoSchedule", "taint node rhel team-"),
    ):
        plain = cluster.start_pod("rhel")
        tolerant = cluster.start_pod("rhel", tolerations=[{"key": "team", "value": "ml"}])

        explanation, node = (
            explain_unschedulable(cluster, plain),
            run_explain(cluster, "rhel", usable=False),
        )
        assert get_reasons(explanation) == {"Cordoned", "Tainted", "SelectorMismatch"}
        assert (
            get_messages(explanation, "Tainted")
            == "rhel: The pod does not tolerate team=ml:NoSchedule."
        )
        assert get_reasons(explain_unschedulable(cluster, tolerant)) == {
            "Cordoned",
            "SelectorMismatch",
        }
        assert "Cordoned" in get_reasons(node)
        assert "team=ml:NoSchedule" in node["taints"]


def test_explain_names_an_unusable_runtime_class(cluster):
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    cluster.apply(kind | {"metadata": {"name": "nvidia"}})
    try:
        pod = cluster.start_pod("spark", runtimeClassName="nvidia")
        wait_until(lambda: cluster.list_events(pod, "FailedCreatePodSandBox"))
        unhandled = run_explain(cluster, f"pod/{pod}", usable=False)
    finally:
        cluster.kubectl("delete", "runtimeclass", "nvidia")
    missing = run_explain(cluster, f"pod/{pod}", usable=False)

    assert "no handler" in get_messages(unhandled, "RuntimeClassUnusable")
    assert "There is no RuntimeClass nvidia" in get_messages(missing, "RuntimeClassUnusable")


def test_explain_reports_partial_results_with_limited_rbac(cluster, tmp_path):
    pod = cluster.start_pod("spark", 2)
    cluster.assert_unschedulable(pod, "Insufficient")

    with create_read_only_user(cluster, tmp_path, "pods,events", namespace="stoker") as as_tenant:
        agent = cluster.wait_for_stoker_pod("agent", "spark")["metadata"]["name"]
        own = json.loads(cluster.run_stoker("explain", f"pod/{agent}", *as_tenant, "-ojson").stdout)
        waiting = cluster.run_stoker("explain", f"pod/{pod}", "-ndefault", *as_tenant)

    assert (own["pod"], own["usable"]) == (f"stoker/{agent}", True)
    assert waiting.returncode == 1
    assert "Insufficient nvidia.com/gpu" in " ".join(waiting.stdout.split())
    assert "Not checked:\n  the nodes: " in waiting.stdout


def test_status_watch_exits_cleanly_on_sigint(cluster):
    with subprocess.Popen(
        cluster.client.stoker_command("status", "--watch", "-ojson"),
        env=cluster.client.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watch:
        first = watch.stdout.readline()
        watch.send_signal(signal.SIGINT)
        errors = watch.communicate()[1]

    assert json.loads(first)["ready"]
    assert (watch.returncode, errors) == (0, b"")


def test_withdrawn_gpu_stays_unallocatable_across_restart_until_restored(cluster):
    job = cluster.start_job("rhel")
    (uuid,) = parse_uuids(cluster.read_log(job))
    (other,) = {gpu.uuid for gpu in cluster.lab.host("rhel").gpus} - {uuid}
    try:
        assert (
            cluster.run_stoker("withdraw", uuid.lower(), "--reason", "fan rattles").returncode == 0
        )
        wait_until(lambda: cluster.get_allocatable("rhel") == 1)
        cluster.assert_job_running(job)
        cluster.kubectl("delete", "pod", job, "--grace-period=1")

        cluster.restart_agent("rhel")
        cluster.wait_for_condition("gpunode", "rhel", "Ready")

        phase, output = cluster.run_pod("rhel")
        assert (phase, parse_uuids(output)) == ("Succeeded", {other})
        both = cluster.start_pod("rhel", 2)
        assert uuid in get_messages(explain_unschedulable(cluster, both), "GPUWithdrawn")
        gpus = {gpu["uuid"]: gpu for gpu in run_explain(cluster, "rhel", usable=True)["gpus"]}
        assert (gpus[uuid]["state"], gpus[other]["state"]) == ("Withdrawn", "Serving")
        assert "fan rattles" in gpus[uuid]["message"]

        forced = cluster.start_pod("rhel", 2, nodeName="rhel")
        cluster.wait_for_pod_phase(forced, "Failed")
        explanation = run_explain(cluster, f"pod/{forced}", usable=False)
        assert get_reasons(explanation) == {"RefusedByKubelet", "GPUWithdrawn"}
    finally:
        restored = cluster.run_stoker("restore", uuid, "-ojson")

    assert json.loads(restored.stdout)["node"] == "rhel"
    phase, output = cluster.wait_for_pod_exit(both)
    assert (phase, parse_uuids(output)) == ("Succeeded", {uuid, other})
    cluster.kubectl("annotate", "node", "rhel", f"restore.stoker.dev/{uuid}-")
