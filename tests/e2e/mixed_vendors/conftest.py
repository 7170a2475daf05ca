import pytest
import yaml

from stoker_lab.cluster import Lab, NodeSpec
from tests.e2e.mixed_vendors.cluster import MixedCluster
from tests.support.cluster import KUBERNETES, MINOR, ROOT

NODES = [
    NodeSpec("tray-a", "gb200:1"),
    NodeSpec("tray-b", "gb200:1", runtime="containerd2"),
    NodeSpec("t4", "t4"),
    NodeSpec("arc", "arc:2", runtime="containerd2"),
    NodeSpec("flex", "flex"),
    NodeSpec("gaudi", "gaudi:2", runtime="containerd2"),
    NodeSpec("qat", "qat", runtime="containerd2"),
    NodeSpec("cpu", "cpu"),
]
SAMPLE_SPEC = yaml.safe_load((ROOT / "config/samples/everything.yaml").read_text())["spec"]
BASE_SPEC = SAMPLE_SPEC | {
    "health": {"maxFaultsPerHour": 100, "quietSeconds": 10, "checkIntervalSeconds": 5}
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "mixed_vendors":
            item.add_marker(pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34"))


@pytest.fixture(scope="package")
def installed_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mixed")
    with Lab.up(NODES, directory, KUBERNETES, node_status_seconds=1) as lab:
        lab.install("--set=controller.replicas=1")
        yield MixedCluster(lab, BASE_SPEC)


@pytest.fixture
def cluster(installed_cluster):
    installed_cluster.apply_policy_and_wait()
    for kind in ("Degraded", "Stalled"):
        installed_cluster.wait_for_condition("gpupolicy", "default", kind, "False")
    yield installed_cluster
    installed_cluster.clear_faults()
    installed_cluster.kubectl("delete", "pods,resourceclaims,computedomains", "--all")
