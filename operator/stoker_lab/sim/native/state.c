#include "state.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLOT_BYTES = 131072, DIGEST_BYTES = 16, INDEX_SIZE = 16384 };

/* Read-only, so that its pages are never copied and always show the file as it is now. */
static const struct region {
    char magic[31];
    unsigned char generation;
    char slots[2][SLOT_BYTES];
} region = {.magic = "<simulated machine state>"};

/* Keeps the compiler from concluding that the region still holds its zeroes. */
static const struct region *volatile live = &region;

/* A slot has a digest of its contents, followed by alternating keys and values. Each is
   NUL-terminated, and an empty key ends the list. */
static _Thread_local struct snapshot {
    char text[SLOT_BYTES];
    unsigned index[INDEX_SIZE]; /* where each key starts in the text, by its hash */
    bool has_faults;
} snapshot;

/* Skips the "3." of a key that is about one GPU. */
static const char *split_key(const char *key, int *gpu) {
    *gpu = NODE;
    if (!isdigit(*key)) return key;
    for (*gpu = 0; *key != '.'; key++) *gpu = *gpu * 10 + *key - '0';
    return key + 1;
}

/* Returns the index entry that has this key, or else the free one for it. */
static unsigned *find_index_entry(struct snapshot *state, int gpu, const char *key) {
    unsigned hash = gpu;
    for (const char *character = key; *character; character++)
        hash = (hash ^ *character) * 16777619;
    for (hash ^= hash >> 16;; hash++) {
        unsigned *entry = &state->index[hash % INDEX_SIZE];
        int entry_gpu;
        if (!*entry ||
            (!strcmp(split_key(state->text + *entry, &entry_gpu), key) && entry_gpu == gpu))
            return entry;
    }
}

static const char *next_string(const char *text) { return text + strlen(text) + 1; }

static void build_index(struct snapshot *state) {
    memset(state->index, 0, sizeof state->index);
    state->has_faults = false;
    for (const char *entry =
        state->text + DIGEST_BYTES; *entry; entry = next_string(next_string(entry))) {
        int gpu;
        const char *key = split_key(entry, &gpu);
        *find_index_entry(state, gpu, key) = entry - state->text;
        state->has_faults |= !strncmp(key, "fault.", strlen("fault."));
    }
}

bool state_attach(const char *library, size_t size) {
    for (size_t offset = 0; offset + sizeof region <= size; offset++)
        if (!memcmp(library + offset, live->magic, sizeof region.magic)) {
            live = (const struct region *)(library + offset);
            return true;
        }
    return false;
}

void state_refresh(void) {
    struct snapshot *state = &snapshot;
    bool is_new = false;
    unsigned char generation;
    do {
        generation = __atomic_load_n(&live->generation, __ATOMIC_ACQUIRE);
        const char *slot = live->slots[generation % 2];
        is_new |= memcmp(state->text, slot, DIGEST_BYTES) != 0;
        if (is_new) memcpy(state->text, slot, SLOT_BYTES);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
    } while (generation != __atomic_load_n(&live->generation, __ATOMIC_ACQUIRE));
    if (is_new) build_index(state);
}

static const char *find_value(int gpu, const char *key) {
    struct snapshot *state = &snapshot;
    unsigned start = *find_index_entry(state, gpu, key);
    return start ? next_string(state->text + start) : NULL;
}

bool state_has(int gpu, const char *key) { return find_value(gpu, key) != NULL; }

unsigned long long state_number(int gpu, const char *key) {
    const char *value = find_value(gpu, key);
    return value ? strtoull(value, NULL, 10) : 0;
}

size_t state_text(int gpu, const char *key, char *text, size_t size) {
    const char *value = find_value(gpu, key);
    return snprintf(text, size, "%s", value ? value : "");
}

void state_uuid(int gpu, const char *key, unsigned char bytes[16]) {
    char text[48] = "";
    state_text(gpu, key, text, sizeof text);
    parse_uuid(text, bytes);
}

void parse_uuid(const char *text, unsigned char bytes[16]) {
    const char *digits = text + strspn(text, "GPUMI");
    for (int i = 0; i < 16; i++, digits += 2) {
        digits += *digits == '-';
        bytes[i] = strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
    }
}

bool has_fault(int gpu, const char *fault) {
    if (!snapshot.has_faults) return false;
    char key[128];
    snprintf(key, sizeof key, "fault.%s", fault);
    return state_has(NODE, key) || state_has(gpu, key);
}

const char *format_function_fault(const char *kind, const char *function) {
    static _Thread_local char fault[96];
    if (!snapshot.has_faults) return "";
    int family = strcspn(function, "_"); /* without its "_v2" or "V" */
    family -= function[family - 1] == 'V';
    snprintf(fault, sizeof fault, "%s=%.*s", kind, family, function);
    return fault;
}

bool is_unsupported(int gpu, const char *function) {
    return has_fault(gpu, format_function_fault("unsupported", function));
}

void hang_while(int gpu, const char *fault) {
    while (has_fault(gpu, fault)) {
        usleep(POLL_MS * 1000);
        state_refresh();
    }
}
