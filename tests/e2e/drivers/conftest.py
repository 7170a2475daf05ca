import pytest

from stoker_lab.cluster import NodeSpec
from tests.e2e.drivers.cluster import INITIAL_VERSION, start_driver_cluster

NODES = [
    NodeSpec("own", "t4"),
    NodeSpec("hgx", "h100:8", bare=True, os="ubuntu22.04"),
    NodeSpec("quadro", "m4000", bare=True, os="rhel9", runtime="k3s"),
    NodeSpec("spark", "gb10", bare=True, runtime="containerd2"),
]


@pytest.fixture(scope="package")
def installed_cluster(tmp_path_factory):
    with start_driver_cluster(NODES, tmp_path_factory.mktemp("drivers")) as driver_cluster:
        driver_cluster.files_before = {
            node.name: driver_cluster.list_host_files(node.name) for node in NODES
        }
        yield driver_cluster


@pytest.fixture
def cluster(installed_cluster):
    """A cluster with every node Ready, on the version that the previous test left."""
    installed_cluster.set_driver_version(installed_cluster.version or INITIAL_VERSION)
    installed_cluster.wait_for_rollout()
    yield installed_cluster
    installed_cluster.kubectl("delete", "deployments,pdb,pods", "--all", "--wait=false")
    installed_cluster.kubectl("uncordon", "quadro")
