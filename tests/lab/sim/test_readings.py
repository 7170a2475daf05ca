"""Sensors and counters: which ones each machine supports, and overriding them."""

import os
import subprocess
import sys
import time

import pynvml as nvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker_lab.cluster.waiting import wait_until
from stoker_lab.errors import InputError
from stoker_lab.sim import load_machine
from stoker_lab.sim.readings import Readings, SensorOverrides, get_idle_readings
from tests.lab.sim.libraries import build_gpm_query, create_context, get_handle, get_nvml_status
from tests.lab.sim.namespace_runner import run_on_machine, run_process

ALL_LINKS = 2**32 - 1
TX, RX = nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX
ODD_NAME = 'A "b"=\\n\n0.fault.gpu-lost=1\né'
GPM = {
    "graphics_percent": nvml.NVML_GPM_METRIC_GRAPHICS_UTIL,
    "sm_percent": nvml.NVML_GPM_METRIC_SM_UTIL,
    "occupancy_percent": nvml.NVML_GPM_METRIC_SM_OCCUPANCY,
    "tensor_percent": nvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "dram_percent": nvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
    "fp64_percent": nvml.NVML_GPM_METRIC_FP64_UTIL,
    "fp32_percent": nvml.NVML_GPM_METRIC_FP32_UTIL,
    "fp16_percent": nvml.NVML_GPM_METRIC_FP16_UTIL,
    "pcie_tx_mib_s": nvml.NVML_GPM_METRIC_PCIE_TX_PER_SEC,
    "pcie_rx_mib_s": nvml.NVML_GPM_METRIC_PCIE_RX_PER_SEC,
    "nvlink_tx_mib_s": nvml.NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC,
    "nvlink_rx_mib_s": nvml.NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC,
}


def read_field(device, field_id):
    (result,) = nvml.nvmlDeviceGetFieldValues(device, [field_id])
    if result.nvmlReturn:
        raise nvml.NVMLError(result.nvmlReturn)
    is_64_bit = result.valueType == nvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
    return result.value.ullVal if is_64_bit else result.value.uiVal


def take_gpm_sample(device):
    return nvml.nvmlGpmSampleGet(device, nvml.nvmlGpmSampleAlloc())


def wait_for_clock_tick():
    now = time.monotonic()
    wait_until(lambda: time.monotonic() > now + 0.002, "the clock")


def read_gpm_metrics(device, *metrics):
    first = take_gpm_sample(device)
    wait_for_clock_tick()
    query = nvml.nvmlGpmMetricsGet(build_gpm_query(first, take_gpm_sample(device), metrics))
    return [None if metric.nvmlReturn else metric.value for metric in query.metrics[: len(metrics)]]


READERS = {
    "temperature_c": lambda d: nvml.nvmlDeviceGetTemperatureV(d, nvml.NVML_TEMPERATURE_GPU),
    "memory_temperature_c": lambda d: read_field(d, nvml.NVML_FI_DEV_MEMORY_TEMP),
    "fan_percent": nvml.nvmlDeviceGetFanSpeed,
    "power_draw_w": lambda d: nvml.nvmlDeviceGetPowerUsage(d) / 1000,
    "power_limit_w": lambda d: nvml.nvmlDeviceGetEnforcedPowerLimit(d) / 1000,
    "energy_mj": nvml.nvmlDeviceGetTotalEnergyConsumption,
    "sm_clock_mhz": lambda d: nvml.nvmlDeviceGetClockInfo(d, nvml.NVML_CLOCK_SM),
    "memory_clock_mhz": lambda d: nvml.nvmlDeviceGetClockInfo(d, nvml.NVML_CLOCK_MEM),
    "video_clock_mhz": lambda d: nvml.nvmlDeviceGetClockInfo(d, nvml.NVML_CLOCK_VIDEO),
    "clock_event_reasons": nvml.nvmlDeviceGetCurrentClocksEventReasons,
    "power_violation_ns": lambda d: read_field(d, nvml.NVML_FI_DEV_PERF_POLICY_POWER),
    "thermal_violation_ns": lambda d: read_field(d, nvml.NVML_FI_DEV_PERF_POLICY_THERMAL),
    "performance_state": nvml.nvmlDeviceGetPerformanceState,
    "gpu_percent": lambda d: nvml.nvmlDeviceGetUtilizationRates(d).gpu,
    "memory_percent": lambda d: nvml.nvmlDeviceGetUtilizationRates(d).memory,
    "encoder_percent": lambda d: nvml.nvmlDeviceGetEncoderUtilization(d)[0],
    "decoder_percent": lambda d: nvml.nvmlDeviceGetDecoderUtilization(d)[0],
    "pcie_generation": nvml.nvmlDeviceGetCurrPcieLinkGeneration,
    "pcie_width": nvml.nvmlDeviceGetCurrPcieLinkWidth,
    "pcie_replays": nvml.nvmlDeviceGetPcieReplayCounter,
    "corrected_ecc_errors": lambda d: read_field(d, nvml.NVML_FI_DEV_ECC_SBE_VOL_TOTAL),
    "retired_pages": lambda d: read_field(d, nvml.NVML_FI_DEV_RETIRED_SBE),
    "nvlink_errors": lambda d: read_field(d, nvml.NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL),
}


@pytest.mark.parametrize(
    ("machine", "unsupported"),
    [
        ("h100", "fan_percent retired_pages"),
        ("b200", "fan_percent retired_pages nvlink_errors"),
        ("a100", "fan_percent retired_pages"),
        ("t4", "fan_percent memory_temperature_c nvlink_errors"),
        ("rtx5090", "memory_temperature_c corrected_ecc_errors retired_pages nvlink_errors"),
        (
            "m4000",
            "memory_temperature_c corrected_ecc_errors retired_pages nvlink_errors energy_mj",
        ),
        (
            "gb10",
            "memory_temperature_c corrected_ecc_errors retired_pages nvlink_errors "
            "fan_percent power_limit_w memory_clock_mhz",
        ),
    ],
)
@run_on_machine(lambda arguments: arguments["machine"])
def test_supported_readings_can_be_set_and_unsupported_ones_are_rejected(
    host, machine, unsupported
):
    device = get_handle()
    values = {name: n for n, name in enumerate(READERS, 2) if name not in unsupported.split()}
    host.set_readings(**values)
    assert {name: READERS[name](device) for name in values} == values
    for name in unsupported.split():
        assert get_nvml_status(READERS[name], device) == nvml.NVML_ERROR_NOT_SUPPORTED
        with pytest.raises(InputError, match=rf"GPU 0 \(.*\) has no {name}\. It has: "):
            host.set_readings(**{name: 1})
    has_gpm = machine in ("h100", "b200")
    assert nvml.nvmlGpmQueryDeviceSupport(device).isSupportedDevice == has_gpm
    assert get_nvml_status(take_gpm_sample, device) == (
        0 if has_gpm else nvml.NVML_ERROR_NOT_SUPPORTED
    )
    has_links = machine in ("h100", "b200", "a100")
    assert (get_nvml_status(read_field, device, (TX, ALL_LINKS)) == 0) == has_links


@run_on_machine("h100:2")
def test_h100_limits_and_versions_match_recording(host):
    device = get_handle()
    assert [nvml.nvmlDeviceGetClockInfo(device, kind) for kind in (1, 2, 3)] == [345, 2619, 765]
    assert [nvml.nvmlDeviceGetMaxClockInfo(device, n) for n in (1, 2, 3)] == [1980, 2619, 1545]
    assert [nvml.nvmlDeviceGetTemperatureThreshold(device, n) for n in (0, 1, 3)] == [95, 89, 87]
    assert nvml.nvmlDeviceGetMaxPcieLinkGeneration(device) == 5
    assert nvml.nvmlDeviceGetMaxPcieLinkWidth(device) == 16
    assert (
        nvml.nvmlDeviceGetSerial(device)
        == "1650000000001"
        != nvml.nvmlDeviceGetSerial(get_handle(1))
    )
    assert nvml.nvmlDeviceGetInforomImageVersion(device) == "G520.0200.00.05"
    assert [nvml.nvmlDeviceGetInforomVersion(device, n) for n in (0, 1)] == ["2.1", "7.16"]
    assert nvml.nvmlDeviceGetCurrentClocksEventReasons(device) == nvml.nvmlClocksEventReasonGpuIdle
    assert nvml.nvmlDeviceGetGridLicensableFeatures(device).isGridLicenseSupported == 0


@run_on_machine("h100:32")
def test_readings_are_set_and_reset_for_one_gpu_or_all(host):
    def read_temperatures():
        return [READERS["temperature_c"](get_handle(index)) for index in (0, 1, 31)]

    host.set_readings(temperature_c=70, **dict.fromkeys(GPM, 99.999))
    host.set_readings(1, temperature_c=88, name=ODD_NAME)
    assert read_temperatures() == [70, 88, 70]
    assert nvml.nvmlDeviceGetName(get_handle(1)) == ODD_NAME
    host.set_readings(31, temperature_c=None)
    host.reset_readings(0)
    assert read_temperatures() == [29, 88, 29]
    host.reset_readings()
    assert nvml.nvmlDeviceGetName(get_handle(1)) == host.gpus[1].name


@run_on_machine("h100")
def test_each_field_value_has_own_status_and_type(host):
    host.set_fault("ecc-error")
    field_ids = [nvml.NVML_FI_DEV_MEMORY_TEMP, nvml.NVML_FI_DEV_RETIRED_DBE, 4, (TX, 18), (TX, 99)]
    results = nvml.nvmlDeviceGetFieldValues(get_handle(), field_ids)
    assert [result.nvmlReturn for result in results] == [0, 3, 0, 3, 2]
    assert (results[0].valueType, results[0].value.uiVal) == (nvml.NVML_VALUE_TYPE_UNSIGNED_INT, 37)
    assert (results[2].valueType, results[2].value.ullVal) == (3, 1)


@run_on_machine("h100")
def test_counters_advance_at_their_rates_and_are_monotonic(host):
    device = get_handle()
    host.set_readings(power_draw_w=500, nvlink_tx_mib_s=1800)
    for read, per_second in [
        (lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(device), 500_000),
        (lambda: read_field(device, (TX, ALL_LINKS)), 1800 * 1024),
        (lambda: read_field(device, (TX, 17)), 100 * 1024),
    ]:
        before, first, start = time.monotonic(), read(), time.monotonic()
        wait_for_clock_tick()
        end, last, after = time.monotonic(), read(), time.monotonic()
        assert end - start - 0.002 < (last - first) / per_second < after - before + 0.002
    sent = read_field(device, (TX, ALL_LINKS))
    host.reset_readings()
    stopped = read_field(device, (TX, ALL_LINKS))
    wait_for_clock_tick()
    assert read_field(device, (TX, ALL_LINKS)) == stopped >= sent
    assert read_field(device, (RX, ALL_LINKS)) == 0


@run_on_machine("h100:2")
def test_gpm_averages_between_two_samples_of_one_gpu(host):
    device, values = get_handle(1), {name: n + 0.125 for n, name in enumerate(GPM, 40)}
    idle = take_gpm_sample(device)
    wait_for_clock_tick()
    host.set_readings(1, **values)
    assert read_gpm_metrics(device, *GPM.values(), nvml.NVML_GPM_METRIC_NVOFA_0_UTIL) == [
        *values.values(),
        None,
    ]
    assert read_gpm_metrics(get_handle(0), GPM["sm_percent"]) == [0]
    mixed = nvml.nvmlGpmMetricsGet(
        build_gpm_query(idle, take_gpm_sample(device), [GPM["sm_percent"]])
    )
    assert 0 < mixed.metrics[0].value < values["sm_percent"]
    for other in (take_gpm_sample(get_handle(0)), nvml.nvmlGpmSampleAlloc()):
        status = get_nvml_status(
            nvml.nvmlGpmMetricsGet, build_gpm_query(idle, other, [GPM["sm_percent"]])
        )
        assert status == nvml.NVML_ERROR_INVALID_ARGUMENT


@run_on_machine("h100:2")
def test_process_utilization_is_reported_per_process(host, cuda_check):
    device, get_utilization = get_handle(), nvml.nvmlDeviceGetProcessUtilization
    create_context()
    assert get_nvml_status(get_utilization, device, 0) == nvml.NVML_ERROR_NOT_FOUND
    busy = os.environ | {"STOKER_SIM_SM_PERCENT": "35", "CUDA_VISIBLE_DEVICES": "0"}
    with subprocess.Popen([cuda_check, "--hold"], env=busy, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            (process_sample,) = get_utilization(device, 0)
            assert (process_sample.pid, process_sample.smUtil) == (job.pid, 35)
            assert get_nvml_status(get_utilization, device, 2**62) == nvml.NVML_ERROR_NOT_FOUND
            wait_until(
                lambda: get_nvml_status(get_utilization, device, process_sample.timeStamp) == 0,
                "a sample",
            )
            assert [READERS["gpu_percent"](get_handle(index)) for index in (0, 1)] == [35, 0]
            host.set_readings(gpu_percent=0)
            assert READERS["gpu_percent"](device) == 0
        finally:
            job.kill()
    assert get_nvml_status(get_utilization, device, 0) == nvml.NVML_ERROR_NOT_FOUND


@pytest.mark.parametrize(
    ("machine", "gpu", "readings", "message"),
    [
        ("h100", None, {"temperature": 1}, "unknown reading 'temperature': try temperature_c"),
        ("h100", None, {"gpu_percent": 101}, "gpu_percent: .* less than or equal to 100"),
        ("h100", None, {"power_draw_w": "nan"}, "reading power_draw_w: "),
        ("h100", None, {"name": "é" * 48}, "1 to 95 bytes"),
        ("h100", None, {"name": "a\0b"}, "no NUL"),
        ("h100", None, {"host_memory_mib": 1}, "has no host_memory_mib"),
        ("h100", 1, {"temperature_c": 1}, "there is no GPU 1"),
        ("gb10", None, {"sm_percent": 1}, "has no sm_percent"),
        ("cpu", None, {"temperature_c": 1}, "this machine has none"),
    ],
)
def test_invalid_reading_is_rejected(machine, gpu, readings, message):
    with pytest.raises(InputError, match=message):
        SensorOverrides().with_readings(load_machine(machine), gpu, readings)


@given(
    st.sampled_from(sorted(Readings.model_fields)),
    st.text() | st.floats().map(str) | st.integers().map(str),
)
def test_arbitrary_text_is_set_or_rejected(name, value):
    machine = load_machine("h100")
    try:
        overrides = SensorOverrides().with_readings(machine, None, {name: value})
    except InputError as error:
        assert name in str(error)  # noqa: PT017
    else:
        assert name in get_idle_readings(machine.gpus[0])
        assert SensorOverrides.model_validate_json(overrides.model_dump_json()) == overrides


def test_sim_command_accepts_readings():
    sim = (sys.executable, "-m", "stoker_lab", "sim", "t4")
    query = ("--", "nvidia-smi", "--query-gpu=name,power.draw", "--format=csv,noheader")
    assert run_process(*sim, "--set=name=a=b", "--set=power_draw_w=61.5", *query) == (
        0,
        "a=b, 61.50 W\n",
    )
    status, output = run_process(*sim, "--set=power_draw_w", *query)
    assert (status, "write READING=VALUE" in output) == (2, True)
