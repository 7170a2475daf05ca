/* NVML: field values, which are queried by ID in batches. */
#include <limits.h>

#include "kernel.h"
#include "nvml_entry.h"

enum { TYPE_U32 = NVML_VALUE_TYPE_UNSIGNED_INT, TYPE_U64 = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG };

/* A GPU supports a field if the state has its `required_key`. A field without `key` is zero. */
static const struct {
    unsigned id, type;
    const char *required_key, *key;
} field_sources[] = {
    {NVML_FI_DEV_ECC_SBE_VOL_TOTAL, TYPE_U64, "corrected_ecc_errors", "corrected_ecc_errors"},
    {NVML_FI_DEV_ECC_SBE_AGG_TOTAL, TYPE_U64, "corrected_ecc_errors", "corrected_ecc_errors"},
    {NVML_FI_DEV_ECC_DBE_VOL_TOTAL, TYPE_U64, "corrected_ecc_errors", "ecc_errors"},
    {NVML_FI_DEV_ECC_DBE_AGG_TOTAL, TYPE_U64, "corrected_ecc_errors", "ecc_errors"},
    {NVML_FI_DEV_RETIRED_SBE, TYPE_U32, "retired_pages", "retired_pages"},
    {NVML_FI_DEV_RETIRED_DBE, TYPE_U32, "retired_pages", NULL},
    {NVML_FI_DEV_RETIRED_PENDING, TYPE_U32, "retired_pages", NULL},
    {NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL, TYPE_U64, "nvlink_errors", "nvlink_errors"},
    {NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL, TYPE_U64, "nvlink_errors", "nvlink_errors"},
    {NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, TYPE_U64, "nvlink_errors", "nvlink_errors"},
    {NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL, TYPE_U64, "nvlink_errors", "nvlink_errors"},
    {NVML_FI_DEV_PERF_POLICY_POWER, TYPE_U64, "power_violation_ns", "power_violation_ns"},
    {NVML_FI_DEV_PERF_POLICY_THERMAL, TYPE_U64, "thermal_violation_ns", "thermal_violation_ns"},
    {NVML_FI_DEV_PERF_POLICY_SYNC_BOOST, TYPE_U64, "power_violation_ns", NULL},
    {NVML_FI_DEV_PERF_POLICY_BOARD_LIMIT, TYPE_U64, "power_violation_ns", NULL},
    {NVML_FI_DEV_PERF_POLICY_LOW_UTILIZATION, TYPE_U64, "power_violation_ns", NULL},
    {NVML_FI_DEV_PERF_POLICY_RELIABILITY, TYPE_U64, "power_violation_ns", NULL},
    {NVML_FI_DEV_PERF_POLICY_TOTAL_APP_CLOCKS, TYPE_U64, "power_violation_ns", NULL},
    {NVML_FI_DEV_PERF_POLICY_TOTAL_BASE_CLOCKS, TYPE_U64, "power_violation_ns", NULL},
    {NVML_FI_DEV_MEMORY_TEMP, TYPE_U32, "memory_temperature_c", "memory_temperature_c"},
    {NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, TYPE_U32, "recovery_action", "recovery_action"},
};

/* In KiB. All links carry the same share. */
static nvmlReturn_t read_traffic(int gpu, enum counter counter, nvmlFieldValue_t *field) {
    unsigned links = state_number(gpu, "nvlinks");
    bool is_sum = field->scopeId == UINT_MAX;
    REQUIRE(is_sum || field->scopeId < NVML_NVLINK_MAX_LINKS, INVALID_ARGUMENT);
    REQUIRE(has_counter(gpu, counter) && (is_sum || field->scopeId < links), NOT_SUPPORTED);
    field->valueType = TYPE_U64;
    field->value.ullVal = read_counter(gpu, counter) * 1024 / (is_sum ? 1 : links);
    return NVML_SUCCESS;
}

static nvmlReturn_t read_field(int gpu, nvmlFieldValue_t *field) {
    if (field->fieldId == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX)
        return read_traffic(gpu, NVLINK_TX, field);
    if (field->fieldId == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX)
        return read_traffic(gpu, NVLINK_RX, field);
    size_t i = 0;
    while (i < COUNT(field_sources) && field_sources[i].id != field->fieldId) i++;
    REQUIRE(i < COUNT(field_sources) && state_has(gpu, field_sources[i].required_key),
            NOT_SUPPORTED);
    field->valueType = field_sources[i].type;
    if (field_sources[i].key) field->value.ullVal = state_number(gpu, field_sources[i].key);
    return NVML_SUCCESS;
}

/* The call succeeds even if no field does: each has a status of its own. */
API nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count,
                                          nvmlFieldValue_t *fields) {
    ENTER_DEVICE(device, fields && count > 0, OUT_ARRAY(fields, count));
    long long now = wall_clock_us();
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        field->timestamp = now;
        field->latencyUsec = 0;
        field->valueType = TYPE_U32;
        field->value.ullVal = 0;
        field->nvmlReturn = read_field(gpu, field);
    }
    return NVML_SUCCESS;
}
