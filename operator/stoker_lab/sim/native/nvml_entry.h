/* The entry checks of every NVML function. They inject its faults: a hang, a crash, a lost GPU, an
   error code or invalid output. */
#pragma once
#include "nvml_abi.h"
#include "state.h"

struct nvmlDevice_st {
    int gpu; /* its index on the node; in a container NVML's own index differs */
};

#define STRUCT_VERSION(type, number) ((unsigned)sizeof(type) | (number) << 24)
#define STRUCT_SIZE(version) ((version) & 0xFFFFFF)

#define TRY(call)                      \
    do {                               \
        nvmlReturn_t failure = (call); \
        if (failure) return failure;   \
    } while (0)

#define REQUIRE(condition, error) TRY((condition) ? NVML_SUCCESS : NVML_ERROR_##error)

/* An output buffer. Each function lists its outputs on entry, for the `nonsense` fault. */
struct output {
    void *start;
    size_t size;
    bool is_text;
};
#define OUT(pointer) {pointer, sizeof *(pointer), false}
#define OUT_ARRAY(pointer, count) {pointer, (count) * sizeof *(pointer), false}
#define OUT_TEXT(text, size) {text, size, true}
#define NO_OUTPUT {NULL, 0, false}

#define INJECT_INVALID_OUTPUT(function, gpu, ...)                        \
    do {                                                                 \
        const struct output outputs[] = {__VA_ARGS__};                   \
        if (has_fault(gpu, format_function_fault("nonsense", function))) \
            return write_invalid_output(outputs, COUNT(outputs));        \
    } while (0)

#define ENTER(valid, ...)                              \
    TRY(enter(__func__));                              \
    REQUIRE(valid, INVALID_ARGUMENT);                  \
    INJECT_INVALID_OUTPUT(__func__, NODE, __VA_ARGS__)

/* Also declares `gpu`. */
#define ENTER_DEVICE(device, valid, ...)              \
    TRY(enter_device(__func__, device));              \
    REQUIRE(valid, INVALID_ARGUMENT);                 \
    const int gpu = (device)->gpu;                    \
    INJECT_INVALID_OUTPUT(__func__, gpu, __VA_ARGS__)

/* Defines a getter for one number in the state. It is not supported if the key is absent. */
#define NUMBER_GETTER(function, type, key)                        \
    API nvmlReturn_t function(nvmlDevice_t device, type *value) { \
        ENTER_DEVICE(device, value, OUT(value));                  \
        REQUIRE(state_has(gpu, key), NOT_SUPPORTED);              \
        *value = state_number(gpu, key);                          \
        return NVML_SUCCESS;                                      \
    }

/* The same for a setting that has a current and a pending value. */
#define MODE_GETTER(function, type, key)                                           \
    API nvmlReturn_t function(nvmlDevice_t device, type *current, type *pending) { \
        ENTER_DEVICE(device, current && pending, OUT(current), OUT(pending));      \
        REQUIRE(state_has(gpu, key), NOT_SUPPORTED);                               \
        *current = *pending = state_number(gpu, key);                              \
        return NVML_SUCCESS;                                                       \
    }

/* The same for a string. */
#define TEXT_GETTER(function, key)                                              \
    API nvmlReturn_t function(nvmlDevice_t device, char *text, unsigned size) { \
        ENTER_DEVICE(device, text, OUT_TEXT(text, size));                       \
        return copy_text(gpu, key, text, size);                                 \
    }

enum counter { POWER, NVLINK_TX, NVLINK_RX };
bool has_counter(int gpu, enum counter counter);
/* The reading integrated over time: joules, or MiB. */
double read_counter(int gpu, enum counter counter);

nvmlReturn_t apply_faults(const char *function, int gpu);
nvmlReturn_t write_invalid_output(const struct output *outputs, size_t count);
nvmlReturn_t enter(const char *function);
nvmlReturn_t enter_device(const char *function, nvmlDevice_t device);
nvmlReturn_t copy_text(int gpu, const char *key, char *text, unsigned size);
