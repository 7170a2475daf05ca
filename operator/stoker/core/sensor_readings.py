"""The NVML calls that metrics need, and their results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stoker.core.nvml_results import NvmlCallResult, NvmlFunction

Sensor = tuple[str | int, ...]
"""An NVML function's name, and the arguments that follow the GPU."""
Readings = Mapping[Sensor, NvmlCallResult]

ADDRESS: Sensor = (NvmlFunction.ADDRESS,)
UUID: Sensor = (NvmlFunction.UUID,)
MEMORY: Sensor = (NvmlFunction.MEMORY,)
COMPUTE_PROCESSES: Sensor = (NvmlFunction.PROCESSES,)
GRAPHICS_PROCESSES: Sensor = ("nvmlDeviceGetGraphicsRunningProcesses",)
UTILIZATION: Sensor = ("nvmlDeviceGetUtilizationRates",)
PROCESS_UTILIZATION: Sensor = ("nvmlDeviceGetProcessUtilization",)

MEMORY_GUARD_SENSORS = (ADDRESS, UUID, COMPUTE_PROCESSES, GRAPHICS_PROCESSES)
AGENT_METRIC_SENSORS = (*MEMORY_GUARD_SENSORS, UTILIZATION, PROCESS_UTILIZATION, MEMORY)


@dataclass(frozen=True)
class SensorSample:
    """One reading of every GPU."""

    gpus: tuple[Readings, ...]
    """The readings of each GPU, by NVML index."""
    ended_at: float
    """The monotonic time at which the sample was completed."""
    duration_seconds: float
    failure: str = ""
    """The error message if NVML is unusable as a whole, else ""."""


def get_sensor_value(readings: Readings, sensor: Sensor) -> Any:
    """Return the value of `sensor`, or None if it was not read or the call failed."""
    return call.value if (call := readings.get(sensor)) else None
