"""Tests against NVIDIA's real programs and libraries, independent of the simulator.

test_abi.py checks the simulator against NVIDIA's headers.
"""

import asyncio
import ctypes
import subprocess
import tempfile
from pathlib import Path

import pytest

from stoker.core.hardware import CudaCheckResult
from stoker.gpu.cuda import CudaClient
from stoker.gpu.nvml import NvmlClient
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.gpu.workers import cuda as cuda_worker
from stoker.host.driver_files import find_driver
from stoker.host.elf import read_soname
from stoker.host.filesystem import HostFilesystem
from stoker.process.timeouts import Timing
from stoker_lab import programs
from stoker_lab.sim.enter import enter_machine
from stoker_lab.sim.mounts import mount
from tests.lab.sim.namespace_runner import run_on_machine

pytestmark = pytest.mark.downloads


@pytest.fixture(scope="module")
def debian():
    return programs.unpack_nvidia_packages()


@pytest.fixture(scope="module")
def compat():
    return programs.get_cuda_compat_directory()


def enter_with_empty_dev(node):
    """As root, the real libraries create device nodes, and would find those of a real GPU."""
    enter_machine(node)
    mount("tmpfs", Path("/dev"), "tmpfs")


def find_debian_driver(root):
    (library,) = root.glob("usr/lib/*/nvidia/current/libcuda.so.*.*")
    return find_driver(HostFilesystem(root), library.name.removeprefix("libcuda.so."))


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_100", "sm_121"])
def test_ptxas_assembles_the_check_kernel(target, tmp_path):
    command = [programs.program("ptxas"), f"-arch={target}", "--warning-as-error"]
    subprocess.run([*command, cuda_worker.KERNEL_PATH, "-o", tmp_path / "cubin"], check=True)

    assert b"stoker_check" in (tmp_path / "cubin").read_bytes()


@run_on_machine("cpu", enter=enter_with_empty_dev)
def test_real_libcuda_has_every_symbol_and_finds_no_gpu(node, compat):
    library = ctypes.CDLL(str(compat / "libcuda.so.1"))
    assert [name for name in cuda_worker.SIGNATURES if not hasattr(library, name)] == []

    with tempfile.TemporaryDirectory() as temp_directory:
        libraries = DriverLibraryDirectory(HostFilesystem(Path("/")), Path(temp_directory))
        libraries.update_symlinks(
            {read_soname(path): str(path) for path in compat.glob("*.so.*.*")}
        )
        check = asyncio.run(CudaClient(libraries.environment, Timing()).check_device("GPU-0"))

    assert check.result is CudaCheckResult.FAILED
    assert "cuInit returns CUDA_ERROR_NO_DEVICE (100)" in check.detail


def test_all_files_are_found_in_real_debian_layout(debian):
    files = find_debian_driver(debian)

    assert {"libcuda.so.1", "libnvidia-ml.so.1", "libnvidia-ptxjitcompiler.so.1"} <= set(
        files.libraries
    )
    assert "/nvidia/current/" in files.libraries["libcuda.so.1"]
    assert "nvidia-smi" in files.programs
    assert any(path.endswith("gsp_ga10x.bin") for path in files.data)


@run_on_machine("cpu", enter=enter_with_empty_dev)
def test_real_nvml_reports_driver_not_loaded(node, debian):
    with tempfile.TemporaryDirectory() as temp_directory:
        libraries = DriverLibraryDirectory(HostFilesystem(debian), Path(temp_directory))
        libraries.update_symlinks(find_debian_driver(debian).libraries)
        report = asyncio.run(NvmlClient(libraries.environment, Timing(), print).query_all())

    assert report.failure == "NVML fails in nvmlInitWithFlags: Driver Not Loaded."
