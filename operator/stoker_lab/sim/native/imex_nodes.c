/* nvidia-imex: the nodes file, and which of its lines is this node. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "imex_daemon.h"

struct imex_domain domain;

static unsigned long long hash_node_names(void) {
    unsigned long long digest = 14695981039346656037ULL;
    for (unsigned index = 0; index < domain.count; index++) {
        const char *character = domain.nodes[index].name;
        do digest = (digest ^ *character) * 1099511628211ULL;
        while (*character++);
    }
    return digest;
}

static void read_names(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) FATAL("Failed to open the node config file %s", path);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        const char *name = imex_trim(line);
        if (!*name || *name == '#') continue;
        if (domain.count == IMEX_MAX_NODES) FATAL("%s has over %d nodes", path, IMEX_MAX_NODES);
        snprintf(domain.nodes[domain.count++].name, IMEX_TEXT_SIZE, "%s", name);
    }
    free(line);
    fclose(file);
}

/* Only an address of this network namespace can be bound. */
static bool is_this_node(const char *name) {
    const char *configured = imex_get_setting("BIND_INTERFACE_IP");
    union imex_address address = imex_resolve(name, "0"), expected = imex_resolve(configured, "0");
    if (*configured && memcmp(&address, &expected, imex_address_size(&address))) return false;
    int probe = socket(address.any.sa_family, SOCK_STREAM, 0);
    bool is_local = !bind(probe, &address.any, imex_address_size(&address));
    close(probe);
    return is_local;
}

union imex_address read_nodes(void) {
    const char *path = imex_get_setting("IMEX_NODE_CONFIG_FILE");
    read_names(path);
    while (domain.local_index < domain.count &&
           !is_this_node(domain.nodes[domain.local_index].name)) domain.local_index++;
    if (domain.local_index == domain.count)
        FATAL("No entry of the node config file %s is an address of this node", path);
    LOCAL_REPORT.digest = hash_node_names();
    LOCAL_REPORT.index = domain.local_index;
    memset(LOCAL_REPORT.links, NEVER_CONNECTED, domain.count);
    gethostname(LOCAL_REPORT.host_name, sizeof LOCAL_REPORT.host_name - 1);
    const char *name = domain.nodes[domain.local_index].name;
    log_line(INFO, "Identified this node as ID %u, using bind address of '%s'", domain.local_index,
             name);
    return imex_resolve(name, imex_get_setting("SERVER_PORT"));
}
