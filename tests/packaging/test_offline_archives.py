"""The archives, extracted on a machine with no network, Python, compiler or cache."""

import os
import shutil
import subprocess

import pytest
import yaml

from stoker_lab import project
from stoker_lab.errors import LabError
from stoker_lab.offline import cluster_archive, hardware_archive, segments

pytestmark = pytest.mark.downloads

# The fastest xz preset. The default one makes smaller files, so it is under the limit too.
PRESET = 0


class OfflineMachine:
    def __init__(self, directory, archive):
        self.directory = directory
        self.home = directory / "home"
        self.home.mkdir()
        subprocess.run(["tar", "-xf", archive], cwd=directory, check=True)
        self.archive_directory = directory / archive.name.removesuffix(".tar.xz")

    def run(self, launcher, *args):
        return self.run_isolated(self.archive_directory / launcher, *args)

    def run_isolated(self, *command):
        user_namespace = ["--map-root-user"] if os.geteuid() else []
        return subprocess.run(
            [shutil.which("unshare"), "--net", *user_namespace, *command],
            cwd=self.directory,
            env={"HOME": self.home, "PATH": self.directory / "absent", "PYTHONHOME": "/absent"},
            capture_output=True,
            text=True,
        )


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return hardware_archive.build_archive(tmp_path_factory.mktemp("dist"), PRESET)


@pytest.fixture(scope="module")
def machine(archive, tmp_path_factory):
    return OfflineMachine(tmp_path_factory.mktemp("path with spaces"), archive)


def get_output(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_archive_is_under_50_mib(archive):
    assert archive.stat().st_size < 50 * 2**20


def test_build_fails_at_the_size_limit(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SIZE_LIMIT_BYTES", archive.stat().st_size)
    with pytest.raises(LabError, match=f"has {archive.stat().st_size} bytes"):
        hardware_archive.build_archive(tmp_path, PRESET)
    assert not any(tmp_path.iterdir())


def test_doctor_runs_on_the_simulator(machine):
    output = get_output(machine.run("stoker-lab", "sim", "gb10", "--", "stoker", "doctor"))
    assert "NVIDIA GB10" in output
    assert "The check kernel ran on 1 of 1 GPU" in output
    assert not any(machine.home.iterdir())


def test_recording_of_an_unknown_driver_version_replays(machine):
    doctor = ("--", "stoker", "doctor")
    get_output(machine.run("stoker-lab", "sim", "gb10", *doctor, "--record", "gb10.json"))
    recording = machine.directory / "gb10.json"
    recording.write_text(recording.read_text().replace("580.95.05", "580.777.07"))
    output = get_output(machine.run("stoker-lab", "sim", recording, *doctor))
    assert "580.777.07 with open kernel modules" in output


def test_launcher_works_through_a_symbolic_link(machine):
    link = machine.directory / "linked-stoker"
    link.symlink_to(machine.archive_directory / "stoker")
    assert "doctor" in get_output(machine.run_isolated(link, "--help"))


def test_test_hardware_passes_its_arguments_to_stoker_lab(machine):
    expected = machine.run("stoker-lab", "test-hardware", "--help")
    actual = machine.run("test-hardware", "--help")
    assert (actual.stdout, actual.stderr) == (expected.stdout, expected.stderr)


def test_lab_without_the_cluster_archive_attempts_no_download(machine):
    script = "from stoker_lab import cluster, programs; programs.program('etcd')"
    result = machine.run("bin/python3.15", "-Ic", script)
    assert "the offline archive does not contain etcd-server" in result.stderr
    result = machine.run("stoker-lab", "extract-cluster-archive")
    assert result.returncode == 1
    assert "make cluster-archive" in result.stderr


RUN_CUDA_POD = """
import subprocess, sys
from stoker_lab import offline, programs, project
from stoker_lab.cluster import Lab, NodeSpec

assert (reason := offline.get_cluster_unavailable_reason()) is None, reason
subprocess.run([programs.program("ip"), "link", "set", "lo", "up"], check=True)
with Lab.up([NodeSpec("gpu", "gb10")], "lab") as lab:
    lab.install()
    policy = project.get_root() / "config/samples/default.yaml"
    lab.kubectl("apply", "-f", policy, "-f", sys.argv[1])
    lab.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=180s", "pod/gpu-pod")
    subprocess.run(lab.command("kubectl", "logs", "gpu-pod"), env=lab.environment, check=True)
"""


@pytest.mark.lab
@pytest.mark.long
def test_cluster_archive_runs_a_cuda_pod(archive, tmp_path_factory):
    machine = OfflineMachine(tmp_path_factory.mktemp("a lab"), archive)
    paths = cluster_archive.build_archive(machine.directory)
    assert all(path.stat().st_size < 50 * 2**20 for path in paths)
    pod = machine.directory / "pod.yaml"
    manifest = yaml.safe_load((project.get_root() / "config/gpu-pod.yaml").read_text())
    manifest["spec"]["containers"][0] |= {"image": "stoker.local/cuda-check", "command": []}
    pod.write_text(yaml.safe_dump(manifest))
    assert "NVIDIA GB10" in get_output(machine.run("bin/python3.15", "-Ic", RUN_CUDA_POD, pod))
