"""The host is restored however a lab ends."""

import os
import signal
import subprocess
import sys

import pytest

from stoker_lab.cluster import Lab, NodeSpec, init_process, lifecycle
from stoker_lab.cluster.state import LabDirectory
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.errors import LabError
from tests.lab.cluster.host import count_processes_using, list_cgroup_pids, snapshot_host

pytestmark = pytest.mark.lab


@pytest.fixture
def files(tmp_path):
    files, before = LabDirectory(tmp_path / "lab"), snapshot_host()
    yield files
    Lab.remove(files.path)
    assert snapshot_host() == before


def restore_sigint():
    """A shell's background jobs, and so their children, ignore interrupts."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start_stoker_lab(files, *args):
    environment = os.environ | {"STOKER_LAB_DIR": str(files.path)}
    return subprocess.Popen(
        [sys.executable, "-m", "stoker_lab", *args], env=environment, preexec_fn=restore_sigint
    )


def list_cgroup_paths(files):
    return [cgroup.path for cgroup in files.read_config().cgroups]


def assert_lab_removed(files, cgroups):
    assert count_processes_using(files.path) == 0
    assert [path for path in (files.path, *cgroups) if path.exists()] == []


def start_up_until_node_boots(files):
    up = start_stoker_lab(files, "up", "a=t4")
    wait_until(
        lambda: (
            init_process.get_lock_owner(files.get_node_directory("a").lock) or up.poll() is not None
        ),
        "the node",
    )
    assert up.returncode is None
    return up


def test_lab_outlives_up_and_killed_lab_is_replaced(files):
    before = snapshot_host()
    assert start_stoker_lab(files, "up", "a=t4").wait() == 0
    cgroups = list_cgroup_paths(files)
    assert len(list_cgroup_pids(cgroups)) >= 3  # The node's init, containerd and the kubelet.
    assert snapshot_host() == before

    os.kill(init_process.get_lock_owner(files.lock), signal.SIGKILL)
    wait_until(lambda: count_processes_using(files.path) == 0, "the lab to end")
    with pytest.raises(LabError, match="no lab is running"):
        Lab.open(files.path)

    assert start_stoker_lab(files, "up", "b=cpu").wait() == 0
    assert Lab.open(files.path).kubectl("get", "nodes", "-o", "name").stdout == "node/b\n"
    assert start_stoker_lab(files, "down").wait() == 0
    assert_lab_removed(files, cgroups)


def test_killing_up_stops_lab_and_down_removes_files(files):
    up = start_up_until_node_boots(files)
    cgroups = list_cgroup_paths(files)
    up.kill()
    up.wait()
    wait_until(
        lambda: count_processes_using(files.path) == 0 and not list_cgroup_pids(cgroups),
        "the lab to end",
    )
    assert start_stoker_lab(files, "down").wait() == 0
    assert_lab_removed(files, cgroups)


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_up_cleans_up(files, interrupt):
    up = start_up_until_node_boots(files)
    cgroups = list_cgroup_paths(files)
    up.send_signal(interrupt)
    assert up.wait() == 130
    assert_lab_removed(files, cgroups)


def test_failed_start_reports_log_and_cleans_up(files, monkeypatch):
    start_lab, cgroups = lifecycle.start_lab, []

    def start_with_corrupt_data(files, config):
        cgroups.extend(list_cgroup_paths(files))
        (files.path / "etcd").write_text("not a directory")
        return start_lab(files, config)

    monkeypatch.setattr(lifecycle, "start_lab", start_with_corrupt_data)
    with pytest.raises(LabError, match=r"(?s)etcd exited.*end of etcd\.log.*not a directory"):
        Lab.up([NodeSpec("a", "cpu")], files.path)
    assert_lab_removed(files, cgroups)
