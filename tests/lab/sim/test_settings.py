"""nvidia-smi's compute mode and timeslice."""

import pynvml as nvml

from stoker_lab.sim import modules
from tests.lab.sim.libraries import create_context, get_cuda_status, get_handle
from tests.lab.sim.namespace_runner import run_on_machine, run_process

POLICIES = """\
+-------------------------------------+
| GPU compute policies:               |
| GPU     Name           Value        |
|=====================================|
|   0   Timeslice       Default       |
|   1   Timeslice       Long          |
+-------------------------------------+
"""


def run_smi(*arguments):
    return run_process("env", "-i", "/usr/bin/nvidia-smi", *arguments)


@run_on_machine("h100:2")
def test_cuda_enforces_compute_mode_and_fault_overrides_it(host, cuda_check):
    expected = "Set compute mode to EXCLUSIVE_PROCESS for GPU 00000000:64:00.0.\nAll done.\n"
    assert run_smi("-i", host.gpus[1].uuid, "-c", "EXCLUSIVE_PROCESS") == (0, expected)
    assert host.compute_modes == ["Default", "Exclusive_Process"]
    assert nvml.nvmlDeviceGetComputeMode(get_handle(1)) == nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
    create_context(1)
    assert run_process(cuda_check)[1].endswith("(46)\n")
    assert run_smi("--compute-mode=2")[0] == 0
    assert get_cuda_status(create_context, 0) == "DEVICE_UNAVAILABLE"
    host.set_fault("exclusive-mode", gpu=0)
    listed = run_smi("--query-gpu=compute_mode", "--format=csv,noheader")
    assert listed == (0, "Exclusive_Process\nProhibited\n")


@run_on_machine("h100:2")
def test_timeslice_is_listed_and_settings_reset_at_boot(host):
    assert run_smi("compute-policy", "-i", host.gpus[1].uuid, "--set-timeslice", "3")[0] == 0
    assert (run_smi("compute-policy", "-l"), host.timeslices) == ((0, POLICIES), [0, 3])
    assert run_smi("-c", "PROHIBITED")[0] == 0
    with host.changing() as change:
        change.node = modules.boot_node(change.node)
    assert (host.compute_modes, host.timeslices) == (["Default"] * 2, [0, 0])


@run_on_machine("t4")
def test_invalid_settings_are_rejected(host):
    for arguments in ("-c", "-c 1", "-c SHARED", "compute-policy", "compute-policy -l -x"):
        assert run_smi(*arguments.split())[0] == 2
    assert run_smi("compute-policy", "--set-timeslice=4")[0] == 2
    assert run_smi("-c", "DEFAULT", "-i", "1") == (6, "No devices were found\n")
