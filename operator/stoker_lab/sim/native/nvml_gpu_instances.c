/* NVML: MIG mode, and GPU instances. */
#include <stdio.h>
#include <string.h>

#include "kernel.h"
#include "nvml_mig.h"

API nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    ENTER_DEVICE(device, current && pending, OUT(current), OUT(pending));
    REQUIRE(state_has(gpu, "mig"), NOT_SUPPORTED);
    *current = state_number(gpu, "mig");
    *pending = state_number(gpu, "mig_pending");
    return NVML_SUCCESS;
}

/* Only other clients block the change. */
API nvmlReturn_t nvmlDeviceSetMigMode(nvmlDevice_t device, unsigned mode, nvmlReturn_t *status) {
    ENTER_DEVICE(device, status && mode <= NVML_DEVICE_MIG_ENABLE, OUT(status));
    REQUIRE(state_has(gpu, "mig"), NOT_SUPPORTED);
    char request[32];
    unsigned activation;
    snprintf(request, sizeof request, "mode %d %u", gpu, mode);
    set_gpu_lock(gpu, false);
    nvmlReturn_t result = request_change(request, &activation);
    set_gpu_lock(gpu, true);
    *status = result ? result : (nvmlReturn_t)activation;
    return result;
}

/* The fields that every version has. */
#define FILL_PROFILE(info, profile)                          \
    (info)->id = (profile).id;                               \
    (info)->isP2pSupported = (info)->encoderCount = 0;       \
    (info)->sliceCount = (profile).slices;                   \
    (info)->instanceCount = (profile).count;                 \
    (info)->multiprocessorCount = (profile).multiprocessors; \
    (info)->copyEngineCount = (profile).copy_engines;        \
    (info)->decoderCount = (profile).decoders;               \
    (info)->jpegCount = (profile).jpeg;                      \
    (info)->ofaCount = (profile).ofa;                        \
    (info)->memorySizeMB = (profile).memory_mib

/* According to nvml.h, this version works with MIG mode off, unlike the later ones. */
API nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfo(nvmlDevice_t device, unsigned number,
                                                     nvmlGpuInstanceProfileInfo_t *info) {
    ENTER_DEVICE(device, info && number < NVML_GPU_INSTANCE_PROFILE_COUNT, OUT(info));
    struct profile profile;
    REQUIRE(find_profile_by_number(make_root_instance(gpu), number, &profile), NOT_SUPPORTED);
    FILL_PROFILE(info, profile);
    return NVML_SUCCESS;
}

static nvmlReturn_t get_profile_info(int gpu,
                                     bool (*find)(struct instance, unsigned, struct profile *),
                                     unsigned key, nvmlGpuInstanceProfileInfo_v2_t *info) {
    struct profile profile;
    REQUIRE(info->version == STRUCT_VERSION(*info, 2), INVALID_ARGUMENT);
    REQUIRE(state_number(gpu, "mig") && find(make_root_instance(gpu), key, &profile),
            NOT_SUPPORTED);
    FILL_PROFILE(info, profile);
    strcpy(info->name, profile.name);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoV(nvmlDevice_t device, unsigned number,
                                                      nvmlGpuInstanceProfileInfo_v2_t *info) {
    ENTER_DEVICE(device, info && number < NVML_GPU_INSTANCE_PROFILE_COUNT, OUT(info),
                 OUT_TEXT(info->name, sizeof info->name));
    return get_profile_info(gpu, find_profile_by_number, number, info);
}

API nvmlReturn_t nvmlDeviceGetGpuInstanceProfileInfoByIdV(nvmlDevice_t device, unsigned id,
                                                          nvmlGpuInstanceProfileInfo_v2_t *info) {
    ENTER_DEVICE(device, info, OUT(info), OUT_TEXT(info->name, sizeof info->name));
    return get_profile_info(gpu, find_profile_by_id, id, info);
}

API nvmlReturn_t nvmlDeviceGetGpuInstancePossiblePlacements_v2(
    nvmlDevice_t device, unsigned profile_id, nvmlGpuInstancePlacement_t *placements,
    unsigned *count) {
    ENTER_DEVICE(device, count, OUT(count));
    struct profile profile;
    REQUIRE(find_profile_by_id(make_root_instance(gpu), profile_id, &profile), NOT_SUPPORTED);
    LIST_PLACEMENTS(profile, placements, count);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetGpuInstanceRemainingCapacity(nvmlDevice_t device, unsigned profile_id,
                                                           unsigned *count) {
    ENTER_DEVICE(device, count, OUT(count));
    return count_remaining_capacity(make_root_instance(gpu), profile_id, count);
}

static nvmlReturn_t create_gpu_instance(int gpu, unsigned profile_id, const unsigned *placement,
                                        nvmlGpuInstance_t *handle) {
    struct instance created;
    TRY(create_instance(make_root_instance(gpu), profile_id, placement, &created));
    *handle = encode_handle(GPU_INSTANCE, created);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceCreateGpuInstance(nvmlDevice_t device, unsigned profile_id,
                                             nvmlGpuInstance_t *handle) {
    ENTER_DEVICE(device, handle, OUT(handle));
    return create_gpu_instance(gpu, profile_id, NULL, handle);
}

API nvmlReturn_t nvmlDeviceCreateGpuInstanceWithPlacement(
    nvmlDevice_t device, unsigned profile_id, const nvmlGpuInstancePlacement_t *placement,
    nvmlGpuInstance_t *handle) {
    ENTER_DEVICE(device, placement && handle, OUT(handle));
    return create_gpu_instance(gpu, profile_id, (unsigned[]){placement->start, placement->size},
                               handle);
}

API nvmlReturn_t nvmlGpuInstanceDestroy(nvmlGpuInstance_t handle) {
    ENTER_INSTANCE(GPU_INSTANCE, handle, true, NO_OUTPUT);
    return destroy_instance(instance);
}

API nvmlReturn_t nvmlDeviceGetGpuInstances(nvmlDevice_t device, unsigned profile_id,
                                           nvmlGpuInstance_t *handles, unsigned *count) {
    ENTER_DEVICE(device, handles && count, OUT(handles), OUT(count));
    struct instance found[MAX_MIG_DEVICES];
    TRY(list_instances(make_root_instance(gpu), profile_id, found, count));
    for (unsigned i = 0; i < *count; i++) handles[i] = encode_handle(GPU_INSTANCE, found[i]);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t device, unsigned id,
                                              nvmlGpuInstance_t *handle) {
    ENTER_DEVICE(device, handle, OUT(handle));
    struct instance found;
    TRY(find_instance_by_id(make_root_instance(gpu), id, &found));
    *handle = encode_handle(GPU_INSTANCE, found);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t handle, nvmlGpuInstanceInfo_t *info) {
    ENTER_INSTANCE(GPU_INSTANCE, handle, info, OUT(info));
    *info = (nvmlGpuInstanceInfo_t){get_device_handle(instance.gpu), instance.id, instance.profile,
                                    {instance.start, instance.size}};
    return NVML_SUCCESS;
}
