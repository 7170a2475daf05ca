/* CUDA: initialization, and the devices that this process may use. */
#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda_entry.h"
#include "kernel.h"

enum { MAX_ENUMERATED_MIG_DEVICES = 64 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pid_t init_pid;
static CUresult init_result;
static struct target visible[MAX_DEVICES];
static int visible_count;

int lock(void) { return pthread_mutex_lock(&mutex); }

void unlock(const int *locked) {
    (void)locked;
    pthread_mutex_unlock(&mutex);
}

static CUresult apply_faults(const char *function, int gpu) {
    state_refresh();
    hang_while(gpu, "cuda-hang");
    REQUIRE(!is_unsupported(gpu, function), NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

/* CUDA does not survive a fork. */
CUresult enter(const char *function) {
    REQUIRE(init_pid == getpid() && init_result == CUDA_SUCCESS, NOT_INITIALIZED);
    return apply_faults(function, NODE);
}

CUresult enter_device(const char *function, CUdevice device, int *gpu) {
    TRY(enter(function));
    REQUIRE(device >= 0 && device < visible_count, INVALID_DEVICE);
    *gpu = visible[device].gpu;
    REQUIRE(!is_unsupported(*gpu, function), NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

const struct target *get_target(CUdevice device) { return &visible[device]; }

/* The device that an entry of CUDA_VISIBLE_DEVICES names, by index or by the start of its UUID. */
static const struct target *find_by_name(const char *entry, size_t length,
                                         const struct target *usable,
                                         int count) {
    if (isdigit((unsigned char)*entry)) {
        unsigned long index = strtoul(entry, NULL, 10);
        return index < (unsigned long)count ? &usable[index] : NULL;
    }
    const struct target *found = NULL;
    for (int i = 0; i < count && length > strlen("GPU-"); i++) {
        char uuid[48];
        get_target_uuid(&usable[i], uuid, sizeof uuid);
        if (strncmp(uuid, entry, length)) continue;
        if (found) return NULL;
        found = &usable[i];
    }
    return found;
}

/* The list ends at the first entry that names no device. */
static CUresult select_visible(const char *list, const struct target *usable, int count) {
    bool is_selected[MAX_DEVICES] = {false};
    for (;;) {
        list += strspn(list, " ");
        size_t length = strcspn(list, ",");
        const struct target *target = find_by_name(list, length, usable, count);
        if (!target) return CUDA_SUCCESS;
        REQUIRE(!is_selected[target - usable], INVALID_DEVICE);
        is_selected[target - usable] = true;
        visible[visible_count++] = *target;
        list += length + (list[length] == ',');
    }
}

/* In MIG mode only instances compute, never the whole GPU. */
static int find_usable(struct target usable[MAX_DEVICES]) {
    int count = 0;
    for (int gpu = 0; gpu < (int)state_number(NODE, "count"); gpu++) {
        if (has_fault(gpu, "gpu-lost") || check_gpu_device(gpu) != ACCESSIBLE) continue;
        if (state_number(gpu, "mig"))
            count += list_mig_devices(gpu, false, usable + count);
        else
            usable[count++] = (struct target){.gpu = gpu};
    }
    return count;
}

/* A process gets the first compute instance of each GPU instance, up to a maximum. */
static void limit_mig_devices(void) {
    int kept_count = 0, mig_devices = 0;
    for (int i = 0; i < visible_count; i++) {
        bool is_first = true;
        for (int j = 0; j < kept_count; j++)
            is_first &= visible[j].gi.serial != visible[i].gi.serial;
        if (!visible[i].is_mig || (is_first && mig_devices++ < MAX_ENUMERATED_MIG_DEVICES))
            visible[kept_count++] = visible[i];
    }
    visible_count = kept_count;
}

static CUresult initialize(void) {
    REQUIRE(check_control_device() == ACCESSIBLE, NO_DEVICE);
    REQUIRE(!has_fault(NODE, "version-mismatch"), SYSTEM_DRIVER_MISMATCH);
    REQUIRE(check_uvm_device() == ACCESSIBLE && !has_fault(NODE, "cuda-broken"), UNKNOWN);
    static struct target usable[MAX_DEVICES];
    int count = find_usable(usable);
    TRY(mps_attach(usable, &count));
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (list)
        TRY(select_visible(list, usable, count));
    else
        memcpy(visible, usable, (visible_count = count) * sizeof *usable);
    limit_mig_devices();
    REQUIRE(visible_count, NO_DEVICE);
    for (int i = 0; i < visible_count; i++) {
        REQUIRE(!has_fault(visible[i].gpu, "fabric-down"), SYSTEM_NOT_READY);
        REQUIRE(!has_fault(visible[i].gpu, "fabric-error"), SYSTEM_NOT_READY);
    }
    open_control_device();
    open_uvm_device();
    for (int i = 0; i < visible_count; i++) {
        open_gpu_device(visible[i].gpu);
        if (visible[i].is_mig) open_mig_device(&visible[i]);
        mps_record_limit(i);
    }
    return CUDA_SUCCESS;
}

/* The first result is cached for the life of the process, so only a new process sees a repair. */
API CUresult cuInit(unsigned flags) {
    TRY(apply_faults(__func__, NODE));
    REQUIRE(flags == 0, INVALID_VALUE);
    LOCKED;
    if (!init_pid) {
        init_result = initialize();
        init_pid = getpid();
    }
    REQUIRE(init_pid == getpid(), NOT_INITIALIZED);
    return init_result;
}

API CUresult cuDriverGetVersion(int *version) {
    TRY(apply_faults(__func__, NODE));
    REQUIRE(version, INVALID_VALUE);
    *version = state_number(NODE, "cuda_version");
    return CUDA_SUCCESS;
}

API CUresult cuDeviceGetCount(int *count) {
    ENTER(count);
    *count = visible_count;
    return CUDA_SUCCESS;
}

API CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER_DEVICE(ordinal, device);
    *device = ordinal;
    return CUDA_SUCCESS;
}

API CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER_DEVICE(device, name && size > 0);
    get_target_name(&visible[device], name, size);
    return CUDA_SUCCESS;
}

API CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER_DEVICE(device, uuid);
    char text[48] = "";
    get_target_uuid(&visible[device], text, sizeof text);
    parse_uuid(text, (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

/* For a MIG device, the first version returns the GPU's UUID. */
API CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    ENTER_DEVICE(device, uuid);
    state_uuid(gpu, "uuid", (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

API CUresult cuDeviceGetPCIBusId(char *bus_id, int size, CUdevice device) {
    ENTER_DEVICE(device, bus_id && size > 0);
    format_bus_id(gpu, 4, bus_id, size);
    return CUDA_SUCCESS;
}

API CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER_DEVICE(device, bytes);
    *bytes = get_target_memory(&visible[device]);
    return CUDA_SUCCESS;
}

/* An attribute is its factor, times a number of the state if it has a key. */
static const struct {
    CUdevice_attribute attribute;
    int factor;
    const char *key;
} attributes[] = {
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, MAX_THREADS_PER_BLOCK, NULL},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32, NULL},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1, NULL},
    {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1000, "max_sm_clock_mhz"},
    {CU_DEVICE_ATTRIBUTE_INTEGRATED, 1, "integrated"},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 1, "compute_mode"},
    {CU_DEVICE_ATTRIBUTE_ECC_ENABLED, 1, "ecc"},
    {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 1, "pci_domain"},
    {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 1, "pci_bus"},
    {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 1, "pci_slot"},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 1, "capability_major"},
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 1, "capability_minor"},
};

API CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER_DEVICE(device, value);
    if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) {
        const struct target *target = &visible[device];
        *value = mps_get_sm_count(target->is_mig ? target->profile.multiprocessors
                                                  : state_number(gpu, "multiprocessors"));
        return CUDA_SUCCESS;
    }
    for (size_t i = 0; i < COUNT(attributes); i++) {
        if (attributes[i].attribute != attribute) continue;
        const char *key = attributes[i].key;
        *value = attributes[i].factor * (key ? state_number(gpu, key) : 1);
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}
