"""A node's files, and the behavior of a process that has only some of them."""

import ctypes
import os
import re
import stat
import subprocess
from pathlib import Path

import pynvml as nvml
import pytest

from stoker_lab.errors import InputError, LabError
from stoker_lab.sim import SimulatedHost, file_tree, load_machine
from stoker_lab.sim.enter import enter_machine
from stoker_lab.sim.mounts import MS_BIND, mount
from stoker_lab.sim.node import TRIPLET, find_host_majors
from tests.lab.sim.libraries import cuda, get_cuda_status, get_handle, get_nvml_status
from tests.lab.sim.namespace_runner import NOBODY, enter_as_lab_node, run_on_machine, run_process

LIBRARIES = Path("/usr/lib", TRIPLET)
PCI = Path("/sys/bus/pci/devices")


def list_pci_devices():
    """Return the vendor, class and driver of each device."""
    return sorted(
        (
            (device / "vendor").read_text().strip(),
            (device / "class").read_text().strip(),
            (device / "driver").resolve().name if (device / "driver").is_dir() else "",
        )
        for device in PCI.iterdir()
    )


def list_uuids(*command):
    return re.findall(r"GPU-[0-9a-f-]+", run_process(*command)[1])


@run_on_machine("h100:8")
def test_sysfs_and_procfs_match_gpus(host):
    assert list_pci_devices().count(("0x10de", "0x030200", "nvidia")) == 8
    assert list_pci_devices().count(("0x10de", "0x068000", "nvidia-nvswitch")) == 4
    for gpu in host.gpus:
        assert (PCI / gpu.pci_address / "numa_node").read_text() == f"{gpu.numa_node}\n"
        information = Path("/proc/driver/nvidia/gpus", gpu.pci_address, "information").read_text()
        assert f"GPU UUID: \t {gpu.uuid}\n" in information
        assert f"Device Minor: \t {gpu.minor}\n" in information
    assert Path("/sys/class/dmi/id/product_name").read_text() == "HGX H100\n"
    assert Path("/sys/class/net/lo").is_dir()


@run_on_machine("m4000")
def test_desktop_gpu_has_audio_function(host):
    assert ("0x10de", "0x040300", "snd_hda_intel") in list_pci_devices()
    assert "Open Kernel Module" not in Path("/proc/driver/nvidia/version").read_text()


@run_on_machine("cpu")
def test_cpu_machine_has_only_bmc_display_device(host):
    assert ("0x1a03", "0x030000", "ast") in list_pci_devices()
    assert "0x10de" not in {vendor for vendor, *_ in list_pci_devices()}


@run_on_machine("gb10", bare=True)
def test_bare_node_has_pci_devices_and_no_driver(host):
    assert ("0x10de", "0x030000", "") in list_pci_devices()
    directories = ("/dev", "/proc/driver", "/sys/module", "/usr/bin", LIBRARIES)
    assert [path for directory in directories for path in Path(directory).glob("*nvidia*")] == []
    assert get_nvml_status(nvml.nvmlInit) == nvml.NVML_ERROR_LIBRARY_NOT_FOUND


@pytest.mark.lab
@pytest.mark.parametrize(
    ("layout", "directory"),
    [("ubuntu", LIBRARIES), ("debian", LIBRARIES / "nvidia/current"), ("rhel", Path("/usr/lib64"))],
)
@run_on_machine("t4", enter=enter_as_lab_node, layout=lambda arguments: arguments["layout"])
def test_each_layout_runs_cuda_and_accepts_faults(host, cuda_check, layout, directory):
    cache = dict(re.findall(r"\t(\S+) .* => (\S+)", run_process("/sbin/ldconfig", "-p")[1]))
    for name in ("libcuda.so", "libcuda.so.1", "libnvidia-ml.so.1", "libnvidia-nvvm.so.4"):
        real = directory / f"{name.partition('.')[0]}.so.595.91.07"
        assert Path(cache[name]).resolve() == real.resolve()
    assert "libnvidia-gpucomp.so.595.91.07" in cache
    assert Path("/lib/firmware/nvidia/595.91.07/gsp_tu10x.bin").is_file()
    assert Path("/usr/bin/nvidia-smi").is_symlink() == (layout == "debian")
    host.set_fault("nvml-missing")
    assert get_nvml_status(nvml.nvmlInit) == nvml.NVML_ERROR_LIBRARY_NOT_FOUND
    host.set_fault("nvml-missing", clear=True)
    assert list_uuids("nvidia-smi", "-L") == list_uuids(cuda_check) == [host.gpus[0].uuid]


@run_on_machine("h100:4")
def test_process_sees_only_gpus_with_device_nodes(host, cuda_check):
    for minor in (0, 1, 3):
        Path(f"/dev/nvidia{minor}").unlink()
    (expected,) = [gpu for gpu in host.gpus if gpu.minor == 2]
    assert nvml.nvmlDeviceGetUUID(get_handle(0)) == expected.uuid != host.gpus[2].uuid
    assert list_uuids("nvidia-smi", "-L") == list_uuids(cuda_check) == [expected.uuid]


@pytest.mark.parametrize(
    ("missing", "smi", "check"),
    [
        ("/dev/nvidiactl", 9, "CUDA_ERROR_NO_DEVICE"),
        ("/dev/nvidia0", 6, "CUDA_ERROR_NO_DEVICE"),
        ("/dev/nvidia-uvm", 0, "CUDA_ERROR_UNKNOWN"),
        (LIBRARIES / "libnvidia-ptxjitcompiler.so.1", 0, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND"),
    ],
)
@run_on_machine("t4")
def test_cuda_fails_when_device_node_or_library_is_missing(host, cuda_check, missing, smi, check):
    Path(missing).unlink()
    assert run_process("nvidia-smi")[0] == smi
    assert check in run_process(cuda_check)[1]


@pytest.mark.lab
@run_on_machine("h100:4", enter=enter_as_lab_node)
def test_device_node_needs_correct_numbers_and_permissions(host):
    def recreate_node(name, major, minor):
        Path("/dev", name).unlink()
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(major, minor))
        Path("/dev", name).chmod(0o666)

    major, uvm = (
        os.major(Path(path).stat().st_rdev) for path in ("/dev/nvidia0", "/dev/nvidia-uvm")
    )
    assert f"{uvm} nvidia-uvm\n" in Path("/proc/devices").read_text()
    recreate_node("nvidia0", major, 1)
    recreate_node("nvidia1", uvm, 1)
    recreate_node("nvidia-uvm", uvm + 1, 0)
    Path("/dev/nvidia2").chmod(0o660)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    assert nvml.nvmlDeviceGetMinorNumber(get_handle(0)) == 3
    assert nvml.nvmlDeviceGetCount() == 1
    assert get_cuda_status(cuda.cuInit, 0) == "UNKNOWN"


@pytest.mark.lab
@run_on_machine("t4", enter=enter_as_lab_node)
def test_mounted_library_receives_faults_after_node_copy_is_removed(host):
    mounted = host.directory / "mounted.so"
    mounted.touch()
    mount(LIBRARIES / "libnvidia-ml.so.1", mounted, flags=MS_BIND)
    library = ctypes.CDLL(str(mounted))
    assert library.nvmlInit_v2() == nvml.NVML_SUCCESS
    host.set_fault("nvml-missing")
    host.set_fault("unsupported=nvmlDeviceGetCount")
    assert library.nvmlDeviceGetCount_v2(ctypes.byref(ctypes.c_uint())) == 3


def enter_nested_machines(host):
    """To the second machine, the first one's driver is a real driver on the host."""
    enter_machine(
        SimulatedHost.create(load_machine("h100:2"), host.directory / "first", name="first")
    )
    enter_machine(
        SimulatedHost.create(load_machine("t4"), host.directory / "second", name="second")
    )


@run_on_machine("cpu", enter=enter_nested_machines)
def test_host_driver_is_hidden(host, cuda_check):
    assert [path.name for path in LIBRARIES.glob("libcuda.so.*.*")] == ["libcuda.so.595.91.07"]
    assert [path.name for path in Path("/lib/firmware/nvidia").iterdir()] == ["595.91.07"]
    assert "580.105.08" not in run_process("/sbin/ldconfig", "-p")[1]
    assert not Path("/dev/nvidia1").exists()
    assert "195 nvidia" not in Path("/proc/devices").read_text()
    assert run_process(cuda_check)[1].endswith("Tesla T4: ok\n")


def test_nvidia_hardware_reserves_major_before_module_loads(tmp_path):
    file_tree.update_tree(
        tmp_path, {}, {"/proc/devices": "  1 mem\n511 x\n\nBlock devices:\n  7 loop\n"}
    )
    assert find_host_majors(tmp_path) == {1, 511}
    file_tree.update_tree(tmp_path, {}, {f"{PCI}/0000:01:00.0/vendor": "0x10de\n"})
    assert find_host_majors(tmp_path) == {1, 195, 511}


def test_symlinks_resolve_within_node_root(tmp_path):
    links = {"/lib": file_tree.Link("/usr/lib"), "/usr/lib": file_tree.Link("../../../opt")}
    file_tree.update_tree(tmp_path, {}, links)
    assert file_tree.resolve_path(tmp_path, "/lib/firmware/x") == tmp_path / "opt/firmware/x"


@pytest.mark.parametrize("kept", [{}, {"/dev/kept": "x"}])
def test_removing_file_from_outside_preserves_node_mounts(tmp_path, kept):
    (tmp_path / "dev").mkdir()
    script = 'mount -t tmpfs tmpfs "$0/dev" && echo ready && read line'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        assert node.stdout.readline() == b"ready\n"
        root = Path(f"/proc/{node.pid}/root{tmp_path}")
        file_tree.update_tree(root, {}, kept | {"/dev/removed": "x"})
        file_tree.update_tree(root, kept | {"/dev/removed": "x"}, kept)
        assert [f"/dev/{path.name}" for path in (root / "dev").iterdir()] == list(kept)


@run_on_machine("cpu")
def test_attach_fails_without_private_mounts(host):
    with pytest.raises(LabError, match="needs its own overlay on /usr"):
        host.attach()


def test_unknown_layout_is_rejected(tmp_path):
    with pytest.raises(InputError, match="ubuntu, debian, rhel"):
        SimulatedHost.create(load_machine("t4"), tmp_path, name="test", layout="arch")
