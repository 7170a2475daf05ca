#include "mps.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

const char *mps_get_pipe_directory(void) {
    const char *directory = getenv("CUDA_MPS_PIPE_DIRECTORY");
    return directory ? directory : "/tmp/nvidia-mps";
}

bool mps_get_address(struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int capacity = sizeof address->sun_path;
    return snprintf(address->sun_path, capacity, "%s/control", mps_get_pipe_directory()) < capacity;
}

int mps_connect(void) {
    struct sockaddr_un address;
    char marker[PATH_MAX];
    snprintf(marker, sizeof marker, "%s/" MPS_MARKER_FILE, mps_get_pipe_directory());
    if (!*mps_get_pipe_directory() || !mps_get_address(&address) || access(marker, F_OK)) return -1;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (!connect(connection, (struct sockaddr *)&address, sizeof address)) return connection;
    close(connection);
    return -1;
}

bool mps_receive(int connection, void *packet, size_t size) {
    ssize_t received;
    while ((received = recv(connection, packet, size, 0)) < 0 && errno == EINTR) continue;
    return received == (ssize_t)size;
}

double mps_parse_percent(const char *text) {
    char *rest;
    double percent = strtod(text, &rest);
    return !*rest && percent > 0 && percent <= 100 ? percent : 0;
}

unsigned long long mps_parse_size(const char *text) {
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits;
    int shift = !strcasecmp(unit, "M") || !strcasecmp(unit, "MB")   ? 20
                : !strcasecmp(unit, "G") || !strcasecmp(unit, "GB") ? 30
                                                                    : 0;
    return shift && digits < 10 ? strtoull(text, NULL, 10) << shift : 0;
}

bool mps_matches_device(const char *name, int index, const char *uuid) {
    char *rest;
    if (isdigit((unsigned char)*name)) return strtol(name, &rest, 10) == index && !*rest;
    if (strncmp(name, "GPU-", 4) && strncmp(name, "MIG-", 4)) return false;
    return name[4] && !strncmp(name + 4, uuid, strlen(name + 4));
}

double mps_apply_env_percent(double percent) {
    const char *text = getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    double requested = text ? mps_parse_percent(text) : 0;
    return requested && requested < percent ? requested : percent;
}

/* The variable reads like "0=1G,1=512MB". */
unsigned long long mps_apply_env_limit(struct mps_device device, int index) {
    const char *text = getenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
    char *copy = text ? strdup(text) : NULL, *entries = copy;
    for (char *size; (size = strsep(&entries, ","));) {
        const char *name = strsep(&size, "=");
        bool is_match = size && mps_matches_device(name, index, device.uuid);
        unsigned long long requested = is_match ? mps_parse_size(size) : 0;
        if (requested && (!device.limit || requested < device.limit)) device.limit = requested;
    }
    free(copy);
    return device.limit;
}
