"""The values of the DCGM fields, read from simulated GPUs."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

from stoker.components.monitoring import counters_file, field_values
from stoker.components.monitoring.dcgm_fields import FIELDS, StaticValue
from stoker.core import sensor_readings
from stoker.gpu.sensors import SensorClient
from stoker.gpu.worker_process import WorkerProcess
from stoker.process.timeouts import Timing
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.metrics import MIB

ALL_FIELDS = counters_file.parse_counters(
    "\n".join(f"{field.name}, {field.metric_type}" for field in FIELDS)
)
SENSORS = tuple(
    dict.fromkeys((*sensor_readings.AGENT_METRIC_SENSORS, *ALL_FIELDS.sensors.values()))
)
FUNCTIONS = sorted({sensor[0] for sensor in SENSORS} | {"nvmlGpmSampleGet"})

# Each simulator reading with a unique value, and the field and value that it must produce.
READING_CASES = [
    ("temperature_c", 71, "DEV_GPU_TEMP", 71),
    ("memory_temperature_c", 83, "DEV_MEMORY_TEMP", 83),
    ("power_draw_w", 612.5, "DEV_POWER_USAGE", 612.5),
    ("power_limit_w", 650, "DEV_POWER_MGMT_LIMIT", 650),
    ("energy_mj", 2**40, "DEV_TOTAL_ENERGY_CONSUMPTION", 2**40),
    ("sm_clock_mhz", 1755, "DEV_SM_CLOCK", 1755),
    ("memory_clock_mhz", 2500, "DEV_MEM_CLOCK", 2500),
    ("video_clock_mhz", 1410, "DEV_VIDEO_CLOCK", 1410),
    ("performance_state", 2, "DEV_PSTATE", 2),
    ("clock_event_reasons", 68, "DEV_CLOCK_THROTTLE_REASONS", 68),
    ("power_violation_ns", 7 * 10**12, "DEV_POWER_VIOLATION", 7 * 10**12),
    ("thermal_violation_ns", 9000, "DEV_THERMAL_VIOLATION", 9000),
    ("gpu_percent", 97, "DEV_GPU_UTIL", 97),
    ("memory_percent", 41, "DEV_MEM_COPY_UTIL", 41),
    ("encoder_percent", 12, "DEV_ENC_UTIL", 12),
    ("decoder_percent", 13, "DEV_DEC_UTIL", 13),
    ("pcie_generation", 3, "DEV_PCIE_LINK_GEN", 3),
    ("pcie_width", 8, "DEV_PCIE_LINK_WIDTH", 8),
    ("pcie_replays", 29, "DEV_PCIE_REPLAY_COUNTER", 29),
    ("corrected_ecc_errors", 5, "DEV_ECC_SBE_VOL_TOTAL", 5),
    ("nvlink_errors", 6, "DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", 6),
    ("nvlink_tx_mib_s", 3000, "PROF_NVLINK_TX_BYTES", 3000 * MIB),
    ("nvlink_rx_mib_s", 1000, "PROF_NVLINK_RX_BYTES", 1000 * MIB),
    ("graphics_percent", 95, "PROF_GR_ENGINE_ACTIVE", 0.95),
    ("sm_percent", 85, "PROF_SM_ACTIVE", 0.85),
    ("occupancy_percent", 45, "PROF_SM_OCCUPANCY", 0.45),
    ("tensor_percent", 62.5, "PROF_PIPE_TENSOR_ACTIVE", 0.625),
    ("dram_percent", 35, "PROF_DRAM_ACTIVE", 0.35),
    ("fp64_percent", 1, "PROF_PIPE_FP64_ACTIVE", 0.01),
    ("fp32_percent", 2, "PROF_PIPE_FP32_ACTIVE", 0.02),
    ("fp16_percent", 3, "PROF_PIPE_FP16_ACTIVE", 0.03),
    ("pcie_tx_mib_s", 120, "PROF_PCIE_TX_BYTES", 120 * MIB),
    ("pcie_rx_mib_s", 240, "PROF_PCIE_RX_BYTES", 240 * MIB),
]


class FieldReader:
    def __init__(self, **timing):
        self.sensors = SensorClient({}, Timing(**timing))

    async def read_fields(self):
        self.sample = await self.sensors.read_sample(SENSORS)
        self.gpus = [
            field_values.convert_readings(gpu_readings, ALL_FIELDS)
            for gpu_readings in self.sample.gpus
        ]
        return [
            {field.short_name: value for field, value in gpu.fields.items()} for gpu in self.gpus
        ]

    async def read_until(self, predicate):
        """Poll, because a rate needs two samples with an interval between them."""
        async with asyncio.timeout(60):
            while not predicate(gpus := await self.read_fields()):
                await asyncio.sleep(0.05)
        return gpus


@asynccontextmanager
async def open_reader(**timing):
    reader = FieldReader(**timing)
    try:
        yield reader
    finally:
        await reader.sensors.close()


@run_on_machine("h100:2")
def test_each_field_has_simulated_value_in_dcgm_unit(node):
    node.set_readings(1, **{name: value for name, value, _, _ in READING_CASES})
    expected = {field: value for _, _, field, value in READING_CASES}
    links = {"RX_": 1024, "TX_": 3072, "": 4096}
    links = {f"DEV_NVLINK_{direction}BANDWIDTH_TOTAL": rate for direction, rate in links.items()}

    def has_expected_rates(gpus):
        rates = {name: gpus[1].get(name, 0) for name in links}
        return rates == pytest.approx(links, rel=0.05)

    async def scenario():
        async with open_reader() as reader:
            return await reader.read_until(has_expected_rates), reader.gpus

    (idle, busy), gpus = asyncio.run(scenario())

    assert {name: busy[name] for name in expected} == pytest.approx(expected)
    assert all(idle[name] != value for name, value in expected.items())
    assert busy["DEV_FB_TOTAL"] == 81559
    assert busy["DEV_FB_TOTAL"] - busy["DEV_FB_FREE"] - busy["DEV_FB_RESERVED"] in (0, 1)
    assert busy["DEV_BRAND"] == "NVIDIA"
    sensor_fields = {
        dcgm_field for dcgm_field in FIELDS if not isinstance(dcgm_field.source, StaticValue)
    }
    assert not gpus[1].errors
    assert gpus[1].fields.keys() | gpus[1].unsupported == sensor_fields


@run_on_machine("h100")
def test_gpu_util_ratio_is_from_0_to_1_and_gpu_util_is_a_percentage(node):
    """They are different fields, 1613 and 203, in dcgmlib/dcgm_fields.h of DCGM 4.8.0."""
    node.set_readings(0, gpu_percent=85)
    selection = counters_file.parse_counters(
        "DCGM_FI_DEV_GPU_UTIL_RATIO, gauge\nDCGM_FI_DEV_GPU_UTIL, gauge"
    )

    async def read_fields():
        async with open_reader() as reader:
            await reader.read_fields()
            return field_values.convert_readings(reader.sample.gpus[0], selection).fields

    fields = asyncio.run(read_fields())

    assert {counter.name: fields[counter.field] for counter in selection.counters} == {
        "DCGM_FI_DEV_GPU_UTIL_RATIO": 0.85,
        "DCGM_FI_DEV_GPU_UTIL": 85,
    }


@pytest.mark.parametrize("machine", ["gb10", "t4", "a100", "rtx5090", "m4000"])
@run_on_machine(lambda arguments: arguments["machine"])
def test_unsupported_fields_are_omitted_without_error(node, machine):
    async def scenario():
        async with open_reader() as reader:
            await reader.read_fields()
            return (await reader.read_fields())[0], reader

    fields, reader = asyncio.run(scenario())

    assert fields["DEV_GPU_TEMP"] > 0
    assert not [name for name in fields if name.startswith("PROF_")]
    assert (
        ("DEV_MEMORY_TEMP" in fields)
        == ("DEV_NVLINK_BANDWIDTH_TOTAL" in fields)
        == (machine == "a100")
    )
    assert ("DEV_FB_USED" in fields) == (machine != "gb10")
    assert not [*field_values.iter_read_errors(reader.sample.gpus[0]), *reader.gpus[0].errors]


@pytest.mark.parametrize("fault", ["unsupported", "error", "nonsense", "crash"])
@run_on_machine("h100")
def test_failing_function_omits_only_its_fields(node, fault):
    node.set_readings(
        **{name: value for name, value, _, _ in READING_CASES if "nvlink" not in name}
    )

    async def scenario():
        async with open_reader(initial_backoff=0, circuit_open_duration=0) as reader:
            (baseline,) = await reader.read_until(
                lambda gpus: "DEV_NVLINK_BANDWIDTH_TOTAL" in gpus[0]
            )
            for function in FUNCTIONS:
                node.set_fault(f"{fault}={function}")
                (fields,) = await reader.read_fields()
                errors = [
                    *field_values.iter_read_errors(reader.sample.gpus[0]),
                    *reader.gpus[0].errors,
                ]
                node.set_fault(f"{fault}={function}", clear=True)

                affected = {
                    field.short_name
                    for field, sensor in ALL_FIELDS.sensors.items()
                    if sensor[0] == function
                }
                assert fields == pytest.approx({name: baseline[name] for name in fields}), function
                assert not affected & fields.keys(), function
                if fault != "crash":
                    rates = {name for name in baseline if "PROF" in name or "BANDWIDTH" in name}
                    assert baseline.keys() - fields.keys() <= affected | rates, function
                if affected & baseline.keys():
                    assert bool(errors) == (fault != "unsupported"), function

    asyncio.run(scenario())


@run_on_machine("t4:2")
def test_gpu_with_stuck_worker_is_skipped(node):
    node.set_fault("hang=nvmlDeviceGetUUID", gpu=0)

    async def scenario():
        async with open_reader(nvml_call_timeout=2, initial_backoff=3600) as reader:
            await reader.read_fields()
            with patch.object(WorkerProcess, "stuck_count", 1):
                return await reader.read_fields()

    assert ["DEV_GPU_TEMP" in gpu for gpu in asyncio.run(scenario())] == [False, True]


@run_on_machine("h100:3")
def test_hung_call_is_skipped_and_other_fields_are_read(node):
    node.set_fault("hang=nvmlDeviceGetPowerUsage", gpu=1)

    async def scenario():
        async with open_reader(nvml_call_timeout=2, initial_backoff=3600) as reader:
            return await reader.read_fields(), await reader.read_fields(), reader.sample

    first, second, last = asyncio.run(scenario())

    assert ["DEV_POWER_USAGE" in gpu for gpu in first] == [True, False, True]
    assert ["DEV_POWER_USAGE" in gpu for gpu in second] == [True, False, True]
    assert all("DEV_VBIOS_VERSION" in gpu for gpu in second)
    assert list(field_values.iter_read_errors(last.gpus[1])) == [
        ("nvmlDeviceGetPowerUsage", "Hang")
    ]
