/* NVML: the helpers that the MIG functions share. */
#pragma once
#include "mig.h"
#include "nvml_entry.h"

/* A handle is not a pointer. It encodes its kind, its GPU and its instance's serial, so that it is
   rejected once the instance is destroyed, even if its ID is reused. */
enum handle_kind { GPU_INSTANCE = 0xA1, COMPUTE_INSTANCE, MIG_DEVICE };
void *encode_handle(enum handle_kind kind, struct instance instance);
nvmlReturn_t enter_instance(const char *function, enum handle_kind kind, const void *handle,
                            struct instance *instance);
nvmlReturn_t enter_target(const char *function, nvmlDevice_t device, struct target *target);

/* Also declares `instance`. */
#define ENTER_INSTANCE(kind, handle, valid, ...)               \
    struct instance instance;                                  \
    TRY(enter_instance(__func__, kind, handle, &instance));    \
    REQUIRE(valid, INVALID_ARGUMENT);                          \
    INJECT_INVALID_OUTPUT(__func__, instance.gpu, __VA_ARGS__)

/* For a function that takes a GPU or a MIG device. Also declares `target`. */
#define ENTER_TARGET(device, valid, ...)                     \
    struct target target;                                    \
    TRY(enter_target(__func__, device, &target));            \
    REQUIRE(valid, INVALID_ARGUMENT);                        \
    INJECT_INVALID_OUTPUT(__func__, target.gpu, __VA_ARGS__)

/* NULL if this process has no such GPU, or sees no such MIG device on it. */
nvmlDevice_t get_device_handle(int gpu);
nvmlDevice_t find_mig_device_by_uuid(int gpu, const char *uuid);

nvmlReturn_t request_change(const char *request, unsigned *result_value);

/* These handle both the GPU instances of a GPU and the compute instances of a GPU instance. */
nvmlReturn_t get_profile(struct instance parent, unsigned id, struct profile *profile);
nvmlReturn_t count_remaining_capacity(struct instance parent, unsigned profile_id, unsigned *count);
nvmlReturn_t list_instances(struct instance parent, unsigned profile_id,
                            struct instance found[MAX_MIG_DEVICES], unsigned *count);
nvmlReturn_t find_instance_by_id(struct instance parent, unsigned id, struct instance *found);
/* `placement` is NULL, or a start and a size. */
nvmlReturn_t create_instance(struct instance parent, unsigned profile_id, const unsigned *placement,
                             struct instance *created);
nvmlReturn_t destroy_instance(struct instance instance);

#define LIST_PLACEMENTS(profile, placements, count)         \
    *(count) = 0;                                           \
    for (unsigned start = 0; start < MIG_SLICES; start++) { \
        if (!((profile).starts >> start & 1)) continue;     \
        if (placements) {                                   \
            (placements)[*(count)].start = start;           \
            (placements)[*(count)].size = (profile).size;   \
        }                                                   \
        ++*(count);                                         \
    }
