"""The doctor on hosts without a working driver, modelled as directory trees."""

import json
import shutil
import subprocess
import sys

import pytest

from stoker_lab.sim.build import build_cuda_library
from tests.integration.doctor.runner import get_check, run_doctor

KERNEL = "6.8.0-40-generic"
SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
GPU, AUDIO, BRIDGE = "0000:02:00.0", "0000:02:00.1", "0000:00:01.0"
T4, M4000, K80, RTX5090, GB10 = 0x1EB8, 0x13F1, 0x102D, 0x2B85, 0x2E12


class FakeHostRoot:
    def __init__(self, root):
        self.root = root
        self.write("proc/sys/kernel/osrelease", KERNEL)
        self.write("proc/cpuinfo", "processor\t: 0\nvendor_id\t: GenuineIntel")
        self.write("etc/os-release", 'PRETTY_NAME="Ubuntu 22.04"\nID=ubuntu\nID_LIKE=debian')

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def add_pci_device(self, device, address=GPU, *, pci_class=0x0300, driver=None, group=None):
        directory = f"sys/bus/pci/devices/{address}"
        for name, value in (("vendor", 0x10DE), ("device", device)):
            self.write(f"{directory}/{name}", f"{value:#06x}\n")
        self.write(f"{directory}/class", f"{pci_class:#06x}00\n")
        if driver:
            (self.root / directory / "driver").symlink_to(f"../../drivers/{driver}")
        if group is not None:
            self.write(f"sys/kernel/iommu_groups/{group}/devices/{address}")
            (self.root / directory / "iommu_group").symlink_to(f"/sys/kernel/iommu_groups/{group}")

    def run_doctor(self):
        result = run_doctor("--root", self.root, "-o", "json")
        assert result.exit_code == 1
        return json.loads(result.stdout)


@pytest.fixture
def host_root(tmp_path):
    return FakeHostRoot(tmp_path)


@pytest.mark.parametrize(
    ("release", "device", "command"),
    [
        ("ID=ubuntu", T4, "apt install nvidia-driver-580-open`"),
        ("ID=pop\nID_LIKE='ubuntu debian'", M4000, "apt install nvidia-driver-580`"),
        ("ID=ubuntu", K80, "apt install nvidia-driver-470`"),
        ("ID=debian", RTX5090, "apt install nvidia-open`"),
        ('ID="rocky"\nID_LIKE="rhel centos fedora"', M4000, "nvidia-driver:580-dkms`"),
        ('ID="sles"\nID_LIKE="suse"', GB10, "zypper install nvidia-open`"),
        ("ID=arch", T4, "pacman -S nvidia-open-dkms"),
        ("ID=plan9", T4, "driver-installation-guide"),
    ],
)
def test_install_step_matches_gpu_and_distribution(host_root, release, device, command):
    host_root.write("etc/os-release", release)
    host_root.add_pci_device(device)
    report = host_root.run_doctor()
    assert (report["verdict"], report["reason"]) == ("NotUsable", "DriverNotFound")
    assert command in report["nextSteps"][-1]


def test_doctor_reports_gpus_with_no_common_driver(host_root):
    host_root.add_pci_device(M4000)
    host_root.add_pci_device(RTX5090, "0000:03:00.0")
    assert "No one driver suits Maxwell and Blackwell" in host_root.run_doctor()["nextSteps"][-1]


def test_next_steps_are_in_dependency_order(host_root):
    host_root.add_pci_device(T4, driver="nouveau")
    host_root.write("sys/module/nouveau/refcnt")
    host_root.write(SECURE_BOOT, "\x06\0\0\0\x01")
    steps = host_root.run_doctor()["nextSteps"]
    commands = ["blacklist nouveau", "linux-headers-$(uname -r)", "nvidia-driver-580", "mokutil"]
    assert [command in step for command, step in zip(commands, steps, strict=True)] == [True] * 4
    assert "update-initramfs" in steps[0]


@pytest.mark.parametrize(
    ("file", "content", "status", "expected_text"),
    [
        (SECURE_BOOT, "\x06\0\0\0\x00", "ok", "Off"),
        (SECURE_BOOT, "\x06\0\0\0\x01", "warn", "On"),
        ("sys/firmware/acpi/tables", "", "ok", "Off"),
        ("sys/firmware/efi/efivars/BootOrder", "", "ok", "Off"),
        ("sys/firmware/efi/systab", "", "unknown", "The firmware"),
    ],
)
def test_secure_boot_check_reads_firmware_state(host_root, file, content, status, expected_text):
    host_root.add_pci_device(T4)
    host_root.write(file, content)
    result = get_check(host_root.run_doctor(), "Secure Boot")
    assert (result["status"], result["summary"][: len(expected_text)]) == (status, expected_text)


@pytest.mark.parametrize(("installed", "status"), [(True, "ok"), (False, "warn")])
def test_headers_check_requires_build_link_target(host_root, installed, status):
    host_root.add_pci_device(T4)
    host_root.write(f"lib/modules/{KERNEL}/modules.dep", "kernel/drivers/video/nvidiafb.ko:\n")
    (host_root.root / f"lib/modules/{KERNEL}/build").symlink_to("/usr/src/headers")
    if installed:
        host_root.write("usr/src/headers/Makefile")
    assert get_check(host_root.run_doctor(), "Kernel headers")["status"] == status


@pytest.mark.parametrize(
    ("kernel", "module", "command"),
    [
        (KERNEL, "nvidia.ko.zst", "Run `sudo modprobe nvidia`"),
        (KERNEL, "nvidia-current-open.ko.xz", "Run `sudo modprobe nvidia`"),
        (KERNEL, "nvidia-wmi-ec-backlight.ko", "apt install nvidia-driver"),
        ("6.5.0-9-generic", "nvidia.ko", "dkms autoinstall"),
    ],
)
def test_next_step_does_not_reinstall_installed_driver(host_root, kernel, module, command):
    host_root.add_pci_device(T4)
    others = "kernel/drivers/other.ko: kernel/nvidia.ko\n" * 30_000
    host_root.write(f"lib/modules/{kernel}/modules.dep", f"{others}updates/dkms/{module}:\n")
    assert command in host_root.run_doctor()["nextSteps"][-1]


def test_search_path_finds_missing_libraries(host_root):
    host_root.add_pci_device(T4, driver="nvidia")
    host_root.write("sys/module/nvidia/version", "580.95.05")
    report = host_root.run_doctor()
    assert report["reason"] == "DriverLibrariesNotFound"
    assert "--search-path" in report["nextSteps"][0]

    host_root.write("opt/driver/README")
    shutil.copy(build_cuda_library(), host_root.root / "opt/driver/libcuda.so.570.190")
    output = run_doctor("--root", host_root.root, "--search-path", "/opt/driver").stdout
    assert "the libraries are 570.190" in output


def test_driver_check_reports_wrong_module_type(host_root):
    host_root.add_pci_device(RTX5090, driver="nvidia")
    host_root.write("sys/module/nvidia/version", "580.95.05")
    host_root.write("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module")
    report = host_root.run_doctor()
    assert "has the proprietary kernel modules" in get_check(report, "Driver")["summary"]
    assert "nvidia-driver-580-open" in report["nextSteps"][0]


@pytest.mark.parametrize(
    ("audio", "status"), [("snd_hda_intel", "warn"), ("pci-stub", "note"), (None, "note")]
)
def test_iommu_check_requires_whole_group_unbound(host_root, audio, status):
    host_root.add_pci_device(M4000, driver="vfio-pci", group=7)
    host_root.add_pci_device(0x0FBB, AUDIO, pci_class=0x0403, driver=audio, group=7)
    host_root.add_pci_device(0x22CE, BRIDGE, pci_class=0x0604, driver="pcieport", group=7)
    report = host_root.run_doctor()
    assert (report["reason"], report["gpus"]) == ("NoGPU", [])
    assert get_check(report, "IOMMU, VFIO")["status"] == status
    assert ("pci-stub.ids=10de:13f1,10de:0fbb`" in report["nextSteps"][0]) is (status == "warn")
    assert "To give a GPU to pods" in report["nextSteps"][-1]


def test_spare_gpu_check_lists_state_and_steps_per_gpu(host_root):
    host_root.add_pci_device(M4000, driver="nouveau", group=7)
    host_root.write(f"sys/bus/pci/devices/{GPU}/boot_vga", "1")
    host_root.add_pci_device(M4000, "0000:03:00.0", driver="nouveau", group=8)
    host_root.add_pci_device(T4, "0000:04:00.0", driver="pci-stub", group=9)
    host_root.add_pci_device(K80, "0000:05:00.0", group=10)

    spare = get_check(host_root.run_doctor(), "Spare GPUs")

    for expected_text in (
        f"{GPU} is not spare. It drives the host's console.",
        "0000:03:00.0 could be spare: the GPU 0000:03:00.0 (nouveau) must be bound",
        "0000:04:00.0 is spare.",
    ):
        assert expected_text in spare["summary"]
    minikube, policy, bind_by_address, bind_by_id = spare["steps"]
    assert "spec.passthrough" in policy
    assert "--driver=kvm2 --kvm-gpu" in minikube
    assert "`sudo driverctl set-override 0000:03:00.0 vfio-pci`" in bind_by_address
    assert "pci-stub.ids=10de:102d`" in bind_by_id


@pytest.mark.parametrize(
    ("vendor", "arguments", "expected_text"),
    [
        ("GenuineIntel", "quiet", "`intel_iommu=on iommu=pt`"),
        ("AuthenticAMD", "quiet", "`amd_iommu=on iommu=pt`"),
        ("GenuineIntel", "intel_iommu=on", "(VT-d, AMD-Vi or SMMU) in the firmware"),
    ],
)
def test_enabling_iommu_is_optional_without_passthrough(
    host_root, vendor, arguments, expected_text
):
    host_root.write("proc/cpuinfo", f"vendor_id\t: {vendor}")
    host_root.write("proc/cmdline", arguments)
    host_root.add_pci_device(T4)
    report = host_root.run_doctor()
    (step,) = get_check(report, "IOMMU, VFIO")["steps"]
    assert expected_text in step
    assert step not in report["nextSteps"]


@pytest.mark.parametrize(
    ("file", "content", "expected_text"),
    [
        ("proc/sys/kernel/osrelease", "5.15.153.1-microsoft-standard-WSL2", "WSL"),
        ("etc/nv_tegra_release", "# R36", "Jetson"),
        ("proc/version", "", "no devices at all"),
        ("sys/bus/pci/devices/0000:00:00.0/vendor", "0x8086", "No NVIDIA GPU"),
    ],
)
def test_pci_check_explains_missing_gpu(host_root, file, content, expected_text):
    host_root.write(file, content)
    (result,) = host_root.run_doctor()["checks"]
    assert expected_text in result["summary"]


def test_output_does_not_wrap_commands(host_root):
    host_root.add_pci_device(T4, driver="nouveau")
    lines = run_doctor("--root", host_root.root, "-v").stdout.splitlines()
    assert {line.count("`") % 2 for line in lines} == {0}
    assert any("`sudo apt install linux-headers-$(uname -r)`" in line for line in lines)


def test_doctor_is_read_only_and_escapes_control_characters(host_root):
    host_root.add_pci_device(T4)
    host_root.write("proc/sys/kernel/osrelease", "6.8\x1b[2J")
    before = {path: path.lstat().st_mtime_ns for path in host_root.root.rglob("*")}
    assert "6.8\\x1b[2J" in run_doctor("--root", host_root.root, "-v").stdout
    assert {path: path.lstat().st_mtime_ns for path in host_root.root.rglob("*")} == before


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--root", "{}/absent"], "does not exist"),
        (["--root", "{}/etc"], "has no sys or proc"),
        (["--search-path", "etc"], "absolute path"),
        (["--search-path", "/absent"], "absolute path"),
        (["--record", "{}/absent/hardware.json"], "No such file"),
        (["--timeout", "0"], "range"),
    ],
)
def test_doctor_rejects_invalid_options(host_root, options, expected_error):
    result = run_doctor(
        "--root", host_root.root, *(option.format(host_root.root) for option in options)
    )
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected_error in result.stderr


def run_doctor_subprocess(setup_code, *arguments):
    script = f"{setup_code}\nfrom stoker.cli.main import main\nmain()"
    command = [sys.executable, "-c", script, "doctor", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("system", "name"), [("Darwin", "macOS"), ("Windows", "Windows")])
def test_doctor_reports_unsupported_operating_system(system, name):
    result = run_doctor_subprocess(
        "import asyncio, os, platform, sys\n"
        f"platform.system = lambda: {system!r}\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'termios', 'pwd', 'grp', 'stoker.gpu']))\n"
        "del os.geteuid, os.major, os.statvfs, os.O_NONBLOCK"
    )
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.startswith(f"{name} is not supported")


def test_doctor_times_out_when_file_read_blocks(host_root):
    result = run_doctor_subprocess(
        "import os\nfrom stoker.cli.doctor import command\n"
        "command._OVERALL_TIMEOUT_SECONDS = 0.1\n"
        f"os.mkfifo('{host_root.root}/proc/meminfo')",
        f"--root={host_root.root}",
    )
    assert result.returncode == 1
    assert "timed out reading the host" in result.stderr
