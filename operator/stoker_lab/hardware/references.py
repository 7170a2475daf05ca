"""Where nvidia-smi reports each DCGM field, and how closely the two must agree.

Units and scales here come from nvidia-smi's output and DCGM's field definitions. They are not
derived from Stoker's field table, which is what they test.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from stoker.components.monitoring.dcgm_fields import FIELD_BY_NAME
from stoker_lab.hardware.smi import SmiGpu

type MetricValue = float | str

_LINK = "pci/pci_gpu_link_info"
_POWER = ("gpu_power_readings", "power_readings")
_EVENTS = "clocks_event_reasons"
# nvmlClocksEventReason* in nvml.h, from bit 0 up.
_EVENT_REASONS = (
    *("gpu_idle", "applications_clocks_setting", "sw_power_cap", "hw_slowdown", "sync_boost"),
    *("sw_thermal_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"),
    "display_clocks_setting",
)


@dataclass(frozen=True)
class Reference:
    read: Callable[[SmiGpu], Sequence[MetricValue]]
    """Returns the acceptable values in the field's unit, and none if nvidia-smi has none."""
    absolute_tolerance: float = 0
    relative_tolerance: float = 0
    is_required: bool = True
    """Whether Stoker must serve the field wherever nvidia-smi has a value."""

    def is_acceptable(self, actual: MetricValue, expected: Sequence[MetricValue]) -> bool:
        """`expected` was read before and after `actual`, so any number in its range matches."""
        numbers = [value for value in expected if not isinstance(value, str)]
        if isinstance(actual, str) or not numbers:
            return actual in expected
        tolerance = self.absolute_tolerance + self.relative_tolerance * max(numbers)
        return min(numbers) - tolerance <= actual <= max(numbers) + tolerance


def _define_number(
    *paths: str, scale: float = 1, absolute: float = 0, relative: float = 0, required: bool = True
) -> Reference:
    return Reference(
        lambda gpu: [value * scale for value in gpu.get_numbers(*paths)],
        absolute,
        relative,
        required,
    )


def _define_sum(*paths: str, scale: float = 1, absolute: float = 0) -> Reference:
    return Reference(
        lambda gpu: [sum(values) * scale] if (values := gpu.get_numbers(*paths)) else [], absolute
    )


def _define_text(path: str) -> Reference:
    return Reference(lambda gpu: [text] if (text := gpu.get_text(path)) else [])


def _define_power(*tags: str, absolute: float = 0.01, relative: float = 0) -> Reference:
    paths = (f"{section}/{tag}" for section in _POWER for tag in tags)
    return _define_number(*paths, absolute=absolute, relative=relative)


def _read_event_mask(gpu: SmiGpu) -> list[float]:
    bits = [gpu.get_numbers(f"{_EVENTS}/clocks_event_reason_{name}") for name in _EVENT_REASONS]
    return [sum(sum(bit) * 2**index for index, bit in enumerate(bits))] if any(bits) else []


def _read_memory_ratio(gpu: SmiGpu) -> list[float]:
    match gpu.get_numbers("fb_memory_usage/used", "fb_memory_usage/free"):
        case [used, free]:
            return [used / (used + free)]
    return []


POWER_DRAW = _define_power(
    "power_draw", "average_power_draw", "instant_power_draw", absolute=3, relative=0.05
)

_DCGM_REFERENCES = {
    **{
        f"DEV_{prefix}{name}_CLOCK": _define_number(f"{section}/{name.lower()}_clock")
        for prefix, section in (("", "clocks"), ("MAX_", "max_clocks"))
        for name in ("SM", "MEM", "VIDEO")
    },
    "DEV_CLOCK_THROTTLE_REASONS": Reference(_read_event_mask),
    "DEV_PSTATE": _define_number("performance_state"),
    "DEV_GPU_TEMP": _define_number("temperature/gpu_temp", absolute=1),
    "DEV_MEMORY_TEMP": _define_number("temperature/memory_temp", absolute=1),
    "DEV_SHUTDOWN_TEMP": _define_number("temperature/gpu_temp_max_threshold"),
    "DEV_SLOWDOWN_TEMP": _define_number("temperature/gpu_temp_slow_threshold"),
    "DEV_GPU_MAX_OP_TEMP": _define_number("temperature/gpu_temp_max_gpu_threshold"),
    "DEV_MEM_MAX_OP_TEMP": _define_number("temperature/gpu_temp_max_mem_threshold"),
    "DEV_FAN_SPEED": _define_number("fan_speed", absolute=2),
    "DEV_POWER_USAGE": POWER_DRAW,
    "DEV_POWER_MGMT_LIMIT": _define_power("requested_power_limit", "power_limit"),
    "DEV_ENFORCED_POWER_LIMIT": _define_power("current_power_limit", "enforced_power_limit"),
    "DEV_PCIE_REPLAY_COUNTER": _define_number("pci/replay_counter"),
    "DEV_PCIE_LINK_GEN": _define_number(f"{_LINK}/pcie_gen/current_link_gen"),
    "DEV_PCIE_MAX_LINK_GEN": _define_number(f"{_LINK}/pcie_gen/max_link_gen"),
    "DEV_PCIE_LINK_WIDTH": _define_number(f"{_LINK}/link_widths/current_link_width"),
    "DEV_PCIE_MAX_LINK_WIDTH": _define_number(f"{_LINK}/link_widths/max_link_width"),
    "DEV_GPU_UTIL": _define_number("utilization/gpu_util", absolute=5),
    "DEV_GPU_UTIL_RATIO": _define_number("utilization/gpu_util", scale=0.01, absolute=0.05),
    "DEV_MEM_COPY_UTIL": _define_number("utilization/memory_util", absolute=5),
    "DEV_ENC_UTIL": _define_number("utilization/encoder_util", absolute=5),
    "DEV_DEC_UTIL": _define_number("utilization/decoder_util", absolute=5),
    # These measure nearly the same as nvidia-smi's utilization, and exist from Hopper on.
    **{
        name: _define_number(f"utilization/{tag}", scale=0.01, absolute=0.25, required=False)
        for name, tag in (
            ("PROF_GR_ENGINE_ACTIVE", "gpu_util"),
            ("PROF_DRAM_ACTIVE", "memory_util"),
        )
    },
    **{
        f"DEV_{name}_VIOLATION": _define_number(
            f"{_EVENTS}_counters/{_EVENTS}_counters_{tag}", scale=1000, absolute=1000
        )
        for name, tag in (
            ("POWER", "sw_power_cap"),
            ("THERMAL", "sw_therm_slowdown"),
            ("SYNC_BOOST", "sync_boost"),
        )
    },
    # nvidia-smi rounds up to a MiB, and DCGM rounds down.
    **{
        f"DEV_{memory}_{part}": _define_number(
            f"{memory.lower()}_memory_usage/{part.lower()}", absolute=1
        )
        for memory in ("FB", "BAR1")
        for part in ("TOTAL", "USED", "FREE")
    },
    "DEV_FB_RESERVED": _define_number("fb_memory_usage/reserved", absolute=1),
    "DEV_FB_USED_PERCENT": Reference(_read_memory_ratio, 0.001),
    **{
        f"DEV_ECC_{bits}_{span}_TOTAL": _define_sum(
            *(f"ecc_errors/{section}/{tag}" for tag in tags)
        )
        for span, section in (("VOL", "volatile"), ("AGG", "aggregate"))
        for bits, *tags in (
            ("SBE", "single_bit/total", "sram_correctable", "dram_correctable"),
            (
                *("DBE", "double_bit/total", "dram_uncorrectable", "sram_uncorrectable"),
                *("sram_uncorrectable_parity", "sram_uncorrectable_secded"),
            ),
        )
    },
    "DEV_RETIRED_SBE": _define_number("retired_pages/multiple_single_bit_retirement/retired_count"),
    "DEV_RETIRED_DBE": _define_number("retired_pages/double_bit_retirement/retired_count"),
    "DEV_RETIRED_PENDING": _define_number("retired_pages/pending_retirement"),
    "DEV_CORRECTABLE_REMAPPED_ROWS": _define_number("remapped_rows/remapped_row_corr"),
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": _define_number("remapped_rows/remapped_row_unc"),
    "DEV_ROW_REMAP_PENDING": _define_number("remapped_rows/remapped_row_pending"),
    "DEV_ROW_REMAP_FAILURE": _define_number("remapped_rows/remapped_row_failure"),
    "DEV_MINOR_NUMBER": _define_number("minor_number"),
    "DRIVER_VERSION": Reference(lambda gpu: [gpu.driver_version]),
    "DEV_NAME": _define_text("product_name"),
    "DEV_UUID": _define_text("uuid"),
    "DEV_PCI_BUSID": _define_text("pci/pci_bus_id"),
    "DEV_SERIAL": _define_text("serial"),
    "DEV_VBIOS_VERSION": _define_text("vbios_version"),
    "DEV_OEM_INFOROM_VER": _define_text("inforom_version/oem_object"),
    "DEV_ECC_INFOROM_VER": _define_text("inforom_version/ecc_object"),
    "DEV_POWER_INFOROM_VER": _define_text("inforom_version/pwr_object"),
    "DEV_INFOROM_IMAGE_VER": _define_text("inforom_version/img_version"),
}
# A name that has no entry of its own is another name of a field that has.
REFERENCES = {
    name: reference
    for name, definition in FIELD_BY_NAME.items()
    if (
        reference := _DCGM_REFERENCES.get(name.removeprefix("DCGM_FI_"))
        or _DCGM_REFERENCES.get(definition.short_name)
    )
} | {
    "stoker_pod_gpu_memory_bytes": _define_sum(
        "processes/process_info/used_memory", scale=2**20, absolute=8 * 2**20
    )
}


@dataclass
class Comparison:
    """Of one GPU's metrics. A metric that has matched in any attempt counts as matched."""

    matched: set[str] = field(default_factory=set)
    mismatches: dict[str, str] = field(default_factory=dict)

    def add_attempt(self, metrics: Mapping[str, MetricValue], readings: Sequence[SmiGpu]) -> None:
        for name, reference in REFERENCES.items():
            expected = [value for gpu in readings for value in reference.read(gpu)]
            if expected and (name in metrics or reference.is_required):
                self.add_value(name, reference, metrics.get(name), expected)

    def add_value(
        self,
        name: str,
        reference: Reference,
        actual: MetricValue | None,
        expected: Sequence[MetricValue],
    ) -> None:
        if actual is not None and reference.is_acceptable(actual, expected):
            self.matched.add(name)
            self.mismatches.pop(name, None)
        elif name not in self.matched:
            served = "not served" if actual is None else actual
            values = ", ".join(map(str, dict.fromkeys(expected)))
            self.mismatches[name] = f"{name} is {served}, and nvidia-smi gives {values}"
