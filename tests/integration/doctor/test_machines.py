"""The doctor on recordings of real machines, and on a simulated GB10."""

import asyncio
import json
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from stoker.gpu.discovery import read_hardware
from stoker.host.commands import run_nvidia_smi
from stoker.host.filesystem import HostFilesystem
from stoker_lab.sim import cuda_check_program
from stoker_lab.sim.node import TRIPLET
from tests.integration.doctor.runner import (
    disable_runtime_sockets,
    get_check,
    run_doctor,
    run_doctor_on_machine,
)
from tests.lab.sim.namespace_runner import enter_as_lab_node, run_on_machine, run_process

# Expected values from the files. a100-sxm4-v12 counts four GPUs, describes one, and has MIG on.
RECORDED = {
    "a100-sxm4-v12": (1, "NVIDIA A100-SXM4-80GB", 81920, "NotUsable", "MIGUnsupported"),
    "a10g": (1, "NVIDIA A10G", 23028, "Ready", "Schedulable"),
    "gtx-1070-ti": (1, "GeForce GTX 1070 Ti", 4096, "Ready", "Schedulable"),
    "quadro-p400": (1, "Quadro P400", 1998, "Ready", "Schedulable"),
    "qx-a100": (1, "NVIDIA A100-SXM4-40GB", 40960, "Ready", "Schedulable"),
    "qx-b200": (8, "NVIDIA B200", 183359, "Ready", "Schedulable"),
    "qx-gb200": (4, "NVIDIA GB200", 189471, "Ready", "Schedulable"),
    "qx-h100": (8, "NVIDIA H100 80GB HBM3", 81559, "Ready", "Schedulable"),
    "qx-t4": (1, "Tesla T4", 15360, "Ready", "Schedulable"),
    "rtx-3060-v12": (1, "NVIDIA GeForce RTX 3060", 12288, "Ready", "Schedulable"),
    "rtx-3080-v13": (1, "NVIDIA GeForce RTX 3080", 10240, "Ready", "Schedulable"),
}
SINGLE_GPU_XML = """<nvidia_smi_log><driver_version>{driver}</driver_version>
  <gpu id="00000000:01:00.0">
  <product_name>{name}</product_name><pci><pci_device_id>{device}10DE</pci_device_id></pci>
  <fb_memory_usage><total>49152 MiB</total></fb_memory_usage></gpu></nvidia_smi_log>"""


def test_expected_values_cover_all_recordings(shared_data):
    assert {path.stem for path in (shared_data / "machines").iterdir()} == RECORDED.keys()


@pytest.mark.parametrize("file", RECORDED)
def test_doctor_reports_recorded_machine(shared_data, file):
    count, name, memory, verdict, reason = RECORDED[file]

    report = run_doctor_on_machine(shared_data / "machines" / f"{file}.xml").report

    assert [(gpu["name"], gpu["memoryMiB"]) for gpu in report["gpus"]] == [(name, memory)] * count
    assert (report["verdict"], report["reason"]) == (verdict, reason)


@pytest.mark.parametrize(
    ("name", "device", "driver"),
    [
        ("NVIDIA GB10", "2E12", "580.95.05"),
        ("NVIDIA GB10", "26B1", "535.54.03"),
        ("NVIDIA Z9000", "7FFF", "700.10"),
        ("Quadro P400", "1CB3", "590.10"),
    ],
    ids=["GB10 with memory", "GB10 in name only", "unheard of", "against the table"],
)
def test_status_depends_on_nvml_results_not_gpu_model(tmp_path, name, device, driver):
    (tmp_path / "card.xml").write_text(
        SINGLE_GPU_XML.format(name=name, device=device, driver=driver)
    )

    report = run_doctor_on_machine(tmp_path / "card.xml").report

    assert report["verdict"] == "Ready"
    assert (report["gpus"][0]["memoryMiB"], report["gpus"][0]["memorySource"]) == (49152, "NVML")
    assert report["driver"].startswith(f"Keep this one, {driver} ")
    assert ("GB10" in report["driver"]) is (device == "2E12")


@run_on_machine("gb10")
def test_gb10_report_fits_one_screen(host):
    disable_runtime_sockets()
    result = run_doctor()
    text, lines = " ".join(result.stdout.split()), result.stdout.splitlines()

    assert lines[0] == "Degraded but schedulable. 1 of 1 GPU can run pods."
    assert "NVIDIA GB10 122548 MiB shared Schedulable" in text
    assert "Is it supported? Yes, now." in text
    assert "Which driver? Keep this one, 580.95.05 with open kernel modules." in text
    assert "GB10 GPUs need driver 580 or later" in text
    assert "stoker explain pod/NAME" in text.partition("What do I do now?")[2]
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100
    assert "nvmlDeviceGetMemoryInfo NotSupported" in " ".join(run_doctor("-v").stdout.split())


@run_on_machine("t4")
def test_busy_gpu_is_usable_and_its_process_is_not_recorded(host):
    disable_runtime_sockets()
    host.set_fault("exclusive-mode")
    # Start it through a shell, because the doctor treats its own subprocesses as workers.
    command = ["sh", "-c", """sh -c 'echo $$; exec "$0" --hold' "$0"; :""", cuda_check_program()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as shell:
        pid = int(shell.stdout.readline())
        try:
            shell.stdout.readline()
            result = run_doctor("-o", "json", "--record", host.directory / "hardware.json")
        finally:
            os.kill(pid, signal.SIGKILL)

    report = json.loads(result.stdout)
    user = next(process for process in report["gpus"][0]["holders"] if process["pid"] == pid)
    assert (result.exit_code, report["verdict"], user["computing"]) == (0, "Ready", True)
    assert "0 of 1 GPU. Another program runs CUDA on 1 more" in get_check(report, "CUDA")["summary"]
    assert get_check(report, "In use")["status"] == "note"
    assert user["command"] not in (host.directory / "hardware.json").read_text()


@pytest.mark.lab
@run_on_machine("t4", enter=enter_as_lab_node)
def test_doctor_finds_driver_under_usr_local_nvidia(host):
    disable_runtime_sockets()
    os.mknod("/dev/null", stat.S_IFCHR | 0o666, os.makedev(1, 3))  # This /dev starts empty.
    root, library_directory = Path("/usr/local/nvidia"), Path("/usr/lib", TRIPLET)
    for name in ("lib64", "bin"):
        (root / name).mkdir(parents=True)
    for pattern in ("libcuda*", "libnvidia*", "libnvcuvid*", ".simulated-*"):
        for library in list(library_directory.glob(pattern)):
            library.rename(root / "lib64" / library.name)
    Path("/usr/bin/nvidia-smi").rename(root / "bin/nvidia-smi")
    assert run_process(str(root / "bin/nvidia-smi"), "-L")[0] != 0

    report = json.loads(run_doctor("-o", "json").stdout)
    node = HostFilesystem(Path("/"))
    listing = asyncio.run(
        run_nvidia_smi(node, read_hardware(node, ()).files, "-L", timeout_seconds=30)
    )

    assert report["verdict"] == "Ready"
    assert host.gpus[0].uuid in listing.decode()
