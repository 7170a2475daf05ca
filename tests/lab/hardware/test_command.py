"""`stoker-lab test-hardware`, with the simulator as the machine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stoker
from stoker_lab.sim import SimulatedHost, cuda_check_program, load_machine

LAB = (sys.executable, "-P", "-m", "stoker_lab")
HOLD_GPU = """
import subprocess, sys
holder = subprocess.Popen([sys.argv[1], "--allocate", "1000"], stdout=subprocess.PIPE)
next(line for line in holder.stdout if b"holding" in line)
status = subprocess.call(sys.argv[2:])
holder.kill()
sys.exit(status)
"""
pytestmark = pytest.mark.slow


def run_hardware_test(directory, *options, prefix=(), **environment):
    """Return the process and the recording's checks by name."""
    process = subprocess.run(
        [*prefix, *LAB, "test-hardware", *options],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    recording = directory / "hardware-test.json"
    assert recording.exists(), process.stdout + process.stderr
    checks = json.loads(recording.read_text())["checks"]
    return process, {check["name"]: check for check in checks}


def get_statuses(checks):
    return {name: check["status"] for name, check in checks.items()}


@pytest.mark.lab
def test_every_check_passes_on_the_simulator(tmp_path):
    process, checks = run_hardware_test(
        tmp_path, "--rest-seconds=1", prefix=(*LAB, "sim", "h100", "--")
    )

    assert process.returncode == 0, process.stdout + process.stderr
    assert set(get_statuses(checks).values()) == {"passed"}, process.stdout
    assert process.stdout.endswith("10 passed, 0 failed, 0 skipped\n")
    assert checks["simulator"]["outcome"]["notes"] == []
    text = (tmp_path / "hardware-test.json").read_text()
    recording = json.loads(text)
    assert recording["simulated"] is True
    calls = {(name, code) for trace in recording["calls"].values() for name, _, code, _ in trace}
    assert {("cuLaunchKernel", 0), ("cuDevicePrimaryCtxRetain", 2)} <= calls
    assert {("nvmlDeviceGetPowerUsage", 0), ("nvmlDeviceGetFanSpeed", 3)} <= calls
    (tmp_path / "same").mkdir()
    (gpu,) = SimulatedHost.create(load_machine("h100"), tmp_path / "same", name="sim").gpus
    assert gpu.uuid not in text
    assert "GPU-00000000-0000-0000-0000-000000000001" in text


def test_injected_metric_bug_fails(tmp_path):
    package = shutil.copytree(Path(stoker.__file__).parent, tmp_path / "modified/stoker")
    fields = package / "components/monitoring/dcgm_fields.py"
    # The scale from milliwatts to watts.
    source, count = re.subn(r"(source,\s+None,\s+)1e-3", r"\g<1>1e-2", fields.read_text())
    assert count == 1
    fields.write_text(source)

    process, checks = run_hardware_test(
        tmp_path,
        "--only=idle-metrics",
        prefix=(*LAB, "sim", "t4", "--"),
        PYTHONPATH=str(package.parent),
    )

    assert (process.returncode, get_statuses(checks)) == (1, {"idle-metrics": "failed"})
    assert "DCGM_FI_DEV_POWER_MGMT_LIMIT is 700.0, and nvidia-smi gives 70.0" in process.stdout
    assert all("POWER" in error for error in checks["idle-metrics"]["outcome"]["errors"])


def test_unified_memory_is_not_filled(tmp_path):
    process, checks = run_hardware_test(
        tmp_path, "--only=doctor", "--only=full-memory", prefix=(*LAB, "sim", "gb10", "--")
    )

    assert process.returncode == 0
    assert get_statuses(checks) == {"doctor": "passed", "full-memory": "skipped"}
    assert "unified memory" in checks["full-memory"]["outcome"]["summary"]


def test_workload_refuses_to_fill_unified_memory():
    workload = (sys.executable, "-m", "stoker_lab.hardware.workload_child", "fill")

    process = subprocess.run(
        [*LAB, "sim", "gb10", "--", *workload], input="", capture_output=True, text=True
    )

    assert (process.returncode, process.stdout) == (1, "")
    assert "Refusing to fill unified memory" in process.stderr


def test_gpu_in_use_is_neither_loaded_nor_filled(tmp_path):
    prefix = (*LAB, "sim", "t4", "--", sys.executable, "-c", HOLD_GPU, cuda_check_program())

    process, checks = run_hardware_test(
        tmp_path, "--only=loaded-metrics", "--only=full-memory", prefix=prefix
    )

    assert process.returncode == 0
    assert get_statuses(checks) == {"loaded-metrics": "skipped", "full-memory": "skipped"}
    assert "GPU 0 is in use" in checks["full-memory"]["outcome"]["summary"]


def test_broken_gpu_fails(tmp_path):
    process, checks = run_hardware_test(
        tmp_path, "--only=doctor", prefix=(*LAB, "sim", "t4", "--fault=cuda-wrong-answer", "--")
    )

    assert (process.returncode, get_statuses(checks)) == (1, {"doctor": "failed"})
    assert "wrong answer" in process.stdout


def test_simulator_difference_is_listed(tmp_path):
    fault = "--fault=unsupported=nvmlDeviceGetPowerUsage"

    _, checks = run_hardware_test(
        tmp_path, "--only=simulator", prefix=(*LAB, "sim", "t4", fault, "--")
    )

    assert checks["simulator"]["outcome"]["notes"] == [
        "nvmlDeviceGetPowerUsage(): code 3 here, code 0 in the simulator"
    ]


def test_machine_without_a_gpu_uses_the_simulator(tmp_path):
    process, checks = run_hardware_test(
        tmp_path, "--only=discovery", prefix=(*LAB, "sim", "cpu", "--")
    )

    assert get_statuses(checks) == {"discovery": "passed"}
    assert "NVIDIA H100 80GB HBM3 (simulated)" in process.stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [("--only=metrics", "The checks are: doctor,"), ("--output=/no/such/x", "Choose another file")],
)
def test_bad_option_is_rejected(tmp_path, option, message):
    process = subprocess.run(
        [*LAB, "test-hardware", option], cwd=tmp_path, capture_output=True, text=True
    )

    assert process.returncode == 2
    assert message in process.stderr


def test_unhealthy_gpu_fails_the_agents_checks_with_its_reason(tmp_path):
    _, checks = run_hardware_test(
        tmp_path,
        "--only=cdi-spec",
        "--only=resources",
        prefix=(*LAB, "sim", "t4", "--fault=no-uvm", "--"),
    )

    assert get_statuses(checks) == {"cdi-spec": "failed", "resources": "failed"}
    assert all("UVMMissing" in check["outcome"]["errors"][0] for check in checks.values())


def test_doctor_result_is_kept_when_nvidia_smi_fails(tmp_path):
    _, checks = run_hardware_test(
        tmp_path, "--only=doctor", prefix=(*LAB, "sim", "t4", "--fault=nvml-missing", "--")
    )

    assert get_statuses(checks) == {"doctor": "failed"}
    assert checks["doctor"]["outcome"]["summary"].startswith("Degraded")
