/* `NAME PID_FILE [DEVICE...]`: a daemon that only keeps devices open.
   As nvidia-persistenced it also has that daemon's socket, next to PID_FILE, and keeps each GPU
   open until `nvidia-smi -pm 0`. That makes a reset fail, as NVIDIA/mig-parted fafbbc5e reports. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "kernel.h"
#include "state.h"

/* The bytes of the library's file after those that device_locks.c locks. device_locks.py reads
   them. */
enum { FIRST_PERSISTENCE_BYTE = (2 + MIG_SLICES) * MAX_GPUS, PERSISTENCE_POLL_MS = 100 };

static int library_file;
static int gpu_descriptors[MAX_GPUS]; /* 0 for a GPU that is not open */

static int report_error(const char *subject) {
    fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, subject, strerror(errno));
    return 1;
}

static bool map_machine_state(void) {
    struct link_map *map;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) return false;
    library_file = open(map->l_name, O_RDONLY);
    off_t size = lseek(library_file, 0, SEEK_END);
    const char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, library_file, 0);
    return bytes != MAP_FAILED && state_attach(bytes, size);
}

static void apply_persistence_modes(void) {
    state_refresh();
    for (int gpu = 0; gpu < (int)state_number(NODE, "count"); gpu++) {
        bool enabled = !state_has(gpu, "persistence_disabled");
        if (enabled == (gpu_descriptors[gpu] > 0)) continue;
        if (enabled) {
            char path[32];
            snprintf(path, sizeof path, GPU_DEVICE, (unsigned)state_number(gpu, "minor"));
            int descriptor = open(path, O_PATH | O_NOFOLLOW);
            if (descriptor < 0) continue;
            gpu_descriptors[gpu] = descriptor;
        } else {
            close(gpu_descriptors[gpu]);
            gpu_descriptors[gpu] = 0;
        }
        struct flock byte = {.l_type = enabled ? F_RDLCK : F_UNLCK,
                             .l_start = FIRST_PERSISTENCE_BYTE + gpu,
                             .l_len = 1};
        fcntl(library_file, F_OFD_SETLK, &byte);
    }
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    /* Only the path: opening the node itself would make the real kernel load a driver. */
    for (int i = 2; i < argc; i++)
        if (open(argv[i], O_PATH) < 0) return report_error(argv[i]);
    bool is_persistenced = !strcmp(program_invocation_short_name, "nvidia-persistenced");
    if (is_persistenced) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", dirname(strdup(argv[1])));
        unlink(address.sun_path);
        if (bind(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address))
            return report_error(address.sun_path);
        if (!map_machine_state()) return report_error("libnvidia-ml.so.1");
        apply_persistence_modes();
    }
    FILE *pid_file = fopen(argv[1], "w");
    if (!pid_file) return report_error(argv[1]);
    pid_t child = fork();
    if (child < 0) return report_error("fork");
    if (child) return fprintf(pid_file, "%d\n", child) < 0 || fclose(pid_file);
    fclose(pid_file);
    setsid();
    /* Not closed, so that no GPU gets descriptor 0. */
    int root_directory = open("/", O_PATH);
    for (int stream = 0; stream < 3; stream++) dup2(root_directory, stream);
    while (is_persistenced) {
        usleep(PERSISTENCE_POLL_MS * 1000);
        apply_persistence_modes();
    }
    for (;;) pause();
}
