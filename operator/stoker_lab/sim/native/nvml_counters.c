/* NVML: readings that accumulate over time: energy, NVLink traffic and all GPM metrics. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel.h"
#include "nvml_entry.h"

static const struct {
    const char *reading;
    unsigned gpm_metric;
    bool is_percent;
} counters[] = {
    [POWER] = {"power_draw_w", 0, false},
    [NVLINK_TX] = {"nvlink_tx_mib_s", NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC, false},
    [NVLINK_RX] = {"nvlink_rx_mib_s", NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC, false},
    {"pcie_tx_mib_s", NVML_GPM_METRIC_PCIE_TX_PER_SEC, false},
    {"pcie_rx_mib_s", NVML_GPM_METRIC_PCIE_RX_PER_SEC, false},
    {"graphics_percent", NVML_GPM_METRIC_GRAPHICS_UTIL, true},
    {"sm_percent", NVML_GPM_METRIC_SM_UTIL, true},
    {"occupancy_percent", NVML_GPM_METRIC_SM_OCCUPANCY, true},
    {"tensor_percent", NVML_GPM_METRIC_ANY_TENSOR_UTIL, true},
    {"dram_percent", NVML_GPM_METRIC_DRAM_BW_UTIL, true},
    {"fp64_percent", NVML_GPM_METRIC_FP64_UTIL, true},
    {"fp32_percent", NVML_GPM_METRIC_FP32_UTIL, true},
    {"fp16_percent", NVML_GPM_METRIC_FP16_UTIL, true},
};

struct nvmlGpmSample_st {
    nvmlDevice_t device;
    unsigned long long ms, totals[COUNT(counters)];
};

static unsigned long long now_ms(void) { return monotonic_ns() / 1000000; }

/* A new rate applies from just before it is published. The counter must stay monotonic. */
static unsigned long long get_total(int gpu, size_t counter, unsigned long long ms) {
    static atomic_ullong highest[MAX_GPUS][COUNT(counters)];
    char text[48], *total;
    state_text(gpu, counters[counter].reading, text, sizeof text);
    unsigned long long rate = strtoull(text, &total, 10), since = state_number(NODE, "meters_since");
    unsigned long long accumulated = strtoull(total, NULL,
                                              10) + rate * (ms > since ? ms - since : 0);
    if (accumulated > highest[gpu][counter]) highest[gpu][counter] = accumulated;
    return highest[gpu][counter];
}

bool has_counter(int gpu, enum counter counter) {
    return state_has(gpu, counters[counter].reading);
}

double read_counter(int gpu, enum counter counter) {
    return get_total(gpu, counter, now_ms()) / 1e6;
}

API nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) {
    ENTER_DEVICE(device, milliwatts, OUT(milliwatts));
    REQUIRE(has_counter(gpu, POWER), NOT_SUPPORTED);
    *milliwatts = state_number(gpu, counters[POWER].reading);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device,
                                                     unsigned long long *millijoules) {
    ENTER_DEVICE(device, millijoules, OUT(millijoules));
    REQUIRE(state_has(gpu, "energy_mj"), NOT_SUPPORTED);
    *millijoules = state_number(gpu, "energy_mj");
    if (!state_number(gpu, "energy_is_set")) *millijoules = read_counter(gpu, POWER) * 1000;
    return NVML_SUCCESS;
}

static bool has_gpm(int gpu) { return state_has(gpu, "sm_percent"); }

/* Rejects the invalid pointer that `nonsense=nvmlGpmSampleAlloc` returns. */
static bool is_valid_sample(nvmlGpmSample_t sample) {
    return sample && (uintptr_t)sample != UINTPTR_MAX;
}

API nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    ENTER_DEVICE(device, support, OUT(&support->isSupportedDevice));
    REQUIRE(support->version == NVML_GPM_SUPPORT_VERSION, ARGUMENT_VERSION_MISMATCH);
    support->isSupportedDevice = has_gpm(gpu);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    ENTER(sample, OUT(sample));
    *sample = calloc(1, sizeof **sample);
    REQUIRE(*sample, MEMORY);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    ENTER(is_valid_sample(sample), NO_OUTPUT);
    free(sample);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    ENTER_DEVICE(device, is_valid_sample(sample), NO_OUTPUT);
    REQUIRE(has_gpm(gpu), NOT_SUPPORTED);
    sample->device = device;
    sample->ms = now_ms();
    for (size_t counter = 0; counter < COUNT(counters); counter++)
        sample->totals[counter] = get_total(gpu, counter, sample->ms);
    return NVML_SUCCESS;
}

static nvmlReturn_t compute_average(nvmlGpmSample_t first, nvmlGpmSample_t last,
                                    nvmlGpmMetric_t *metric) {
    size_t counter = NVLINK_TX;
    while (counter < COUNT(counters) && counters[counter].gpm_metric != metric->metricId) counter++;
    REQUIRE(counter < COUNT(counters) && has_counter(last->device->gpu, counter), NOT_SUPPORTED);
    REQUIRE(last->ms > first->ms, INVALID_ARGUMENT);
    unsigned long long accumulated = last->totals[counter] - first->totals[counter];
    unsigned long long thousandths = accumulated / (last->ms - first->ms);
    metric->value =
        counters[counter].is_percent && thousandths > 100000 ? 100 : thousandths / 1000.0;
    /* Unless it is overridden, graphics utilization is that of the GPU's processes. */
    if (metric->metricId == NVML_GPM_METRIC_GRAPHICS_UTIL && !accumulated) {
        unsigned percent = get_gpu_usage(last->device->gpu).sm_percent;
        metric->value = percent > 100 ? 100 : percent;
    }
    return NVML_SUCCESS;
}

/* The call succeeds even if no metric does: each has a status of its own. */
API nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *query) {
    ENTER(query && query->numMetrics && query->numMetrics <= NVML_GPM_METRIC_MAX,
          OUT_ARRAY(query->metrics, query->numMetrics));
    REQUIRE(query->version == NVML_GPM_METRICS_GET_VERSION, ARGUMENT_VERSION_MISMATCH);
    nvmlGpmSample_t first = query->sample1, last = query->sample2;
    REQUIRE(is_valid_sample(first) && is_valid_sample(last), INVALID_ARGUMENT);
    REQUIRE(first->device && first->device == last->device, INVALID_ARGUMENT);
    for (unsigned i = 0; i < query->numMetrics; i++) {
        nvmlGpmMetric_t *metric = &query->metrics[i];
        *metric = (nvmlGpmMetric_t){.metricId = metric->metricId};
        metric->nvmlReturn = compute_average(first, last, metric);
    }
    return NVML_SUCCESS;
}
