/* nvidia-imex: joins the daemons of a nodes file into a domain. It shares no memory. */
#define _GNU_SOURCE
#include "imex_daemon.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernel.h"
#include "nvml_abi.h"
#include "state.h"

enum { MANAGEMENT_MINOR = 4323, RESOLVE_SECONDS = 30 };

static volatile sig_atomic_t must_exit, must_resolve = true;

static void handle_signal(int number) {
    if (number == SIGTERM || number == SIGINT)
        must_exit = true;
    else
        must_resolve = true;
}

/* The real daemon queries the kernel module. NVML's state replaces that here. */
static bool attach_to_nvml_state(void) {
    Dl_info library;
    int file = dladdr((void *)nvmlInit_v2, &library) ? open(library.dli_fname, O_RDONLY) : -1;
    off_t size = lseek(file, 0, SEEK_END);
    const char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    return bytes != MAP_FAILED && state_attach(bytes, size);
}

static void open_gpus(void) {
    unsigned count = 0;
    nvmlReturn_t result = nvmlInit_v2();
    if (!result) result = nvmlDeviceGetCount_v2(&count);
    if (!result)
        result = nvmlSystemGetDriverVersion(LOCAL_REPORT.version, sizeof LOCAL_REPORT.version);
    if (result) FATAL("Failed to initialize the NvGpu library: %s", nvmlErrorString(result));
    if (!count || !attach_to_nvml_state())
        FATAL("Failed to initialize the NvGpu library: no GPU found");
    state_refresh();
    if (check_capability_device(MANAGEMENT_MINOR) != ACCESSIBLE)
        FATAL("Failed to open " CAPABILITY_DEVICE ", the fabric-imex-mgmt capability",
              MANAGEMENT_MINOR);
    if (has_fault(NODE, "imex-fails")) FATAL("Failed to allocate the IMEX session object");
    log_line(INFO, "IMEX version %s is running", LOCAL_REPORT.version);
}

static int listen_on(union imex_address address, const char *key) {
    int server = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(server, &address.any, imex_address_size(&address)) || listen(server, SOMAXCONN))
        FATAL("Failed to listen on %s=%s: %s", key, imex_get_setting(key), strerror(errno));
    return server;
}

static void listen_for_commands(int commands[2]) {
    const char *host = imex_get_setting("IMEX_CMD_BIND_INTERFACE_IP");
    const char *port = imex_get_setting("IMEX_CMD_PORT");
    const char *path = imex_get_setting("IMEX_CMD_UNIX_DOMAIN_PATH");
    if (*port)
        commands[0] = listen_on(imex_resolve(*host ? host : "0.0.0.0", port), "IMEX_CMD_PORT");
    if (*path) {
        unlink(path);
        commands[1] = listen_on(imex_local_address(path), "IMEX_CMD_UNIX_DOMAIN_PATH");
    }
}

/* No memory is ever imported, so RECOVERY has no peer to wait for. */
static bool needs_full_quorum(void) {
    const char *quorum = imex_get_setting("IMEX_WAIT_FOR_QUORUM");
    if (!strcmp(quorum, "NONE") || !strcmp(quorum, "RECOVERY")) return false;
    if (strcmp(quorum, "FULL")) FATAL("Invalid value of IMEX_WAIT_FOR_QUORUM: %s", quorum);
    return true;
}

static void update_status(bool waits_for_all) {
    static bool had_quorum;
    unsigned connected = 0;
    for (unsigned index = 0; index < domain.count; index++)
        connected += LOCAL_REPORT.links[index] == CONNECTED;
    had_quorum |= !waits_for_all || connected == domain.count;
    state_refresh();
    unsigned status = has_fault(NODE, "imex-not-ready") ? INIT_GPU : READY;
    if (!had_quorum) status = WAITING_FOR_PEERS;
    if (status == READY && LOCAL_REPORT.status != READY)
        log_line(INFO, "GPU event successfully subscribed");
    LOCAL_REPORT.status = status;
}

int main(int argc, char **argv) {
    bool has_config = argc == 3 && (!strcmp(argv[1], "-c") || !strcmp(argv[1], "--config"));
    if (argc != 1 && !has_config) {
        fputs("usage: nvidia-imex [-c FILE]\n", stderr);
        return 1;
    }
    const char *config = has_config ? argv[2] : IMEX_CONFIG;
    if (!imex_read_config(config)) FATAL("Failed to open the config file %s", config);
    const int handled[] = {SIGTERM, SIGINT, SIGUSR1, SIGALRM};
    for (size_t i = 0; i < COUNT(handled); i++) signal(handled[i], handle_signal);
    log_open();
    bool waits_for_all = needs_full_quorum();
    union imex_address local_address = read_nodes();
    open_gpus();
    int server = listen_on(local_address, "SERVER_PORT"), commands[2] = {-1, -1};
    if (imex_is_enabled("IMEX_CMD_ENABLED")) listen_for_commands(commands);
    if (imex_is_enabled("DAEMONIZE") && daemon(true, false)) FATAL("Failed to daemonize");
    while (!must_exit) {
        if (must_resolve) {
            must_resolve = false;
            resolve_peers();
            alarm(RESOLVE_SECONDS);
        }
        update_status(waits_for_all);
        serve_once(server, commands);
    }
    log_line(INFO, "IMEX is shutting down");
    if (commands[1] >= 0) unlink(imex_get_setting("IMEX_CMD_UNIX_DOMAIN_PATH"));
    return 0;
}
