/* Records of the processes that compute on a GPU, and of their memory usage.
   A record is an empty memfd. Its name has the node, the GPU, the process's SM utilization and the
   MIG device, and its size is the memory usage.
   Finding records requires a scan of /proc, which is slow. Each new record therefore locks the byte
   of libcuda's file whose offset is its creation time, and the scan is repeated only if there is a
   lock beyond the time of the last scan. */
#define _GNU_SOURCE
#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel.h"
#include "state.h"

enum { CREATION_LOCK_OFFSET = 1 << 10, MAX_RECORDS = 512, CLOSE_ON_EXEC = 1 };

struct record {
    unsigned pid, descriptor, gpu, sm_percent, gi, ci;
};

static struct record records[MAX_RECORDS];
static unsigned record_count;
static unsigned long long last_scan_ns;
static atomic_flag is_locked = ATOMIC_FLAG_INIT;

/* Interpreted kernels take no GPU time, so the environment sets a process's utilization. */
static unsigned get_sm_percent(void) {
    const char *text = getenv("STOKER_SIM_SM_PERCENT");
    unsigned long percent = text ? strtoul(text, NULL, 10) : 0;
    return percent < 100 ? percent : 100;
}

int record_open(const struct target *target, int context_lock) {
    char token[24], name[96];
    state_text(NODE, "token", token, sizeof token);
    snprintf(name, sizeof name, "claim-%s-%d-%u-%u-%u", token, target->gpu, get_sm_percent(),
             target->is_mig ? target->gi.id : NO_INSTANCE,
             target->is_mig ? target->ci.id : NO_INSTANCE);
    int record = syscall(SYS_memfd_create, name, CLOSE_ON_EXEC);
    struct flock range = {.l_type = F_RDLCK, .l_start = CREATION_LOCK_OFFSET + monotonic_ns(),
                          .l_len = 1};
    fcntl(context_lock, F_OFD_SETLK, &range);
    return record;
}

bool record_resize(int record, unsigned long long bytes) { return ftruncate(record, bytes) == 0; }

static int open_libcuda(void) {
    Dl_info library;
    char path[4096];
    if (!dladdr(records, &library)) return -1;
    int directory = strlen(library.dli_fname) - strlen(basename(library.dli_fname));
    snprintf(path, sizeof path, "%.*slibcuda.so.1", directory, library.dli_fname);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Without libcuda next to this library, the result is always true. */
static bool may_have_new_records(void) {
    static int libcuda = -1;
    if (libcuda < 0) libcuda = open_libcuda();
    struct flock range = {.l_type = F_WRLCK, .l_start = CREATION_LOCK_OFFSET + last_scan_ns};
    return fcntl(libcuda, F_OFD_GETLK, &range) || range.l_type != F_UNLCK;
}

/* Whether a link in /proc/PID/fd is a record of this node. If so, parses its name. */
static bool parse_record(int directory, const char *link, struct record *record) {
    char link_target[96] = "", start[48] = "/memfd:claim-", *rest;
    size_t length = strlen(start);
    length += state_text(NODE, "token", start + length, sizeof start - length);
    if (readlinkat(directory, link, link_target, sizeof link_target - 1) < 0) return false;
    if (strncmp(link_target, start, length)) return false;
    record->gpu = strtoul(link_target + length + 1, &rest, 10);
    record->sm_percent = strtoul(rest + 1, &rest, 10);
    record->gi = strtoul(rest + 1, &rest, 10);
    record->ci = strtoul(rest + 1, NULL, 10);
    return true;
}

static void scan_process(unsigned pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors) return;
    for (struct dirent *entry; record_count < MAX_RECORDS && (entry = readdir(descriptors));) {
        struct record record = {.pid = pid, .descriptor = strtoul(entry->d_name, NULL, 10)};
        if (parse_record(dirfd(descriptors), entry->d_name, &record))
            records[record_count++] = record;
    }
    closedir(descriptors);
}

static void scan_processes(void) {
    last_scan_ns = monotonic_ns();
    record_count = 0;
    DIR *processes = opendir("/proc");
    if (!processes) return;
    for (struct dirent *entry; (entry = readdir(processes));)
        if (isdigit(entry->d_name[0])) scan_process(strtoul(entry->d_name, NULL, 10));
    closedir(processes);
}

/* Zero once the record is closed. */
static unsigned long long get_record_size(struct record record) {
    char link[48];
    struct stat status;
    struct record current;
    snprintf(link, sizeof link, "/proc/%u/fd/%u", record.pid, record.descriptor);
    bool is_open = parse_record(AT_FDCWD, link, &current) && current.gpu == record.gpu;
    return is_open && stat_at(AT_FDCWD, link, &status) ? status.st_size : 0;
}

/* The records of one process are adjacent. */
static void add_record(struct usage *usage, struct record record, unsigned long long bytes) {
    if (!usage->count || usage->processes[usage->count - 1].pid != record.pid) {
        if (usage->count == MAX_GPU_PROCESSES) return;
        usage->processes[usage->count++] =
            (struct gpu_process){record.pid, record.sm_percent, 0, record.gi, record.ci};
        usage->sm_percent += record.sm_percent;
    }
    usage->processes[usage->count - 1].bytes += bytes;
    usage->bytes += bytes;
}

/* NO_INSTANCE matches all instances. */
static struct usage get_usage(int gpu, unsigned gi, unsigned ci) {
    struct usage usage = {0};
    while (atomic_flag_test_and_set(&is_locked)) usleep(100);
    if (may_have_new_records()) scan_processes();
    for (const struct record *record = records; record < records + record_count; record++) {
        if (gi != NO_INSTANCE && record->gi != gi) continue;
        if (ci != NO_INSTANCE && record->ci != ci) continue;
        unsigned long long bytes = record->gpu == (unsigned)gpu ? get_record_size(*record) : 0;
        if (bytes) add_record(&usage, *record, bytes);
    }
    atomic_flag_clear(&is_locked);
    return usage;
}

struct usage get_gpu_usage(int gpu) { return get_usage(gpu, NO_INSTANCE, NO_INSTANCE); }

struct usage get_target_usage(const struct target *target) {
    if (!target->is_mig) return get_gpu_usage(target->gpu);
    return get_usage(target->gpu, target->gi.id, target->ci.id);
}

unsigned long long get_used_memory(const struct target *target) {
    return get_usage(target->gpu, target->is_mig ? target->gi.id : NO_INSTANCE, NO_INSTANCE).bytes;
}
