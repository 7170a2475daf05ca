"""A host node. The simulator provides the host's GPUs, so that the tests need no real one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from stoker_lab.cluster import Lab, NodeSpec, kernel_support
from stoker_lab.errors import InputError, LabError
from tests.support.cluster import KUBERNETES

STOKER_LAB = (sys.executable, "-P", "-m", "stoker_lab")
CAP_SYS_MODULE = 16
ENABLE_MIG = (
    "from pynvml import *; nvmlInit(); nvmlDeviceSetMigMode(nvmlDeviceGetHandleByIndex(0), 1)"
)


def run_in_simulator(machine, *command, faults=()):
    options = [f"--fault={fault}" for fault in faults]
    return subprocess.run(
        [*STOKER_LAB, "sim", machine, *options, "--", *command],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("machine", "faults", "expected"),
    [
        ("cpu", [], "requires an NVIDIA GPU, and this machine has none"),
        ("t4", ["uvm-unloaded"], "sudo modprobe nvidia-uvm"),
    ],
)
def test_unusable_host_is_rejected_before_anything_starts(tmp_path, machine, faults, expected):
    script = (
        "import sys; from stoker_lab.cluster import Lab, NodeSpec\n"
        "Lab.up([NodeSpec('real', 'host')], sys.argv[1])"
    )
    result = run_in_simulator(
        machine, sys.executable, "-c", script, tmp_path / "lab", faults=faults
    )
    assert expected in result.stderr
    assert not (tmp_path / "lab").exists()


@pytest.mark.parametrize("option", [{"layout": "rhel"}, {"os": "rhel9"}, {"mellanox": True}])
def test_node_spec_rejects_simulator_options(option):
    with pytest.raises(InputError, match="cannot apply to real: a host node"):
        NodeSpec("real", "host", **option)


def test_missing_root_privileges_are_reported(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert kernel_support.find_missing_features() == ["root privileges"]


@pytest.mark.lab
def test_probes_find_nothing_missing_and_do_not_change_the_caller():
    def get_state():
        return Path.cwd(), Path("/proc/self/mounts").read_text(), sorted(Path("/").iterdir())

    before = get_state()
    assert kernel_support.find_missing_features() == []
    assert get_state() == before


@pytest.mark.lab
def test_up_names_a_missing_kernel_feature(monkeypatch, tmp_path):
    create_link = kernel_support._create_link
    monkeypatch.setattr(
        kernel_support, "_create_link", lambda kind: create_link(kind.replace("veth", "absent"))
    )
    with pytest.raises(LabError, match=r"lacks: veth interfaces \(Operation not supported\)\."):
        Lab.up([NodeSpec("a", "cpu")], tmp_path / "lab", KUBERNETES)
    assert not (tmp_path / "lab").exists()


@pytest.mark.lab
def test_host_node_exposes_the_driver_read_only(tmp_path):
    script = f"import sys, {__name__} as test; test.check_host_node(sys.argv[1])"
    result = run_in_simulator("h100:1", sys.executable, "-c", script, tmp_path)
    assert result.returncode == 0, result.stderr


def check_host_node(temporary_directory):
    """Runs in the simulator's mount namespace."""
    # A driver directory that is a separate mount below /usr, as /usr/local/nvidia often is.
    subprocess.run(["mount", "-t", "tmpfs", "driver", "/usr/src"], check=True)
    Path("/usr/src/marker").write_text("mounted")
    subprocess.run([sys.executable, "-c", ENABLE_MIG], check=True)  # Creates /dev/nvidia-caps.
    assert Path("/dev/nvidia-caps/nvidia-cap1").exists()
    expected_gpus = subprocess.check_output(["nvidia-smi", "-L"], text=True)
    with Lab.up([NodeSpec("real", "host")], Path(temporary_directory, "lab"), KUBERNETES) as lab:
        check_node_is_read_only(lab, expected_gpus)
        label = lab.kubectl("label", "node/real", "nvidia.com/mig.config=all-disabled", check=False)
        assert "not allowed in this lab" in label.stderr
        for operation in (
            lambda: lab.fault("real", "xid=79"),
            lambda: lab.set_readings("real", temperature_c=88),
            lambda: lab.holding_gpu("real").__enter__(),
            lambda: lab.install_ofed("real"),
        ):
            with pytest.raises(InputError, match="real is a host node"):
                operation()
        lab.reboot("real")
        check_node_is_read_only(lab, expected_gpus)


def check_node_is_read_only(lab, expected_gpus):
    def run(*command):
        result = lab.exec("real", *command, check=False)
        return result.stdout + result.stderr

    assert run("nvidia-smi", "-L") == expected_gpus
    assert run("cat", "/usr/src/marker", "/etc/hostname") == "mountedreal\n"
    assert run("ls", "/dev/nvidia-caps") == "nvidia-cap2\n"
    for path in ("/usr/src/marker", "/sys/module/nvidia/version", "/proc/driver/nvidia/params"):
        assert "Read-only file system" in run("touch", path), path
    for command in ("modprobe", "rmmod", "insmod"):
        assert f"{command}: refused" in run(command, "--version")
    for process in ("self", "1"):
        bounding_set = run("grep", "CapBnd", f"/proc/{process}/status").split()[1]
        assert not int(bounding_set, 16) & 1 << CAP_SYS_MODULE
