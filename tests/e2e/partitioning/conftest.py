import pytest

from stoker_lab.cluster import Lab, NodeSpec
from tests.e2e.partitioning.cluster import PartitionCluster
from tests.support.cluster import KUBERNETES, MINOR

NODES = [
    NodeSpec("a100", "a100:4", runtime="containerd2"),
    NodeSpec("h100", "h100:2"),
    NodeSpec("spark", "gb10", runtime="k3s"),
    NodeSpec("t4", "t4:2"),
]
BASE_SPEC = {
    "health": {"maxFaultsPerHour": 100, "quietSeconds": 10},
    "monitoring": {"intervalSeconds": 1},
}


@pytest.fixture(scope="package")
def installed_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("partition")
    with Lab.up(NODES, directory, KUBERNETES, node_status_seconds=1) as lab:
        lab.install("--set=controller.replicas=1")
        cluster = PartitionCluster(lab, BASE_SPEC)
        if MINOR >= 34:
            # Up to 1.35, nvidia.com/gpu works through DRA only if no device plugin advertised it.
            cluster.set_pool("a100", dra={"enabled": True})
        yield cluster


@pytest.fixture
def cluster(installed_cluster):
    """Each test leaves the policy as it is, and the next one changes only its own node's pool."""
    yield installed_cluster
    installed_cluster.clear_faults()
    installed_cluster.kubectl("delete", "deployments,pods", "--all")
