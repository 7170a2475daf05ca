"""Compile native/ on first use. Each output is cached under a digest of its inputs."""

import hashlib
import platform
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from stoker_lab.downloads.cache import compute_fingerprint, get_or_create_entry
from stoker_lab.errors import InputError, LabError

SOURCES = Path(__file__).with_name("native")

NVML_SOURCES = (
    "nvml.c",
    "nvml_faults.c",
    "nvml_device.c",
    "nvml_sensors.c",
    "nvml_counters.c",
    "nvml_fields.c",
    "nvml_health.c",
    "nvml_events.c",
    "nvml_gpu_instances.c",
    "nvml_compute_instances.c",
    "nvml_mig_devices.c",
)
CUDA_SOURCES = ("cuda.c", "cuda_errors.c", "cuda_context.c", "cuda_memory.c", "cuda_module.c")
_MPS_CLIENT_SOURCES = ("cuda_mps.c", "mps.c")
_PTX_SOURCES = ("ptx_parse.c", "ptx_run.c")
_KERNEL_SOURCES = ("state.c", "kernel.c", "device_locks.c", "context_records.c", "mig.c")
_MIG_SOURCES = ("nvml_instances.c", "mig_request.c")

# Strict C11 with _DEFAULT_SOURCE keeps glibc's headers from redirecting calls to newer symbols.
FLAGS = ("-std=c11", "-D_DEFAULT_SOURCE", "-U_FORTIFY_SOURCE", "-O1", "-fPIC", "-s")
_TEMPLATE_SONAME = "libempty.so.".ljust(64, "0")


def build_nvml_library() -> Path:
    sources = (*NVML_SOURCES, *_MIG_SOURCES, *_KERNEL_SOURCES)
    return _build_library("libnvidia-ml.so.1", *sources, _build_old_glibc_stub())


def build_cuda_library() -> Path:
    sources = (*CUDA_SOURCES, *_MPS_CLIENT_SOURCES, *_PTX_SOURCES, *_KERNEL_SOURCES)
    return _build_library("libcuda.so.1", *sources, _build_old_glibc_stub())


def build_empty_library(soname: str) -> Path:
    """Return a driver library without symbols, which only has to exist.

    `soname` may contain a recorded driver's version, which is unknown when the offline archive is
    built. It is therefore patched into a template, which needs no compiler.
    """
    if len(soname.encode()) > len(_TEMPLATE_SONAME):
        raise InputError(f"the soname {soname!r} is longer than {len(_TEMPLATE_SONAME)} bytes.")
    template = build_empty_library_template()

    def populate(directory: Path) -> None:
        padded = soname.encode().ljust(len(_TEMPLATE_SONAME), b"\0")
        content = template.read_bytes().replace(_TEMPLATE_SONAME.encode(), padded)
        (directory / soname).write_bytes(content)
        (directory / soname).chmod(0o755)

    return (
        get_or_create_entry(
            f"simulator/{soname}-{compute_fingerprint(template.parent.name)}", populate
        )
        / soname
    )


def build_empty_library_template() -> Path:
    return _build_library(_TEMPLATE_SONAME, "empty.c")


def build_nvidia_smi() -> Path:
    """Build nvidia-smi with lazy binding, so that a missing function fails only when called."""
    libraries = (build_nvml_library(), _build_old_glibc_stub())
    return _compile("nvidia-smi", "nvidia_smi.c", "nvidia_smi_xml.c", *libraries, "-Wl,-z,lazy")


def build_mps_control() -> Path:
    sources = ("mps_control.c", "mps_daemon.c", "mps_commands.c")
    return _build_mps_program("nvidia-cuda-mps-control", *sources)


def build_mps_server() -> Path:
    return _build_mps_program("nvidia-cuda-mps-server", "mps_server.c")


def build_imex_daemon() -> Path:
    sources = ("imex_daemon.c", "imex_nodes.c", "imex_peers.c", "imex_log.c", "state.c", "kernel.c")
    return _compile(
        "nvidia-imex", *sources, "imex.c", build_nvml_library(), _build_old_glibc_stub()
    )


def build_imex_control() -> Path:
    return _compile("nvidia-imex-ctl", "imex_control.c", "imex.c", _build_old_glibc_stub())


def cuda_check_program() -> Path:
    """Build an ordinary CUDA program for the test images. It does not depend on the simulator."""
    return _compile("cuda-check", "cuda_check.c", build_cuda_library(), _build_old_glibc_stub())


def build_daemon() -> Path:
    """Build a program that keeps devices open.

    It is installed under the name of a driver daemon.
    """
    return _compile("daemon", "daemon.c", "state.c", "-ldl")


def build_intermediates() -> list[Path]:
    """Return the build products that no node receives, but that others are derived from."""
    return [_build_old_glibc_stub(), build_empty_library_template()]


@cache
def list_exported_functions() -> frozenset[str]:
    """Return the NVML and CUDA functions that the simulated libraries define."""
    text = "".join((SOURCES / name).read_text() for name in (*NVML_SOURCES, *CUDA_SOURCES))
    return frozenset(
        re.findall(r"^(?:API [^(]*?|[A-Z]+_GETTER\()\b((?:nvml|cu)\w+)[(,]", text, re.M)
    )


def _build_mps_program(name: str, *sources: str) -> Path:
    shared = ("mps.c", "mps_programs.c", build_cuda_library(), _build_old_glibc_stub())
    return _compile(name, *sources, *shared)


def _build_old_glibc_stub() -> Path:
    return _build_library("libdl.so.2", "old_glibc.c")


def _build_library(soname: str, *inputs: str | Path) -> Path:
    linker_flags = ("-shared", "-fvisibility=hidden", "-Wl,-Bsymbolic", f"-Wl,-soname,{soname}")
    return _compile(soname, *linker_flags, *inputs)


def _compile(name: str, *arguments: str | Path) -> Path:
    def populate(directory: Path) -> None:
        if not shutil.which("cc"):
            raise LabError(
                "the GPU simulator needs a C compiler, and `cc` is not on PATH: "
                "run `apt install gcc libc6-dev` or `dnf install gcc`"
            )
        command = ["cc", *FLAGS, *map(str, arguments), "-o", str(directory / name)]
        result = subprocess.run(command, cwd=SOURCES, capture_output=True, text=True, check=False)
        if result.returncode:
            raise LabError(
                f"`cc` could not build {name}; are glibc's headers (libc6-dev) installed?\n"
                + result.stderr
            )
        (directory / name).chmod(0o755)

    # A Path is another entry's file. Only that entry's name counts, so entries are relocatable.
    inputs = [
        argument.parent.name if isinstance(argument, Path) else argument for argument in arguments
    ]
    digest = compute_fingerprint(_get_sources_digest(), platform.machine(), FLAGS, inputs)
    return get_or_create_entry(f"simulator/{name}-{digest}", populate) / name


@cache
def _get_sources_digest() -> str:
    sources = sorted(SOURCES.glob("*.[ch]"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).hexdigest()
