/* CUDA: loading PTX and launching its kernels. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_entry.h"
#include "ptx.h"

enum { MAX_BLOCK_DEPTH = 64, MAX_GRID_DIMENSION = 65535 };

struct CUmod_st {
    struct ptx_module ptx;
    CUmodule next;
};

static void unload_module(CUmodule *link) {
    CUmodule module = *link;
    *link = module->next;
    ptx_free(&module->ptx);
    free(module);
}

void unload_modules(CUcontext context) {
    while (context->modules) unload_module(&context->modules);
}

static CUmodule *find_module_link(CUcontext context, CUmodule module) {
    CUmodule *link = &context->modules;
    while (*link && *link != module) link = &(*link)->next;
    return link;
}

static bool is_loaded(CUcontext context, const struct ptx_kernel *kernel) {
    for (CUmodule module = context->modules; module; module = module->next)
        for (const struct ptx_kernel *other = module->ptx.kernels; other; other = other->next)
            if (other == kernel) return true;
    return false;
}

static CUresult compile(int gpu, const char *text, struct ptx_module *ptx) {
    REQUIRE(strstr(text, ".version"), INVALID_IMAGE);
    void *compiler = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW);
    REQUIRE(compiler, JIT_COMPILER_NOT_FOUND);
    dlclose(compiler);
    bool parsed = ptx_parse(text, ptx);
    REQUIRE(ptx->version <= state_number(NODE, "ptx_version"), UNSUPPORTED_PTX_VERSION);
    /* Printed, because a real driver supports much PTX that this one does not. */
    if (!parsed) fprintf(stderr, "simulated libcuda: cannot compile PTX line %u\n", ptx->bad_line);
    REQUIRE(parsed, INVALID_PTX);
    unsigned chip =
        state_number(gpu, "capability_major") * 10 + state_number(gpu, "capability_minor");
    REQUIRE(ptx->target_only ? ptx->target == chip : ptx->target <= chip, INVALID_PTX);
    return CUDA_SUCCESS;
}

API CUresult cuModuleLoadData(CUmodule *loaded, const void *image) {
    ENTER_CONTEXT(loaded && image);
    CUmodule module = calloc(1, sizeof *module);
    REQUIRE(module, OUT_OF_MEMORY);
    module->next = context->modules;
    context->modules = module;
    CUresult result = compile(context->gpu, image, &module->ptx);
    if (result)
        unload_module(&context->modules);
    else
        *loaded = module;
    return result;
}

API CUresult cuModuleLoadDataEx(CUmodule *loaded, const void *image, unsigned option_count,
                                CUjit_option *options, void **values) {
    ENTER(!option_count || (options && values));
    return cuModuleLoadData(loaded, image);
}

API CUresult cuModuleUnload(CUmodule module) {
    ENTER_CONTEXT(true);
    CUmodule *link = find_module_link(context, module);
    REQUIRE(*link, INVALID_HANDLE);
    unload_module(link);
    return CUDA_SUCCESS;
}

API CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER_CONTEXT(function && name);
    REQUIRE(*find_module_link(context, module), INVALID_HANDLE);
    struct ptx_kernel *kernel = module->ptx.kernels;
    while (kernel && strcmp(kernel->name, name)) kernel = kernel->next;
    REQUIRE(kernel, NOT_FOUND);
    *function = (CUfunction)kernel;
    return CUDA_SUCCESS;
}

static void *resolve_memory(void *context, uint64_t address, size_t size) {
    return resolve_address(context, address, size);
}

API CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_bytes, CUstream stream, void **parameters,
                            void **extra) {
    (void)shared_bytes, (void)stream;
    ENTER_CONTEXT(grid_x && grid_y && grid_z && block_x && block_y && block_z);
    const struct ptx_kernel *kernel = (const struct ptx_kernel *)function;
    REQUIRE(is_loaded(context, kernel), INVALID_HANDLE);
    REQUIRE((double)block_x * block_y * block_z <= MAX_THREADS_PER_BLOCK, INVALID_VALUE);
    REQUIRE(block_z <= MAX_BLOCK_DEPTH && grid_x <= INT32_MAX, INVALID_VALUE);
    REQUIRE(grid_y <= MAX_GRID_DIMENSION && grid_z <= MAX_GRID_DIMENSION, INVALID_VALUE);
    REQUIRE(!extra, NOT_SUPPORTED);
    REQUIRE(parameters || !kernel->parameter_count, INVALID_VALUE);
    struct ptx_launch launch = {
        .grid = {grid_x, grid_y, grid_z},
        .block = {block_x, block_y, block_z},
        .parameters = parameters,
        .memory = context,
        .resolve = resolve_memory,
        .corruption_mask = has_fault(context->gpu, "cuda-wrong-answer"),
    };
    enum ptx_status status = ptx_run(kernel, &launch);
    if (status == PTX_BAD_ADDRESS) context->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (status == PTX_MISALIGNED) context->sticky_error = CUDA_ERROR_MISALIGNED_ADDRESS;
    return CUDA_SUCCESS;
}
