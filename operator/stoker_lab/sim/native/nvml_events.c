/* NVML: event sets. A set receives only the Xids that occur after it registered their GPU. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "nvml_entry.h"

struct nvmlEventSet_st {
    unsigned long long next; /* the sequence number of the next Xid to check */
    struct {
        nvmlDevice_t device;
        unsigned long long after;
    } watched[MAX_GPUS];
};

/* Rejects the invalid pointer that `nonsense=nvmlEventSetCreate` returns. */
static bool is_valid_set(nvmlEventSet_t set) { return set && (uintptr_t)set != UINTPTR_MAX; }

static unsigned long long get_supported_events(int gpu) {
    unsigned long long ecc = nvmlEventTypeSingleBitEccError | nvmlEventTypeDoubleBitEccError;
    return nvmlEventTypeXidCriticalError | nvmlEventTypePState | nvmlEventTypeClock |
           (state_number(gpu, "ecc") ? ecc : 0);
}

static unsigned long long get_last_skipped_xid(void) {
    return state_number(NODE, "replay_xids") ? 0 : state_number(NODE, "last_xid");
}

API nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
    ENTER(set, OUT(set));
    *set = calloc(1, sizeof **set);
    REQUIRE(*set, MEMORY);
    (*set)->next = get_last_skipped_xid() + 1;
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
    ENTER(is_valid_set(set), NO_OUTPUT);
    free(set);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t device, unsigned long long *types) {
    ENTER_DEVICE(device, types, OUT(types));
    *types = get_supported_events(gpu);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                          nvmlEventSet_t set) {
    ENTER_DEVICE(device, is_valid_set(set), NO_OUTPUT);
    REQUIRE(!(types & ~get_supported_events(gpu)), NOT_SUPPORTED);
    if (types & nvmlEventTypeXidCriticalError && !set->watched[gpu].device) {
        set->watched[gpu].device = device;
        set->watched[gpu].after = get_last_skipped_xid();
    }
    return NVML_SUCCESS;
}

static unsigned get_instance_id(int gpu, const char *xid, const char *level) {
    char key[48];
    snprintf(key, sizeof key, "%s.%s", xid, level);
    return state_has(gpu, key) ? state_number(gpu, key) : NO_INSTANCE;
}

static bool pop_xid(nvmlEventSet_t set, nvmlEventData_t *event) {
    while (set->next <= state_number(NODE, "last_xid")) {
        unsigned long long sequence = set->next++;
        char key[32];
        snprintf(key, sizeof key, "xid.%llu", sequence);
        for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
            nvmlDevice_t device = set->watched[gpu].device;
            if (!device || sequence <= set->watched[gpu].after || !state_has(gpu, key)) continue;
            *event = (nvmlEventData_t){device, nvmlEventTypeXidCriticalError,
                                       state_number(gpu, key), get_instance_id(gpu, key, "gi"),
                                       get_instance_id(gpu, key, "ci")};
            return true;
        }
    }
    return false;
}

API nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned wait_ms) {
    for (;;) {
        ENTER(is_valid_set(set) && event, OUT(event));
        if (pop_xid(set, event)) return NVML_SUCCESS;
        REQUIRE(wait_ms, TIMEOUT);
        unsigned sleep_ms = wait_ms < 5 * POLL_MS ? wait_ms : 5 * POLL_MS;
        usleep(sleep_ms * 1000);
        wait_ms -= sleep_ms;
    }
}
