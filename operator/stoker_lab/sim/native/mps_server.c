/* nvidia-cuda-mps-server: keeps a context on each device until its control daemon stops it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "mps_programs.h"

#define LOG(...) mps_log(STDERR_FILENO, "Server", __VA_ARGS__)

static struct mps_server_info info;

static void exit_on_signal(int number) {
    (void)number;
    unlink(info.shared_file);
    _exit(0);
}

static CUresult create_contexts(void) {
    CUcontext context;
    CUresult result = mps_find_devices(&info);
    for (CUdevice device = 0; !result && device < info.count; device++)
        result = cuDevicePrimaryCtxRetain(&context, device);
    return result;
}

/* The file is empty. A client only checks that it exists. */
static bool create_shared_file(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(info.shared_file, sizeof info.shared_file, "/dev/shm/cuda.shm.%x.%x.%lx", getuid(),
             getpid(), now.tv_nsec);
    return open(info.shared_file, O_WRONLY | O_CREAT | O_EXCL, 0666) >= 0;
}

int main(void) {
    int type;
    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type})) {
        fputs(MPS_SERVER " is started by nvidia-cuda-mps-control, not by hand\n", stderr);
        return 1;
    }
    signal(SIGTERM, exit_on_signal);
    signal(SIGINT, exit_on_signal);
    CUresult result = create_contexts();
    if (result) {
        const char *name = "unknown";
        cuGetErrorName(result, &name);
        LOG("Failed to start: %s (%d)", name, result);
        return 1;
    }
    if (!create_shared_file()) {
        LOG("Failed to start: %s: %s", info.shared_file, strerror(errno));
        return 1;
    }
    LOG("Server has started");
    send(STDIN_FILENO, &info, sizeof info, MSG_NOSIGNAL);
    mps_receive(STDIN_FILENO, &type, sizeof type); /* until the daemon exits */
    exit_on_signal(0);
}
