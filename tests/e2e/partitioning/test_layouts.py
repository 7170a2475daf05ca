"""Static MIG, and moving a node between the device plugin and DRA."""

import pytest

from tests.e2e.partitioning.cluster import CHECK_AND_SLEEP, parse_visible_devices
from tests.support.cluster import MINOR, get_condition
from tests.support.waiting import wait_until

SMALL, LARGE = "mig-1g.10gb", "mig-3g.40gb"
MIXED = {
    "strategy": "mixed",
    "layouts": [
        {"name": "first", "gpus": [{"indexes": [0], "instances": {"3g.40gb": 1, "1g.10gb": 1}}]},
        {"name": "both", "gpus": [{"instances": {"3g.40gb": 1, "1g.10gb": 1}}]},
        {"name": "greedy", "gpus": [{"instances": {"3g.40gb": 3}}]},
    ],
}
PAIR = ["1g.10gb", "3g.40gb"]


def select_layout(cluster, name, state="success"):
    cluster.kubectl("label", "node", "h100", "--overwrite", f"nvidia.com/mig.config={name}")
    wait_until(lambda: cluster.get_labels("h100").get("nvidia.com/mig.config.state") == state)


def is_waiting_for_permit(cluster):
    status = cluster.get("gpunode", "h100")["status"]
    return status.get("rearrangement") == "WaitingForTurn" and status["phase"] == "Ready"


def start_deployment(cluster, resource):
    """Start a Deployment, whose pod a drain may evict, and return the pod's name."""
    main = {
        "name": "main",
        "image": "stoker.local/cuda-check",
        "command": ["sh", "-c", CHECK_AND_SLEEP],
        "resources": {"limits": {f"nvidia.com/{resource}": 1}},
    }
    labels = {"app": resource.replace(".", "-")}
    spec = {"nodeSelector": {"kubernetes.io/hostname": "h100"}, "containers": [main]}
    template = {"metadata": {"labels": labels}, "spec": spec}
    cluster.apply(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": labels["app"]},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        }
    )
    (pod,) = wait_until(lambda: cluster.list_objects("pod", labels=f"app={labels['app']}"))
    cluster.wait_for_output(pod["metadata"]["name"])
    return pod["metadata"]["name"]


def test_layout_drains_only_changed_gpus_and_xid_affects_one_gpus_instances(cluster):
    uuids = [gpu.uuid for gpu in cluster.lab.host("h100").gpus]
    cluster.set_pool_and_wait("h100", mig=MIXED)
    select_layout(cluster, "first")
    cluster.wait_for_resources("h100", gpu=1, **{SMALL: 1, LARGE: 1})
    assert cluster.get_labels("h100")[f"nvidia.com/{LARGE}.product"].endswith("HBM3-MIG-3g.40gb")

    on_instance, on_whole = start_deployment(cluster, LARGE), start_deployment(cluster, "gpu")
    gpus, instances = parse_visible_devices(cluster.wait_for_output(on_instance))
    assert (gpus, [*instances.values()]) == ([uuids[0]], ["3g.40gb"])
    assert {
        item["uuid"] for item in cluster.wait_for_gpu("h100", 0)["instances"]
    } > instances.keys()

    select_layout(cluster, "greedy", "failed")
    rejected = cluster.wait_for_condition("gpunode", "h100", "Stalled", reason="LayoutRefused")
    assert "spec.mig.layouts[2].gpus[0]" in get_condition(rejected, "Stalled")["message"]
    assert cluster.list_mig_profiles("h100") == [PAIR, []]

    select_layout(cluster, "both")
    cluster.wait_for_resources("h100", **{SMALL: 2, LARGE: 2})
    assert cluster.get("pod", on_whole) is None
    assert on_whole in cluster.list_events("h100", "PodEvicted")[0]["message"]
    assert "MIG layout" in cluster.list_events(on_whole, "PodEvicted")[0]["message"]
    cluster.assert_job_running(on_instance)

    cluster.inject_fault("h100", "xid=74", gpu=0)
    cluster.wait_for_gpu("h100", 0, healthy=False)
    cluster.wait_for_resources("h100", **{SMALL: 1, LARGE: 1})
    small = {"resources": {"limits": {f"nvidia.com/{SMALL}": 1}}}
    pod = cluster.start_pod("h100", script=CHECK_AND_SLEEP, container=small)
    assert parse_visible_devices(cluster.wait_for_output(pod))[0] == [uuids[1]]


@pytest.mark.long
def test_bare_pod_blocks_layout_and_idle_gpu_stays_allocatable(cluster):
    cluster.set_pool_and_wait("h100", mig=MIXED)
    select_layout(cluster, "all-disabled")
    cluster.wait_for_resources("h100", gpu=2)
    pod = cluster.start_pod("h100", script=CHECK_AND_SLEEP)
    cluster.wait_for_output(pod)

    select_layout(cluster, "both", "pending")

    for kind, name in (("gpupolicy", "default"), ("gpunode", "h100")):
        stalled = cluster.wait_for_condition(kind, name, "Stalled", reason="DrainBlocked")
        assert f"default/{pod}" in get_condition(stalled, "Stalled")["message"]
    cluster.wait_for_resources("h100", gpu=2)
    wait_until(lambda: is_waiting_for_permit(cluster))  # Ready follows the kubelet's update.
    cluster.kubectl("delete", "pod", pod)
    cluster.wait_for_resources("h100", **{SMALL: 2, LARGE: 2})


@pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")
def test_switch_between_device_plugin_and_dra_never_advertises_both(cluster):
    single = {"strategy": "single"}
    cluster.set_pool_and_wait("h100", mig=single)
    select_layout(cluster, "all-3g.40gb")
    cluster.wait_for_resources("h100", gpu=4)
    assert cluster.get_labels("h100")["nvidia.com/gpu.count"] == "4"
    job = cluster.start_job("h100")

    def get_advertised(*, dra):
        devices, allocatable = cluster.get_slice_devices("h100"), cluster.get_allocatable("h100")
        if devices and allocatable and cluster.get_slice_devices("h100"):
            pytest.fail("advertised through both APIs")
        return devices if dra else allocatable

    cluster.set_pool("h100", mig=single, dra={"enabled": True})
    cluster.wait_for_condition("gpupolicy", "default", "Reconciling", reason="WaitingForJobs")
    assert not cluster.get_slice_devices("h100")
    cluster.assert_job_running(job)
    cluster.kubectl("delete", "pod", job)
    assert len(wait_until(lambda: get_advertised(dra=True))) == 4

    pod = cluster.start_claim_pod("h100", "3g.40gb")
    assert [*parse_visible_devices(cluster.wait_for_output(pod))[1].values()] == ["3g.40gb"]
    cluster.set_pool("h100", mig=single, rollout={"evictJobsAfterSeconds": 0})
    assert wait_until(lambda: get_advertised(dra=False)) == 4
    assert cluster.get("pod", pod) is None

    cluster.set_pool("h100", mig=single, rollout={"paused": True})
    select_layout(cluster, "all-disabled", "pending")
    cluster.restart_agent("h100")
    wait_until(lambda: is_waiting_for_permit(cluster))
    assert cluster.list_mig_profiles("h100") == [["3g.40gb"] * 2] * 2
    cluster.set_pool("h100", mig=single)
    cluster.wait_for_resources("h100", gpu=2)
    cluster.kubectl("label", "node", "h100", "nvidia.com/mig.config-")
    wait_until(lambda: not any("mig.config" in item for item in cluster.get_labels("h100")))
