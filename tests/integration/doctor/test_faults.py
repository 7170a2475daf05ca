"""The doctor diagnoses each fault, and replaying its recording gives the same result."""

import json

import pytest

from tests.integration.doctor.runner import get_check, run_doctor_on_machine

pytestmark = pytest.mark.slow

TIMEOUT_OPTIONS = ("--timeout", 4)
NAME, MEMORY = "nvmlDeviceGetName", "nvmlDeviceGetMemoryInfo"
FUNCTION_FAULTS = [
    (f"denied={NAME}", 0),
    (f"nonsense={MEMORY}", 1),
    ("error=nvmlDeviceGetPciInfo", 1),
    ("crash=nvmlDeviceGetComputeMode", 0),
    "missing=nvmlDeviceGetMinorNumber",
    "unsupported=nvmlEventSetCreate",
]

# Machine, faults, status, reason, usability of each GPU, and a fragment of a next step.
CASES = {
    "gb10": ("gb10", [], "Degraded", "UnifiedMemory", [True], "nvidia.com/gpu: 1"),
    "no GPU": ("cpu", [], "NotUsable", "NoGPU", [], "lspci -d 10de:"),
    "nvml-hang": ("t4", ["nvml-hang"], "Degraded", "NVMLUnavailable", [True], "reboot"),
    "nvml-missing": ("gb10", ["nvml-missing"], "Degraded", "NVMLUnavailable", [True], "Reinstall"),
    "nvml-crash": ("m4000", ["nvml-crash"], "Degraded", "NVMLUnavailable", [True], "dmesg"),
    "functions": ("t4:2", FUNCTION_FAULTS, "Degraded", "NVMLPartial", [True] * 2, "need no fix"),
    "gpu-lost": ("t4:2", [("gpu-lost", 0)], "Degraded", "GPULost", [False, True], "reboot"),
    "xid=13": ("rtx5090", ["xid=13"], "Ready", "Schedulable", [True], "no privilege"),
    "xid=48": ("h100", ["xid=48"], "NotUsable", "ResetRequired", [False], "nvidia-smi -r"),
    "mismatch": (
        "t4",
        ["version-mismatch"],
        "NotUsable",
        "DriverVersionMismatch",
        [False],
        "Reboot",
    ),
    "no-uvm": ("t4", ["no-uvm"], "NotUsable", "UVMMissing", [False], "modprobe nvidia-uvm"),
    "no nodes": ("t4", ["no-device-nodes"], "NotUsable", "UVMMissing", [False], "nvidia-modprobe"),
    "fabric": ("h100", ["fabric-down"], "NotUsable", "FabricNotReady", [False], "fabricmanager"),
    "cuda-broken": ("t4", ["cuda-broken"], "NotUsable", "CUDACheckFailed", [False], "dmesg"),
    "worn": (
        "h100:2",
        [("row-remap-failed", 1), ("nvlink-down", 0), ("ecc-error", 0), "exclusive-mode"],
        "Degraded",
        "RowRemapFailed",
        [True, False],
        "Replace the GPU",
    ),
}


def get_diagnosis(report):
    gpus = [(gpu.get("name"), gpu.get("memoryMiB"), gpu["reason"]) for gpu in report["gpus"]]
    return report["verdict"], report["findings"], gpus


@pytest.mark.parametrize("case", CASES)
def test_doctor_diagnoses_and_replays_fault(tmp_path, case):
    machine, faults, expected, reason, usable, expected_step = CASES[case]
    options = TIMEOUT_OPTIONS if "nvml-hang" in faults else ()

    first = run_doctor_on_machine(machine, *faults, options=options)

    assert (first.report["verdict"], first.report["reason"]) == (expected, reason)
    assert [gpu["usable"] for gpu in first.report["gpus"]] == usable
    assert first.code == (0 if any(usable) else 1)
    assert expected_step in " ".join(first.report["nextSteps"])
    assert "GPU-" not in json.dumps(first.recording)

    (tmp_path / "hardware.json").write_text(json.dumps(first.recording))
    replayed = run_doctor_on_machine(tmp_path / "hardware.json", options=options)

    assert replayed.recording == first.recording
    assert get_diagnosis(replayed.report) == get_diagnosis(first.report)


def test_doctor_reports_outcome_of_each_nvml_function():
    report = run_doctor_on_machine("t4:2", *FUNCTION_FAULTS, ("xid=31", 1)).report
    first, second = (
        {function: call["outcome"] for function, call in gpu["nvml"].items()}
        for gpu in report["gpus"]
    )

    assert (first[NAME], second[NAME]) == ("NoPermission", "Answered")
    assert (first[MEMORY], second[MEMORY]) == ("Answered", "Nonsense")
    assert (first["nvmlDeviceGetComputeMode"], second["nvmlDeviceGetPciInfo"]) == ("Crash", "Error")
    assert first["nvmlDeviceGetMinorNumber"] == "MissingSymbol"
    assert report["nvml"]["nvmlEventSetCreate"]["outcome"] == "NotSupported"
    assert report["gpus"][1]["memorySource"] == "CUDA"
    assert "Crashes: ComputeMode." in get_check(report, "NVML")["summary"]
    assert f"31 on {report['gpus'][1]['address']}" in get_check(report, "Kernel log")["summary"]
