"""`helm upgrade` from the first v1 release, under GPU pods of every kind."""

import pytest

from stoker_lab import images
from stoker_lab.cluster import Lab, NodeSpec
from tests.e2e.partitioning.cluster import (
    CHECK_AND_SLEEP,
    DYNAMIC,
    PartitionCluster,
    parse_visible_devices,
)
from tests.support import v1alpha1_release
from tests.support.api_upgrade import get_crds_reason
from tests.support.cluster import KUBERNETES, MINOR, ROOT
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.lab,
    pytest.mark.long,
    pytest.mark.skipif(MINOR < 34, reason="DRA needs Kubernetes 1.34"),
]

NODES = [
    NodeSpec("bare", "t4:2", bare=True),
    NodeSpec("dra", "a100:2", runtime="containerd2"),
    NodeSpec("spark", "gb10", runtime="k3s"),
]


def install_release(lab, checkout):
    image = images.operator_image(package=checkout / "operator/stoker")
    lab.import_image(image)
    lab.helm(
        *("upgrade", "--install", "stoker", checkout / "deploy/helm/stoker", "--wait"),
        *("--namespace=stoker", "--create-namespace", "--reset-then-reuse-values"),
        f"--set-string=image.tag={image.tag},image.pullPolicy=Never",
        "--set=controller.replicas=1",
    )
    return image


def get_installer_containers(cluster):
    return [cluster.get_container(pod) for pod in cluster.list_stoker_pods("driver")]


def wait_for_agents(cluster, image):
    def check_agents():
        for node in NODES:
            pod = cluster.wait_for_stoker_pod("agent", node.name)
            reporter = cluster.get("gpunode", node.name)["status"]["agent"]
            assert pod["spec"]["containers"][0]["image"] == image.reference
            assert reporter["podUID"] == pod["metadata"]["uid"]
        return True

    wait_until(check_agents)
    for node in NODES:
        cluster.wait_for_condition("gpunode", node.name, "Ready")
        cluster.wait_for_condition("gpunode", node.name, "Reconciling", "False")


def test_upgrade_keeps_pods_claims_and_driver(tmp_path_factory):
    old_checkout = v1alpha1_release.check_out_release(
        tmp_path_factory.mktemp("v1"), v1alpha1_release.V1_COMMIT
    )
    with Lab.up(NODES, tmp_path_factory.mktemp("lab"), KUBERNETES, node_status_seconds=1) as lab:
        install_release(lab, old_checkout)
        cluster = PartitionCluster(lab, {})
        cluster.set_pool_and_wait("dra", dra=DYNAMIC)
        cluster.set_pool_and_wait("spark", sharing={"replicas": 2, "strategy": "MPS"})
        cluster.wait_for_condition("gpunode", "bare", "Ready")
        claim_pod = cluster.start_claim_pod("dra", "1g.5gb")
        pods = [
            claim_pod,
            *(cluster.start_pod(node, script=CHECK_AND_SLEEP) for node in ("bare", "spark")),
        ]
        devices = {pod: parse_visible_devices(cluster.wait_for_output(pod)) for pod in pods}
        installers = get_installer_containers(cluster)
        assert len(installers) == 1

        wait_for_agents(cluster, install_release(lab, ROOT))

        wait_until(lambda: get_crds_reason(cluster) == "CRDsCurrent")
        cluster.wait_for_condition("gpupolicy", "default", "Reconciling", "False")
        cluster.wait_for_condition("gpupolicy", "default", "Healthy")
        assert get_installer_containers(cluster) == installers
        for pod in pods:
            cluster.assert_job_running(pod)
        new_pod = cluster.start_pod("bare", script=CHECK_AND_SLEEP)
        assert parse_visible_devices(cluster.wait_for_output(new_pod)) not in devices.values()
        assert cluster.run_pod("spark")[0] == "Succeeded"
        assert sorted(cluster.list_mig_profiles("dra")) == [[], ["1g.5gb"]]

        cluster.kubectl("delete", "pod", claim_pod)

        wait_until(lambda: cluster.list_mig_profiles("dra") == [[], []])
