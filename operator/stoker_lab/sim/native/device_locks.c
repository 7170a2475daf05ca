/* Locks that show which GPUs are open. Like the kernel module, they cover every container.
   All of a node's containers share this library's file, and take read locks on its bytes: byte N
   while GPU N is open, which a reset checks, and MAX_GPUS + N for a context. After those, each GPU
   has one byte for each slice, for the MIG device that starts there. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "kernel.h"
#include "state.h"

static int descriptors[2 + 3 * MAX_GPUS * MAX_MIG_DEVICES];
static int gpu_locks[MAX_GPUS];
static unsigned descriptor_count;

static void track_descriptor(int descriptor) {
    if (descriptor >= 0 && descriptor_count < COUNT(descriptors))
        descriptors[descriptor_count++] = descriptor;
}

static int lock_byte(int offset) {
    Dl_info library;
    int file = dladdr(descriptors, &library) ? open(library.dli_fname, O_RDONLY | O_CLOEXEC) : -1;
    fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = offset, .l_len = 1});
    return file;
}

/* The node has no driver, so it is opened with O_PATH. /proc/PID/fd still shows its name, also for
   a placeholder symlink. */
static void open_device(const char *path) {
    track_descriptor(open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC));
}

void open_control_device(void) { open_device(CONTROL_DEVICE); }

void open_uvm_device(void) { open_device(UVM_DEVICE); }

void open_gpu_device(int gpu) {
    char path[32];
    snprintf(path, sizeof path, GPU_DEVICE, (unsigned)state_number(gpu, "minor"));
    open_device(path);
    track_descriptor(gpu_locks[gpu] = lock_byte(gpu));
}

void open_mig_device(const struct target *target) {
    track_descriptor(
        lock_byte(2 * MAX_GPUS + target->gpu * MIG_SLICES + target->gi.start + target->ci.start));
}

void set_gpu_lock(int gpu, bool is_locked) {
    struct flock byte = {.l_type = is_locked ? F_RDLCK : F_UNLCK, .l_start = gpu, .l_len = 1};
    fcntl(gpu_locks[gpu], F_OFD_SETLK, &byte);
}

void close_devices(void) {
    while (descriptor_count) close(descriptors[--descriptor_count]);
}

int acquire_context_lock(int gpu) { return lock_byte(MAX_GPUS + gpu); }

int acquire_mps_client_lock(int gpu) { return lock_byte(gpu); }

bool has_other_contexts(int context_lock, int gpu) {
    struct flock other = {.l_type = F_WRLCK, .l_start = MAX_GPUS + gpu, .l_len = 1};
    return fcntl(context_lock, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK;
}
