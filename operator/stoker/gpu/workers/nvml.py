"""The worker that loads NVML. It calls one function for each request, and validates nothing."""

import ctypes
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from stoker.gpu.workers import protocol as protocol_worker

UNSUPPORTED_CODES = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_INVALID_ARGUMENT)
_handles: dict[int, Any] = {}
_get_event_set = cache(pynvml.nvmlEventSetCreate)


def _refresh_handle(index: int) -> None:
    _handles[index] = pynvml.nvmlDeviceGetHandleByIndex(index)


def get_handle(index: int) -> Any:
    if index not in _handles:
        _refresh_handle(index)
    return _handles[index]


def _get_pci_address(gpu: Any) -> str:
    pci = pynvml.nvmlDeviceGetPciInfo(gpu)
    return f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"


def _get_fabric_info(gpu: Any) -> dict[str, object]:
    info = pynvml.c_nvmlGpuFabricInfo_t()
    pynvml.nvmlDeviceGetGpuFabricInfo(gpu, ctypes.byref(info))
    cluster = str(uuid.UUID(bytes=bytes(info.clusterUuid)))
    return {"state": info.state, "status": info.status, "cluster": cluster, "clique": info.cliqueId}


def get_newest_function(function: str) -> Any:
    """Return the newest version of `function` in this driver. pynvml binds only the latest one."""
    for version in ("_v3", "_v2"):
        with suppress(pynvml.NVMLError_FunctionNotFound):
            return pynvml._nvmlGetFunctionPointer(function + version)
    return pynvml._nvmlGetFunctionPointer(function)


def _count_processes(gpu: Any) -> int:
    """A call with an empty buffer returns only the count."""
    count = ctypes.c_uint(0)
    code = get_newest_function("nvmlDeviceGetComputeRunningProcesses")(
        gpu, ctypes.byref(count), None
    )
    if code not in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_INSUFFICIENT_SIZE):
        raise pynvml.NVMLError(code)
    return count.value


def _get_remapped_rows(gpu: Any) -> dict[str, int]:
    names = ("correctable", "uncorrectable", "pending", "failed")
    return dict(zip(names, pynvml.nvmlDeviceGetRemappedRows(gpu), strict=True))


def _get_nvlink_states(gpu: Any) -> list[int]:
    """Return each link's state. NVML has no link count, so stop at the first unsupported index."""
    states: list[int] = []
    for link in range(pynvml.NVML_NVLINK_MAX_LINKS):
        try:
            states.append(pynvml.nvmlDeviceGetNvLinkState(gpu, link))
        except pynvml.NVMLError as error:
            if error.value not in UNSUPPORTED_CODES:
                raise
            break
    if not states:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    return states


def check_field(field: Any) -> None:
    if code := field.nvmlReturn:  # An older driver returns INVALID_ARGUMENT for a new field.
        raise pynvml.NVMLError(
            pynvml.NVML_ERROR_NOT_SUPPORTED if code in UNSUPPORTED_CODES else code
        )


def _get_recovery_action(gpu: Any) -> int:
    (field,) = pynvml.nvmlDeviceGetFieldValues(gpu, [pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
    check_field(field)
    return int(field.value.uiVal)


@cache
def _register_events(index: int) -> None:
    pynvml.nvmlDeviceRegisterEvents(
        get_handle(index), pynvml.nvmlEventTypeXidCriticalError, _get_event_set()
    )


def _wait_for_event(milliseconds: int) -> dict[str, object] | None:
    try:
        event = pynvml.nvmlEventSetWait_v2(_get_event_set(), milliseconds)
    except pynvml.NVMLError_Timeout:
        return None
    indexes = {bytes(handle): index for index, handle in _handles.items()}
    return {"index": indexes.get(bytes(event.device)), "xid": event.eventData}


_GPU_HANDLERS: dict[str, Callable[[Any], object]] = {
    "nvmlDeviceGetPciInfo": _get_pci_address,
    "nvmlDeviceGetUUID": pynvml.nvmlDeviceGetUUID,
    "nvmlDeviceGetMinorNumber": pynvml.nvmlDeviceGetMinorNumber,
    "nvmlDeviceGetName": pynvml.nvmlDeviceGetName,
    "nvmlDeviceGetMemoryInfo": lambda gpu: pynvml.nvmlDeviceGetMemoryInfo(gpu).total // 2**20,
    "nvmlDeviceGetCudaComputeCapability": pynvml.nvmlDeviceGetCudaComputeCapability,
    "nvmlDeviceGetMigMode": lambda gpu: pynvml.nvmlDeviceGetMigMode(gpu)[0],
    "nvmlDeviceGetGpuFabricInfo": _get_fabric_info,
    "nvmlDeviceGetComputeMode": pynvml.nvmlDeviceGetComputeMode,
    "nvmlDeviceGetComputeRunningProcesses": _count_processes,
    "nvmlDeviceGetTotalEccErrors": lambda gpu: pynvml.nvmlDeviceGetTotalEccErrors(
        gpu, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    ),
    "nvmlDeviceGetRemappedRows": _get_remapped_rows,
    "nvmlDeviceGetNvLinkState": _get_nvlink_states,
    "nvmlDeviceGetFieldValues": _get_recovery_action,
}
_OTHER_HANDLERS: dict[str, Callable[..., object]] = {
    "nvmlInitWithFlags": pynvml.nvmlInit,
    "nvmlDeviceGetCount": pynvml.nvmlDeviceGetCount,
    "nvmlSystemGetCudaDriverVersion": pynvml.nvmlSystemGetCudaDriverVersion,
    "nvmlDeviceGetHandleByIndex": _refresh_handle,
    "nvmlEventSetCreate": lambda: bool(_get_event_set()),
    "nvmlDeviceRegisterEvents": _register_events,
    "nvmlEventSetWait": _wait_for_event,
}


def call_function(function: str, *arguments: int) -> object:
    if function in _GPU_HANDLERS:
        return _GPU_HANDLERS[function](get_handle(*arguments))
    return _OTHER_HANDLERS[function](*arguments)


def serve_requests(dispatch: Callable[..., object]) -> None:
    def handle_request(*request: object) -> dict[str, object]:
        try:
            return {"value": dispatch(*request)}
        except pynvml.NVMLError as error:
            return {"code": error.value, "error": str(error)}
        except UnicodeDecodeError:
            return {"value": "\ufffd"}

    protocol_worker.serve_batches(handle_request)


if __name__ == "__main__":
    serve_requests(call_function)
