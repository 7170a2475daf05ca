"""A cluster that is upgraded from the last v1alpha1 release while GPU pods run."""

from stoker.kube.resources import GPU_NODES, POLICIES
from stoker_lab import images
from stoker_lab.cluster import NodeSpec
from tests.support import api_upgrade, v1alpha1_release
from tests.support.api_upgrade import get_crds_reason, get_manager_versions, get_stored_versions
from tests.support.cluster import ROOT, get_condition, make_policy
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

NODES = [NodeSpec("cpu", "cpu"), NodeSpec("hgx", "t4:2"), NodeSpec("spark", "gb10")]
GPU_HOSTS = ["hgx", "spark"]
MANIFEST = make_policy(
    v1alpha1_release.SPEC | {"nodeSelector": {"gpus": "yes"}}, version="v1alpha1"
)
V1 = [["v1"]] * 2


class UpgradeScenario(LabCluster):
    def __init__(self, lab, old_checkout):
        super().__init__(lab)
        self.old_checkout = old_checkout
        self.old_image = images.operator_image(package=old_checkout / "operator/stoker")
        self.new_image = images.operator_image()
        self.jobs = []

    def install_release(self, image, *options):
        root = self.old_checkout if image == self.old_image else ROOT
        self.lab.helm(
            *("upgrade", "--install", "stoker", root / "deploy/helm/stoker"),
            *("--namespace=stoker", "--create-namespace"),
            f"--set-string=image.tag={image.tag},image.pullPolicy=Never",
            r"--set=controller.nodeSelector.kubernetes\.io/hostname=cpu,controller.leaseSeconds=6",
            *options,
        )

    def get_agent_states(self):
        """Return each node's agent image, and whether the pod is running."""
        return {
            pod["spec"].get("nodeName"): (
                pod["spec"]["containers"][0]["image"],
                pod["status"]["phase"] == "Running",
            )
            for pod in self.list_stoker_pods("agent")
            if "nodeName" in pod["spec"]
        }

    def wait_for_rollout(self, image, version):
        def is_rolled_out():
            assert self.get_agent_states() == dict.fromkeys(GPU_HOSTS, (image.reference, True))
            policy = self.read(POLICIES.with_version(version), "default")
            states = [
                get_condition(policy, kind).get("status") for kind in ("Ready", "Reconciling")
            ]
            reporters = {
                item["status"].get("agent", {}).get("podUID")
                for item in self.read(GPU_NODES.with_version(version))["items"]
            }
            assert reporters == {pod["metadata"]["uid"] for pod in self.list_stoker_pods("agent")}
            return states == ["True", "False"] and policy["status"]["allocatable"] == 3

        wait_until(is_rolled_out)

    def assert_workloads_and_policy_unchanged(self, version):
        for job in self.jobs:
            self.assert_job_running(job)
        self.apply(MANIFEST)
        assert self.read(POLICIES.with_version(version), "default")["metadata"]["generation"] == 1
        assert self.run_pod("hgx")[0] == "Succeeded"

    def assert_upgraded(self):
        wait_until(lambda: get_crds_reason(self) == "CRDsCurrent")
        self.wait_for_rollout(self.new_image, "v1")
        assert get_stored_versions(self) == V1
        wait_until(lambda: get_manager_versions(self) == {"v1"})
        v1alpha1_release.assert_has_v1_settings(self.get("gpupolicy", "default")["spec"])
        api_upgrade.assert_both_versions_read_the_same(self)
        self.assert_workloads_and_policy_unchanged("v1")
