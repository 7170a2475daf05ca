"""A GPU's sensor readings and counters: the idle values, unless they are overridden."""

import difflib
import time
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError

from stoker_lab.errors import InputError
from stoker_lab.sim.chip_inference import BLACKWELL
from stoker_lab.sim.machine import FrozenModel, Gpu, Machine, NonNegativeInt, Watts

HOST_MEMORY = "host_memory_mib"

_MAX_NAME_BYTES = 95
_VOLTA = (7, 0)
_GPM_CAPABILITIES = (9, 10)  # Major compute capabilities of data center Hopper and Blackwell.
_IDLE_REASON = 1


def _validate_name(name: str) -> str:
    if "\0" in name or not 1 <= len(name.encode()) <= _MAX_NAME_BYTES:
        raise ValueError(f"it takes 1 to {_MAX_NAME_BYTES} bytes, and no NUL")
    return name


Count = Annotated[int, Field(ge=0, lt=2**63)]
Percent = Annotated[int, Field(ge=0, le=100)]
FloatPercent = Annotated[float, Field(ge=0, le=100)]
Rate = Annotated[float, Field(ge=0, le=2_000_000)]


class Readings(FrozenModel):
    """The readings that can be overridden. The libraries read them under the same names."""

    name: Annotated[str, AfterValidator(_validate_name)] | None = None
    temperature_c: NonNegativeInt | None = None
    memory_temperature_c: NonNegativeInt | None = None
    fan_percent: NonNegativeInt | None = None
    power_draw_w: Watts | None = None
    power_limit_w: Watts | None = None
    energy_mj: Count | None = None
    sm_clock_mhz: NonNegativeInt | None = None
    memory_clock_mhz: NonNegativeInt | None = None
    video_clock_mhz: NonNegativeInt | None = None
    performance_state: Annotated[int, Field(ge=0, le=15)] | None = None
    clock_event_reasons: Count | None = None
    power_violation_ns: Count | None = None
    thermal_violation_ns: Count | None = None
    gpu_percent: Percent | None = None
    memory_percent: Percent | None = None
    encoder_percent: Percent | None = None
    decoder_percent: Percent | None = None
    pcie_generation: NonNegativeInt | None = None
    pcie_width: NonNegativeInt | None = None
    pcie_replays: NonNegativeInt | None = None
    corrected_ecc_errors: Count | None = None
    retired_pages: NonNegativeInt | None = None
    nvlink_errors: Count | None = None
    nvlink_tx_mib_s: Rate | None = None
    nvlink_rx_mib_s: Rate | None = None
    graphics_percent: FloatPercent | None = None
    sm_percent: FloatPercent | None = None
    occupancy_percent: FloatPercent | None = None
    tensor_percent: FloatPercent | None = None
    dram_percent: FloatPercent | None = None
    fp64_percent: FloatPercent | None = None
    fp32_percent: FloatPercent | None = None
    fp16_percent: FloatPercent | None = None
    pcie_tx_mib_s: Rate | None = None
    pcie_rx_mib_s: Rate | None = None
    host_memory_mib: NonNegativeInt | None = None


IDLE_READINGS: dict[str, object] = dict.fromkeys(Readings.model_fields)
"""Applying these restores the idle value of every reading."""

UTILIZATION_READINGS = ("gpu_percent", "memory_percent", "encoder_percent", "decoder_percent")
_NVLINK_RATES = ("nvlink_tx_mib_s", "nvlink_rx_mib_s")
_PIPES = ("graphics", "sm", "occupancy", "tensor", "dram", "fp64", "fp32", "fp16")
_GPM = (*(f"{pipe}_percent" for pipe in _PIPES), "pcie_tx_mib_s", "pcie_rx_mib_s")
ACCUMULATED_READINGS = ("power_draw_w", *_NVLINK_RATES, *_GPM)
"""These are integrated over time. The unit is thousandths of the reading times milliseconds."""


def get_idle_readings(gpu: Gpu) -> dict[str, Any]:
    """Return the idle value of every reading that `gpu` supports."""
    capability, has_links = gpu.compute_capability, gpu.nvlinks_up + gpu.nvlinks_down > 0
    support = {
        ("power_violation_ns", "thermal_violation_ns"): True,
        ("energy_mj",): gpu.power_draw_w is not None and capability >= _VOLTA,
        UTILIZATION_READINGS: not gpu.mig,
        ("corrected_ecc_errors",): gpu.ecc,
        ("retired_pages",): gpu.ecc and not gpu.remapped_rows,
        ("nvlink_errors",): has_links and capability < BLACKWELL,  # NVLink 5 has other counters.
        _NVLINK_RATES: has_links,
        _GPM: capability[0] in _GPM_CAPABILITIES,
        (HOST_MEMORY,): gpu.integrated,
    }
    zeroes = {name: 0 for names, is_supported in support.items() if is_supported for name in names}
    described = gpu.model_dump(include=set(Readings.model_fields), exclude_none=True)
    return {"clock_event_reasons": _IDLE_REASON} | zeroes | described


def _get_monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000


class SensorOverrides(FrozenModel):
    """By GPU index: the overridden readings, and the accumulated totals at `since_ms`."""

    settings: dict[int, dict[str, Any]] = Field(default_factory=dict)
    totals: dict[int, dict[str, int]] = Field(default_factory=dict)
    since_ms: int = Field(default_factory=_get_monotonic_ms)

    def get_readings(self, gpu: Gpu) -> dict[str, Any]:
        return get_idle_readings(gpu) | self.settings.get(gpu.index, {})

    def is_set(self, gpu: Gpu, name: str) -> bool:
        return name in self.settings.get(gpu.index, {})

    def get_rates(self, gpu: Gpu) -> dict[str, int]:
        readings = self.get_readings(gpu)
        return {
            name: round(readings[name] * 1000) for name in ACCUMULATED_READINGS if name in readings
        }

    def get_total(self, gpu: Gpu, name: str) -> int:
        return self.totals.get(gpu.index, {}).get(name, 0)

    def with_readings(
        self, machine: Machine, index: int | None, readings: Mapping[str, object]
    ) -> Self:
        """Return a copy with `readings` on GPU `index`, or on all. None restores the idle value."""
        values, settings, now = _parse_readings(readings), dict(self.settings), _get_monotonic_ms()
        for gpu in _select_gpus(machine, index):
            merged = settings.get(gpu.index, {}) | values
            settings[gpu.index] = {name: v for name, v in merged.items() if v is not None}
            if unsupported := sorted(settings[gpu.index].keys() - get_idle_readings(gpu).keys()):
                raise InputError(
                    f"GPU {gpu.index} ({gpu.name}) has no {', '.join(unsupported)}. "
                    f"It has: {', '.join(sorted(get_idle_readings(gpu)))}."
                )
        totals = {
            gpu.index: {
                name: self.get_total(gpu, name) + rate * (now - self.since_ms)
                for name, rate in self.get_rates(gpu).items()
            }
            for gpu in machine.gpus
        }
        return self.but(settings=settings, totals=totals, since_ms=now)


def _select_gpus(machine: Machine, index: int | None) -> tuple[Gpu, ...]:
    if not machine.gpus:
        raise InputError("readings need a GPU of NVIDIA's, and this machine has none")
    if index is None:
        return machine.gpus
    machine.check_index(index)
    return (machine.gpus[index],)


def _parse_readings(readings: Mapping[str, object]) -> dict[str, Any]:
    fields = Readings.model_fields
    for name in readings:
        if name not in fields:
            suggestions = difflib.get_close_matches(name[:80], fields, cutoff=0.5)
            raise InputError(f"unknown reading {name!r}: try {', '.join(suggestions or fields)}")
    try:
        return Readings.model_validate(readings).model_dump(exclude_unset=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"reading {first['loc'][0]}: {first['msg']}") from None
