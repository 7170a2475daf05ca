import pytest

from tests.e2e.adoption.nvidia_stack import NAMESPACE, NODES, DualStackCluster
from tests.e2e.drivers.cluster import start_driver_cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """NVIDIA's stack serves both nodes, and Stoker has no policy yet."""
    with start_driver_cluster(NODES, tmp_path_factory.mktemp("adoption")) as driver_cluster:
        cluster = DualStackCluster(driver_cluster.lab)
        cluster.kubectl("create", "namespace", NAMESPACE)
        cluster.install_nvidia_stack()
        yield cluster
