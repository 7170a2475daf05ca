/* NVML: what GPU instances and compute instances have in common. */
#include <stdint.h>
#include <stdio.h>

#include "nvml_mig.h"

void *encode_handle(enum handle_kind kind, struct instance instance) {
    return (void *)((uintptr_t)kind << 56 | (uintptr_t)instance.gpu << 32 | instance.serial);
}

nvmlReturn_t enter_instance(const char *function, enum handle_kind kind, const void *handle,
                            struct instance *instance) {
    uintptr_t bits = (uintptr_t)handle;
    int gpu = bits >> 32 & 0xFF;
    TRY(enter_device(function, bits >> 56 == kind ? get_device_handle(gpu) : NULL));
    REQUIRE(find_by_serial(gpu, (unsigned)bits, instance), INVALID_ARGUMENT);
    return NVML_SUCCESS;
}

nvmlReturn_t enter_target(const char *function, nvmlDevice_t device, struct target *target) {
    struct instance ci;
    if ((uintptr_t)device >> 56 == MIG_DEVICE) {
        TRY(enter_instance(function, MIG_DEVICE, device, &ci));
        *target = make_mig_target(ci);
    } else {
        TRY(enter_device(function, device));
        *target = (struct target){.gpu = device->gpu};
    }
    return NVML_SUCCESS;
}

static nvmlReturn_t check_mig_access(int gpu) {
    REQUIRE(state_number(gpu, "mig"), NOT_SUPPORTED);
    REQUIRE(can_monitor_mig(), NO_PERMISSION);
    return NVML_SUCCESS;
}

nvmlReturn_t get_profile(struct instance parent, unsigned id, struct profile *profile) {
    TRY(check_mig_access(parent.gpu));
    REQUIRE(find_profile_by_id(parent, id, profile), NOT_SUPPORTED);
    return NVML_SUCCESS;
}

static unsigned make_slice_mask(unsigned start, unsigned size) {
    return ((1u << size) - 1) << start;
}

/* The placements of one profile never overlap each other. */
nvmlReturn_t count_remaining_capacity(struct instance parent, unsigned profile_id,
                                      unsigned *count) {
    struct profile profile;
    struct instance child;
    TRY(get_profile(parent, profile_id, &profile));
    unsigned occupied = 0, allowed = profile.count;
    for (unsigned id = 0; id < GPU_INSTANCE_IDS; id++) {
        if (!find_instance(parent.gpu, parent.id, id, &child)) continue;
        occupied |= make_slice_mask(child.start, child.size);
        allowed -= child.profile == profile_id;
    }
    *count = 0;
    for (unsigned start = 0; start < MIG_SLICES && *count < allowed; start++)
        *count += profile.starts >> start & 1 && !(occupied & make_slice_mask(start, profile.size));
    return NVML_SUCCESS;
}

nvmlReturn_t list_instances(struct instance parent, unsigned profile_id,
                            struct instance found[MAX_MIG_DEVICES], unsigned *count) {
    struct profile profile;
    struct instance child;
    TRY(get_profile(parent, profile_id, &profile));
    *count = 0;
    for (unsigned id = 0; id < GPU_INSTANCE_IDS; id++)
        if (find_instance(parent.gpu, parent.id, id, &child) && child.profile == profile_id)
            found[(*count)++] = child;
    return NVML_SUCCESS;
}

nvmlReturn_t find_instance_by_id(struct instance parent, unsigned id, struct instance *found) {
    TRY(check_mig_access(parent.gpu));
    REQUIRE(find_instance(parent.gpu, parent.id, id, found), NOT_FOUND);
    return NVML_SUCCESS;
}

nvmlReturn_t create_instance(struct instance parent, unsigned profile_id, const unsigned *placement,
                             struct instance *created) {
    struct profile profile;
    char request[64], start[16] = "";
    REQUIRE(state_number(parent.gpu, "mig"), NOT_SUPPORTED);
    if (!find_profile_by_id(parent, profile_id, &profile)) /* nvml.h has a code for each level */
        return parent.serial ? NVML_ERROR_NOT_SUPPORTED : NVML_ERROR_INVALID_ARGUMENT;
    REQUIRE(!placement || placement[1] == profile.size, INVALID_ARGUMENT);
    if (placement) snprintf(start, sizeof start, "%u", placement[0]);
    snprintf(request, sizeof request, "create %d %u %u %s", parent.gpu, parent.serial, profile_id,
             start);
    created->gpu = parent.gpu;
    return request_change(request, &created->serial);
}

nvmlReturn_t destroy_instance(struct instance instance) {
    char request[48];
    snprintf(request, sizeof request, "destroy %d %u", instance.gpu, instance.serial);
    return request_change(request, &instance.serial);
}
