"""Conversion of one GPU's NVML results to field values. Missing results are omitted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stoker.components.monitoring.counters_file import CounterSelection
from stoker.components.monitoring.dcgm_fields import DCGMField
from stoker.core import sensor_readings
from stoker.core.nvml_results import NvmlCallResult, NvmlOutcome
from stoker.core.sensor_readings import Readings, Sensor, get_sensor_value

_UNSUPPORTED_OUTCOMES = (NvmlOutcome.NOT_SUPPORTED, NvmlOutcome.MISSING_SYMBOL)
_MAX_PID = 2**22
_MAX_BYTES = 2**50


class ReadError(NamedTuple):
    source: str
    outcome: str


KUBELET_ERROR, RUNTIME_ERROR = (
    ReadError(source, NvmlOutcome.ERROR.value) for source in ("kubelet", "runtime")
)


class ProcessSample(NamedTuple):
    memory_bytes: int | None

    utilization: float | None
    """The fraction of SM time, from 0 to 1."""


@dataclass
class FieldValues:
    fields: dict[DCGMField, float | str] = field(default_factory=dict)
    unsupported: set[DCGMField] = field(default_factory=set)
    """The fields that the GPU reports as not supported, as opposed to those that failed."""
    errors: set[ReadError] = field(default_factory=set)
    processes: dict[int, ProcessSample] | None = None
    """The GPU's processes, by pid."""
    is_busy: bool | None = None
    memory: list[int | None] | None = None
    """Total, free, used and reserved, in bytes."""

    @property
    def memory_used_ratio(self) -> float | None:
        total, _, used, reserved = self.memory or (None,) * 4
        usable = (total or 0) - (reserved or 0)
        return round(used / usable, 6) if used is not None and used <= usable > 0 else None


def iter_read_errors(readings: Readings) -> Iterator[ReadError]:
    for sensor, call in readings.items():
        if not call.is_success and call.outcome not in _UNSUPPORTED_OUTCOMES:
            yield ReadError(str(sensor[0]), call.outcome.value)


def convert_readings(
    readings: Readings,
    selection: CounterSelection,
    system_memory: tuple[int, int | None] | None = None,
) -> FieldValues:
    """`system_memory` is the total and available bytes, for a GPU with unified memory."""
    values = FieldValues()
    values.processes = _convert_processes(readings, values)
    if system_memory:
        readings = {
            **readings,
            sensor_readings.MEMORY: _build_unified_memory_result(values.processes, *system_memory),
        }
    memory, rates = (
        get_sensor_value(readings, sensor_readings.MEMORY),
        get_sensor_value(readings, sensor_readings.UTILIZATION),
    )
    values.memory = memory if memory and 0 < memory[0] < _MAX_BYTES else None
    values.is_busy = rates[0] > 0 if rates and rates[0] <= 100 else None
    for dcgm_field, sensor in selection.sensors.items():
        call = readings.get(sensor)
        if call and call.outcome in _UNSUPPORTED_OUTCOMES:
            values.unsupported.add(dcgm_field)
        elif call and call.value is not None:
            _store_value(values, dcgm_field, sensor, call.value)
    return values


def _store_value(values: FieldValues, dcgm_field: DCGMField, sensor: Sensor, raw: Any) -> None:
    if dcgm_field.value_key is not None:
        raw = raw.get(dcgm_field.value_key) if isinstance(raw, dict) else raw[dcgm_field.value_key]
    if raw is None or raw == "" or (raw == 0 and dcgm_field.is_zero_unsupported):
        values.unsupported.add(dcgm_field)
    elif isinstance(raw, str) and raw.isascii() and raw.isprintable():
        values.fields[dcgm_field] = raw
    elif isinstance(raw, str) or not 0 <= raw <= dcgm_field.max_value:  # A NaN fails this too.
        values.errors.add(ReadError(str(sensor[0]), NvmlOutcome.NONSENSE.value))
    elif dcgm_field.enum_names:
        values.fields[dcgm_field] = dcgm_field.enum_names[
            raw if raw < len(dcgm_field.enum_names) else 0
        ]
    else:
        scaled = raw * dcgm_field.scale
        values.fields[dcgm_field] = int(scaled) if dcgm_field.is_integer else round(scaled, 6)


def _convert_processes(readings: Readings, values: FieldValues) -> dict[int, ProcessSample] | None:
    if (compute_processes := get_sensor_value(readings, sensor_readings.COMPUTE_PROCESSES)) is None:
        return None
    # A process with compute and graphics contexts is in both lists, with its total memory.
    memory = dict(
        [
            *(get_sensor_value(readings, sensor_readings.GRAPHICS_PROCESSES) or ()),
            *compute_processes,
        ]
    )
    if any(pid > _MAX_PID or (size or 0) > _MAX_BYTES for pid, size in memory.items()):
        values.errors.add(
            ReadError(str(sensor_readings.COMPUTE_PROCESSES[0]), NvmlOutcome.NONSENSE.value)
        )
        return None
    samples = get_sensor_value(readings, sensor_readings.PROCESS_UTILIZATION)
    percents = None if samples is None else dict(samples)
    if percents and max(percents.values()) > 100:
        values.errors.add(
            ReadError(str(sensor_readings.PROCESS_UTILIZATION[0]), NvmlOutcome.NONSENSE.value)
        )
        percents = None
    return {
        pid: ProcessSample(size, None if percents is None else percents.get(pid, 0) / 100)
        for pid, size in memory.items()
    }


def _build_unified_memory_result(
    processes: dict[int, ProcessSample] | None, total: int, free: int | None
) -> NvmlCallResult:
    sizes = (
        [process.memory_bytes for process in processes.values()]
        if processes is not None
        else [None]
    )
    used = None if None in sizes else sum(filter(None, sizes))
    return NvmlCallResult(NvmlOutcome.ANSWERED, [total, free, used, None])
