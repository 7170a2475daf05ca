"""One command on a simulated machine."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stoker_lab.errors import InputError, LabError
from stoker_lab.sim import cuda_check_program, load_machine, run_on
from stoker_lab.sim.enter import enter_machine
from stoker_lab.sim.mounts import libc
from tests.lab.sim.libraries import create_context, launch_kernel, render_kernel
from tests.lab.sim.namespace_runner import enter_as_non_root, run_on_machine, run_process

SIM = (sys.executable, "-m", "stoker_lab", "sim")
CLONE_NEWUSER = 0x10000000


def test_arguments_and_exit_code_are_passed_through(capfd):
    script = 'nvidia-smi -L; echo "$0"; exit 7'
    assert run_on(load_machine("gb10"), ["sh", "-c", script, "$HOME; *"]) == 7
    listing, argument = capfd.readouterr().out.splitlines()
    assert listing.startswith("GPU 0: NVIDIA GB10")
    assert argument == "$HOME; *"


def test_command_receives_xid_injected_before_start(capfd):
    script = """from pynvml import *
nvmlInit(); events = nvmlEventSetCreate()
nvmlDeviceRegisterEvents(nvmlDeviceGetHandleByIndex(0), nvmlEventTypeXidCriticalError, events)
print(nvmlEventSetWait(events, 0).eventData)"""
    assert run_on(load_machine("t4"), [sys.executable, "-c", script], faults=["xid=48"]) == 0
    assert capfd.readouterr().out == "48\n"


def test_command_sees_only_processes_of_its_machine(capfd):
    assert run_on(load_machine("t4"), ["sh", "-c", "echo /proc/[0-9]*; kill -TERM $$"]) == 143
    assert len(capfd.readouterr().out.split()) == 3  # Init, the PCI binding server, and sh.


@run_on_machine("cpu")
def test_command_uses_host_pid_namespace_when_proc_cannot_be_mounted(host):
    """The outer machine masks parts of /proc, as a container does."""
    script = f"nvidia-smi -L && test -d /proc/{os.getpid()} && test $$ -gt 2"
    unprivileged = ("unshare", "--user", "--map-user=1000", "--map-group=1000")
    status, output = run_process(*unprivileged, *SIM, "t4", "--", "sh", "-c", script)
    assert (status, output[:15]) == (0, "GPU 0: Tesla T4")


def test_missing_command_is_reported(capfd):
    assert run_on(load_machine("cpu"), ["nvidia-smi"]) == 127
    assert "cannot run 'nvidia-smi'" in capfd.readouterr().err


def test_empty_command_is_rejected():
    with pytest.raises(InputError, match="no command"):
        run_on(load_machine("t4"), [])


def test_host_is_unchanged_after_sigterm(tmp_path):
    def snapshot_host():
        watched = ("/etc/ld.so.cache", "/etc/ld.so.conf.d", "/usr/bin", "/usr/lib")
        return [Path(path).stat().st_mtime_ns for path in watched], sorted(Path("/dev").glob("nv*"))

    before = snapshot_host()
    command = [*SIM, "t4", "--", "sh", "-c", "echo started; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as sim:
        assert sim.stdout.readline() == b"started\n"
        sim.terminate()
        assert sim.wait() == 128 + signal.SIGTERM
    assert snapshot_host() == before
    assert list(tmp_path.iterdir()) == []


@run_on_machine("h100:2", enter=enter_as_non_root)
def test_machine_works_for_non_root_user(host):
    assert os.geteuid() != 0
    assert run_process("id", "-u") == (0, f"{os.geteuid()}\n")
    assert run_process("nvidia-smi", "-L")[1].count("NVIDIA H100") == 2
    assert Path("/dev/nvidia1").is_char_device()
    assert Path("/sys/module/nvidia/version").read_text() == "580.105.08\n"
    assert os.isatty(pty.openpty()[1])
    create_context(1)
    assert launch_kernel(render_kernel("st.global.u32 [%rd0], 42;"), [0]) == [42]
    host.set_fault("version-mismatch")
    assert run_process("nvidia-smi") == (
        18,
        "Failed to initialize NVML: Driver/library version mismatch\n",
    )


def forbid_namespaces(host):
    """The limits apply to a new user namespace, so the host's are unchanged."""
    assert libc.unshare(CLONE_NEWUSER) == 0
    for kind in ("user", "mnt"):
        Path(f"/proc/sys/user/max_{kind}_namespaces").write_text("0")


@run_on_machine("t4", enter=forbid_namespaces)
def test_forbidden_namespaces_error_names_sysctl(host):
    with pytest.raises(LabError, match=r"does not let you .*`sudo sysctl"):
        enter_machine(host)


def test_compiler_is_required_only_with_empty_cache(tmp_path, monkeypatch):
    built = cuda_check_program()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert shutil.which("cc") is None
    assert cuda_check_program() == built
    monkeypatch.setenv("STOKER_LAB_CACHE", str(tmp_path))
    with pytest.raises(LabError, match=r"needs a C compiler.*apt install gcc"):
        cuda_check_program()
