#include "kernel.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "state.h"

enum { CONTROL_MINOR = 255, MOUNTED_NODEV = 4, READ_WRITE = R_OK | W_OK };

bool stat_at(int directory, const char *path, struct stat *status) {
    return syscall(SYS_newfstatat, directory, path, status, 0) == 0;
}

/* access() checks the file's mode and the device cgroup as open() does, but calls no driver and
   triggers no module load. */
static enum device_access check_device(const char *path, const char *major_key, unsigned minor,
                                       int mode) {
    struct stat status;
    struct statvfs filesystem;
    if (!state_number(NODE, "loaded")) return ABSENT;
    if (!stat_at(AT_FDCWD, path, &status) || !S_ISCHR(status.st_mode)) return ABSENT;
    bool is_simulated = status.st_rdev == makedev(state_number(NODE, major_key), minor);
    if (!is_simulated && !state_number(NODE, "stand_in_devices")) return ABSENT;
    if (statvfs(path, &filesystem) || filesystem.f_flag & MOUNTED_NODEV) return FORBIDDEN;
    return access(path, mode) ? FORBIDDEN : ACCESSIBLE;
}

enum device_access check_control_device(void) {
    return check_device(CONTROL_DEVICE, "gpu_major", CONTROL_MINOR, READ_WRITE);
}

enum device_access check_uvm_device(void) {
    if (!state_number(NODE, "uvm_loaded")) return ABSENT;
    return check_device(UVM_DEVICE, "uvm_major", 0, READ_WRITE);
}

enum device_access check_gpu_device(int gpu) {
    if (state_has(gpu, "unbound")) return ABSENT;
    char path[32];
    unsigned minor = state_number(gpu, "minor");
    snprintf(path, sizeof path, GPU_DEVICE, minor);
    return check_device(path, "gpu_major", minor, READ_WRITE);
}

static bool has_sys_admin(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    return !syscall(SYS_capget, &header, sets) && sets[0].effective >> CAP_SYS_ADMIN & 1;
}

enum device_access check_capability_device(unsigned minor) {
    char path[48];
    snprintf(path, sizeof path, CAPABILITY_DEVICE, minor);
    return check_device(path, "caps_major", minor, R_OK);
}

bool has_capability(unsigned minor) {
    return has_sys_admin() || check_capability_device(minor) == ACCESSIBLE;
}

void format_bus_id(int gpu, int domain_digits, char *text, size_t size) {
    snprintf(text, size, "%0*llX:%02llX:%02llX.0", domain_digits, state_number(gpu, "pci_domain"),
             state_number(gpu, "pci_bus"), state_number(gpu, "pci_slot"));
}

unsigned long long monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

unsigned long long wall_clock_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}
