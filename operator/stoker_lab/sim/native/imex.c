#include "imex.h"

#include <ctype.h>
#include <netdb.h>
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "state.h"

static struct {
    const char *key;
    char value[IMEX_TEXT_SIZE + 1];
} settings[] = {
    {"LOG_LEVEL", "4"},
    {"LOG_FILE_NAME", "/var/log/nvidia-imex.log"},
    {"LOG_APPEND_TO_LOG", "1"},
    {"DAEMONIZE", "1"},
    {"BIND_INTERFACE_IP", ""},
    {"SERVER_PORT", "50000"},
    {"IMEX_NODE_CONFIG_FILE", "/etc/nvidia-imex/nodes_config.cfg"},
    {"IMEX_WAIT_FOR_QUORUM", "RECOVERY"},
    {"IMEX_CMD_ENABLED", "1"},
    {"IMEX_CMD_BIND_INTERFACE_IP", ""},
    {"IMEX_CMD_PORT", "50005"},
    {"IMEX_CMD_UNIX_DOMAIN_PATH", ""},
};

char *imex_trim(char *line) {
    while (isspace((unsigned char)*line)) line++;
    char *end = line + strlen(line);
    while (end > line && isspace((unsigned char)end[-1])) *--end = 0;
    return line;
}

static char *find_setting(const char *key) {
    for (size_t i = 0; i < COUNT(settings); i++)
        if (!strcmp(settings[i].key, key)) return settings[i].value;
    return NULL;
}

bool imex_read_config(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return false;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        char *rest = line, *value = find_setting(imex_trim(strsep(&rest, "=")));
        if (value && rest) snprintf(value, sizeof settings->value, "%s", imex_trim(rest));
    }
    free(line);
    return !fclose(file);
}

const char *imex_get_setting(const char *key) { return find_setting(key); }

bool imex_is_enabled(const char *key) { return atoi(find_setting(key)) != 0; }

/* A pod's DNS server is an address that never responds, so a query would only add delay. */
union imex_address imex_resolve(const char *name, const char *port) {
    static bool is_configured;
    if (!is_configured) is_configured = !__nss_configure_lookup("hosts", "files");
    union imex_address address = {0};
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    if (!*port || strtoul(port, NULL, 10) > 65535 || getaddrinfo(name, port, &hints, &found))
        return address;
    memcpy(&address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return address;
}

union imex_address imex_local_address(const char *path) {
    union imex_address address = {.local.sun_family = AF_UNIX};
    strncpy(address.local.sun_path, path, sizeof address.local.sun_path - 1);
    return address;
}

socklen_t imex_address_size(const union imex_address *address) {
    if (address->any.sa_family == AF_UNIX) return sizeof address->local;
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

int imex_set_timeout(int socket, int milliseconds) {
    struct timeval timeout = {milliseconds / 1000, milliseconds % 1000 * 1000};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    return socket;
}

bool imex_send(int socket, const void *message, size_t size) {
    return send(socket, message, size, MSG_NOSIGNAL) == (ssize_t)size;
}

bool imex_receive(int socket, void *message, size_t size) {
    return recv(socket, message, size, MSG_WAITALL) == (ssize_t)size;
}
