"""The worker that reads sensors.

It is separate from the health worker, so only metrics can fail.
"""

import ctypes
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import pynvml

from stoker.gpu.workers import nvml as nvml_worker
from stoker.gpu.workers.nvml import UNSUPPORTED_CODES, check_field, get_handle, get_newest_function

_ALL_LINKS = 2**32 - 1
_GPM_MIN_INTERVAL_SECONDS = 0.1  # From nvml.h.
_VALUE_NOT_AVAILABLE = 2**64 - 1
# The members of nvmlValue_t, by nvmlValueType_t.
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_SHARED_FUNCTIONS = ("nvmlInitWithFlags", "nvmlDeviceGetCount", "nvmlDeviceGetHandleByIndex")

_last_sample_timestamps: dict[int, int] = {}
_link_counters: dict[int, tuple[float, list[float]]] = {}
_gpm_samples: dict[int, tuple[float, Any, Any]] = {}
"""By GPU index: the time of the last sample, its buffer, and the buffer for the next one."""
_get_gpm_buffer = cache(lambda _index, _number: pynvml.nvmlGpmSampleAlloc())
_get_gpm_query = cache(pynvml.c_nvmlGpmMetricsGet_t)


def _decode_field(field: Any) -> float:
    check_field(field)
    # Drivers of branch 545 wrongly report the type of this field as double.
    value_type = 1 if field.fieldId == pynvml.NVML_FI_DEV_MEMORY_TEMP else field.valueType
    return (
        getattr(field.value, _VALUE_MEMBERS[value_type]) if value_type < len(_VALUE_MEMBERS) else -1
    )


def _read_field(index: int, name: str) -> float:
    field = getattr(pynvml, f"NVML_FI_DEV_{name}")
    return _decode_field(pynvml.nvmlDeviceGetFieldValues(get_handle(index), [field])[0])


def _read_nvlink_throughput(index: int) -> list[float] | None:
    """Return the received, sent and total rates since the last call, in KiB per second."""
    fields = (
        pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX,
        pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
    )
    values = pynvml.nvmlDeviceGetFieldValues(
        get_handle(index), [(field_id, _ALL_LINKS) for field_id in fields]
    )
    now, counters = time.monotonic(), [_decode_field(value) for value in values]
    previous_time, previous_counters = _link_counters.get(index, (now, counters))
    _link_counters[index] = now, counters
    rates = [
        (new - old) / (now - previous_time)
        for new, old in zip(counters, previous_counters, strict=True)
        if now > previous_time
    ]
    return [*rates, sum(rates)] if rates and min(rates) >= 0 else None


def _read_memory(index: int) -> list[int | None]:
    """Return total, free, used and reserved bytes. Drivers before 510 count reserved as used."""
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(get_handle(index), pynvml.nvmlMemory_v2)
    except pynvml.NVMLError_FunctionNotFound:
        memory = pynvml.nvmlDeviceGetMemoryInfo(get_handle(index))
    return [memory.total, memory.free, memory.used, getattr(memory, "reserved", None)]


def _read_bar1_memory(index: int) -> list[int]:
    memory = pynvml.nvmlDeviceGetBAR1MemoryInfo(get_handle(index))
    return [memory.bar1Total, memory.bar1Free, memory.bar1Used]


def _read_utilization(index: int) -> list[int]:
    rates = pynvml.nvmlDeviceGetUtilizationRates(get_handle(index))
    return [rates.gpu, rates.memory]


def _read_clock_event_reasons(index: int) -> Any:
    try:
        return pynvml.nvmlDeviceGetCurrentClocksEventReasons(get_handle(index))
    except pynvml.NVMLError_FunctionNotFound:
        return pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(get_handle(index))


def _read_license_status(index: int) -> int:
    features = pynvml.nvmlDeviceGetGridLicensableFeatures(get_handle(index))
    if features.isGridLicenseSupported not in (0, 1):
        return -1
    count = features.licensableFeaturesCount if features.isGridLicenseSupported else 0
    return int(any(feature.featureState for feature in features.gridLicensableFeatures[:count]))


def _list_processes(index: int, function: str) -> list[list[int | None]]:
    """Return each process's pid and memory. Versions 2 and 3 of `function` use the same struct."""
    list_function, count = get_newest_function(function), ctypes.c_uint(0)
    buffer: Any = None
    while (code := list_function(get_handle(index), ctypes.byref(count), buffer)) == (
        pynvml.NVML_ERROR_INSUFFICIENT_SIZE
    ) and count.value < 2**16:
        count.value = count.value * 2 + 8
        buffer = (pynvml.c_nvmlProcessInfo_v2_t * count.value)()
    if code or count.value > len(buffer or ()):
        raise pynvml.NVMLError(code or pynvml.NVML_ERROR_UNKNOWN)
    return [
        [
            process.pid,
            None if process.usedGpuMemory == _VALUE_NOT_AVAILABLE else process.usedGpuMemory,
        ]
        for process in (buffer[: count.value] if buffer else ())
    ]


def _read_process_utilization(index: int) -> list[list[int]]:
    """Return each pid's latest SM percentage. Processes idle since the last call are omitted."""
    try:
        samples = pynvml.nvmlDeviceGetProcessUtilization(
            get_handle(index), _last_sample_timestamps.get(index, 0)
        )
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):
            return []
        raise
    rows = sorted((sample.timeStamp, sample.pid, sample.smUtil) for sample in samples if sample.pid)
    if rows and rows[-1][0] != _VALUE_NOT_AVAILABLE:
        _last_sample_timestamps[index] = rows[-1][0]
    return [list(row) for row in {pid: percent for _, pid, percent in rows}.items()]


@cache
def _has_gpm(index: int) -> bool:
    return bool(pynvml.nvmlGpmQueryDeviceSupport(get_handle(index)).isSupportedDevice)


def _read_gpm_metrics(index: int, *names: str) -> dict[str, float]:
    """Return the supported metrics among `names`, over the interval since the last call."""
    if not _has_gpm(index):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    if index not in _gpm_samples:
        first = pynvml.nvmlGpmSampleGet(get_handle(index), _get_gpm_buffer(index, 0))
        _gpm_samples[index] = time.monotonic(), first, _get_gpm_buffer(index, 1)
    previous_time, previous_sample, current_sample = _gpm_samples[index]
    if (wait_seconds := previous_time + _GPM_MIN_INTERVAL_SECONDS - time.monotonic()) > 0:
        time.sleep(wait_seconds)
    pynvml.nvmlGpmSampleGet(get_handle(index), current_sample)
    _gpm_samples[index] = time.monotonic(), current_sample, previous_sample
    query = _get_gpm_query()
    query.version, query.numMetrics = pynvml.NVML_GPM_METRICS_GET_VERSION, len(names)
    query.sample1, query.sample2 = previous_sample, current_sample
    metrics = dict(zip(names, query.metrics, strict=False))
    for name, metric in metrics.items():
        metric.metricId = getattr(pynvml, f"NVML_GPM_METRIC_{name}")
    pynvml.nvmlGpmMetricsGet(query)
    codes = {name: metric.nvmlReturn for name, metric in metrics.items()}
    if failures := set(codes.values()) - {pynvml.NVML_SUCCESS, *UNSUPPORTED_CODES}:
        raise pynvml.NVMLError(min(failures))
    return {name: metric.value for name, metric in metrics.items() if not codes[name]}


_HANDLERS: dict[str, Callable[..., object]] = {
    "nvmlSystemGetNVMLVersion": lambda _: pynvml.nvmlSystemGetNVMLVersion(),
    "nvmlDeviceGetPciInfo": lambda index: nvml_worker.call_function("nvmlDeviceGetPciInfo", index),
    "nvmlDeviceGetFieldValues": lambda index, name: (
        _read_nvlink_throughput(index) if name == "NVLINK_THROUGHPUT" else _read_field(index, name)
    ),
    "nvmlDeviceGetMemoryInfo": _read_memory,
    "nvmlDeviceGetBAR1MemoryInfo": _read_bar1_memory,
    "nvmlDeviceGetUtilizationRates": _read_utilization,
    "nvmlDeviceGetCurrentClocksEventReasons": _read_clock_event_reasons,
    "nvmlDeviceGetGridLicensableFeatures": _read_license_status,
    "nvmlDeviceGetProcessUtilization": _read_process_utilization,
    "nvmlGpmMetricsGet": _read_gpm_metrics,
}


def _dispatch_call(function: str, *arguments: Any) -> object:
    if function in _SHARED_FUNCTIONS:
        return nvml_worker.call_function(function, *arguments)
    if function in _HANDLERS:
        return _HANDLERS[function](*arguments)
    index, *remaining = arguments
    if function.endswith("RunningProcesses"):
        return _list_processes(index, function)
    return getattr(pynvml, function)(get_handle(index), *remaining)


if __name__ == "__main__":
    nvml_worker.serve_requests(_dispatch_call)
