import pytest

from stoker_lab.cluster import ControlPlane
from stoker_lab.cluster.control_plane_commands import ControlPlaneCommands
from tests.integration.controller.fake_nodes import FakeNodes
from tests.support.cluster import KUBERNETES, MINOR
from tests.support.controller import Controller, install_chart_with_local_webhook


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    """The real chart on a real API server. Nothing runs its Deployment."""
    with ControlPlane(tmp_path_factory.mktemp("api"), KUBERNETES) as plane:
        install_chart_with_local_webhook(plane)
        yield plane


@pytest.fixture(scope="module")
def set_dra_gates(plane):
    """Return a function that turns DRA's optional gates on or off until the module ends."""
    enabled_by_default = is_enabled = MINOR >= 36

    def set_gates(*, enabled):
        nonlocal is_enabled
        if enabled != is_enabled:
            # From 1.37 DRAExtendedResource is locked, so only emulation can turn it off.
            emulation = ["--emulated-version=1.35"] if enabled_by_default else []
            options = (
                ControlPlaneCommands(plane.directory, KUBERNETES).dra_gates
                if enabled
                else emulation
            )
            plane.restart_api_server(*options)
            is_enabled = enabled

    yield set_gates
    set_gates(enabled=enabled_by_default)


@pytest.fixture
def cluster(plane):
    cluster = FakeNodes(plane)
    yield cluster
    cluster.delete_test_objects()


@pytest.fixture
def replica(cluster, tmp_path):
    processes = []

    def start(name, settings):
        processes.append(Controller(cluster, tmp_path / name, settings))
        return processes[-1]

    yield start
    for process in processes:
        process.stop()
    log = "".join(process.log.read_text() for process in processes)
    print(log)
    assert "Traceback" not in log


@pytest.fixture
def controller(replica):
    return replica("controller", {})
