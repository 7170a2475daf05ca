"""A stored policy that the controller rejects, as one that an older CRD has admitted."""

import json

import pytest

from stoker.api import crds
from stoker.api.gpunode import Phase
from tests.support import factories
from tests.support.cluster import get_condition, make_policy
from tests.support.waiting import wait_until

VALID_SPEC = {"health": {"taintOnGPULoss": True}}
WINDOW = {"start": "22:00", "end": "02:00", "timeZone": "Europe//Berlin"}
INVALID_SPEC = {"rollout": {"windows": [WINDOW]}, "sharing": {"replicas": 4}}
CRD = "crd/clusterpolicies.stoker.dev"
TIME_ZONE_RULES = (
    "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rollout/properties/windows"
    "/items/properties/timeZone/x-kubernetes-validations"
)


def store_invalid_policy(cluster):
    """Apply INVALID_SPEC while the CRD lacks its rule for time zones."""
    rollout = crds.get_schema("ClusterPolicy")["properties"]["spec"]["properties"]["rollout"]
    time_zone = rollout["properties"]["windows"]["items"]["properties"]["timeZone"]

    def patch_crd(**operation):
        cluster.kubectl("patch", CRD, "--type=json", "-p", json.dumps([operation]))

    def is_admitted(manifest, *options):
        return cluster.apply(manifest, *options, check=False).returncode == 0

    patch_crd(op="remove", path=TIME_ZONE_RULES)
    try:
        wait_until(lambda: is_admitted(make_policy(INVALID_SPEC)))
    finally:
        patch_crd(op="add", path=TIME_ZONE_RULES, value=time_zone["x-kubernetes-validations"])
    wait_until(lambda: not is_admitted(make_policy(INVALID_SPEC, "other"), "--dry-run=server"))


@pytest.fixture
def stopped_controller(cluster, controller):
    """Return a controller that has set up the node `gpu` under VALID_SPEC and then stopped."""
    cluster.add_node("gpu")
    cluster.apply(make_policy(VALID_SPEC))
    cluster.make_node_ready("gpu")
    controller.stop()
    return controller


def assert_gpu_loss_is_reported(cluster):
    cluster.report_status(
        "gpu",
        Phase.DEGRADED,
        gpus=[factories.make_nvml_gpu(0), factories.make_nvml_gpu(1, uuid=factories.GPU_LOST_CALL)],
    )

    wait_until(lambda: cluster.get_node_condition("gpu").get("reason") == "GPULost")
    assert "stoker.dev/gpu-lost" in cluster.get_taint_keys("gpu")
    wait_until(lambda: cluster.list_events("gpu", "GPULost"))
    assert "sharing" not in cluster.get("gpunode", "gpu")["spec"]


def test_new_leader_keeps_last_valid_spec_active(cluster, stopped_controller):
    store_invalid_policy(cluster)
    stopped_controller.start()

    stalled = cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="InvalidPolicy")
    assert "timeZone" in stalled["status"]["message"]
    assert get_condition(stalled, "Ready")["status"] == "True"
    assert_gpu_loss_is_reported(cluster)
    cluster.add_node("new")
    assert wait_until(lambda: cluster.get("gpunode", "new"))["spec"]["health"] == {
        "taintOnGPULoss": True
    }

    cluster.apply(make_policy({"sharing": {"replicas": 2}}))
    wait_until(lambda: cluster.get("gpunode", "gpu")["spec"].get("sharing") == {"replicas": 2})


def test_faults_are_reported_when_no_valid_spec_was_recorded(cluster, stopped_controller):
    """An earlier release has not written status.activeSpec."""
    store_invalid_policy(cluster)
    cluster.patch("gpupolicy", "default", {"status": {"activeSpec": None}}, subresource="status")
    stopped_controller.start()

    cluster.wait_for_condition("gpupolicy", "default", "Ready", "False", "InvalidPolicy")
    assert_gpu_loss_is_reported(cluster)

    cluster.kubectl("delete", "gpupolicy", "default", "--wait=false")
    wait_until(lambda: "removalRequestedAt" in cluster.get("gpunode", "gpu")["spec"])
    cluster.report_status("gpu", Phase.REMOVED)
    cluster.stop_agent("gpu")
    wait_until(lambda: not cluster.get("gpupolicy", "default"))
