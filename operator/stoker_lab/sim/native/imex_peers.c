/* nvidia-imex: peer connections. A daemon connects to every node, including itself, and sends its
   report at each heartbeat. The peer replies with its own, which determines the link's state. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "imex_daemon.h"
#include "kernel.h"

enum { HEARTBEAT_MS = 250, IDLE_TIMEOUT_MS = 5000, TIMEOUT_MS = 200,
      MAX_INBOUND = 2 * IMEX_MAX_NODES };

static struct connection {
    bool is_open, is_connecting;
    int socket;
    unsigned long long received_ms;
} outbound[IMEX_MAX_NODES], inbound[MAX_INBOUND];
static union imex_address addresses[IMEX_MAX_NODES];

static unsigned long long now_ms(void) { return monotonic_ns() / 1000000; }

static void close_connection(struct connection *connection) {
    if (connection->is_open) close(connection->socket);
    connection->is_open = false;
}

static bool has_timed_out(const struct connection *connection) {
    return connection->is_open && now_ms() - connection->received_ms > IDLE_TIMEOUT_MS;
}

static void set_link(unsigned index, enum imex_link link) {
    if (LOCAL_REPORT.links[index] == link) return;
    LOCAL_REPORT.links[index] = link;
    const char *name = domain.nodes[index].name;
    if (link == CONNECTED)
        log_line(INFO, "Connection established to node %u with address %s", index, name);
    else if (link == RECOVERING)
        log_line(WARNING, "Connection lost to node %u with address %s", index, name);
    else
        log_line(ERROR, "%s mismatch with node %u with address %s, communication disabled",
                 link == MAP_MISMATCH ? "Node map" : "Version", index, name);
}

static void disconnect_peer(unsigned index) {
    close_connection(&outbound[index]);
    if (LOCAL_REPORT.links[index] != NEVER_CONNECTED) set_link(index, RECOVERING);
    if (index != domain.local_index) domain.nodes[index].report = (struct imex_report){0};
}

void resolve_peers(void) {
    for (unsigned index = 0; index < domain.count; index++) {
        const char *name = domain.nodes[index].name;
        union imex_address address = imex_resolve(name, imex_get_setting("SERVER_PORT"));
        if (memcmp(&address, &addresses[index], imex_address_size(&address)))
            disconnect_peer(index);
        addresses[index] = address;
    }
}

static void connect_peer(unsigned index) {
    const union imex_address *address = &addresses[index];
    int descriptor = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (descriptor < 0) return;
    outbound[index] = (struct connection){true, true, descriptor, now_ms()};
    if (connect(descriptor, &address->any, imex_address_size(address)) && errno != EINPROGRESS)
        disconnect_peer(index);
}

static bool send_report(const struct connection *connection) {
    return imex_send(connection->socket, &LOCAL_REPORT, sizeof LOCAL_REPORT);
}

static bool receive_report(struct connection *connection, struct imex_report *report) {
    connection->received_ms = now_ms();
    if (!imex_receive(connection->socket, report, sizeof *report)) return false;
    report->version[sizeof report->version - 1] = 0;
    report->host_name[sizeof report->host_name - 1] = 0;
    return true;
}

static void send_heartbeats(void) {
    for (unsigned index = 0; index < domain.count; index++) {
        struct connection *connection = &outbound[index];
        if (!connection->is_open && addresses[index].any.sa_family != AF_UNSPEC)
            connect_peer(index);
        else if (has_timed_out(connection) ||
                 (connection->is_open && !connection->is_connecting && !send_report(connection)))
            disconnect_peer(index);
    }
    for (int i = 0; i < MAX_INBOUND; i++)
        if (has_timed_out(&inbound[i])) close_connection(&inbound[i]);
}

static bool handle_outbound(unsigned index) {
    struct connection *connection = &outbound[index];
    struct imex_report report;
    if (connection->is_connecting) { /* If connect() failed, the send fails. */
        connection->is_connecting = false;
        fcntl(imex_set_timeout(connection->socket, TIMEOUT_MS), F_SETFL, 0);
        return send_report(connection);
    }
    if (!receive_report(connection, &report)) return false;
    bool is_same_map = report.digest == LOCAL_REPORT.digest && report.index == index;
    bool is_same_version = !strcmp(report.version, LOCAL_REPORT.version);
    set_link(index, !is_same_map ? MAP_MISMATCH : is_same_version ? CONNECTED : VERSION_MISMATCH);
    if (index != domain.local_index)
        domain.nodes[index].report = is_same_map ? report : (struct imex_report){0};
    return true;
}

static void accept_peer(int server) {
    int descriptor = imex_set_timeout(accept(server, NULL, NULL), TIMEOUT_MS);
    for (int i = 0; descriptor >= 0 && i < MAX_INBOUND; i++)
        if (!inbound[i].is_open) {
            inbound[i] = (struct connection){true, false, descriptor, now_ms()};
            return;
        }
    close(descriptor);
}

static void send_domain(int commands) {
    int descriptor = imex_set_timeout(accept(commands, NULL, NULL), TIMEOUT_MS);
    imex_send(descriptor, &domain, offsetof(struct imex_domain, nodes[domain.count]));
    close(descriptor);
}

static struct pollfd make_pollfd(const struct connection *connection) {
    return (struct pollfd){.fd = connection->is_open ? connection->socket : -1,
                           .events = connection->is_connecting ? POLLOUT : POLLIN};
}

void serve_once(int server, const int commands[2]) {
    static unsigned long long last_heartbeat_ms;
    if (now_ms() - last_heartbeat_ms >= HEARTBEAT_MS) {
        last_heartbeat_ms = now_ms();
        send_heartbeats();
    }
    struct pollfd polled[3 + MAX_INBOUND + IMEX_MAX_NODES] = {
        {server, POLLIN, 0}, {commands[0], POLLIN, 0}, {commands[1], POLLIN, 0}};
    struct pollfd *incoming = polled + 3, *outgoing = incoming + MAX_INBOUND;
    for (int i = 0; i < MAX_INBOUND; i++) incoming[i] = make_pollfd(&inbound[i]);
    for (unsigned index = 0; index < domain.count; index++)
        outgoing[index] = make_pollfd(&outbound[index]);
    if (poll(polled, outgoing + domain.count - polled, HEARTBEAT_MS) <= 0) return;
    for (unsigned index = 0; index < domain.count; index++)
        if (outgoing[index].revents && !handle_outbound(index)) disconnect_peer(index);
    for (int i = 0; i < MAX_INBOUND; i++) {
        struct imex_report report;
        if (incoming[i].revents &&
            !(receive_report(&inbound[i], &report) && send_report(&inbound[i])))
            close_connection(&inbound[i]);
    }
    if (polled[0].revents) accept_peer(server);
    for (int i = 1; i < 3; i++)
        if (polled[i].revents) send_domain(polled[i].fd);
}
