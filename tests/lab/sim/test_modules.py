"""Which driver supports which GPU, and loading the modules of a preinstalled driver."""

import subprocess
from pathlib import Path

import pytest

from stoker_lab.errors import InputError
from stoker_lab.sim import SimulatedHost, driver_support, load_machine
from stoker_lab.sim.machine import Driver
from tests.lab.sim.namespace_runner import run_on_machine, run_process


@pytest.mark.parametrize(
    ("machine", "version", "open_modules", "message"),
    [
        ("m4000", "580.95.05", False, None),
        ("m4000", "580.95.05", True, "not supported by open nvidia.ko"),
        ("m4000", "590.48.01", False, "580.xx Legacy drivers"),
        ("t4", "595.91.07", False, None),
        ("t4", "470.256.02", True, "not supported by open nvidia.ko"),
        ("h100", "470.256.02", False, "not supported by the NVIDIA 470.256.02 driver"),
        ("b200", "570.195.03", True, None),
        ("b200", "580.95.05", False, "requires use of the NVIDIA open kernel modules"),
        ("gb10", "570.195.03", True, "not supported by the NVIDIA 570.195.03 driver"),
        ("gb10", "580.95.05", True, None),
    ],
)
def test_driver_supports_only_its_gpus(machine, version, open_modules, message):
    driver = Driver(version=version, cuda_version="13.0", open_modules=open_modules)
    (gpu,) = load_machine(machine).gpus
    error = driver_support.check_driver_support(driver, gpu) or driver_support.check_gpu_init(
        driver, gpu
    )
    assert message in error if message else error is None


@run_on_machine("t4")
def test_preinstalled_driver_unloads_when_unused_and_reloads(host, cuda_check):
    unload_command = ("/usr/sbin/rmmod", "nvidia_uvm", "nvidia_modeset", "nvidia")
    with subprocess.Popen([cuda_check, "--hold"], stdout=subprocess.PIPE) as job:
        assert job.stdout.readline().endswith(b"ok\n")
        status, output = run_process(*unload_command)
        job.kill()
    assert (status, host.modules) == (1, ["nvidia", "nvidia_uvm"])
    assert "Module nvidia is in use by: nvidia_uvm" in output
    assert "nvidia_modeset is not currently loaded" in run_process(*unload_command)[1]
    assert (host.driver, run_process("nvidia-smi")[0]) == (None, 9)
    assert not Path("/proc/driver/nvidia").exists()
    assert run_process("/usr/sbin/modprobe", "nvidia-uvm") == (0, "")
    assert (host.loads, run_process(cuda_check)[0]) == (1, 0)


@run_on_machine("t4")
def test_nouveau_binds_free_gpu_and_blocks_nvidia_driver(host):
    bound = Path(f"/sys/bus/pci/devices/{host.gpus[0].pci_address}/driver")
    assert run_process("/usr/sbin/rmmod", "nvidia_uvm", "nvidia_modeset", "nvidia") == (0, "")
    host.set_fault("nouveau")
    assert bound.readlink().name == "nouveau"
    assert "No such device" in run_process("/usr/sbin/modprobe", "nvidia")[1]
    assert "already bound to nouveau" in Path("/dev/kmsg").read_text()
    host.set_fault("nouveau", clear=True)
    assert run_process("/usr/sbin/modprobe", "nvidia") == (0, "")
    assert bound.readlink().name == "nvidia"


@pytest.mark.parametrize(
    ("system", "message"),
    [({"os": "arch"}, "ubuntu22.04, ubuntu24.04"), ({"kernel": "../6"}, "not a kernel release")],
)
def test_unknown_os_or_kernel_is_rejected(tmp_path, system, message):
    with pytest.raises(InputError, match=message):
        SimulatedHost.create(load_machine("t4"), tmp_path, name="test", bare=True, **system)
