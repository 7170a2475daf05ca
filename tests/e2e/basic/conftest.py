import pytest

from stoker_lab.cluster import Lab, NodeSpec
from tests.support.cluster import KUBERNETES
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

NODES = [
    NodeSpec("spark", "gb10", runtime="k3s"),
    NodeSpec("hgx", "h100:8"),
    NodeSpec("cdi-off", "t4:4", runtime="k3s", layout="debian"),
    NodeSpec("rhel", "a100:2", runtime="containerd2", layout="rhel"),
    NodeSpec("cpu", "cpu"),
    NodeSpec("bare", "t4", bare=True),
]
# With the default limit, the tests' faults together would count as flapping.
BASE_SPEC = {
    "nodeSelector": {"managed": "yes"},
    "health": {"maxFaultsPerHour": 100, "quietSeconds": 10},
}


@pytest.fixture(scope="package")
def installed_cluster(tmp_path_factory):
    with Lab.up(NODES, tmp_path_factory.mktemp("e2e"), KUBERNETES, node_status_seconds=2) as lab:
        # The node without a driver stays unselected until a test labels it.
        lab.kubectl("label", "nodes", "spark", "hgx", "cdi-off", "rhel", "cpu", "managed=yes")
        lab.install(r"--set=controller.nodeSelector.kubernetes\.io/hostname=cpu")
        yield LabCluster(lab, BASE_SPEC)


@pytest.fixture
def cluster(installed_cluster):
    """A reconciled cluster under the base policy, with no workload."""
    installed_cluster.apply_policy_and_wait()
    wait_until(lambda: installed_cluster.get("gpupolicy", "default")["status"]["allocatable"] == 15)
    installed_cluster.wait_for_condition("gpupolicy", "default", "Stalled", "False")
    yield installed_cluster
    installed_cluster.clear_faults()
    installed_cluster.delete_all("pod")
