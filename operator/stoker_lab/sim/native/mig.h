/* MIG profiles and instances, as mig_state.py writes them, and their visibility to a process. */
#pragma once
#include "state.h"

enum {
    WHOLE_GPU = 255, /* in place of a GPU instance's id, or its profile's */
    GPU_INSTANCE_IDS = 15,
    COMPUTE_INSTANCE_IDS = 8,
    MAX_MIG_DEVICES = 7,
    MIG_SLICES = 8,
};

struct profile {
    unsigned id, slices, count, size, starts /* one bit for each */, memory_mib;
    unsigned multiprocessors, copy_engines, decoders, jpeg, ofa;
    char name[24];
};

/* A GPU instance, a compute instance, or with serial 0 the GPU as the parent of the first. */
struct instance {
    int gpu;
    unsigned parent, id, serial, profile, start, size;
};

/* The target of a device handle: a compute instance, or a whole GPU if `is_mig` is false. */
struct target {
    int gpu;
    bool is_mig;
    struct instance gi, ci;
    struct profile profile; /* the compute instance's */
};

struct instance make_root_instance(int gpu);
bool find_instance(int gpu, unsigned parent, unsigned id, struct instance *found);
bool find_by_serial(int gpu, unsigned serial, struct instance *found);
/* These search the profiles of the instances that `parent` can contain. */
bool find_profile_by_number(struct instance parent, unsigned number, struct profile *found);
bool find_profile_by_id(struct instance parent, unsigned id, struct profile *found);

struct target make_mig_target(struct instance compute_instance);
/* The memory that CUDA may allocate. Compute instances share that of their GPU instance. */
unsigned long long get_target_memory(const struct target *target);
/* These return the text's whole length, as snprintf does. */
size_t get_target_name(const struct target *target, char *text, size_t size);
size_t get_target_uuid(const struct target *target, char *text, size_t size);

/* Whether this process may list all instances. That does not let it compute on them. */
bool can_monitor_mig(void);
/* Lists all MIG devices of a GPU, or those that this process may open. Returns the count. */
unsigned list_mig_devices(int gpu, bool all, struct target found[MAX_MIG_DEVICES]);
