"""Manual repairs on a node: loading a missing module, and creating missing device nodes."""

import os
import re
import stat
from pathlib import Path

import pytest

from tests.lab.sim.namespace_runner import enter_as_lab_node, run_on_machine, run_process


def run_modprobe(*arguments):
    return run_process("env", "-i", "PATH=/usr/sbin:/sbin:/usr/bin", "modprobe", *arguments)


def list_device_nodes():
    return sorted(path.name for path in Path("/dev").glob("nvidia*"))


def has_uvm():
    registered = "nvidia-uvm" in Path("/proc/devices").read_text()
    assert Path("/sys/module/nvidia_uvm").exists() == registered
    return registered


def make_node(name, driver, minor):
    major = int(re.search(rf"(\d+) {driver}\n", Path("/proc/devices").read_text())[1])
    os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(major, minor))
    Path("/dev", name).chmod(0o666)


@run_on_machine("t4")
def test_modprobe_loads_uvm_only_if_installed(host):
    host.set_fault("no-uvm")
    status, output = run_modprobe("nvidia-uvm")
    assert (status, has_uvm()) == (1, False)
    assert output.startswith("modprobe: FATAL: Module nvidia-uvm not found in directory /lib/mod")
    host.set_fault("uvm-unloaded")
    host.set_fault("no-uvm", clear=True)
    assert not has_uvm()
    assert run_modprobe("nvidia_uvm") == (0, "")
    assert has_uvm()
    assert list_device_nodes() == ["nvidia-modeset", "nvidia0", "nvidiactl"]


@pytest.mark.parametrize("machine", ["cpu", "t4"])
@run_on_machine(lambda arguments: arguments["machine"], bare=True)
def test_real_modprobe_and_kernel_log_are_hidden_without_driver(host, machine):
    directories = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
    programs = {
        path.resolve() for directory in directories for path in Path(directory).glob("modprobe")
    }
    assert [b"stoker_lab.sim" in path.read_bytes() for path in programs] == [True]
    assert Path("/dev/kmsg").is_file()
    assert "Module nvidia not found" in run_modprobe("nvidia")[1]


@pytest.mark.lab
@run_on_machine("t4", enter=enter_as_lab_node)
def test_unloaded_uvm_needs_modprobe_and_device_node(host, cuda_check):
    for _ in range(2):
        host.set_fault("uvm-unloaded")
        assert (has_uvm(), "nvidia-uvm" in list_device_nodes()) == (False, False)
        assert run_modprobe("nvidia-uvm")[0] == 0
        assert run_process(cuda_check) == (1, "cuInit failed: CUDA_ERROR_UNKNOWN (999)\n")
        make_node("nvidia-uvm", "nvidia-uvm", 0)
        assert run_process(cuda_check)[0] == 0


@pytest.mark.lab
@run_on_machine("t4", enter=enter_as_lab_node)
def test_manual_device_nodes_persist_until_fault_is_injected_again(host, cuda_check):
    all_nodes = list_device_nodes()
    assert "DeviceFileMode: 438\n" in Path("/proc/driver/nvidia/params").read_text()
    for _ in range(2):
        host.set_fault("no-device-nodes")
        assert (list_device_nodes(), run_process(cuda_check)[0]) == ([], 1)
        make_node("nvidiactl", "nvidia", 255)
        make_node("nvidia0", "nvidia", 0)
        make_node("nvidia-uvm", "nvidia-uvm", 0)
        host.set_fault("xid=13")
        assert run_process(cuda_check)[0] == 0
    inode = Path("/dev/nvidia0").stat().st_ino
    host.set_fault("no-device-nodes", clear=True)
    assert (list_device_nodes(), Path("/dev/nvidia0").stat().st_ino) == (all_nodes, inode)
