"""The names of NVML and CUDA functions in faults."""

import difflib
import os
import re
from collections.abc import Set
from pathlib import Path

from stoker_lab.errors import InputError
from stoker_lab.sim.build import list_exported_functions

_NEVER_FAIL = {"nvmlErrorString", "cuGetErrorName", "cuGetErrorString"}


def get_function_family(function: str) -> str:
    """Return `function` without its version suffix. A fault applies to all versions."""
    return re.sub(r"(_v[0-9]|V|WithFlags)$", "", function)


def parse_function(kind: str, name: str) -> str:
    """Return the family of `name` for a fault of `kind`.

    Only `unsupported` accepts CUDA functions.
    """
    libraries = "NVML or CUDA" if kind == "unsupported" else "NVML"
    functions = list_exported_functions() - _NEVER_FAIL
    families = {
        get_function_family(f) for f in functions if kind == "unsupported" or f.startswith("nvml")
    }
    if get_function_family(name) not in families:
        suggestions = difflib.get_close_matches(name[:80], families, n=3, cutoff=0.4)
        raise InputError(
            f"{kind}={name}: the simulator has no such {libraries} function; "
            f"try {', '.join(suggestions or ['nvmlDeviceGetMemoryInfo'])}"
        )
    return get_function_family(name)


def is_per_gpu_function(function: str) -> bool:
    instances = ("nvmlGpuInstance", "nvmlComputeInstance")
    if function.startswith(("cu", "nvmlGpmQueryDeviceSupport", "nvmlGpmSampleGet", *instances)):
        return True
    return (
        function.startswith("nvmlDevice") and get_function_family(function) != "nvmlDeviceGetCount"
    )


def hide_symbols(library: Path, missing: Set[str]) -> None:
    """Corrupt the names of the `missing` families in NVML's string table, and restore all others.

    The file is edited in place, like the state, so containers see the change. The string table has
    the first occurrence of each name.
    """
    remaining = set(list_exported_functions())
    with library.open("r+b") as file:
        for entry in re.finditer(rb"\0([n?])(vml\w+)(?=\0)", file.read()):
            if (function := f"n{entry[2].decode()}") in remaining:
                remaining.remove(function)
                initial = b"?" if get_function_family(function) in missing else b"n"
                if entry[1] != initial:
                    os.pwrite(file.fileno(), initial, entry.start(1))
