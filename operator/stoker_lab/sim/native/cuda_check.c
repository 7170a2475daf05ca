/* An ordinary CUDA program: it runs a kernel on every visible GPU and verifies each result.
   --hold then keeps its contexts until it is killed, as a long job would.
   --allocate does too, and allocates memory on each GPU. --grow allocates more at each SIGUSR1.
   That memory is never touched.
   --limits prints how much of each GPU it may use, before it allocates any. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda_abi.h"

enum { COUNT = 1000, BLOCK = 128 };

/* values[i] = values[i] * values[i] + i, for i below count */
static const char kernel[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry square(.param .u64 values, .param .u32 count) {\n"
    "    .reg .pred %beyond;\n"
    "    .reg .b32 %r<6>;\n"
    "    .reg .b64 %rd<2>;\n"
    "    mov.u32 %r0, %ctaid.x;\n"
    "    mov.u32 %r1, %ntid.x;\n"
    "    mov.u32 %r2, %tid.x;\n"
    "    mad.lo.u32 %r3, %r0, %r1, %r2;\n"
    "    ld.param.u32 %r4, [count];\n"
    "    setp.ge.u32 %beyond, %r3, %r4;\n"
    "    @%beyond bra done;\n"
    "    ld.param.u64 %rd0, [values];\n"
    "    cvta.to.global.u64 %rd0, %rd0;\n"
    "    mul.wide.u32 %rd1, %r3, 4;\n"
    "    add.u64 %rd0, %rd0, %rd1;\n"
    "    ld.global.u32 %r5, [%rd0];\n"
    "    mad.lo.u32 %r5, %r5, %r5, %r3;\n"
    "    st.global.u32 [%rd0], %r5;\n"
    "done:\n"
    "    ret;\n"
    "}\n";

/* Reports a failed call, after the GPU's name if there is one, and returns false. */
#define CHECK(function, ...)                                \
    do {                                                    \
        CUresult result = function(__VA_ARGS__);            \
        if (result) return report_error(#function, result); \
    } while (0)

static bool report_error(const char *function, CUresult result) {
    const char *name = NULL;
    cuGetErrorName(result, &name);
    printf("%s failed: %s (%d)\n", function, name ? name : "unknown", result);
    return false;
}

static unsigned get_input(unsigned i) { return i * 2654435761u + 1; }

static bool run_kernel(CUcontext context) {
    unsigned values[COUNT], count = COUNT;
    for (unsigned i = 0; i < COUNT; i++) values[i] = get_input(i);
    CUmodule module;
    CUfunction square;
    CUdeviceptr buffer;
    void *parameters[] = {&buffer, &count};
    CHECK(cuCtxSetCurrent, context);
    CHECK(cuModuleLoadData, &module, kernel);
    CHECK(cuModuleGetFunction, &square, module, "square");
    CHECK(cuMemAlloc_v2, &buffer, sizeof values);
    CHECK(cuMemcpyHtoD_v2, buffer, values, sizeof values);
    CHECK(cuLaunchKernel, square, COUNT / BLOCK + 1, 1, 1, BLOCK, 1, 1, 0, NULL, parameters, NULL);
    CHECK(cuCtxSynchronize, );
    CHECK(cuMemcpyDtoH_v2, values, buffer, sizeof values);
    for (unsigned i = 0; i < COUNT; i++) {
        if (values[i] == get_input(i) * get_input(i) + i) continue;
        printf("wrong answer at element %u\n", i);
        return false;
    }
    puts("ok");
    return true;
}

static bool check_gpu(int ordinal, bool hold) {
    CUdevice device;
    CUuuid uuid;
    CUcontext context;
    char name[256];
    CHECK(cuDeviceGet, &device, ordinal);
    CHECK(cuDeviceGetUuid_v2, &uuid, device);
    CHECK(cuDeviceGetName, name, sizeof name, device);
    printf("GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        printf("%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    printf(" %s: ", name);
    CHECK(cuDevicePrimaryCtxRetain, &context, device);
    bool is_correct = run_kernel(context);
    if (!hold) cuDevicePrimaryCtxRelease_v2(device);
    return is_correct;
}

static bool check_all(bool hold) {
    int count;
    CHECK(cuInit, 0);
    CHECK(cuDeviceGetCount, &count);
    bool is_correct = count > 0;
    for (int ordinal = 0; ordinal < count; ordinal++) is_correct &= check_gpu(ordinal, hold);
    return is_correct;
}

/* The free memory is rounded, so that the check's own small buffer does not show. */
static bool print_limits(void) {
    int count;
    CHECK(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        CUcontext context;
        int sms;
        size_t free_bytes, total_bytes;
        CHECK(cuDeviceGet, &device, ordinal);
        CHECK(cuDeviceGetAttribute, &sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
        CHECK(cuDevicePrimaryCtxRetain, &context, device);
        CHECK(cuCtxSetCurrent, context);
        CHECK(cuMemGetInfo_v2, &free_bytes, &total_bytes);
        CHECK(cuDevicePrimaryCtxRelease_v2, device);
        printf("limits: %d SMs, %zu MiB\n", sms, (free_bytes + (1 << 19)) >> 20);
    }
    return true;
}

static bool allocate_on_all(size_t mib) {
    static size_t allocated_mib;
    int count;
    CHECK(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        CUcontext context;
        CUdeviceptr block;
        CHECK(cuDeviceGet, &device, ordinal);
        CHECK(cuDevicePrimaryCtxRetain, &context, device);
        CHECK(cuCtxSetCurrent, context);
        CHECK(cuMemAlloc_v2, &block, mib << 20);
    }
    printf("holding %zu MiB\n", allocated_mib += mib);
    return true;
}

struct options {
    bool hold, limits;
    size_t allocate, grow;
};

/* Zero for anything but a number of up to eight digits. */
static size_t parse_mib(const char *text) {
    bool is_number = text && strlen(text) <= 8 && !text[strspn(text, "0123456789")];
    return is_number ? strtoul(text, NULL, 10) : 0;
}

static bool parse_options(char **arguments, struct options *options) {
    for (; *arguments; arguments++) {
        if (!strcmp(*arguments, "--limits")) {
            options->limits = true;
            continue;
        }
        options->hold = true;
        if (!strcmp(*arguments, "--hold")) continue;
        size_t *mib = !strcmp(*arguments, "--allocate") ? &options->allocate
                      : !strcmp(*arguments, "--grow")   ? &options->grow
                                                    : NULL;
        if (!mib || !(*mib = parse_mib(*++arguments))) return false;
    }
    return true;
}

static void exit_on_signal(int number) { _exit(128 + number); }

int main(int argc, char **argv) {
    struct options options = {0};
    if (argc > 1 && !parse_options(argv + 1, &options)) {
        puts("usage: cuda-check [--hold] [--allocate MIB] [--grow MIB] [--limits]");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (options.hold) signal(SIGTERM, exit_on_signal); /* a container's process 1 would ignore it */
    sigset_t grow_signals;
    sigemptyset(&grow_signals);
    if (options.grow) sigaddset(&grow_signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &grow_signals, NULL);
    if (!check_all(options.hold)) return 1;
    if (options.limits && !print_limits()) return 1;
    if (options.allocate && !allocate_on_all(options.allocate)) return 1;
    while (options.hold)
        if (sigwaitinfo(&grow_signals, NULL) == SIGUSR1 && !allocate_on_all(options.grow)) return 1;
    return 0;
}
