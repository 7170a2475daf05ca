/* NVML: initialization, and the GPUs that this process may open. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernel.h"
#include "nvml_mig.h"

static atomic_int init_count;
static struct nvmlDevice_st devices[MAX_GPUS];
static unsigned device_count;

nvmlReturn_t enter(const char *function) {
    REQUIRE(init_count > 0, UNINITIALIZED);
    return apply_faults(function, NODE);
}

nvmlReturn_t enter_device(const char *function, nvmlDevice_t device) {
    REQUIRE(init_count > 0, UNINITIALIZED);
    REQUIRE(device >= devices && device < devices + device_count, INVALID_ARGUMENT);
    return apply_faults(function, device->gpu);
}

nvmlDevice_t get_device_handle(int gpu) {
    for (unsigned index = 0; index < device_count; index++)
        if (devices[index].gpu == gpu) return &devices[index];
    return NULL;
}

nvmlReturn_t copy_text(int gpu, const char *key, char *text, unsigned size) {
    REQUIRE(state_has(gpu, key), NOT_SUPPORTED);
    REQUIRE(state_text(gpu, key, text, size) < size, INSUFFICIENT_SIZE);
    return NVML_SUCCESS;
}

/* Counts as one more version of nvmlInit. */
API nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    TRY(apply_faults("nvmlInit", NODE));
    INJECT_INVALID_OUTPUT("nvmlInit", NODE, NO_OUTPUT);
    if (init_count == 0) {
        enum device_access control = check_control_device();
        REQUIRE(control != ABSENT, DRIVER_NOT_LOADED);
        REQUIRE(control != FORBIDDEN, UNKNOWN); /* as when a systemd reload resets the cgroup */
        REQUIRE(!has_fault(NODE, "version-mismatch"), LIB_RM_VERSION_MISMATCH);
        unsigned found = 0;
        for (int gpu = 0; gpu < (int)state_number(NODE, "count"); gpu++)
            if (check_gpu_device(gpu) == ACCESSIBLE) devices[found++].gpu = gpu;
        device_count = found;
        open_control_device();
        for (unsigned index = 0; index < found; index++) open_gpu_device(devices[index].gpu);
    }
    init_count++;
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
API nvmlReturn_t nvmlInit(void) { return nvmlInitWithFlags(0); }

API nvmlReturn_t nvmlShutdown(void) {
    ENTER(true, NO_OUTPUT);
    if (--init_count == 0) close_devices();
    return NVML_SUCCESS;
}

API const char *nvmlErrorString(nvmlReturn_t result) {
    switch (result) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE: return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_TIMEOUT: return "Timeout";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    case NVML_ERROR_RESET_REQUIRED: return "GPU requires reset";
    case NVML_ERROR_IN_USE: return "In use by another client";
    case NVML_ERROR_INSUFFICIENT_RESOURCES: return "Insufficient Resources";
    case NVML_ERROR_MEMORY: return "Insufficient Memory";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH: return "Argument version mismatch";
    default: return "Unknown Error";
    }
}

API nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
    ENTER(version, OUT_TEXT(version, size));
    return copy_text(NODE, "driver_version", version, size);
}

API nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned size) {
    TRY(apply_faults(__func__, NODE));
    REQUIRE(version, INVALID_ARGUMENT);
    INJECT_INVALID_OUTPUT(__func__, NODE, OUT_TEXT(version, size));
    return copy_text(NODE, "nvml_version", version, size);
}

API nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
    ENTER(version, OUT(version));
    *version = state_number(NODE, "cuda_version");
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version) {
    return nvmlSystemGetCudaDriverVersion(version);
}

/* A lost GPU is still counted. Only getting its handle fails. */
API nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    ENTER(count, OUT(count));
    *count = device_count;
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetCount(unsigned *count) { return nvmlDeviceGetCount_v2(count); }

static nvmlReturn_t return_handle(const char *function, unsigned index, nvmlDevice_t handle,
                                  nvmlDevice_t *device) {
    TRY(enter_device(function, &devices[index]));
    INJECT_INVALID_OUTPUT(function, devices[index].gpu, OUT(device));
    *device = handle;
    return NVML_SUCCESS;
}

static nvmlReturn_t return_gpu_handle(const char *function, unsigned index, nvmlDevice_t *device) {
    return return_handle(function, index, &devices[index], device);
}

API nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    ENTER(device && index < device_count, OUT(device));
    return return_gpu_handle(__func__, index, device);
}

API nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device) {
    return nvmlDeviceGetHandleByIndex_v2(index, device);
}

API nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    ENTER(uuid && device, OUT(device));
    for (unsigned index = 0; index < device_count; index++) {
        char candidate[48];
        state_text(devices[index].gpu, "uuid", candidate, sizeof candidate);
        if (!strcmp(candidate, uuid)) return return_gpu_handle(__func__, index, device);
        nvmlDevice_t mig_device = find_mig_device_by_uuid(devices[index].gpu, uuid);
        if (mig_device) return return_handle(__func__, index, mig_device, device);
    }
    return NVML_ERROR_NOT_FOUND;
}

API nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, nvmlDevice_t *device) {
    ENTER(bus_id && device, OUT(device));
    for (unsigned index = 0; index < device_count; index++) {
        char candidate[32];
        format_bus_id(devices[index].gpu, 1, candidate, sizeof candidate);
        if (!strcasecmp(candidate + strspn(candidate, "0"), bus_id + strspn(bus_id, "0")))
            return return_gpu_handle(__func__, index, device);
    }
    return NVML_ERROR_NOT_FOUND;
}

API nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) {
    ENTER_DEVICE(device, index, OUT(index));
    *index = device - devices;
    return NVML_SUCCESS;
}
