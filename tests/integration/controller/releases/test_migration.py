"""Upgrading the API on a real API server, which calls the controller's real webhook."""

import json

import pytest
import yaml

from stoker.api import crds
from stoker.kube.resources import CRDS, GPU_NODES, POLICIES
from tests.support import api_upgrade, v1alpha1_release
from tests.support.api_upgrade import get_crds_reason, get_manager_versions, get_stored_versions
from tests.support.cluster import ROOT, make_policy
from tests.support.waiting import wait_until
from tests.unit.api.test_versions import list_field_paths

V1, ALPHA = [["v1"]] * 2, [["v1alpha1"]] * 2


@pytest.fixture
def v1alpha1_objects(cluster, old_checkout):
    """Create the objects that the v1alpha1 release leaves in a cluster."""
    cluster.kubectl("apply", "--server-side", "-f", old_checkout / "crds")
    cluster.wait_for_crds()
    cluster.apply(v1alpha1_release.POLICY, "--server-side", "--field-manager=flux")
    for name in ("hgx", "spark"):
        cluster.add_node(name)
        gpu_node = {"kind": "GPUNode", "metadata": {"name": name}}
        gpu_node = (
            v1alpha1_release.POLICY
            | gpu_node
            | {"spec": {"driver": v1alpha1_release.SPEC["driver"]}}
        )
        cluster.apply(gpu_node, "--server-side", "--field-manager=stoker")


def get_etcd_api_versions(cluster):
    return {item["apiVersion"] for item in cluster.client.stored("/registry/stoker.dev/")}


def assert_migrated(cluster):
    wait_until(lambda: get_crds_reason(cluster) == "CRDsCurrent")
    assert (get_stored_versions(cluster), get_etcd_api_versions(cluster)) == (V1, {"stoker.dev/v1"})
    assert get_manager_versions(cluster) == {"v1"}
    now = cluster.get("gpupolicy", "default")
    assert now["metadata"]["generation"] == 1
    v1alpha1_release.assert_has_v1_settings(now["spec"])
    assert (
        cluster.get("gpunode", "spark")["spec"]["driver"]["access"]
        == v1alpha1_release.SPEC["driver"]
    )
    api_upgrade.assert_both_versions_read_the_same(cluster)


def test_v1alpha1_schema_keeps_all_released_fields(old_checkout):
    for crd in (crds.build_cluster_policy_crd(), crds.build_gpu_node_crd()):
        released_crd = yaml.safe_load(
            (old_checkout / f"crds/{crd['metadata']['name']}.yaml").read_text()
        )
        old_schema, new_schema = (
            source["spec"]["versions"][-1]["schema"]["openAPIV3Schema"]
            for source in (released_crd, crd)
        )
        # These two fields existed only so that validation could reject them.
        rejected_fields = {
            ".spec.pools[].health.reset.maxNodes",
            ".spec.pools[].rollout.maxRuntimeRestarts",
        }

        assert list_field_paths(old_schema) - list_field_paths(new_schema) <= rejected_fields


def test_upgrade_waits_for_webhook_and_keeps_field_ownership(
    cluster, v1alpha1_objects, install_chart
):
    unreachable_controller = install_chart(reachable=False)

    wait_until(lambda: get_crds_reason(cluster, "v1alpha1") == "WebhookUnavailable")
    assert get_stored_versions(cluster) == ALPHA
    cluster.kubectl("label", "gpunodes.v1alpha1.stoker.dev", "spark", "old-agents=still-write")

    unreachable_controller.stop()
    install_chart()

    assert_migrated(cluster)
    # When Flux applies v1 without a moved field that it owned, that field must be removed.
    cluster.apply(
        make_policy({"disruption": {"maxGPUResets": 3}}), "--server-side", "--field-manager=flux"
    )
    spec = cluster.get("gpupolicy", "default")["spec"]
    assert spec["disruption"] == {"maxGPUResets": 3, "maxRuntimeRestarts": 1}


def test_unmanaged_crds_report_each_manual_step(cluster, v1alpha1_objects, install_chart):
    install_chart("crds.manage=false")

    wait_until(lambda: get_crds_reason(cluster, "v1alpha1") == "CRDsOutdated")
    assert cluster.read(POLICIES, "default") is None

    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", ROOT / "crds")

    reported_policy = cluster.wait_for_condition(
        "gpupolicy", "default", "CRDsReady", "False", "StoredVersionsLeft"
    )
    assert (get_stored_versions(cluster), get_etcd_api_versions(cluster)) == (
        [["v1alpha1", "v1"]] * 2,
        {"stoker.dev/v1"},
    )
    command = (
        reported_policy["status"]["conditions"][-1]["message"]
        .split("`")[1]
        .replace("'", "")
        .split()
    )
    cluster.kubectl(*command[1:])
    assert_migrated(cluster)


def test_controller_installs_crds_and_serves_v1_without_webhook(cluster, install_chart):
    controller = install_chart(reachable=False)
    wait_until(lambda: controller.fetch("/readyz") is not None)
    cluster.add_node("gpu")

    wait_until(lambda: cluster.apply(make_policy(), check=False).returncode == 0)

    cluster.make_node_ready("gpu")
    result = cluster.apply(v1alpha1_release.POLICY, check=False)
    assert "conversion webhook" in result.stderr
    cluster.stop_agent("gpu")


def test_deleted_crd_is_reported_and_restored_by_next_leader(cluster, install_chart, replica):
    leader = install_chart()
    wait_until(lambda: cluster.apply(make_policy(), check=False).returncode == 0)
    cluster.wait_for_condition("gpupolicy", "default", "CRDsReady")

    cluster.kubectl("delete", "crd", GPU_NODES.crd_name)

    cluster.wait_for_condition("gpupolicy", "default", "CRDsReady", "False", "CRDsMissing")
    successor = replica("successor", {})
    wait_until(lambda: successor.fetch("/readyz") is not None)
    leader.process.terminate()
    cluster.wait_for_condition("gpupolicy", "default", "CRDsReady")


@pytest.mark.long
def test_deleting_the_crds_waits_for_gpu_pods(cluster, install_chart):
    install_chart()
    wait_until(lambda: cluster.apply(make_policy(), check=False).returncode == 0)
    cluster.add_node("gpu")
    cluster.make_node_ready("gpu")
    cluster.add_gpu_pod("train", "gpu")

    cluster.kubectl("delete", "crd", GPU_NODES.crd_name)
    cluster.kubectl("delete", "crd", POLICIES.crd_name, "--wait=false")

    def get_message():
        return (cluster.get("gpupolicy", "default") or {}).get("status", {}).get("message", "")

    try:
        wait_until(lambda: not cluster.get_agent_daemon_set() or "stoker/train" in get_message())
        assert cluster.get_agent_daemon_set()
    finally:
        cluster.kubectl("delete", "pod", "train", "-nstoker", "--force")
        wait_until(lambda: not cluster.get_agent_daemon_set())
        cluster.stop_agent("gpu")
    wait_until(lambda: not cluster.get("gpupolicy", "default"))


def test_v1alpha1_manager_keeps_its_fields_while_webhook_is_down(cluster, install_chart):
    as_flux = ("--server-side", "--field-manager=flux")
    controller = install_chart()
    wait_until(
        lambda: cluster.apply(v1alpha1_release.POLICY, *as_flux, check=False).returncode == 0
    )
    wait_until(lambda: get_manager_versions(cluster) == {"v1"})

    controller.stop()
    cluster.kubectl("label", "gpupolicy", "default", "any=write")
    cluster.apply(make_policy(), *as_flux)

    assert "pools" not in cluster.get("gpupolicy", "default")["spec"]


@pytest.mark.parametrize("apply", [["--server-side"], []], ids=["server-side", "client-side"])
def test_crd_deployer_sees_no_drift(cluster, install_chart, apply):
    cluster.kubectl("apply", *apply, "-f", ROOT / "crds")
    cluster.wait_for_crds()
    cluster.apply(make_policy({"driver": {"version": "580"}}), *apply)
    controller = install_chart("webhook.port=10250", reachable=False)
    cluster.wait_for_condition("gpupolicy", "default", "CRDsReady")
    before = api_upgrade.list_crd_writes(cluster)

    cluster.kubectl("diff", *apply, "-f", ROOT / "crds")
    cluster.kubectl(
        "diff", *apply, "-f-", input=json.dumps(make_policy({"driver": {"version": "580"}}))
    )

    assert "caBundle" in json.dumps(cluster.read(CRDS, POLICIES.crd_name)["spec"]["conversion"])
    controller.stop()
    restarted_controller = install_chart("webhook.port=10250", reachable=False)
    wait_until(lambda: "CRDsCurrent" in restarted_controller.log.read_text())
    assert api_upgrade.list_crd_writes(cluster) == before
