#include "mps_programs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int mps_open_log(const char *name) {
    char path[PATH_MAX];
    const char *directory = getenv("CUDA_MPS_LOG_DIRECTORY");
    snprintf(path, sizeof path, "%s/%s", directory ? directory : "/var/log/nvidia-mps", name);
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
}

void mps_log(int log, const char *source, const char *format, ...) {
    char text[2 * MPS_TEXT_SIZE], date[32];
    struct timespec now;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(date, sizeof date, "%F %T", gmtime(&now.tv_sec));
    dprintf(log, "[%s.%03ld %s %5d] %s\n", date, now.tv_nsec / 1000000, source, getpid(), text);
}

static void format_uuid(CUuuid uuid, char *text) {
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
}

CUresult mps_find_devices(struct mps_server_info *info) {
    setenv("CUDA_MPS_PIPE_DIRECTORY", "", true);
    CUresult result = cuInit(0);
    if (!result) result = cuDeviceGetCount(&info->count);
    if (info->count > MPS_MAX_DEVICES) info->count = MPS_MAX_DEVICES;
    for (CUdevice device = 0; !result && device < info->count; device++) {
        CUuuid uuid;
        if (!(result = cuDeviceGetUuid_v2(&uuid, device)))
            format_uuid(uuid, info->devices[device].uuid);
    }
    return result;
}
