/* NVML: sensors, utilization, memory and processes. */
#include "kernel.h"
#include "nvml_mig.h"

enum { SAMPLING_PERIOD_US = 200000 };

NUMBER_GETTER(nvmlDeviceGetFanSpeed, unsigned, "fan_percent")
NUMBER_GETTER(nvmlDeviceGetPowerManagementLimit, unsigned, "power_limit_mw")
NUMBER_GETTER(nvmlDeviceGetEnforcedPowerLimit, unsigned, "power_limit_mw")
NUMBER_GETTER(nvmlDeviceGetPcieReplayCounter, unsigned, "pcie_replays")
NUMBER_GETTER(nvmlDeviceGetPerformanceState, nvmlPstates_t, "performance_state")
NUMBER_GETTER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "clock_event_reasons")
NUMBER_GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "clock_event_reasons")

static nvmlReturn_t read_value(int gpu, const char *key, unsigned *value) {
    REQUIRE(state_has(gpu, key), NOT_SUPPORTED);
    *value = state_number(gpu, key);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned *speed) {
    ENTER_DEVICE(device, speed && fan == 0, OUT(speed));
    return nvmlDeviceGetFanSpeed(device, speed);
}

API nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                          unsigned *celsius) {
    ENTER_DEVICE(device, celsius && sensor == NVML_TEMPERATURE_GPU, OUT(celsius));
    return read_value(gpu, "temperature_c", celsius);
}

API nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *reading) {
    ENTER_DEVICE(device, reading, OUT(&reading->temperature));
    REQUIRE(reading->version == STRUCT_VERSION(*reading, 1), ARGUMENT_VERSION_MISMATCH);
    return nvmlDeviceGetTemperature(device, reading->sensorType, (unsigned *)&reading->temperature);
}

API nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device,
                                                   nvmlTemperatureThresholds_t type,
                                                   unsigned *celsius) {
    static const char *const keys[] = {
        [NVML_TEMPERATURE_THRESHOLD_SHUTDOWN] = "shutdown_c",
        [NVML_TEMPERATURE_THRESHOLD_SLOWDOWN] = "slowdown_c",
        [NVML_TEMPERATURE_THRESHOLD_MEM_MAX] = "max_memory_temperature_c",
        [NVML_TEMPERATURE_THRESHOLD_GPU_MAX] = "max_temperature_c",
    };
    ENTER_DEVICE(device, celsius, OUT(celsius));
    REQUIRE(type < COUNT(keys), NOT_SUPPORTED);
    return read_value(gpu, keys[type], celsius);
}

static const struct {
    const char *current, *highest;
} clocks[] = {
    [NVML_CLOCK_GRAPHICS] = {"sm_clock_mhz", "max_sm_clock_mhz"},
    [NVML_CLOCK_SM] = {"sm_clock_mhz", "max_sm_clock_mhz"},
    [NVML_CLOCK_MEM] = {"memory_clock_mhz", "max_memory_clock_mhz"},
    [NVML_CLOCK_VIDEO] = {"video_clock_mhz", "max_video_clock_mhz"},
};

API nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    ENTER_DEVICE(device, mhz && type < COUNT(clocks), OUT(mhz));
    return read_value(gpu, clocks[type].current, mhz);
}

API nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type,
                                           unsigned *mhz) {
    ENTER_DEVICE(device, mhz && type < COUNT(clocks), OUT(mhz));
    return read_value(gpu, clocks[type].highest, mhz);
}

/* Unless it is overridden, the GPU's utilization is that of its processes. */
API nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    ENTER_DEVICE(device, rates, OUT(rates));
    TRY(read_value(gpu, "gpu_percent", &rates->gpu));
    if (!state_number(gpu, "gpu_percent_is_set")) rates->gpu = get_gpu_usage(gpu).sm_percent;
    if (rates->gpu > 100) rates->gpu = 100;
    return read_value(gpu, "memory_percent", &rates->memory);
}

API nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *percent,
                                                 unsigned *period_us) {
    ENTER_DEVICE(device, percent && period_us, OUT(percent), OUT(period_us));
    *period_us = SAMPLING_PERIOD_US;
    return read_value(gpu, "encoder_percent", percent);
}

API nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *percent,
                                                 unsigned *period_us) {
    ENTER_DEVICE(device, percent && period_us, OUT(percent), OUT(period_us));
    *period_us = SAMPLING_PERIOD_US;
    return read_value(gpu, "decoder_percent", percent);
}

API nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    ENTER_TARGET(device, memory, OUT(memory));
    const int gpu = target.gpu;
    REQUIRE(memory->version == STRUCT_VERSION(*memory, 2), ARGUMENT_VERSION_MISMATCH);
    REQUIRE(state_has(gpu, "memory"), NOT_SUPPORTED);
    memory->reserved = target.is_mig ? 0 : state_number(gpu, "reserved_memory");
    memory->total = get_target_memory(&target) + memory->reserved;
    memory->used = get_used_memory(&target);
    if (has_fault(gpu, "cuda-busy")) memory->used = memory->total - memory->reserved;
    memory->free = memory->total - memory->reserved - memory->used;
    return NVML_SUCCESS;
}

/* The first version counts the driver's reserve as used. */
API nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    ENTER_TARGET(device, memory, OUT(memory));
    nvmlMemory_v2_t full = {.version = STRUCT_VERSION(full, 2)};
    TRY(nvmlDeviceGetMemoryInfo_v2(device, &full));
    *memory = (nvmlMemory_t){full.total, full.free, full.reserved + full.used};
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t *memory) {
    ENTER_DEVICE(device, memory, OUT(memory));
    REQUIRE(state_has(gpu, "bar1"), NOT_SUPPORTED);
    *memory = (nvmlBAR1Memory_t){state_number(gpu, "bar1"), state_number(gpu, "bar1"), 0};
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                         nvmlProcessInfo_t *processes) {
    ENTER_TARGET(device, count, OUT_ARRAY(processes, processes ? *count : 0), OUT(count));
    struct usage usage = get_target_usage(&target);
    unsigned capacity = processes ? *count : 0;
    *count = usage.count;
    REQUIRE(usage.count <= capacity, INSUFFICIENT_SIZE);
    for (unsigned i = 0; i < usage.count; i++)
        processes[i] = (nvmlProcessInfo_t){usage.processes[i].pid, usage.processes[i].bytes,
                                           usage.processes[i].gi, usage.processes[i].ci};
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                          nvmlProcessInfo_t *processes) {
    ENTER_DEVICE(device, count, OUT_ARRAY(processes, processes ? *count : 0), OUT(count));
    *count = 0;
    return NVML_SUCCESS;
}

/* A size query returns the size of the driver's buffer, regardless of the sample count. */
API nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
                                                 nvmlProcessUtilizationSample_t *samples,
                                                 unsigned *count, unsigned long long last_seen) {
    ENTER_DEVICE(device, count, OUT_ARRAY(samples, samples ? *count : 0), OUT(count));
    REQUIRE(state_has(gpu, "gpu_percent"), NOT_SUPPORTED);
    unsigned capacity = samples ? *count : 0, found = 0;
    *count = MAX_GPU_PROCESSES;
    REQUIRE(capacity, INSUFFICIENT_SIZE);
    unsigned long long sampled_us = wall_clock_us() / SAMPLING_PERIOD_US * SAMPLING_PERIOD_US;
    struct usage usage = get_gpu_usage(gpu);
    for (const struct gpu_process *process =
        usage.processes; process < usage.processes + usage.count; process++) {
        if (!process->sm_percent || sampled_us <= last_seen) continue;
        REQUIRE(found < capacity, INSUFFICIENT_SIZE);
        samples[found++] = (nvmlProcessUtilizationSample_t){
            .pid = process->pid, .timeStamp = sampled_us, .smUtil = process->sm_percent};
    }
    *count = found;
    REQUIRE(found, NOT_FOUND);
    return NVML_SUCCESS;
}
