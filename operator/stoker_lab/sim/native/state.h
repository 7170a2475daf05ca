/* The machine's description and faults, as state.py last wrote them into this library's file. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#define API __attribute__((visibility("default")))
#define NO_INSTANCE 0xFFFFFFFFu /* in place of a MIG instance's id */
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum {
    MAX_GPUS = 32,
    NODE = -1, /* in place of a GPU's index: the node as a whole */
    POLL_MS = 10,
};

/* For a program, which has no state region: read the one in a library's mapped file. */
bool state_attach(const char *library, size_t size);

/* Brings this thread's snapshot, which the functions below read, up to date. */
void state_refresh(void);

bool state_has(int gpu, const char *key);
/* Zero if there is no such key. */
unsigned long long state_number(int gpu, const char *key);
/* Returns the text's whole length, as snprintf does. Empty if there is no such key. */
size_t state_text(int gpu, const char *key, char *text, size_t size);
/* The 16 bytes of a UUID, with or without its "GPU-" or "MIG-" and dashes. */
void parse_uuid(const char *text, unsigned char bytes[16]);
void state_uuid(int gpu, const char *key, unsigned char bytes[16]);

/* Whether the fault is set on this GPU or on the whole node. */
bool has_fault(int gpu, const char *fault);
void hang_while(int gpu, const char *fault);

/* Returns the name of a fault of one function family, such as "denied=nvmlDeviceGetUUID". It is
   valid until this thread's next call, and is empty while no fault is active. */
const char *format_function_fault(const char *kind, const char *function);
bool is_unsupported(int gpu, const char *function);
