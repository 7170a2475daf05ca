/* NVML: fault injection for any call. */
#include <string.h>

#include "nvml_entry.h"

enum { UNDEFINED_RETURN_CODE = 12345 };

static void crash(void) {
    volatile int *volatile null_pointer = NULL;
    *null_pointer = 0;
}

nvmlReturn_t apply_faults(const char *function, int gpu) {
    state_refresh();
    hang_while(gpu, "nvml-hang");
    hang_while(gpu, format_function_fault("hang", function));
    if (has_fault(gpu, "nvml-crash") || has_fault(gpu, format_function_fault("crash", function)))
        crash();
    REQUIRE(gpu == NODE || !has_fault(gpu, "gpu-lost"), GPU_IS_LOST);
    REQUIRE(!is_unsupported(gpu, function), NOT_SUPPORTED);
    REQUIRE(!has_fault(gpu, format_function_fault("denied", function)), NO_PERMISSION);
    REQUIRE(!has_fault(gpu, format_function_fault("error", function)), UNKNOWN);
    return NVML_SUCCESS;
}

/* A function without outputs returns an undefined code instead. */
nvmlReturn_t write_invalid_output(const struct output *outputs, size_t count) {
    bool has_output = false;
    for (const struct output *output = outputs; output < outputs + count; output++) {
        if (!output->size) continue;
        memset(output->start, 0xFF, output->size);
        if (output->is_text) ((char *)output->start)[output->size - 1] = '\0';
        has_output = true;
    }
    return has_output ? NVML_SUCCESS : (nvmlReturn_t)UNDEFINED_RETURN_CODE;
}
