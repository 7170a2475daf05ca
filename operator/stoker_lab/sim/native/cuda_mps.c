/* CUDA: the MPS client. It still runs its own kernels, within the server's limits. */
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cuda_entry.h"
#include "mps.h"

enum { SMS_PER_CLUSTER = 2 };

static int connection = -1;
static struct mps_server_info info;
static unsigned long long limits[MAX_DEVICES];

static bool is_same_device(const struct target *target, const struct mps_device *device) {
    char uuid[48] = "";
    get_target_uuid(target, uuid, sizeof uuid);
    return !strcmp(uuid + strlen("GPU-"), device->uuid);
}

/* The devices are reordered as the server lists them. */
static int keep_server_devices(struct target *usable, int count) {
    int kept_count = 0;
    for (int index = 0; index < info.count; index++) {
        for (int i = kept_count; i < count; i++) {
            if (!is_same_device(&usable[i], &info.devices[index])) continue;
            struct target found = usable[i];
            usable[i] = usable[kept_count];
            usable[kept_count++] = found;
        }
    }
    return kept_count;
}

CUresult mps_attach(struct target *usable, int *count) {
    if (!*count || (connection = mps_connect()) < 0) return CUDA_SUCCESS;
    send(connection, MPS_HELLO, strlen(MPS_HELLO), MSG_NOSIGNAL);
    if (!mps_receive(connection, &info, sizeof info) || access(info.shared_file, F_OK)) {
        close(connection);
        connection = -1;
        return CUDA_ERROR_MPS_CONNECTION_FAILED;
    }
    info.percent = mps_apply_env_percent(info.percent);
    *count = keep_server_devices(usable, *count);
    return CUDA_SUCCESS;
}

void mps_record_limit(CUdevice device) {
    for (int i = 0; is_mps_client() && i < info.count; i++)
        if (is_same_device(get_target(device), &info.devices[i]))
            limits[device] = mps_apply_env_limit(info.devices[i], device);
}

bool is_mps_client(void) { return connection >= 0; }

/* After the server info, the only event is the end of the connection. */
bool has_lost_mps_server(void) {
    return is_mps_client() && poll(&(struct pollfd){connection, POLLIN, 0}, 1, 0) > 0;
}

unsigned long long mps_get_memory_limit(CUdevice device) {
    return limits[device] ? limits[device] : ULLONG_MAX;
}

int mps_get_sm_count(int total) {
    if (!is_mps_client() || info.percent == 100) return total;
    int clusters = total * info.percent / 100 / SMS_PER_CLUSTER;
    return (clusters ? clusters : 1) * SMS_PER_CLUSTER;
}
