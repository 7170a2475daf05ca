/* NVML: the compute instances of a GPU instance. */
#include <string.h>

#include "nvml_mig.h"

/* The fields that every version has. */
#define FILL_PROFILE(info, profile)                          \
    (info)->id = (profile).id;                               \
    (info)->sliceCount = (profile).slices;                   \
    (info)->instanceCount = (profile).count;                 \
    (info)->multiprocessorCount = (profile).multiprocessors; \
    (info)->sharedCopyEngineCount = (profile).copy_engines;  \
    (info)->sharedDecoderCount = (profile).decoders;         \
    (info)->sharedEncoderCount = 0;                          \
    (info)->sharedJpegCount = (profile).jpeg;                \
    (info)->sharedOfaCount = (profile).ofa

static bool is_defined(unsigned number, unsigned engines) {
    return number < NVML_COMPUTE_INSTANCE_PROFILE_COUNT &&
           engines == NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED;
}

API nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfo(
    nvmlGpuInstance_t parent, unsigned number, unsigned engines,
    nvmlComputeInstanceProfileInfo_t *info) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, info && is_defined(number, engines), OUT(info));
    struct profile profile;
    REQUIRE(find_profile_by_number(instance, number, &profile), NOT_SUPPORTED);
    FILL_PROFILE(info, profile);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpuInstanceGetComputeInstanceProfileInfoV(
    nvmlGpuInstance_t parent, unsigned number, unsigned engines,
    nvmlComputeInstanceProfileInfo_v2_t *info) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, info && is_defined(number, engines), OUT(info),
                   OUT_TEXT(info->name, sizeof info->name));
    struct profile profile;
    REQUIRE(info->version == STRUCT_VERSION(*info, 2), INVALID_ARGUMENT);
    REQUIRE(find_profile_by_number(instance, number, &profile), NOT_SUPPORTED);
    FILL_PROFILE(info, profile);
    strcpy(info->name, profile.name);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpuInstanceGetComputeInstancePossiblePlacements(
    nvmlGpuInstance_t parent, unsigned profile_id, nvmlComputeInstancePlacement_t *placements,
    unsigned *count) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, count, OUT(count));
    struct profile profile;
    TRY(get_profile(instance, profile_id, &profile));
    LIST_PLACEMENTS(profile, placements, count);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpuInstanceGetComputeInstanceRemainingCapacity(nvmlGpuInstance_t parent,
                                                                    unsigned profile_id,
                                                                    unsigned *count) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, count, OUT(count));
    return count_remaining_capacity(instance, profile_id, count);
}

static nvmlReturn_t create_compute_instance(struct instance parent, unsigned profile_id,
                                            const unsigned *placement,
                                            nvmlComputeInstance_t *handle) {
    struct instance created;
    TRY(create_instance(parent, profile_id, placement, &created));
    *handle = encode_handle(COMPUTE_INSTANCE, created);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpuInstanceCreateComputeInstance(nvmlGpuInstance_t parent, unsigned profile_id,
                                                      nvmlComputeInstance_t *handle) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, handle, OUT(handle));
    return create_compute_instance(instance, profile_id, NULL, handle);
}

API nvmlReturn_t nvmlGpuInstanceCreateComputeInstanceWithPlacement(
    nvmlGpuInstance_t parent, unsigned profile_id, const nvmlComputeInstancePlacement_t *placement,
    nvmlComputeInstance_t *handle) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, placement && handle, OUT(handle));
    return create_compute_instance(instance, profile_id,
                                   (unsigned[]){placement->start, placement->size}, handle);
}

API nvmlReturn_t nvmlComputeInstanceDestroy(nvmlComputeInstance_t handle) {
    ENTER_INSTANCE(COMPUTE_INSTANCE, handle, true, NO_OUTPUT);
    return destroy_instance(instance);
}

API nvmlReturn_t nvmlGpuInstanceGetComputeInstances(nvmlGpuInstance_t parent, unsigned profile_id,
                                                    nvmlComputeInstance_t *handles,
                                                    unsigned *count) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, handles && count, OUT(handles), OUT(count));
    struct instance found[MAX_MIG_DEVICES];
    TRY(list_instances(instance, profile_id, found, count));
    for (unsigned i = 0; i < *count; i++) handles[i] = encode_handle(COMPUTE_INSTANCE, found[i]);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlGpuInstanceGetComputeInstanceById(nvmlGpuInstance_t parent, unsigned id,
                                                       nvmlComputeInstance_t *handle) {
    ENTER_INSTANCE(GPU_INSTANCE, parent, handle, OUT(handle));
    struct instance found;
    TRY(find_instance_by_id(instance, id, &found));
    *handle = encode_handle(COMPUTE_INSTANCE, found);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlComputeInstanceGetInfo_v2(nvmlComputeInstance_t handle,
                                               nvmlComputeInstanceInfo_t *info) {
    ENTER_INSTANCE(COMPUTE_INSTANCE, handle, info, OUT(info));
    nvmlGpuInstance_t parent = encode_handle(GPU_INSTANCE, make_mig_target(instance).gi);
    *info = (nvmlComputeInstanceInfo_t){get_device_handle(instance.gpu), parent, instance.id,
                                        instance.profile, {instance.start, instance.size}};
    return NVML_SUCCESS;
}
