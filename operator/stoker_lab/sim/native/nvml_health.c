/* NVML: the errors of a GPU's memory and links. */
#include "nvml_entry.h"

/* Aggregate counts equal volatile ones: both start at the last reset. */
API nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                             nvmlEccCounterType_t counter,
                                             unsigned long long *errors) {
    bool is_valid = type <= NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter <= NVML_AGGREGATE_ECC;
    ENTER_DEVICE(device, errors && is_valid, OUT(errors));
    REQUIRE(state_number(gpu, "ecc"), NOT_SUPPORTED);
    bool uncorrected = type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED;
    *errors = state_number(gpu, uncorrected ? "ecc_errors" : "corrected_ecc_errors");
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *correctable,
                                           unsigned *uncorrectable, unsigned *pending,
                                           unsigned *failed) {
    ENTER_DEVICE(device, correctable && uncorrectable && pending && failed, OUT(correctable),
                 OUT(uncorrectable), OUT(pending), OUT(failed));
    REQUIRE(state_has(gpu, "rows_pending"), NOT_SUPPORTED);
    *correctable = state_number(gpu, "rows_correctable");
    *uncorrectable = state_number(gpu, "rows_uncorrectable");
    *pending = state_number(gpu, "rows_pending");
    *failed = state_number(gpu, "rows_failed");
    return NVML_SUCCESS;
}

/* The links that are up come first. */
API nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link,
                                          nvmlEnableState_t *active) {
    ENTER_DEVICE(device, active && link < NVML_NVLINK_MAX_LINKS, OUT(active));
    REQUIRE(link < state_number(gpu, "nvlinks"), NOT_SUPPORTED);
    *active = link < state_number(gpu, "nvlinks_up");
    return NVML_SUCCESS;
}
