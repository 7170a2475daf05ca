/* CUDA: device memory. Its addresses are not valid on the host, as with a real GPU. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cuda_entry.h"
#include "kernel.h"

enum { ALIGNMENT = 512 };

static CUdeviceptr next_address = 0x200000000000;

unsigned long long get_free_memory(CUdevice device) {
    const struct target *target = get_target(device);
    unsigned long long total = get_target_memory(target), used = get_used_memory(target);
    unsigned long long limit =
        mps_get_memory_limit(device), process_bytes = get_process_memory(device);
    if (has_fault(target->gpu, "cuda-busy") || used > total || process_bytes > limit) return 0;
    return total - used < limit - process_bytes ? total - used : limit - process_bytes;
}

void *resolve_address(CUcontext context, CUdeviceptr address, size_t size) {
    for (struct allocation *block = context->allocations; block; block = block->next) {
        CUdeviceptr offset = address - block->address;
        if (offset <= block->size && size <= block->size - offset) return block->bytes + offset;
    }
    return NULL;
}

static void free_allocation(CUcontext context, struct allocation **link) {
    struct allocation *block = *link;
    *link = block->next;
    record_resize(context->record, context->used_bytes -= block->size);
    munmap(block->bytes, block->size);
    free(block);
}

void free_allocations(CUcontext context) {
    while (context->allocations) free_allocation(context, &context->allocations);
}

API CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    ENTER_CONTEXT(address && size);
    REQUIRE(size <= get_free_memory(context->device), OUT_OF_MEMORY);
    /* Unreserved, so that filling a GPU of 80 GiB costs the host only the pages it touches. */
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    REQUIRE(bytes != MAP_FAILED, OUT_OF_MEMORY);
    struct allocation *block = malloc(sizeof *block);
    if (!block) munmap(bytes, size);
    REQUIRE(block, OUT_OF_MEMORY);
    *block = (struct allocation){next_address, size, bytes, context->allocations};
    context->allocations = block;
    record_resize(context->record, context->used_bytes += size);
    next_address += (size / ALIGNMENT + 2) * ALIGNMENT;
    *address = block->address;
    return CUDA_SUCCESS;
}

API CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER_CONTEXT(true);
    if (!address) return CUDA_SUCCESS;
    struct allocation **link = &context->allocations;
    while (*link && (*link)->address != address) link = &(*link)->next;
    REQUIRE(*link, INVALID_VALUE);
    free_allocation(context, link);
    return CUDA_SUCCESS;
}

API CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER_CONTEXT(true);
    if (free_bytes) *free_bytes = get_free_memory(context->device);
    if (total_bytes) *total_bytes = get_target_memory(get_target(context->device));
    return CUDA_SUCCESS;
}

API CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    ENTER_CONTEXT(from);
    void *bytes = resolve_address(context, to, size);
    REQUIRE(bytes, INVALID_VALUE);
    memcpy(bytes, from, size);
    return CUDA_SUCCESS;
}

API CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    ENTER_CONTEXT(to);
    const void *bytes = resolve_address(context, from, size);
    REQUIRE(bytes, INVALID_VALUE);
    memcpy(to, bytes, size);
    return CUDA_SUCCESS;
}

API CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
    ENTER_CONTEXT(to % sizeof value == 0 && count <= SIZE_MAX / sizeof value);
    unsigned *words = resolve_address(context, to, count * sizeof value);
    REQUIRE(words, INVALID_VALUE);
    while (count--) words[count] = value;
    return CUDA_SUCCESS;
}
