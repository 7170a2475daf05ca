"""The DCGM fields that Stoker exports, and their NVML sources. docs/fields.md lists them."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from stoker.core.sensor_readings import MEMORY, UTILIZATION, Sensor

MetricType = Literal["gauge", "counter", "label"]

GPM: Sensor = ("nvmlGpmMetricsGet",)
MIB = 2**20
_MAX_INT64_VALUE = 2**62
_BRANDS = (
    *("Unknown", "Quadro", "Tesla", "NVS", "Grid", "GeForce", "Titan"),
    *("NVIDIA Virtual Applications", "NVIDIA Virtual PC", "NVIDIA Virtual Compute Server"),
    *("NVIDIA RTX Virtual Workstation", "NVIDIA vGaming", "Quadro RTX", "NVIDIA RTX", "NVIDIA"),
    *("GeForce RTX", "Titan RTX"),
)


class StaticValue(Enum):
    """A value that the agent has without a sensor call."""

    DRIVER_VERSION = auto()
    LAST_XID = auto()
    NAME = auto()
    UUID = auto()
    BUS_ID = auto()
    MINOR = auto()
    INDEX = auto()
    MEMORY_USED_RATIO = auto()


@dataclass(frozen=True, eq=False)
class DCGMField:
    short_name: str
    """The name without the DCGM_FI_ prefix."""
    help_text: str
    source: Sensor | StaticValue
    value_key: int | str | None = None
    """The index or key of the value, if the sensor returns several."""
    scale: float = 1
    max_value: float = 2**31 - 2
    """A larger value, before scaling, is a sentinel or invalid."""
    metric_type: MetricType = "gauge"
    """The default metric type. The value of a label is text."""
    is_default: bool = False
    """Whether it is one of dcgm-exporter's default fields."""
    new_name: str | None = None
    """The name in newer DCGM releases. Both must have the same field ID in dcgm_fields.h."""
    is_zero_unsupported: bool = False
    """Whether a GPU that lacks the sensor returns 0."""
    is_integer: bool = False
    enum_names: tuple[str, ...] = ()
    """The name of each numeric value, by index."""

    @property
    def name(self) -> str:
        return f"DCGM_FI_{self.short_name}"


def _make_sensor(suffix: str, *arguments: int) -> Sensor:
    return (f"nvmlDeviceGet{suffix}", *arguments)


def _make_field_sensor(name: str) -> Sensor:
    return ("nvmlDeviceGetFieldValues", name)


def _make_counter_field(
    short_name: str, help_text: str, nvml_field: str, new_name: str | None = None
) -> DCGMField:
    return DCGMField(
        short_name,
        help_text,
        _make_field_sensor(nvml_field),
        max_value=_MAX_INT64_VALUE,
        metric_type="counter",
        new_name=new_name,
    )


def _make_mib_field(
    short_name: str, help_text: str, source: Sensor, index: int, is_default: bool = False
) -> DCGMField:
    return DCGMField(
        short_name,
        f"{help_text}, in MiB.",
        source,
        index,
        1 / MIB,
        2**50,
        is_default=is_default,
        is_integer=True,
    )


def _make_celsius_field(
    short_name: str, help_text: str, source: Sensor, new_name: str, is_default: bool = False
) -> DCGMField:
    return DCGMField(
        short_name,
        f"{help_text}, in degrees Celsius.",
        source,
        max_value=250,
        is_default=is_default,
        new_name=new_name,
        is_zero_unsupported=True,
    )


def _make_watts_field(
    short_name: str, help_text: str, source: Sensor, new_name: str, is_default: bool = False
) -> DCGMField:
    return DCGMField(
        short_name,
        f"{help_text}, in watts.",
        source,
        None,
        1e-3,
        is_default=is_default,
        new_name=new_name,
    )


def _make_clock_field(
    short_name: str, help_text: str, source: Sensor, is_default: bool = False
) -> DCGMField:
    return DCGMField(
        short_name, f"{help_text}, in MHz.", source, is_default=is_default, is_zero_unsupported=True
    )


def _make_ratio_field(
    short_name: str, activity: str, gpm_metric: str, new_name: str, is_default: bool = False
) -> DCGMField:
    help_text = f"The fraction of time, from 0 to 1, that {activity}."
    return DCGMField(
        f"PROF_{short_name}",
        help_text,
        GPM,
        gpm_metric,
        0.01,
        200,
        is_default=is_default,
        new_name=f"PROF_{new_name}_RATIO",
    )


def _make_traffic_field(
    short_name: str, direction: str, gpm_metric: str, is_default: bool = False
) -> DCGMField:
    return DCGMField(
        f"PROF_{short_name}",
        f"Bytes per second {direction}.",
        GPM,
        gpm_metric,
        MIB,
        is_default=is_default,
        is_integer=True,
    )


def _make_nvlink_field(
    short_name: str, help_text: str, index: int, is_default: bool = False
) -> DCGMField:
    help_text = f"Data {help_text} on all NVLinks. As in DCGM, it is a rate, in 1,000 KiB/s."
    return DCGMField(
        f"DEV_NVLINK_{short_name}BANDWIDTH_TOTAL",
        help_text,
        _make_field_sensor("NVLINK_THROUGHPUT"),
        index,
        1e-3,
        2**40,
        "counter",
        is_default,
        f"DEV_NVLINK_{short_name}THROUGHPUT_TOTAL",
        is_integer=True,
    )


def _make_label_field(
    short_name: str, help_text: str, source: Sensor | StaticValue, new_name: str | None = None
) -> DCGMField:
    return DCGMField(short_name, help_text, source, metric_type="label", new_name=new_name)


_THRESHOLD, _ROWS = "TemperatureThreshold", _make_sensor("RemappedRows")
_VIOLATIONS = {
    "POWER": ("POWER", "its power limit"),
    "THERMAL": ("THERMAL", "its thermal limit"),
    "SYNC_BOOST": ("SYNC_BOOST", "other GPUs of its sync boost group"),
    "BOARD_LIMIT": ("BOARD_LIMIT", "the board's limit"),
    "LOW_UTIL": ("LOW_UTILIZATION", "low utilization"),
    "RELIABILITY": ("RELIABILITY", "its reliability limit"),
}

# fmt: off
FIELDS = (
    _make_clock_field("DEV_SM_CLOCK", "The SM clock", _make_sensor("ClockInfo", 1),
        is_default=True),
    _make_clock_field("DEV_MEM_CLOCK", "The memory clock", _make_sensor("ClockInfo", 2),
        is_default=True),
    _make_clock_field("DEV_VIDEO_CLOCK", "The video clock", _make_sensor("ClockInfo", 3)),
    _make_clock_field("DEV_MAX_SM_CLOCK", "The maximum SM clock", _make_sensor("MaxClockInfo", 1)),
    _make_clock_field("DEV_MAX_MEM_CLOCK", "The maximum memory clock",
        _make_sensor("MaxClockInfo", 2)),
    _make_clock_field("DEV_MAX_VIDEO_CLOCK", "The maximum video clock",
        _make_sensor("MaxClockInfo", 3)),
    DCGMField("DEV_CLOCK_THROTTLE_REASONS", "NVML's bit mask of clock throttle reasons.",
        _make_sensor("CurrentClocksEventReasons"), new_name="DEV_CLOCKS_EVENT_REASONS"),
    DCGMField("DEV_PSTATE", "The performance state, from 0 (fastest) to 15.",
        _make_sensor("PerformanceState"), max_value=15, new_name="DEV_GPU_PSTATE"),

    _make_celsius_field("DEV_MEMORY_TEMP", "The memory's temperature",
        _make_field_sensor("MEMORY_TEMP"), "DEV_MEMORY_TEMP_CELSIUS", is_default=True),
    _make_celsius_field("DEV_GPU_TEMP", "The GPU's temperature", _make_sensor("Temperature", 0),
        "DEV_GPU_TEMP_CELSIUS", is_default=True),
    _make_celsius_field("DEV_SHUTDOWN_TEMP", "The shutdown temperature",
        _make_sensor(_THRESHOLD, 0), "DEV_GPU_TEMP_SHUTDOWN_CELSIUS"),
    _make_celsius_field("DEV_SLOWDOWN_TEMP", "The slowdown temperature",
        _make_sensor(_THRESHOLD, 1), "DEV_GPU_TEMP_SLOWDOWN_CELSIUS"),
    _make_celsius_field("DEV_MEM_MAX_OP_TEMP", "The memory's operating limit",
        _make_sensor(_THRESHOLD, 2), "DEV_MEMORY_MAX_OP_TEMP_CELSIUS"),
    _make_celsius_field("DEV_GPU_MAX_OP_TEMP", "The GPU's operating limit",
        _make_sensor(_THRESHOLD, 3), "DEV_GPU_MAX_OP_TEMP_CELSIUS"),
    DCGMField("DEV_FAN_SPEED", "The fan's speed, in percent.", _make_sensor("FanSpeed"),
        max_value=200),

    _make_watts_field("DEV_POWER_USAGE", "The power draw", _make_sensor("PowerUsage"),
        "DEV_BOARD_POWER_WATTS", is_default=True),
    _make_watts_field("DEV_POWER_MGMT_LIMIT", "The configured power limit",
        _make_sensor("PowerManagementLimit"), "DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS"),
    _make_watts_field("DEV_ENFORCED_POWER_LIMIT", "The enforced power limit",
        _make_sensor("EnforcedPowerLimit"), "DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS"),
    DCGMField("DEV_TOTAL_ENERGY_CONSUMPTION", "Energy used since the driver was loaded, in mJ.",
        _make_sensor("TotalEnergyConsumption"), max_value=_MAX_INT64_VALUE, metric_type="counter",
        is_default=True),

    DCGMField("DEV_PCIE_REPLAY_COUNTER", "The number of PCIe replays.",
        _make_sensor("PcieReplayCounter"), max_value=2**32 - 2, metric_type="counter",
        is_default=True, new_name="DEV_PCIE_REPLAY_TOTAL"),
    DCGMField("DEV_PCIE_LINK_GEN", "The PCIe link's generation.",
        _make_sensor("CurrPcieLinkGeneration")),
    DCGMField("DEV_PCIE_LINK_WIDTH", "The PCIe link's lane count.",
        _make_sensor("CurrPcieLinkWidth")),
    DCGMField("DEV_PCIE_MAX_LINK_GEN", "The highest PCIe generation.",
        _make_sensor("MaxPcieLinkGeneration")),
    DCGMField("DEV_PCIE_MAX_LINK_WIDTH", "The maximum PCIe lane count.",
        _make_sensor("MaxPcieLinkWidth")),

    DCGMField("DEV_GPU_UTIL", "The percentage of the time that a kernel ran.", UTILIZATION, 0,
        max_value=100, is_default=True),
    DCGMField("DEV_GPU_UTIL_RATIO", "The fraction of the time, from 0 to 1, that a kernel ran.",
        UTILIZATION, 0, scale=0.01, max_value=100),
    DCGMField("DEV_MEM_COPY_UTIL", "The percentage of the time that memory was read or written.",
        UTILIZATION, 1, max_value=100, is_default=True),
    DCGMField("DEV_ENC_UTIL", "Encoder utilization, in percent.",
        _make_sensor("EncoderUtilization"), 0, max_value=100, is_default=True),
    DCGMField("DEV_DEC_UTIL", "Decoder utilization, in percent.",
        _make_sensor("DecoderUtilization"), 0, max_value=100, is_default=True),

    DCGMField("DEV_XID_ERRORS", "The last Xid since the agent started, or 0.", StaticValue.LAST_XID,
        is_default=True, new_name="DEV_XID_ERROR"),
    *(_make_counter_field(f"DEV_{name}_VIOLATION", f"Nanoseconds throttled by {cause}.",
        f"PERF_POLICY_{nvml}")
      for name, (nvml, cause) in _VIOLATIONS.items()),

    _make_mib_field("DEV_FB_TOTAL", "Total memory", MEMORY, 0),
    _make_mib_field("DEV_FB_FREE", "Free memory", MEMORY, 1, is_default=True),
    _make_mib_field("DEV_FB_USED", "Used memory", MEMORY, 2, is_default=True),
    _make_mib_field("DEV_FB_RESERVED", "Driver-reserved memory", MEMORY, 3, is_default=True),
    DCGMField("DEV_FB_USED_PERCENT", "The fraction of memory that is used, from 0 to 1.",
        StaticValue.MEMORY_USED_RATIO, new_name="DEV_FB_USED_RATIO"),
    _make_mib_field("DEV_BAR1_TOTAL", "Total BAR1 memory", _make_sensor("BAR1MemoryInfo"), 0),
    _make_mib_field("DEV_BAR1_FREE", "Free BAR1 memory", _make_sensor("BAR1MemoryInfo"), 1),
    _make_mib_field("DEV_BAR1_USED", "Used BAR1 memory", _make_sensor("BAR1MemoryInfo"), 2),

    *(_make_counter_field(f"DEV_ECC_{bits}_{span}_TOTAL", f"{what} memory errors {when}.",
        f"ECC_{bits}_{span}_TOTAL")
      for span, when in (("VOL", "since the driver was loaded"), ("AGG", "in the GPU's life"))
      for bits, what in (("SBE", "Single-bit"), ("DBE", "Double-bit"))),
    _make_counter_field("DEV_RETIRED_SBE", "Pages retired for single-bit errors.", "RETIRED_SBE",
        "DEV_PAGE_RETIRED_SBE_TOTAL"),
    _make_counter_field("DEV_RETIRED_DBE", "Pages retired for double-bit errors.", "RETIRED_DBE",
        "DEV_PAGE_RETIRED_DBE_TOTAL"),
    DCGMField("DEV_RETIRED_PENDING", "1 if page retirement is pending.",
        _make_field_sensor("RETIRED_PENDING"), new_name="DEV_PAGE_RETIRED_PENDING"),
    DCGMField("DEV_CORRECTABLE_REMAPPED_ROWS", "Rows remapped for correctable errors.", _ROWS, 0,
        metric_type="counter", is_default=True, new_name="DEV_ROW_REMAP_CORRECTABLE_TOTAL"),
    DCGMField("DEV_UNCORRECTABLE_REMAPPED_ROWS", "Rows remapped for uncorrectable errors.", _ROWS,
        1, metric_type="counter", is_default=True, new_name="DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"),
    DCGMField("DEV_ROW_REMAP_PENDING", "1 if a row remapping awaits a GPU reset.", _ROWS, 2,
        max_value=1),
    DCGMField("DEV_ROW_REMAP_FAILURE", "1 if a row remapping has failed.", _ROWS, 3, max_value=1,
        is_default=True, new_name="DEV_ROW_REMAP_FAILED"),

    *(_make_counter_field(f"DEV_NVLINK_{name}_ERROR_COUNT_TOTAL", f"{what} on all NVLinks.",
        f"NVLINK_{name}_ERROR_COUNT_TOTAL", f"DEV_NVLINK_{name}_ERROR_TOTAL")
      for name, what in (("CRC_FLIT", "CRC errors in flow control"), ("REPLAY", "Replays"),
        ("CRC_DATA", "CRC errors in data"), ("RECOVERY", "Recoveries"))),
    _make_nvlink_field("RX_", "received", 0),
    _make_nvlink_field("TX_", "sent", 1),
    _make_nvlink_field("", "sent and received", 2, is_default=True),
    DCGMField("DEV_VGPU_LICENSE_STATUS", "1 if a vGPU holds a licence.",
        _make_sensor("GridLicensableFeatures"), is_default=True),

    _make_ratio_field("GR_ENGINE_ACTIVE", "the graphics engine is active", "GRAPHICS_UTIL",
        "GR_ENGINE_UTIL", is_default=True),
    _make_ratio_field("SM_ACTIVE", "an SM has a warp", "SM_UTIL", "SM_UTIL"),
    _make_ratio_field("SM_OCCUPANCY", "a warp slot is occupied", "SM_OCCUPANCY", "SM_OCCUPANCY"),
    _make_ratio_field("PIPE_TENSOR_ACTIVE", "tensor cores are active", "ANY_TENSOR_UTIL",
        "TENSOR_UTIL", is_default=True),
    _make_ratio_field("DRAM_ACTIVE", "the memory interface is active", "DRAM_BW_UTIL", "DRAM_UTIL",
        is_default=True),
    *(_make_ratio_field(f"PIPE_{pipe}_ACTIVE", f"the {pipe} pipe is busy", f"{pipe}_UTIL",
        f"{pipe}_UTIL")
      for pipe in ("FP64", "FP32", "FP16")),
    *(_make_ratio_field(f"PIPE_TENSOR_{pipe}_ACTIVE", f"tensor cores run {pipe}",
        f"{pipe}_TENSOR_UTIL", f"{pipe}_UTIL")
      for pipe in ("IMMA", "HMMA", "DFMA")),
    _make_ratio_field("PIPE_INT_ACTIVE", "the integer pipes are active", "INTEGER_UTIL",
        "INT_UTIL"),
    _make_traffic_field("PCIE_TX_BYTES", "sent over PCIe", "PCIE_TX_PER_SEC", is_default=True),
    _make_traffic_field("PCIE_RX_BYTES", "received over PCIe", "PCIE_RX_PER_SEC", is_default=True),
    _make_traffic_field("NVLINK_TX_BYTES", "sent over NVLink", "NVLINK_TOTAL_TX_PER_SEC"),
    _make_traffic_field("NVLINK_RX_BYTES", "received over NVLink", "NVLINK_TOTAL_RX_PER_SEC"),

    DCGMField("DRIVER_VERSION", "The driver's version.", StaticValue.DRIVER_VERSION,
        metric_type="label", is_default=True, new_name="SYSTEM_DRIVER_VERSION"),
    _make_label_field("NVML_VERSION", "NVML's version.", ("nvmlSystemGetNVMLVersion",),
        "SYSTEM_NVML_VERSION"),
    _make_label_field("DEV_NAME", "The product's name.", StaticValue.NAME, "DEV_GPU_NAME"),
    _make_label_field("DEV_UUID", "The UUID.", StaticValue.UUID, "DEV_GPU_UUID"),
    _make_label_field("DEV_PCI_BUSID", "The PCI address.", StaticValue.BUS_ID, "DEV_PCI_BUS_ID"),
    DCGMField("DEV_MINOR_NUMBER", "The minor number, as in /dev/nvidiaN.", StaticValue.MINOR,
        new_name="DEV_GPU_MINOR_NUMBER"),
    DCGMField("DEV_NVML_INDEX", "The GPU's NVML index.", StaticValue.INDEX),
    DCGMField("DEV_BRAND", "The brand.", _make_sensor("Brand"), metric_type="label",
        new_name="DEV_GPU_BRAND", enum_names=_BRANDS),
    _make_label_field("DEV_SERIAL", "The board's serial number.", _make_sensor("Serial"),
        "DEV_BOARD_SERIAL"),
    _make_label_field("DEV_VBIOS_VERSION", "The VBIOS's version.", _make_sensor("VbiosVersion")),
    *(_make_label_field(f"DEV_{part}_INFOROM_VER", f"The version of the InfoROM's {part} object.",
        _make_sensor("InforomVersion", number), f"DEV_INFOROM_{part}_VERSION")
      for number, part in enumerate(("OEM", "ECC", "POWER"))),
    _make_label_field("DEV_INFOROM_IMAGE_VER", "The InfoROM image's version.",
        _make_sensor("InforomImageVersion"), "DEV_INFOROM_IMAGE_VERSION"),
)
# fmt: on

FIELD_BY_NAME = {
    f"DCGM_FI_{name}": field
    for field in FIELDS
    for name in (field.short_name, field.new_name)
    if name
}
