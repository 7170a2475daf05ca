/* CUDA: contexts. Each uses CONTEXT_BYTES of its GPU's memory until it is destroyed. */
#include <stdlib.h>
#include <unistd.h>

#include "cuda_entry.h"
#include "kernel.h"

enum { CONTEXT_BYTES = 300 << 20, STACK_DEPTH = 32 };

static CUcontext contexts;
static struct {
    CUcontext context;
    unsigned reference_count;
} primaries[MAX_DEVICES];

static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

static CUcontext get_current(void) { return depth ? stack[depth - 1] : NULL; }

static bool is_known_context(CUcontext context) {
    for (CUcontext other = contexts; other; other = other->next)
        if (other == context) return true;
    return false;
}

CUresult enter_context(const char *function, CUcontext *found) {
    TRY(enter(function));
    CUcontext context = *found = get_current();
    REQUIRE(context, INVALID_CONTEXT);
    REQUIRE(context->alive, CONTEXT_IS_DESTROYED);
    hang_while(context->gpu, "cuda-hang");
    REQUIRE(!is_unsupported(context->gpu, function), NOT_SUPPORTED);
    if (has_fault(context->gpu, "gpu-lost") || has_fault(context->gpu, "cuda-broken"))
        context->sticky_error = CUDA_ERROR_LAUNCH_FAILED;
    if (has_lost_mps_server()) context->sticky_error = CUDA_ERROR_MPS_RPC_FAILURE;
    return context->sticky_error;
}

static bool has_context_on(int gpu) {
    for (CUcontext other = contexts; other; other = other->next)
        if (other->alive && other->gpu == gpu) return true;
    return false;
}

unsigned long long get_process_memory(CUdevice device) {
    unsigned long long bytes = 0;
    for (CUcontext other = contexts; other; other = other->next)
        if (other->alive && other->device == device) bytes += other->used_bytes;
    return bytes;
}

static bool can_create_context(int gpu, int context_lock) {
    unsigned mode = state_number(gpu, "compute_mode");
    if (mode != CU_COMPUTEMODE_EXCLUSIVE_PROCESS) return mode != CU_COMPUTEMODE_PROHIBITED;
    return is_mps_client() || has_context_on(gpu) || !has_other_contexts(context_lock, gpu);
}

static CUresult create_locked(CUdevice device, int gpu, int context_lock, CUcontext *created) {
    REQUIRE(!has_fault(gpu, "gpu-lost") && !has_fault(gpu, "cuda-broken"), UNKNOWN);
    REQUIRE(check_uvm_device() == ACCESSIBLE, UNKNOWN);
    REQUIRE(!has_fault(gpu, "fabric-down"), SYSTEM_NOT_READY);
    REQUIRE(!has_lost_mps_server(), MPS_RPC_FAILURE);
    REQUIRE(can_create_context(gpu, context_lock), DEVICE_UNAVAILABLE);
    REQUIRE(get_free_memory(device) >= CONTEXT_BYTES, OUT_OF_MEMORY);
    int record = record_open(get_target(device), context_lock);
    CUcontext context = record_resize(record, CONTEXT_BYTES) ? malloc(sizeof *context) : NULL;
    if (!context) close(record);
    REQUIRE(context, OUT_OF_MEMORY);
    *context = (struct CUctx_st){.gpu = gpu, .device = device, .alive = true, .record = record,
                                 .context_lock =
                                     context_lock, .used_bytes = CONTEXT_BYTES, .next = contexts};
    *created = contexts = context;
    return CUDA_SUCCESS;
}

/* The lock is taken first, so that two processes cannot both find an exclusive GPU free. */
static CUresult create_context(CUdevice device, int gpu, CUcontext *created) {
    int context_lock = is_mps_client() ? acquire_mps_client_lock(gpu) : acquire_context_lock(gpu);
    CUresult result = create_locked(device, gpu, context_lock, created);
    if (result) close(context_lock);
    return result;
}

static void destroy_context(CUcontext context) {
    unload_modules(context);
    free_allocations(context);
    close(context->record);
    close(context->context_lock);
    context->alive = false;
}

/* Unlike cuCtxCreate, this does not make the context current. */
API CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER_DEVICE(device, context);
    hang_while(gpu, "cuda-hang");
    LOCKED;
    if (!primaries[device].reference_count)
        TRY(create_context(device, gpu, &primaries[device].context));
    primaries[device].reference_count++;
    *context = primaries[device].context;
    return CUDA_SUCCESS;
}

API CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER_DEVICE(device, true);
    LOCKED;
    REQUIRE(primaries[device].reference_count, INVALID_CONTEXT);
    if (!--primaries[device].reference_count) destroy_context(primaries[device].context);
    return CUDA_SUCCESS;
}

API CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return cuDevicePrimaryCtxRelease_v2(device);
}

API CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    (void)flags;
    ENTER_DEVICE(device, context && depth < STACK_DEPTH);
    hang_while(gpu, "cuda-hang");
    LOCKED;
    TRY(create_context(device, gpu, context));
    stack[depth++] = *context;
    return CUDA_SUCCESS;
}

API CUresult cuCtxDestroy_v2(CUcontext context) {
    ENTER(context);
    LOCKED;
    REQUIRE(is_known_context(context) && context->alive, INVALID_CONTEXT);
    REQUIRE(context != primaries[context->device].context, INVALID_CONTEXT);
    destroy_context(context);
    depth -= context == get_current();
    return CUDA_SUCCESS;
}

API CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER(context && depth < STACK_DEPTH);
    LOCKED;
    REQUIRE(is_known_context(context), INVALID_CONTEXT);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

API CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER(true);
    REQUIRE(depth, INVALID_CONTEXT);
    if (context) *context = get_current();
    depth--;
    return CUDA_SUCCESS;
}

API CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(true);
    LOCKED;
    REQUIRE(!context || is_known_context(context), INVALID_CONTEXT);
    depth -= depth > 0;
    if (context) stack[depth++] = context;
    return CUDA_SUCCESS;
}

API CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(context);
    *context = get_current();
    return CUDA_SUCCESS;
}

API CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER_CONTEXT(device);
    *device = context->device;
    return CUDA_SUCCESS;
}

/* Kernels have already run when their launch returns; this is where their faults surface. */
API CUresult cuCtxSynchronize(void) {
    ENTER_CONTEXT(true);
    return CUDA_SUCCESS;
}
