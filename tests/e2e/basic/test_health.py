"""Single GPUs that become unhealthy and recover, and the Node's taints and conditions."""

from tests.support.lab import parse_uuids
from tests.support.waiting import wait_until


def get_gpu_index(cluster, node, uuid):
    return next(gpu.index for gpu in cluster.lab.host(node).gpus if gpu.uuid == uuid)


def test_unknown_xid_persists_across_restart_and_application_xid_is_ignored(cluster):
    health = {"quietSeconds": 3600, "taintOnGPULoss": True, "xids": {"ignore": [74]}}
    cluster.apply_policy_and_wait({"health": health})
    job = cluster.start_job("cdi-off", 4)

    cluster.inject_fault("cdi-off", "xid=13", gpu=0)
    cluster.inject_fault("cdi-off", "xid=74", gpu=1)
    cluster.inject_fault("cdi-off", "xid=777", gpu=2)

    cluster.wait_for_gpu("cdi-off", 2, state="Withdrawn", reason="XidError")
    wait_until(lambda: cluster.get_taint_keys("cdi-off") == {"stoker.dev/gpu-lost"})
    assert "Xid 777" in wait_until(
        lambda: (
            cluster.get_node_condition("cdi-off")["reason"] == "XidError"
            and cluster.get_node_condition("cdi-off")["message"]
        )
    )
    wait_until(lambda: cluster.list_events("cdi-off", "XidError"))
    cluster.restart_agent("cdi-off")
    gpus = cluster.wait_for_condition("gpunode", "cdi-off", "Ready")["status"]["gpus"]
    assert [gpu["schedulable"] for gpu in gpus] == [True, True, False, True]
    assert cluster.get_taint_keys("cdi-off") - {"stoker.dev/devices-changing"} == {
        "stoker.dev/gpu-lost"
    }

    cluster.set_policy({"health": {"taintOnGPULoss": True}})

    cluster.wait_for_gpu("cdi-off", 2, state="Serving", proof="Kernel")
    wait_until(lambda: not cluster.get_taint_keys("cdi-off"))
    cluster.assert_job_running(job)


def test_flapping_gpu_is_quarantined_across_restart_until_restored(cluster):
    cluster.apply_policy_and_wait({"health": {"maxFaultsPerHour": 1}})
    uuid = cluster.lab.host("hgx").gpus[0].uuid
    assert cluster.run_stoker("restore", uuid).returncode == 0  # Clear other tests' fault history.

    cluster.inject_fault("hgx", "row-remap-failed", gpu=0)
    cluster.wait_for_gpu("hgx", 0, state="Withdrawn")
    cluster.clear_faults()
    cluster.wait_for_gpu("hgx", 0, state="Serving")
    cluster.inject_fault("hgx", "ecc-error", gpu=0)
    assert "ECC" in cluster.wait_for_gpu("hgx", 0, state="KeptOut", reason="GPUFlapping")["message"]
    cluster.clear_faults()

    cluster.restart_agent("hgx")
    cluster.wait_for_gpu("hgx", 0, state="KeptOut")
    wait_until(lambda: cluster.get_allocatable("hgx") == 7)

    assert cluster.run_stoker("restore", uuid).returncode == 0
    assert cluster.run_pod("hgx", 8)[0] == "Succeeded"


def test_cuda_check_skips_allocated_gpu_and_accepts_exclusive_or_full_gpu(cluster):
    cluster.apply_policy_and_wait({"health": {"checkIntervalSeconds": 5}})
    cluster.inject_fault("rhel", "exclusive-mode")
    job, (allocated_uuid,) = cluster.start_cuda_pod("rhel")
    busy_index = get_gpu_index(cluster, "rhel", allocated_uuid)
    cluster.inject_fault("rhel", "cuda-busy", gpu=1 - busy_index)

    cluster.inject_fault("rhel", "xid=154")  # Triggers a CUDA check of both GPUs.
    cluster.inject_fault("rhel", "xid=777", gpu=busy_index)

    wait_until(
        lambda: (
            f"in use by pod default/{job}"
            in cluster.wait_for_gpu("rhel", busy_index, reason="AwaitingCheck")["message"]
        )
    )
    assert cluster.wait_for_gpu("rhel", 1 - busy_index)["schedulable"]
    assert cluster.get("pod", job)["status"]["phase"] == "Running"

    cluster.clear_faults()
    cluster.kubectl("delete", "pod", job)
    cluster.wait_for_gpu("rhel", busy_index, state="Serving", proof="Kernel")


def test_gpu_is_checked_after_a_pod_releases_it(cluster):
    cluster.apply_policy_and_wait({"health": {"checkIntervalSeconds": 0}})
    cluster.inject_fault("cdi-off", "cuda-wrong-answer", gpu=2)

    assert cluster.run_pod("cdi-off", 4)[0] == "Failed"

    cluster.wait_for_gpu("cdi-off", 2, schedulable=False, reason="CUDACheckFailed")
    wait_until(lambda: cluster.get_allocatable("cdi-off") == 3)
    assert cluster.run_pod("cdi-off", 3)[0] == "Succeeded"


def test_gpu_is_reset_when_idle_and_failed_reset_is_not_retried(cluster):
    cluster.apply_policy_and_wait({"health": {"reset": {"enabled": True}}})
    job, (allocated_uuid,) = cluster.start_cuda_pod("hgx")
    other_job = cluster.start_job("hgx")
    faulty_index = get_gpu_index(cluster, "hgx", allocated_uuid)

    cluster.inject_fault("hgx", "reset-fails", gpu=faulty_index)
    cluster.inject_fault("hgx", "xid=119", gpu=faulty_index)
    assert (
        f"default/{job}"
        in cluster.wait_for_gpu("hgx", faulty_index, reset="WaitingForIdle")["message"]
    )
    cluster.kubectl("delete", "pod", job)
    assert (
        "--gpu-reset"
        in cluster.wait_for_gpu("hgx", faulty_index, reset="Failed", reason="ResetFailed")[
            "message"
        ]
    )
    wait_until(lambda: "annotations" not in cluster.get("gpunode", "hgx")["metadata"])

    cluster.lab.fault("hgx", "reset-fails", clear=True)
    assert cluster.run_stoker("restore", allocated_uuid).returncode == 0

    cluster.wait_for_gpu("hgx", faulty_index, state="Serving", reset=None)
    for reason in ("ResetFailed", "GPUReturned"):
        wait_until(
            lambda reason=reason: any(
                allocated_uuid in event["message"] for event in cluster.list_events("hgx", reason)
            )
        )
    phase, output = cluster.run_pod("hgx", 7)
    assert (phase, allocated_uuid in parse_uuids(output)) == ("Succeeded", True)
    cluster.assert_job_running(other_job)


def test_startup_taint_blocks_pods_until_validation(cluster):
    cluster.apply_policy_and_wait({"startupTaint": {"enabled": True}})
    wait_until(lambda: not any(map(cluster.get_taint_keys, ("spark", "hgx", "cpu"))))
    cluster.inject_fault("spark", "cuda-broken")

    cluster.lab.reboot("spark")

    cluster.wait_for_condition("gpunode", "spark", "Ready", "False", "CUDACheckFailed")
    wait_until(lambda: cluster.get_taint_keys("spark") == {"stoker.dev/not-validated"})
    pod = cluster.start_pod("spark", 0, "true")
    cluster.assert_unschedulable(pod, "untolerated taint")

    cluster.clear_faults()
    assert cluster.wait_for_pod_exit(pod)[0] == "Succeeded"
    cluster.wait_for_gpu("spark", 0, memorySource="System", schedulable=True)
