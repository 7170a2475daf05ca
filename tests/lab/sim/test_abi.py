"""Compare the simulated libraries with NVIDIA's headers and binaries."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import files

import pytest

from stoker_lab import programs
from stoker_lab.downloads import conda
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.sim import build
from tests.lab.sim.namespace_runner import run_on_machine, run_process

# For each header: the package with NVIDIA's, and the macro that declares old function versions.
HEADERS = {
    "nvml": ("nvidia-nvml-dev", "NVML_NO_UNVERSIONED_FUNC_DEFS", build.NVML_SOURCES),
    "cuda": ("nvidia-cuda-runtime", "__CUDA_API_VERSION_INTERNAL", build.CUDA_SOURCES),
}


def get_output(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def include_nvidia_header(name):
    package, macro, _ = HEADERS[name]
    (path,) = [file.locate() for file in files(package) if file.name == f"{name}.h"]
    return f'#pragma once\n#define {macro}\n#include "{path}"\n'


def read_simulator_header(name):
    return (build.SOURCES / f"{name}_abi.h").read_text()


def parse_constants(name):
    return {
        constant: int(value)
        for constant, value in re.findall(r"(\w+) = (\d+),", read_simulator_header(name))
    }


def list_abi_expressions(name):
    """Return C expressions for every constant, type and field in the simulator's header."""
    text = read_simulator_header(name)
    expressions = list(parse_constants(name))
    for body, type_name in re.findall(r"typedef (?:struct|union) \{(.*?)\} (\w+);", text, re.S):
        expressions.append(f"sizeof({type_name})")
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            expressions += [
                f"offsetof({type_name}, {field})",
                f"sizeof((({type_name} *)0)->{field})",
            ]
    for names in re.findall(r"typedef (?:unsigned|int)([^;]*);", text):
        expressions += [
            f"sizeof({type_name})" for type_name in re.findall(r"(?:nvml|CU)\w+", names)
        ]
    return expressions


def evaluate_expressions(directory, header, expressions):
    (directory / "abi.h").write_text(header)
    lines = "".join(f'printf("%lld\\n", (long long)({e}));' for e in expressions)
    includes = '#include <stddef.h>\n#include <stdio.h>\n#include "abi.h"\n'
    (directory / "measure.c").write_text(f"{includes}int main(void) {{ {lines} }}")
    get_output("cc", "measure.c", "-o", "measure", cwd=directory)
    return dict(zip(expressions, get_output(directory / "measure").split(), strict=True))


@pytest.mark.parametrize("name", HEADERS)
def test_constants_and_struct_layouts_match_nvidia_headers(tmp_path, name):
    expressions = list_abi_expressions(name)
    assert len(expressions) > 30
    simulated = evaluate_expressions(tmp_path, read_simulator_header(name), expressions)
    assert simulated == evaluate_expressions(tmp_path, include_nvidia_header(name), expressions)


@pytest.mark.parametrize("name", HEADERS)
def test_function_signatures_match_nvidia_headers(tmp_path, name):
    """With NVIDIA's header, a function that differs or is undeclared fails to compile."""
    sources = shutil.copytree(build.SOURCES, tmp_path / "native")
    (sources / f"{name}_abi.h").write_text(include_nvidia_header(name))
    checks = ("-fsyntax-only", "-Werror=missing-prototypes", "-Werror=incompatible-pointer-types")
    assert get_output("cc", *build.FLAGS, *checks, *HEADERS[name][2], cwd=sources) == ""


def test_sources_compile_without_warnings():
    sources = [path for path in build.SOURCES.glob("*.c") if path.name != "old_glibc.c"]
    assert (
        get_output("cc", *build.FLAGS, "-fsyntax-only", "-Wall", "-Wextra", "-Werror", *sources)
        == ""
    )


def test_libraries_export_only_nvidia_symbols():
    symbols = get_output(
        "nm", "-D", "--defined-only", build.build_nvml_library(), build.build_cuda_library()
    )
    assert (
        set(re.findall(r" T (\w+)", symbols)) - {"_init", "_fini"}
        == build.list_exported_functions()
    )


@pytest.mark.parametrize(
    "binary",
    [
        build.build_nvml_library,
        build.build_cuda_library,
        build.build_nvidia_smi,
        build.cuda_check_program,
        build.build_mps_control,
        build.build_mps_server,
        build.build_imex_daemon,
        build.build_imex_control,
    ],
)
def test_binaries_need_no_glibc_newer_than_2_28(binary):
    needed = re.findall(rb"GLIBC_2\.(\d+)", binary().read_bytes())
    assert max(map(int, needed)) <= 28


@pytest.fixture
def rhel_8_libraries():
    prefix = conda.unpack_packages(f"sysroot_{get_host_architecture().conda} 2.28")
    return prefix / f"{get_host_architecture().machine}-conda-linux-gnu/sysroot/lib64"


@pytest.mark.downloads
@run_on_machine("t4")
def test_programs_run_on_rhel_8_glibc(host, cuda_check, rhel_8_libraries):
    loader = (rhel_8_libraries / get_host_architecture().loader, "--library-path", rhel_8_libraries)
    gpu = host.gpus[0]
    assert f"{rhel_8_libraries}/libc.so.6" in run_process(*loader, "--list", cuda_check)[1]
    assert run_process(*loader, cuda_check) == (0, f"{gpu.uuid} {gpu.name}: ok\n")
    assert gpu.uuid in run_process(*loader, "/usr/bin/nvidia-smi", "-L")[1]


def get_error_texts(library, name):
    """Runs in a subprocess, so that no driver library is loaded into pytest."""
    script = """
import ctypes, json, sys
library, texts = ctypes.CDLL(sys.argv[1]), {}
for code in map(int, sys.argv[2:]):
    name, text = ctypes.c_char_p(), ctypes.c_char_p()
    if hasattr(library, "nvmlErrorString"):
        text = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(("nvmlErrorString", library))(code)
    else:
        library.cuGetErrorName(code, ctypes.byref(name))
        library.cuGetErrorString(code, ctypes.byref(text))
        text = name.value + b": " + text.value
    texts[code] = text.decode()
print(json.dumps(texts))"""
    codes = [
        str(code)
        for constant, code in parse_constants(name).items()
        if re.search("_ERROR_|SUCC", constant)
    ]
    return json.loads(get_output(sys.executable, "-c", script, library, *codes))


@pytest.mark.downloads
def test_error_texts_match_nvidia_libraries():
    (nvml,) = programs.unpack_nvidia_packages().rglob("libnvidia-ml.so.1")
    cuda = programs.get_cuda_compat_directory() / "libcuda.so.1"
    assert get_error_texts(build.build_cuda_library(), "cuda") == get_error_texts(cuda, "cuda")
    assert get_error_texts(build.build_nvml_library(), "nvml") == get_error_texts(nvml, "nvml")
