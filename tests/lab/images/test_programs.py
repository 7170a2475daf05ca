import re
import subprocess
from pathlib import Path

import pytest

from stoker_lab import programs
from stoker_lab.downloads.cache import get_cache_directory
from stoker_lab.errors import InputError, LabError
from stoker_lab.programs import program

GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|resolv|util)\.so")


@pytest.mark.downloads
@pytest.mark.parametrize(
    ("name", "argument", "expected"),
    [
        ("buildah", "--version", "1.43.0"),
        ("busybox", "--help", "BusyBox v1."),
        ("containerd", "--version", " 1.7."),
        ("containerd-shim-runc-v2", "-v", " 1.7."),
        ("containerd2", "--version", " 2."),
        ("ctr", "--version", " 1.7."),
        ("etcd", "--version", " 3.5."),
        ("helm", "version", "v4.2.0"),
        ("ip", "-V", "iproute2-6."),
        ("kube-apiserver", "--version", "v1.34.3"),
        ("kube-controller-manager", "--version", "v1.34.3"),
        ("kube-scheduler", "--version", "v1.34.3"),
        ("kubelet", "--version", "v1.34.3"),
        ("prometheus", "--version", "version 2."),
        ("promtool", "--version", "version 2."),
        ("ptxas", "--help", "sm_121"),
        ("runc", "--version", "1.4.1"),
    ],
)
def test_program_runs_and_links_only_glibc_from_host(name, argument, expected):
    path = program(name)
    result = subprocess.run([path, argument], capture_output=True, text=True, check=True)
    assert expected in result.stdout + result.stderr
    linked = subprocess.run(["ldd", path], capture_output=True, text=True, check=False).stdout
    for library, library_path in re.findall(r"(\S+) => (.+) \(0x", linked):
        assert GLIBC.match(library) or Path(library_path).is_relative_to(get_cache_directory())


@pytest.mark.downloads
def test_older_kubernetes_version_is_available():
    command = [program("kubectl", kubernetes="1.30"), "version", "--client"]
    assert "v1.30.3" in subprocess.check_output(command, text=True)


@pytest.mark.downloads
def test_cni_plugins_and_nvidia_packages_contain_expected_files():
    assert {"ptp", "host-local"} <= {path.name for path in programs.get_cni_directory().iterdir()}
    assert (programs.get_cuda_compat_directory() / "libcuda.so.1").is_file()
    root = programs.unpack_nvidia_packages()
    for name in ("libnvidia-ml", "libcuda", "libnvidia-ptxjitcompiler"):
        assert any(root.glob(f"usr/lib/*/nvidia/current/{name}.so.1"))
    assert (root / "usr/lib/nvidia/current/nvidia-smi").is_file()
    assert any(root.rglob("firmware/nvidia/*/gsp_*.bin"))


def test_unknown_program_error_lists_choices():
    with pytest.raises(InputError, match=r"no program 'docker'.*helm"):
        program("docker")


@pytest.mark.parametrize("libc", [("glibc", "2.31"), ("", "")])
def test_old_glibc_is_rejected(monkeypatch, libc):
    monkeypatch.setattr("platform.libc_ver", lambda: libc)
    with pytest.raises(LabError, match=r"etcd needs glibc 2\.34"):
        program("etcd")


def test_unsupported_architecture_is_rejected(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    with pytest.raises(LabError, match="on riscv64"):
        program("kubectl")
