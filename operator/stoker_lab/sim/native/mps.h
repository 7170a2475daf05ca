/* The protocol between the MPS control daemon, its server and their clients.
   The daemon listens on `control` in the pipe directory. A packet to it is a command, which gets a
   text reply, or MPS_HELLO, which gets a struct mps_server_info. A client's connection lasts as
   long as its server. None of this is NVIDIA's protocol. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/un.h>

#define MPS_HELLO "\1client"
/* The daemon's lock file. It also keeps the simulator from connecting to a real daemon. */
#define MPS_MARKER_FILE ".simulated"

enum { MPS_MAX_DEVICES = 96, MPS_TEXT_SIZE = 256 };

struct mps_server_info {
    char shared_file[64]; /* in the server's /dev/shm */
    double percent;
    int count;
    struct mps_device {
        char uuid[40]; /* without "GPU-" or "MIG-" */
        unsigned long long limit; /* in bytes; 0 for none */
    } devices[MPS_MAX_DEVICES];
};

const char *mps_get_pipe_directory(void);
/* False if the path is too long for a socket. */
bool mps_get_address(struct sockaddr_un *address);
/* Negative if no daemon listens. */
int mps_connect(void);
/* Whether a packet of exactly that size was received. */
bool mps_receive(int connection, void *packet, size_t size);

/* These return 0 for what is not a percentage, or not a size such as 512M or 2GB. */
double mps_parse_percent(const char *text);
unsigned long long mps_parse_size(const char *text);
/* Whether the name is this index, or the start of this UUID after "GPU-" or "MIG-". */
bool mps_matches_device(const char *name, int index, const char *uuid);

/* These return the lower of the given limit and the one in this process's environment. */
double mps_apply_env_percent(double percent);
unsigned long long mps_apply_env_limit(struct mps_device device, int index);
