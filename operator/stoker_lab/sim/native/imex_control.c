/* nvidia-imex-ctl: queries the local daemon for its status, or for that of its domain. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "imex.h"

enum { TIMEOUT_MS = 5000 };

static struct imex_domain domain;
static const char *const statuses[STATUS_COUNT] = {"UNAVAILABLE", "WAITING_FOR_PEERS", "INIT_GPU",
                                                   "READY"};
static const struct link {
    const char *symbol, *name, *legend;
} links[LINK_COUNT] = {
    {"I", "INVALID", "Invalid"},
    {"N", "NEVER_CONNECTED", "Never Connected"},
    {"R", "RECOVERING", "Recovering"},
    {"!V!", "VERSION_MISMATCH", "Version mismatch"},
    {"!M!", "NODE_MAP_MISMATCH", "Node map mismatch"},
    {"C", "CONNECTED", "Connected"},
};

static const char *get_status(unsigned node) {
    return statuses[domain.nodes[node].report.status % STATUS_COUNT];
}

static const struct link *get_link(unsigned from, unsigned to) {
    return &links[domain.nodes[from].report.links[to] % LINK_COUNT];
}

static const char *get_domain_state(void) {
    unsigned ready = 0, connected = 0;
    for (unsigned from = 0; from < domain.count; from++) {
        ready += domain.nodes[from].report.status == READY;
        for (unsigned to = 0; to < domain.count; to++)
            connected += get_link(from, to) == &links[CONNECTED];
    }
    if (ready == domain.count && connected == domain.count * domain.count) return "UP";
    return ready ? "DEGRADED" : "DOWN";
}

static void print_time(void) {
    struct timespec now;
    char text[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%-m/%-d/%Y %T", gmtime(&now.tv_sec));
    printf("%s.%03ld", text, now.tv_nsec / 1000000);
}

static void print_table(bool with_host_names) {
    puts("Connectivity Table Legend:");
    for (int i = 0; i < LINK_COUNT; i++) printf("%s - %s\n", links[i].symbol, links[i].legend);
    puts("");
    print_time();
    puts("\nNodes:");
    for (unsigned index = 0; index < domain.count; index++) {
        const struct imex_node *node = &domain.nodes[index];
        char name[IMEX_TEXT_SIZE + 4];
        snprintf(name, sizeof name, index == domain.local_index ? "* %.255s *" : "- %.255s",
                 node->name);
        printf("Node #%-3u %-20s - %-20s - Version: %s", index, name, get_status(index),
               node->report.version);
        if (with_host_names) printf(" - Hostname: %s", node->report.host_name);
        puts("");
    }
    printf("\n Nodes From\\To");
    for (unsigned to = 0; to < domain.count; to++) printf(to ? " %-3u" : "  %-3u", to);
    for (unsigned from = 0; from < domain.count; from++) {
        printf("\n%8u      ", from);
        for (unsigned to = 0; to < domain.count; to++) {
            const char *symbol = get_link(from, to)->symbol;
            printf(symbol[1] ? " %s" : "  %s ", symbol);
        }
    }
    printf("\nDomain State: %s\n", get_domain_state());
}

static void print_json(bool with_host_names) {
    printf("{\"nodes\":{");
    for (unsigned from = 0; from < domain.count; from++) {
        const struct imex_node *node = &domain.nodes[from];
        printf("%s\"%u\":{\"status\":\"%s\",\"host\":\"%s\",\"connections\":{", from ? "," : "",
               from, get_status(from), node->name);
        for (unsigned to = 0; to < domain.count; to++)
            printf("%s\"%u\":{\"host\":\"%s\",\"status\":\"%s\",\"changed\":true}", to ? "," : "",
                   to, domain.nodes[to].name, get_link(from, to)->name);
        printf("},\"changed\":true,\"version\":\"%s\",\"hostName\":\"%s\"}", node->report.version,
               with_host_names ? node->report.host_name : "");
    }
    printf("},\"timestamp\":\"");
    print_time();
    printf("\",\"status\":\"%s\"}\n", get_domain_state());
}

static bool query_daemon(const char *path) {
    const char *host = imex_get_setting("IMEX_CMD_BIND_INTERFACE_IP");
    const char *port = imex_get_setting("IMEX_CMD_PORT");
    union imex_address address = imex_resolve(*host ? host : "127.0.0.1", port);
    if (*path) address = imex_local_address(path);
    int daemon = imex_set_timeout(socket(address.any.sa_family, SOCK_STREAM, 0), TIMEOUT_MS);
    return !connect(daemon, &address.any, imex_address_size(&address)) &&
           imex_receive(daemon, &domain, offsetof(struct imex_domain, nodes)) &&
           domain.count <= IMEX_MAX_NODES && domain.local_index < domain.count &&
           imex_receive(daemon, domain.nodes, domain.count * sizeof *domain.nodes);
}

static int report_error(const char *message, const char *detail) {
    fprintf(stderr, "%s%s\n", message, detail);
    return 1;
}

int main(int argc, char **argv) {
    const char *config = NULL, *path = NULL;
    bool show_local =
        false, show_domain = false, json = false, host_names = false, is_known = true;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "-c") && i + 1 < argc) config = argv[++i];
        else if (!strncmp(argv[i], "--u=", 4)) path = argv[i] + 4;
        else if (!strcmp(argv[i], "-q")) show_local = true;
        else if (!strcmp(argv[i], "-N")) show_domain = true;
        else if (!strcmp(argv[i], "-j")) json = true;
        else if (!strcmp(argv[i], "-H")) host_names = true;
        else is_known = false;
    }
    if (!is_known || show_local == show_domain)
        return report_error("usage: nvidia-imex-ctl [-c FILE] [--u=SOCKET] (-q | -N [-j] [-H])",
                            "");
    if (!imex_read_config(config ? config : IMEX_CONFIG) && config)
        return report_error("Failed to open the config file ", config);
    if (!query_daemon(path ? path : imex_get_setting("IMEX_CMD_UNIX_DOMAIN_PATH")))
        return report_error("Failed to connect to the IMEX daemon", "");
    if (show_local) {
        puts(get_status(domain.local_index));
        return domain.nodes[domain.local_index].report.status != READY;
    }
    (json ? print_json : print_table)(host_names);
    return 0;
}
