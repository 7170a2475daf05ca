"""Pods that request nvidia.com/gpu on a DRA node, and device health in a pod's status."""

import pytest

from tests.e2e.partitioning.cluster import CHECK_AND_SLEEP, parse_visible_devices
from tests.support.cluster import MINOR
from tests.support.explain import get_messages, run_explain
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")

NODE = "a100"
DRA = {"enabled": True}


def get_claim_name(cluster, pod):
    status = cluster.get("pod", pod)["status"]
    return status.get("extendedResourceClaimStatus", {}).get("resourceClaimName")


def test_pod_status_reports_claimed_gpu_fault_and_recovery(cluster):
    cluster.set_pool_and_wait(NODE, dra=DRA)
    pod = cluster.start_named_claim_pod(NODE, "monitored", "gpu.nvidia.com")
    uuid = cluster.wait_for_device_health(pod, "Healthy")["resourceID"].partition("=")[2]

    cluster.inject_fault(
        NODE, "xid=74", gpu=[gpu.uuid for gpu in cluster.lab.host(NODE).gpus].index(uuid)
    )

    device_status = cluster.wait_for_device_health(pod, "Unhealthy")
    if MINOR >= 36:
        assert device_status["message"].startswith("XidError: ")
    cluster.clear_faults()
    cluster.wait_for_device_health(pod, "Healthy")


def test_extended_resource_pod_runs_survives_reboot_and_is_drained_on_dra_node(cluster):
    cluster.set_pool_and_wait(NODE, dra=DRA)
    assert "nvidia.com/gpu" not in cluster.get("node", NODE)["status"]["capacity"]
    cluster.set_pool_and_wait("t4")
    pod = cluster.start_pod(NODE, 3, CHECK_AND_SLEEP, restartPolicy="Always")
    device_plugin_pod = cluster.start_pod("t4", 1, CHECK_AND_SLEEP)

    uuids = parse_visible_devices(cluster.wait_for_output(pod))[0]
    assert (
        len(uuids),
        len(parse_visible_devices(cluster.wait_for_output(device_plugin_pod))[0]),
    ) == (3, 1)
    assert get_claim_name(cluster, device_plugin_pod) is None
    explanation = run_explain(cluster, f"pod/{pod}", usable=True)
    assert explanation["resourceClaims"] == [get_claim_name(cluster, pod)]
    assert explanation["given"] == sorted(uuids)
    wait_until(
        lambda: pod in cluster.scrape_metrics(NODE).get_label_values("DCGM_FI_DEV_GPU_TEMP", "pod")
    )
    assert pod in cluster.run_stoker("top", "--namespace=default").stdout

    pending_pod = cluster.start_pod(NODE, 2)
    cluster.assert_unschedulable(pending_pod, "cannot allocate all claims")
    explanation = run_explain(cluster, f"pod/{pending_pod}", usable=False)
    assert f"3 of 4 GPUs taken by the claim default/{pod}-" in get_messages(
        explanation, "GPUsInUse"
    )
    cluster.kubectl("delete", "pod", pending_pod)

    cluster.lab.reboot(NODE)

    def is_restarted():
        status = cluster.get("pod", pod)["status"]
        if status["phase"] == "Failed":
            pytest.fail(f"the pod failed: {status}")
        container = status["containerStatuses"][0]
        return container["restartCount"] and "running" in container["state"]

    wait_until(is_restarted)
    assert parse_visible_devices(cluster.wait_for_output(pod))[0] == uuids

    # With a name of the admin's choice, only the pod's status shows that it has a GPU.
    selector = {"cel": {"expression": "device.attributes['gpu.nvidia.com'].type == 'gpu'"}}
    cluster.apply(
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "DeviceClass",
            "metadata": {"name": "custom"},
            "spec": {"selectors": [selector], "extendedResourceName": "example.com/gpu"},
        }
    )
    resources = {"resources": {"limits": {"example.com/gpu": 1}}}
    custom_pod = cluster.start_pod(NODE, script=CHECK_AND_SLEEP, container=resources)
    assert len(parse_visible_devices(cluster.wait_for_output(custom_pod))[0]) == 1

    cluster.set_pool(NODE, rollout={"evictJobsAfterSeconds": 0})

    cluster.wait_for_resources(NODE, gpu=4)
    assert (cluster.get("pod", pod), cluster.get("pod", custom_pod)) == (None, None)
    assert cluster.run_pod(NODE)[0] == "Succeeded"
    cluster.kubectl("delete", "deviceclass", "custom")

    cluster.set_pool_and_wait(NODE, dra=DRA)
    if MINOR >= 36:
        assert cluster.get("node", NODE)["status"]["allocatable"]["nvidia.com/gpu"] == "0"
        moved_pod = cluster.start_pod(NODE)
        assert cluster.wait_for_pod_exit(moved_pod)[0] == "Succeeded"
        assert get_claim_name(cluster, moved_pod)
