/* NVML: MIG devices, which are compute instances under a device's handle. */
#include <string.h>

#include "nvml_mig.h"

nvmlDevice_t find_mig_device_by_uuid(int gpu, const char *uuid) {
    struct target targets[MAX_MIG_DEVICES];
    unsigned count = list_mig_devices(gpu, can_monitor_mig(), targets);
    for (const struct target *target = targets; target < targets + count; target++) {
        char candidate[48];
        get_target_uuid(target, candidate, sizeof candidate);
        if (!strcmp(candidate, uuid)) return encode_handle(MIG_DEVICE, target->ci);
    }
    return NULL;
}

API nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    ENTER_DEVICE(device, count, OUT(count));
    *count = state_number(gpu, "mig") ? MAX_MIG_DEVICES : 0;
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                     nvmlDevice_t *handle) {
    ENTER_DEVICE(device, handle && index < MAX_MIG_DEVICES, OUT(handle));
    struct target targets[MAX_MIG_DEVICES];
    REQUIRE(state_has(gpu, "mig"), NOT_SUPPORTED);
    REQUIRE(index < list_mig_devices(gpu, can_monitor_mig(), targets), NOT_FOUND);
    *handle = encode_handle(MIG_DEVICE, targets[index].ci);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned *is_mig) {
    ENTER_TARGET(device, is_mig, OUT(is_mig));
    *is_mig = target.is_mig;
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t device,
                                                              nvmlDevice_t *parent) {
    ENTER_INSTANCE(MIG_DEVICE, device, parent, OUT(parent));
    *parent = get_device_handle(instance.gpu);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    ENTER_TARGET(device, id, OUT(id));
    REQUIRE(target.is_mig, NOT_SUPPORTED);
    *id = target.gi.id;
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *id) {
    ENTER_TARGET(device, id, OUT(id));
    REQUIRE(target.is_mig, NOT_SUPPORTED);
    *id = target.ci.id;
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device,
                                            nvmlDeviceAttributes_t *attributes) {
    ENTER_TARGET(device, attributes, OUT(attributes));
    struct profile gi;
    REQUIRE(target.is_mig &&
            find_profile_by_id(make_root_instance(target.gpu), target.gi.profile, &gi),
            NOT_SUPPORTED);
    *attributes = (nvmlDeviceAttributes_t){
        .multiprocessorCount = target.profile.multiprocessors,
        .sharedCopyEngineCount = gi.copy_engines,
        .sharedDecoderCount = gi.decoders,
        .sharedJpegCount = gi.jpeg,
        .sharedOfaCount = gi.ofa,
        .gpuInstanceSliceCount = gi.slices,
        .computeInstanceSliceCount = target.profile.slices,
        .memorySizeMB = gi.memory_mib,
    };
    return NVML_SUCCESS;
}
