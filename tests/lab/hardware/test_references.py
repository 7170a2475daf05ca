"""The hardware test's reading of nvidia-smi, against recordings of real GPUs."""

import subprocess
import sys

import pytest

from stoker_lab.hardware.recording import replace_identifiers
from stoker_lab.hardware.references import REFERENCES, Comparison
from stoker_lab.hardware.smi import SmiReport
from stoker_lab.sim import smi_xml


@pytest.fixture
def read_report(shared_data):
    return lambda name: SmiReport(
        smi_xml.parse_report((shared_data / f"machines/{name}.xml").read_text())
    )


def get_first_gpu(report):
    return next(iter(report.gpus.values()))


def list_paths(element, prefix=""):
    for child in element:
        yield f"{prefix}/{child.tag}"
        yield from list_paths(child, f"{prefix}/{child.tag}")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("DCGM_FI_DEV_SM_CLOCK", [345]),
        ("DCGM_FI_DEV_MAX_MEM_CLOCK", [2619]),
        ("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", [1]),
        ("DCGM_FI_DEV_PSTATE", [0]),
        ("DCGM_FI_DEV_MEMORY_TEMP_CELSIUS", [37]),
        ("DCGM_FI_DEV_POWER_USAGE", [68.57, 68.92]),
        ("DCGM_FI_DEV_POWER_VIOLATION", [7015662857000]),
        ("DCGM_FI_DEV_PCIE_LINK_WIDTH", [16]),
        ("DCGM_FI_DEV_FB_RESERVED", [480]),
        ("DCGM_FI_DEV_BAR1_FREE", [131071]),
        ("DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", [0]),
        ("DCGM_FI_DEV_ROW_REMAP_FAILURE", [0]),
        ("DCGM_FI_DEV_FAN_SPEED", []),
        ("DCGM_FI_DEV_VBIOS_VERSION", ["96.00.99.00.01"]),
        ("DCGM_FI_DRIVER_VERSION", ["580.105.08"]),
    ],
)
def test_reference_reads_a_recorded_h100(read_report, name, expected):
    assert REFERENCES[name].read(get_first_gpu(read_report("qx-h100"))) == expected


def test_missing_and_wrong_metrics_are_mismatches_until_they_match(read_report):
    gpu, comparison = get_first_gpu(read_report("qx-h100")), Comparison()

    comparison.add_attempt({"DCGM_FI_DEV_SM_CLOCK": 345e6, "DCGM_FI_DEV_GPU_TEMP": 30}, [gpu])
    assert (
        "is 345000000.0, and nvidia-smi gives 345.0"
        in comparison.mismatches["DCGM_FI_DEV_SM_CLOCK"]
    )
    assert "not served" in comparison.mismatches["DCGM_FI_DEV_FB_FREE"]
    assert comparison.matched == {"DCGM_FI_DEV_GPU_TEMP"}

    comparison.add_attempt({"DCGM_FI_DEV_SM_CLOCK": 345}, [gpu])
    assert not {"DCGM_FI_DEV_SM_CLOCK", "DCGM_FI_DEV_GPU_TEMP"} & comparison.mismatches.keys()


def test_recorded_usage_is_detected(read_report):
    assert get_first_gpu(read_report("qx-h100")).describe_usage() is None
    assert "process" in get_first_gpu(read_report("a10g")).describe_usage()


def test_identifiers_are_replaced_consistently(read_report):
    uuid = "0d2c6a71-5b3e-4f19-8c44-9e7a1b2c3d4e"
    text = f"GPU-{uuid} 1650000000001 {uuid.upper()} /home/ada/driver 580.105.08 16500000000012"

    assert replace_identifiers(text, read_report("qx-h100").root).split() == [
        "GPU-00000000-0000-0000-0000-000000000001",
        "serial-1",
        "00000000-0000-0000-0000-000000000001",
        "/home/user/driver",
        "580.105.08",
        "16500000000012",
    ]


def test_simulated_report_has_the_recorded_elements_and_values(read_report):
    command = [sys.executable, "-m", "stoker_lab", "sim", "h100", "--", "nvidia-smi", "-q", "-x"]
    simulated = SmiReport(smi_xml.parse_report(subprocess.check_output(command, text=True)))
    recorded = read_report("qx-h100")

    assert set(list_paths(simulated.root)) - set(list_paths(recorded.root)) == {"/simulated"}
    for path in ("fb_memory_usage/total", "max_clocks/sm_clock", "*/current_power_limit"):
        assert get_first_gpu(simulated).get_text(path) == get_first_gpu(recorded).get_text(path)
