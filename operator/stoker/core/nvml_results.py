"""The NVML functions that Stoker calls, and the possible outcomes of a call."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class NvmlFunction(StrEnum):
    INIT = "nvmlInitWithFlags"
    COUNT = "nvmlDeviceGetCount"
    CUDA_VERSION = "nvmlSystemGetCudaDriverVersion"
    HANDLE = "nvmlDeviceGetHandleByIndex"
    ADDRESS = "nvmlDeviceGetPciInfo"
    UUID = "nvmlDeviceGetUUID"
    MINOR = "nvmlDeviceGetMinorNumber"
    NAME = "nvmlDeviceGetName"
    MEMORY = "nvmlDeviceGetMemoryInfo"
    CAPABILITY = "nvmlDeviceGetCudaComputeCapability"
    MIG = "nvmlDeviceGetMigMode"
    FABRIC = "nvmlDeviceGetGpuFabricInfo"
    COMPUTE_MODE = "nvmlDeviceGetComputeMode"
    PROCESSES = "nvmlDeviceGetComputeRunningProcesses"
    ECC = "nvmlDeviceGetTotalEccErrors"
    REMAPPED_ROWS = "nvmlDeviceGetRemappedRows"
    NVLINKS = "nvmlDeviceGetNvLinkState"
    RECOVERY_ACTION = "nvmlDeviceGetFieldValues"
    EVENT_SET = "nvmlEventSetCreate"
    REGISTER = "nvmlDeviceRegisterEvents"
    WAIT = "nvmlEventSetWait"


class NvmlOutcome(StrEnum):
    ANSWERED = "Answered"
    NOT_SUPPORTED = "NotSupported"
    MISSING_SYMBOL = "MissingSymbol"
    NO_PERMISSION = "NoPermission"
    NONSENSE = "Nonsense"
    ERROR = "Error"
    HANG = "Hang"
    CRASH = "Crash"


# From nvml.h.
GPU_IS_LOST, VERSION_MISMATCH = 15, 18
_OUTCOMES_BY_CODE = {
    3: NvmlOutcome.NOT_SUPPORTED,
    4: NvmlOutcome.NO_PERMISSION,
    13: NvmlOutcome.MISSING_SYMBOL,
    22: NvmlOutcome.NOT_SUPPORTED,  # ECC on a vGPU
    26: NvmlOutcome.NOT_SUPPORTED,  # Deprecated
}
_MAX_RETURN_CODE = 999

# Consumer GPUs and older drivers lack these functions, so their absence is not a degradation.
OPTIONAL_FUNCTIONS = frozenset(
    {
        NvmlFunction.MIG,
        NvmlFunction.FABRIC,
        NvmlFunction.ECC,
        NvmlFunction.REMAPPED_ROWS,
        NvmlFunction.NVLINKS,
        NvmlFunction.RECOVERY_ACTION,
    }
)
EVENT_FUNCTIONS = (NvmlFunction.EVENT_SET, NvmlFunction.REGISTER, NvmlFunction.WAIT)


def is_uuid(text: str) -> bool:
    """Return whether `text` is a GPU UUID.

    The check is strict, because the UUID is used as a device ID, a CDI name and a command argument.
    """
    return re.fullmatch(r"GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text) is not None


def is_valid_minor(number: int) -> bool:
    """Return whether `number` is a GPU's minor number. 254 and 255 are control devices."""
    return number < 254


def is_valid_name(text: str) -> bool:
    return bool(text.strip(" ?")) and text.isascii() and text.isprintable()


# The ranges are wide so that a future GPU model passes.
_VALUE_VALIDATORS: dict[NvmlFunction, Callable[[Any], object]] = {
    NvmlFunction.COUNT: lambda count: count < 255,
    NvmlFunction.CUDA_VERSION: lambda version: 1000 <= version < 100_000,
    NvmlFunction.ADDRESS: lambda text: re.fullmatch(
        r"[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f]\.0", text
    ),
    NvmlFunction.UUID: is_uuid,
    NvmlFunction.MINOR: is_valid_minor,
    NvmlFunction.NAME: is_valid_name,
    NvmlFunction.MEMORY: lambda mib: 0 < mib < 2**30,
    NvmlFunction.CAPABILITY: lambda version: 0 < version[0] < 100 and 0 <= version[1] < 100,
    NvmlFunction.MIG: lambda mode: mode in (0, 1),
    NvmlFunction.FABRIC: lambda fabric: fabric["state"] < 16,
    NvmlFunction.COMPUTE_MODE: lambda mode: 0 <= mode < 16,
    NvmlFunction.PROCESSES: lambda count: count < 2**16,
    NvmlFunction.ECC: lambda count: count < 2**32 - 1,
    NvmlFunction.REMAPPED_ROWS: lambda rows: {rows["pending"], rows["failed"]} <= {0, 1},
    NvmlFunction.NVLINKS: lambda states: all(state < 16 for state in states),
    NvmlFunction.RECOVERY_ACTION: lambda action: action < 64,
    NvmlFunction.WAIT: lambda event: (
        event is None or (event["index"] is not None and event["xid"] < 10000)
    ),
}


@dataclass(frozen=True)
class NvmlCallResult:
    """The result of one NVML call."""

    outcome: NvmlOutcome
    value: Any = None
    """None unless the call succeeded."""
    detail: str = ""
    code: int | None = None

    @property
    def is_success(self) -> bool:
        return self.outcome is NvmlOutcome.ANSWERED


NvmlResults = Mapping[NvmlFunction, NvmlCallResult]
NvmlRequest = tuple[str | int, ...]
"""The function name, the GPU index if the function takes one, then any other arguments."""

INVALID_VALUE = NvmlCallResult(NvmlOutcome.NONSENSE, detail="an impossible value")


def validate_result(function: NvmlFunction, result: NvmlCallResult) -> NvmlCallResult:
    """Return `result`, or INVALID_VALUE if its value is out of range for `function`."""
    is_invalid = (
        result.is_success
        and function in _VALUE_VALIDATORS
        and not _VALUE_VALIDATORS[function](result.value)
    )
    return INVALID_VALUE if is_invalid else result


def make_error_result(code: int, message: str) -> NvmlCallResult:
    """Return the result of a call that failed with the NVML return `code`."""
    if not 0 < code <= _MAX_RETURN_CODE:
        return NvmlCallResult(NvmlOutcome.NONSENSE, detail="an impossible return code", code=code)
    return NvmlCallResult(_OUTCOMES_BY_CODE.get(code, NvmlOutcome.ERROR), detail=message, code=code)


def get_value(results: NvmlResults, function: NvmlFunction) -> Any:
    """Return the value that `function` returned, or None if it failed or was not called."""
    return results[function].value if function in results else None


def reports_gpu_lost(results: NvmlResults) -> bool:
    return any(result.code == GPU_IS_LOST for result in results.values())


@dataclass(frozen=True)
class NvmlReport:
    """The results of one poll of NVML."""

    system: NvmlResults = field(default_factory=dict)
    gpus: tuple[NvmlResults, ...] = ()
    """By NVML index, which is neither the minor number nor the PCI bus order."""
    failure: str = ""
    """Why NVML is unusable as a whole. Empty if it works."""

    @property
    def has_version_mismatch(self) -> bool:
        return any(result.code == VERSION_MISMATCH for result in self.system.values())
