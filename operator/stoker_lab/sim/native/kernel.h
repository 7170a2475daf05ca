/* The information that the real libraries get from NVIDIA's kernel modules. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "mig.h"

#define CONTROL_DEVICE "/dev/nvidiactl"
#define UVM_DEVICE "/dev/nvidia-uvm"
#define GPU_DEVICE "/dev/nvidia%u" /* with the GPU's minor */
#define CAPABILITY_DEVICE "/dev/nvidia-caps/nvidia-cap%u"

/* stat() is a symbol only since glibc 2.33. */
bool stat_at(int directory, const char *path, struct stat *status);
unsigned long long monotonic_ns(void);
unsigned long long wall_clock_us(void);

enum device_access { ACCESSIBLE, ABSENT, FORBIDDEN };

enum device_access check_control_device(void);
enum device_access check_uvm_device(void);
enum device_access check_gpu_device(int gpu);
enum device_access check_capability_device(unsigned minor);
/* Whether this process can read the capability's node, or has CAP_SYS_ADMIN, which grants all. */
bool has_capability(unsigned minor);

/* Opens a device and keeps it open, as the real libraries do when they initialize. */
void open_control_device(void);
void open_uvm_device(void);
void open_gpu_device(int gpu);
void open_mig_device(const struct target *target);
void close_devices(void);
/* Takes or drops the lock that shows other processes that the GPU is open. */
void set_gpu_lock(int gpu, bool is_locked);

/* Returns a descriptor whose lock marks a context on the GPU, for all containers, until it is
   closed. */
int acquire_context_lock(int gpu);
/* For an MPS client, whose server has the context lock. It excludes no other process. */
int acquire_mps_client_lock(int gpu);
bool has_other_contexts(int context_lock, int gpu);

/* "0000:53:00.0" in capitals, with `domain_digits` digits for the domain. */
void format_bus_id(int gpu, int domain_digits, char *text, size_t size);

/* A record of a context's GPU usage, visible to other processes until its process exits. */
int record_open(const struct target *target, int context_lock);
bool record_resize(int record, unsigned long long bytes);

enum { MAX_GPU_PROCESSES = 64 };
struct usage {
    unsigned count, sm_percent;
    unsigned long long bytes;
    struct gpu_process {
        unsigned pid, sm_percent;
        unsigned long long bytes;
        unsigned gi, ci; /* the IDs of its GPU instance and compute instance */
    } processes[MAX_GPU_PROCESSES];
};

/* The records of every process that this one may inspect. */
struct usage get_gpu_usage(int gpu);
struct usage get_target_usage(const struct target *target);
/* For a MIG device, the memory that all processes on its GPU instance use. */
unsigned long long get_used_memory(const struct target *target);
