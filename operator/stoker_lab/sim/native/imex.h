/* Shared by nvidia-imex and nvidia-imex-ctl: the config file, and the daemon's domain status. The
   protocol is specific to the simulator; the real one is gRPC. */
#pragma once
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/un.h>

#define IMEX_CONFIG "/etc/nvidia-imex/config.cfg"

enum { IMEX_MAX_NODES = 144, IMEX_TEXT_SIZE = 256 };

enum imex_status { UNAVAILABLE, WAITING_FOR_PEERS, INIT_GPU, READY, STATUS_COUNT };
enum imex_link {
    INVALID,
    NEVER_CONNECTED,
    RECOVERING,
    VERSION_MISMATCH,
    MAP_MISMATCH,
    CONNECTED,
    LINK_COUNT,
};

/* The status that a daemon reports. */
struct imex_report {
    unsigned long long digest; /* of its nodes file */
    unsigned index, status;
    char version[32], host_name[72];
    unsigned char links[IMEX_MAX_NODES];
};

struct imex_domain {
    unsigned count, local_index;
    struct imex_node {
        char name[IMEX_TEXT_SIZE];
        struct imex_report report; /* all zeroes while it is not connected */
    } nodes[IMEX_MAX_NODES];
};

union imex_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* Strips leading and trailing whitespace. */
char *imex_trim(char *line);
bool imex_read_config(const char *path);
/* The config's value, or else NVIDIA's default. */
const char *imex_get_setting(const char *key);
bool imex_is_enabled(const char *key);

/* The family is AF_UNSPEC if the name or the port is invalid. */
union imex_address imex_resolve(const char *name, const char *port);
union imex_address imex_local_address(const char *path);
socklen_t imex_address_size(const union imex_address *address);
/* Sets the send and receive timeouts. Returns the socket. */
int imex_set_timeout(int socket, int milliseconds);
bool imex_send(int socket, const void *message, size_t size);
bool imex_receive(int socket, void *message, size_t size);
