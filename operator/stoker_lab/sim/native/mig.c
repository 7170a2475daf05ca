#include "mig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum { PROFILE_NUMBERS = 10, MONITOR_MINOR = 2, FIRST_INSTANCE_MINOR = 3, ROW_SIZE = 96 };

/* Returns what follows the numbers. */
static const char *read_numbers(char *row, unsigned *const numbers[], size_t count) {
    for (size_t i = 0; i < count; i++) *numbers[i] = strtoul(row, &row, 10);
    return row + strspn(row, " ");
}

struct instance make_root_instance(int gpu) {
    return (struct instance){.gpu = gpu, .id = WHOLE_GPU, .profile = WHOLE_GPU};
}

bool find_instance(int gpu, unsigned parent, unsigned id, struct instance *found) {
    char key[48], row[ROW_SIZE];
    snprintf(key, sizeof key, "instance.%u.%u", parent, id);
    if (!state_text(gpu, key, row, sizeof row)) return false;
    *found = (struct instance){.gpu = gpu, .parent = parent, .id = id};
    unsigned *const numbers[] = {&found->serial, &found->profile, &found->start, &found->size};
    read_numbers(row, numbers, COUNT(numbers));
    return true;
}

bool find_by_serial(int gpu, unsigned serial, struct instance *found) {
    for (unsigned gi = 0; gi < GPU_INSTANCE_IDS; gi++) {
        if (!find_instance(gpu, WHOLE_GPU, gi, found)) continue;
        if (found->serial == serial) return true;
        for (unsigned ci = 0; ci < COMPUTE_INSTANCE_IDS; ci++)
            if (find_instance(gpu, gi, ci, found) && found->serial == serial) return true;
    }
    return false;
}

bool find_profile_by_number(struct instance parent, unsigned number, struct profile *found) {
    char key[64], row[ROW_SIZE];
    unsigned device = state_number(parent.gpu, "pci_id") >> 16;
    snprintf(key, sizeof key, "profile.%u.%u.%u", device, parent.profile, number);
    if (!state_text(NODE, key, row, sizeof row)) return false;
    unsigned *const numbers[] = {
        &found->id,       &found->slices,     &found->count,           &found->size,
        &found->starts,   &found->memory_mib, &found->multiprocessors, &found->copy_engines,
        &found->decoders, &found->jpeg,       &found->ofa,
    };
    snprintf(found->name, sizeof found->name, "MIG %.19s",
             read_numbers(row, numbers, COUNT(numbers)));
    return true;
}

bool find_profile_by_id(struct instance parent, unsigned id, struct profile *found) {
    for (unsigned number = 0; number < PROFILE_NUMBERS; number++)
        if (find_profile_by_number(parent, number, found) && found->id == id) return true;
    return false;
}

struct target make_mig_target(struct instance ci) {
    struct target target = {.gpu = ci.gpu, .is_mig = true, .ci = ci};
    find_instance(ci.gpu, WHOLE_GPU, ci.parent, &target.gi);
    find_profile_by_id(target.gi, ci.profile, &target.profile);
    return target;
}

unsigned long long get_target_memory(const struct target *target) {
    if (!target->is_mig) return state_number(target->gpu, "cuda_memory");
    return (unsigned long long)target->profile.memory_mib << 20;
}

size_t get_target_name(const struct target *target, char *text, size_t size) {
    char name[ROW_SIZE];
    state_text(target->gpu, "name", name, sizeof name);
    return snprintf(text, size, "%s%s%s", name, target->is_mig ? " " : "", target->profile.name);
}

size_t get_target_uuid(const struct target *target, char *text, size_t size) {
    char key[48] = "uuid";
    if (target->is_mig) snprintf(key, sizeof key, "uuid.%u.%u", target->gi.id, target->ci.id);
    return state_text(target->gpu, key, text, size);
}

bool can_monitor_mig(void) { return has_capability(MONITOR_MINOR); }

static bool can_open(struct instance ci) {
    unsigned index = state_number(ci.gpu, "minor") * GPU_INSTANCE_IDS + ci.parent;
    unsigned minor = FIRST_INSTANCE_MINOR + index * (1 + COMPUTE_INSTANCE_IDS);
    return has_capability(minor) && has_capability(minor + 1 + ci.id);
}

unsigned list_mig_devices(int gpu, bool all, struct target found[MAX_MIG_DEVICES]) {
    unsigned count = 0;
    struct instance ci;
    if (!state_number(gpu, "mig")) return 0;
    for (unsigned gi = 0; gi < GPU_INSTANCE_IDS; gi++)
        for (unsigned id = 0; id < COMPUTE_INSTANCE_IDS; id++)
            if (find_instance(gpu, gi, id, &ci) && (all || can_open(ci)))
                found[count++] = make_mig_target(ci);
    return count;
}
