"""The doctor's checks as pure functions of their inputs."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.cli.doctor.checks import container_runtime, gpus
from stoker.cli.doctor.inputs import DoctorInput, RuntimeSocket, collect_inputs
from stoker.cli.doctor.inspection import InspectionResult
from stoker.cli.doctor.report import build_report
from stoker.core import architectures
from stoker.core.devices import GPUDevice
from stoker.core.hardware import GPUInfo, HardwareSnapshot, PciGPU, RuntimeInfo
from stoker.core.pci import PciDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.xids import Xid
from stoker.host.filesystem import HostFilesystem
from stoker.host.system_info import SystemInfo
from tests.support.hook import make_hook_script

PCI = PciGPU("0000:01:00.0", 0x0302)
FAILED = Diagnostic(Reason.CUDACheckFailed)
SOCKET = "/run/containerd/containerd.sock"


def make_input(*, privileged=True, **fields):
    device = GPUDevice(GPUInfo(PCI.address), PCI, fault=FAILED)
    inspection = InspectionResult(HardwareSnapshot((PCI,), "580.95.05"), [device], None, [FAILED])
    return DoctorInput(inspection, SystemInfo(is_root=privileged), (PciDevice(PCI),), **fields)


@pytest.mark.parametrize(
    ("socket", "status", "expected_text"),
    [
        (
            RuntimeSocket(SOCKET, True, RuntimeInfo("containerd", "2.1", ("/etc/cdi",))),
            "ok",
            "CDI on",
        ),
        (RuntimeSocket(SOCKET, True, RuntimeInfo("containerd", "1.7")), "note", "1.7 has CDI off"),
        (
            RuntimeSocket(SOCKET, True, RuntimeInfo("containerd", "1.7", (), True)),
            "warn",
            "node's default",
        ),
        (RuntimeSocket(SOCKET, True), "note", "does not serve Kubernetes"),
        (RuntimeSocket(SOCKET, False), "unknown", "sudo"),
    ],
)
def test_runtime_check_reports_socket_and_cdi_state(socket, status, expected_text):
    result = container_runtime.check_runtime(make_input(sockets=(socket,)))
    assert result.status == status
    assert expected_text in result.summary


async def test_runtime_check_explains_rejected_cdi_hook(tmp_path):
    hook = tmp_path / "usr/bin/nvidia-cdi-hook"
    hook.parent.mkdir(parents=True)
    hook.write_text(make_hook_script("1.17.7"))
    socket = RuntimeSocket(SOCKET, True, RuntimeInfo("containerd", "2.1", ("/etc/cdi",)))

    result = container_runtime.check_runtime(
        replace(await collect_inputs(HostFilesystem(tmp_path), ()), sockets=(socket,))
    )

    assert result.status == "note"
    assert "/usr/bin/nvidia-cdi-hook is not used" in result.summary
    assert "CVE-2025-23267" in result.summary


def test_checks_are_unknown_without_root():
    report = build_report(make_input(privileged=False, inaccessible_nodes=("/dev/nvidia0",)))
    unknown = {check.name for check in report.checks if check.status == "unknown"}
    assert {"CUDA", "Kernel log", "In use", "Runtime, CDI"} <= unknown
    assert [step[:24] for step in report.next_steps] == ["Run this again with sudo"]


@pytest.mark.parametrize(("code", "status"), [(13, "note"), (79, "warn"), (999, "warn")])
def test_kernel_log_check_does_not_warn_about_application_xid(code, status):
    assert gpus.check_kernel_log(make_input(xids=[Xid(PCI.address, code)])).status == status


@pytest.mark.parametrize(
    ("device", "version", "open_modules", "problem"),
    [
        (0x2E12, "580.95.05", True, None),  # GB10
        (0x2E12, "575.64", True, "is too old: GB10"),
        (0x2901, "570.86.15", True, None),  # B200
        (0x2B85, "565.77", True, "is too old: Blackwell"),  # RTX 5090
        (0x2B85, "580.95.05", False, "has the proprietary kernel modules: Blackwell"),
        (0x2B85, "580.95.05", None, None),
        (0x3182, "570.190", True, "is too old: Blackwell Ultra"),  # B300
        (0x13F1, "580.95.05", False, None),  # M4000
        (0x13F1, "580.95.05", True, "has the open kernel modules: Maxwell"),
        (0x15F8, "590.44.01", False, "is too new: Pascal"),  # P100
        (0x1CB3, "590.44.01", False, "is too new: Pascal"),  # P400
        (0x1DB5, "590.44.01", False, "is too new: Volta"),  # V100
        (0x102D, "470.256.02", False, None),  # K80
        (0x102D, "535.54.03", False, "is too new: Kepler"),
        (0x1EB8, "595.91.07", False, None),  # T4
    ],
)
def test_driver_compatibility_for_known_gpus(device, version, open_modules, problem):
    sentence = architectures.describe_incompatibility(device, version, open_modules)
    assert sentence.startswith(f"Driver {version} {problem}") if problem else sentence is None


@given(st.integers(0x3200, 0xFFFF), st.text(), st.sampled_from([True, False, None]))
def test_unknown_gpu_is_compatible_with_any_driver(device, version, open_modules):
    assert architectures.describe_driver_requirement(device) is None
    assert architectures.describe_incompatibility(device, version, open_modules) is None
