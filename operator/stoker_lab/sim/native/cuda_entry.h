/* The entry checks of every CUDA function, and the library's internal interfaces. */
#pragma once
#include "cuda_abi.h"
#include "mig.h"

enum { MAX_THREADS_PER_BLOCK = 1024, MAX_DEVICES = MAX_GPUS * MAX_MIG_DEVICES };

struct allocation {
    CUdeviceptr address;
    size_t size;
    unsigned char *bytes;
    struct allocation *next;
};

/* Never freed, so that a stale handle is an error and not a crash. */
struct CUctx_st {
    int gpu;
    CUdevice device;
    bool alive;
    int record, context_lock;
    unsigned long long used_bytes;
    CUresult sticky_error; /* a kernel's fault permanently fails its context */
    struct allocation *allocations;
    CUmodule modules;
    CUcontext next;
};

#define TRY(call)                    \
    do {                             \
        CUresult failure = (call);   \
        if (failure) return failure; \
    } while (0)

#define REQUIRE(condition, error) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_##error)

/* Holds the library's one lock until the function returns. */
#define LOCKED const int locked __attribute__((cleanup(unlock), unused)) = lock()

#define ENTER(valid)              \
    TRY(enter(__func__));         \
    REQUIRE(valid, INVALID_VALUE)

/* Also declares `gpu`, the device's index on the node. */
#define ENTER_DEVICE(device, valid)            \
    int gpu;                                   \
    TRY(enter_device(__func__, device, &gpu)); \
    REQUIRE(valid, INVALID_VALUE)

/* Also declares `context`, this thread's current one, and takes the lock. */
#define ENTER_CONTEXT(valid)                \
    CUcontext context;                      \
    TRY(enter_context(__func__, &context)); \
    REQUIRE(valid, INVALID_VALUE);          \
    LOCKED

int lock(void);
void unlock(const int *locked);
CUresult enter(const char *function);
CUresult enter_device(const char *function, CUdevice device, int *gpu);
CUresult enter_context(const char *function, CUcontext *context);

const struct target *get_target(CUdevice device);
unsigned long long get_free_memory(CUdevice device);
/* Returns the host memory behind a device address, or NULL unless one allocation has the whole
   range. */
void *resolve_address(CUcontext context, CUdeviceptr address, size_t size);
void free_allocations(CUcontext context);
void unload_modules(CUcontext context);
/* The device memory that this process's contexts use. */
unsigned long long get_process_memory(CUdevice device);

/* Becomes an MPS client if a control daemon listens, and then keeps only the server's devices. */
CUresult mps_attach(struct target *usable, int *count);
/* Call it once the devices have their ordinals, which the client's limits refer to. */
void mps_record_limit(CUdevice device);
bool is_mps_client(void);
bool has_lost_mps_server(void);
/* This process's limits on a device. Without MPS, there are none. */
unsigned long long mps_get_memory_limit(CUdevice device);
int mps_get_sm_count(int all);
