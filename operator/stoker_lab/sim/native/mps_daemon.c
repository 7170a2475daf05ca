/* The control daemon: its pipe directory, its connections and its one server. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mps_programs.h"

#define PID_FILE "nvidia-cuda-mps-control.pid"
#define LOG(...) mps_log(log_file, "Control", __VA_ARGS__)

enum { MAX_PEERS = 512 };

/* In the order of connection. */
static struct peer {
    int connection;
    enum { CONNECTED, WAITING, ATTACHED, CLOSED } state;
    struct ucred user;
} peers[MAX_PEERS];
static int peer_count;

struct child {
    pid_t pid;
    int connection;
};

static struct child server = {0, -1};
static uid_t server_user;
static struct mps_server_info info;

static int directory, lock, listener, log_file = -1;
static bool serves_all_users;
static volatile sig_atomic_t is_stopping;
static sigset_t no_signals; /* SIGTERM and SIGINT are unblocked only in ppoll */

int get_server_pid(void) { return server.pid; }

void stop_daemon(void) { is_stopping = true; }

static void handle_signal(int number) {
    (void)number;
    stop_daemon();
}

/* Returns in both processes. The child's input is a socket to the daemon. */
static struct child fork_child(void) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return (struct child){-1, -1};
    pid_t pid = fork();
    if (!pid) {
        dup2(sockets[1], STDIN_FILENO);
        close(lock);
        close(listener);
        signal(SIGTERM, SIG_DFL);
        sigprocmask(SIG_SETMASK, &no_signals, NULL);
    }
    close(sockets[1]);
    return (struct child){pid, sockets[0]};
}

static bool receive_info(struct child child, struct mps_server_info *reply) {
    struct pollfd input = {child.connection, POLLIN, 0};
    return child.pid > 0 && !is_stopping && ppoll(&input, 1, NULL, &no_signals) > 0 &&
           mps_receive(child.connection, reply, sizeof *reply);
}

static void kill_child(struct child child) {
    if (child.pid > 0) {
        kill(child.pid, SIGKILL);
        waitpid(child.pid, NULL, 0);
    }
    close(child.connection);
}

/* In a child, so that the daemon itself never has a GPU open. */
bool query_devices(struct mps_server_info *found) {
    struct child child = fork_child();
    if (!child.pid) {
        *found = (struct mps_server_info){0};
        _exit(mps_find_devices(found) || send(STDIN_FILENO, found, sizeof *found, 0) < 0);
    }
    bool has_reply = receive_info(child, found);
    kill_child(child);
    return has_reply;
}

static void stop_server(void) {
    kill_child(server);
    if (server.pid > 0) LOG("Server %d exited", server.pid);
    unlink(info.shared_file);
    info = (struct mps_server_info){0};
    server = (struct child){0, -1};
    for (int i = 0; i < peer_count; i++)
        if (peers[i].state == ATTACHED) peers[i].state = CLOSED;
}

static void exec_server(struct ucred user) {
    int log = mps_open_log("server.log");
    if (log >= 0) dup2(log, STDERR_FILENO);
    if (user.uid == geteuid() || !(setgroups(0, NULL) || setgid(user.gid) || setuid(user.uid)))
        execlp(MPS_SERVER, MPS_SERVER, (char *)NULL);
    LOG("Cannot run " MPS_SERVER " for user %u: %s", user.uid, strerror(errno));
    _exit(1);
}

static bool start_server(struct ucred user) {
    server = fork_child();
    if (!server.pid) exec_server(user);
    LOG("Starting new server %d for user %u", server.pid, server_user = user.uid);
    if (!receive_info(server, &info)) {
        stop_server();
        return false;
    }
    apply_defaults(&info);
    return true;
}

static bool has_clients(void) {
    for (int i = 0; i < peer_count; i++)
        if (peers[i].state == ATTACHED) return true;
    return false;
}

/* Another user's client waits until the server is idle, and then gets a server of its own. */
static void attach_client(struct peer *client) {
    struct ucred user = client->user;
    if (serves_all_users) user.uid = geteuid();
    bool is_allowed = user.uid == geteuid() || geteuid() == 0;
    if (is_allowed && server.pid && server_user != user.uid) {
        if (has_clients()) return;
        stop_server();
    }
    bool is_attached = is_allowed && (server.pid || start_server(user)) &&
                     send(client->connection, &info, sizeof info, MSG_NOSIGNAL) > 0;
    client->state = is_attached ? ATTACHED : CLOSED;
}

static void shut_down(void) {
    if (listener < 0) return;
    stop_server();
    unlinkat(directory, "control", 0);
    unlinkat(directory, PID_FILE, 0);
    close(listener);
    close(lock);
    listener = -1;
    LOG("Exit with status 0");
}

static void handle_peer(struct peer *peer) {
    char line[MPS_TEXT_SIZE + 1] = "", reply[MPS_TEXT_SIZE] = "";
    if (recv(peer->connection, line, MPS_TEXT_SIZE, 0) <= 0 || peer->state != CONNECTED) {
        peer->state = CLOSED;
    } else if (!strcmp(line, MPS_HELLO)) {
        LOG("NEW CLIENT %d from user %u", peer->user.pid, peer->user.uid);
        peer->state = WAITING;
    } else {
        LOG("Cmd:%s", line);
        run_command(line, reply);
        /* Before the reply, so that `quit` returns with the GPUs free. */
        if (is_stopping) shut_down();
        send(peer->connection, reply, sizeof reply, MSG_NOSIGNAL);
    }
}

static void accept_peer(void) {
    struct peer peer = {.connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    socklen_t size = sizeof peer.user;
    if (peer_count < MAX_PEERS &&
        !getsockopt(peer.connection, SOL_SOCKET, SO_PEERCRED, &peer.user, &size))
        peers[peer_count++] = peer;
    else
        close(peer.connection);
}

static void remove_closed_peers(void) {
    int kept_count = 0;
    for (int i = 0; i < peer_count; i++) {
        if (peers[i].state == CLOSED)
            close(peers[i].connection);
        else
            peers[kept_count++] = peers[i];
    }
    peer_count = kept_count;
}

static void poll_once(void) {
    struct pollfd inputs[2 + MAX_PEERS] = {{listener, POLLIN, 0}, {server.connection, POLLIN, 0}};
    for (int i = 0; i < peer_count; i++)
        inputs[2 + i] = (struct pollfd){peers[i].connection, POLLIN, 0};
    if (ppoll(inputs, 2 + peer_count, NULL, &no_signals) <= 0) return;
    if (inputs[1].revents) stop_server();
    for (int i = 0; i < peer_count && !is_stopping; i++)
        if (inputs[2 + i].revents) handle_peer(&peers[i]);
    for (int i = 0; i < peer_count && !is_stopping; i++)
        if (peers[i].state == WAITING) attach_client(&peers[i]);
    remove_closed_peers();
    if (inputs[0].revents && !is_stopping) accept_peer();
}

static bool report_error(const char *reason) {
    fprintf(stderr, "Cannot use the pipe directory %s: %s\n", mps_get_pipe_directory(), reason);
    return false;
}

static bool lock_pipe_directory(void) {
    struct sockaddr_un address;
    if (!mps_get_address(&address)) return report_error("its name is too long for a socket");
    mkdir(mps_get_pipe_directory(), 0777);
    directory = open(mps_get_pipe_directory(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return report_error(strerror(errno));
    lock = openat(directory, MPS_MARKER_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return report_error(strerror(errno));
    if (flock(lock, LOCK_EX | LOCK_NB)) {
        fputs("An instance of this daemon is already running\n", stderr);
        return false;
    }
    unlinkat(directory, "control", 0);
    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t mask = umask(0111);
    bool is_listening = !bind(listener, (struct sockaddr *)&address, sizeof address) &&
                   !listen(listener, MAX_PEERS);
    umask(mask);
    return is_listening || report_error(strerror(errno));
}

static void write_pid(pid_t pid) {
    int file = openat(directory, PID_FILE, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    dprintf(file, "%d\n", pid);
    close(file);
}

static void catch_signals(void) {
    sigset_t stop_signals;
    sigemptyset(&no_signals);
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    signal(SIGTERM, handle_signal);
    signal(SIGINT, handle_signal);
    signal(SIGPIPE, SIG_IGN);
}

static void detach(void) {
    setsid();
    int null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = 0; stream < 3; stream++) dup2(null_device, stream);
}

int run_daemon(bool in_background, bool for_all_users) {
    serves_all_users = for_all_users;
    if (for_all_users && geteuid()) {
        fputs("Only root can start a server for all users\n", stderr);
        return 1;
    }
    catch_signals();
    if (!lock_pipe_directory()) return 1;
    log_file = in_background ? mps_open_log("control.log") : STDOUT_FILENO;
    LOG("Starting control daemon using socket %s/control", mps_get_pipe_directory());
    pid_t child = in_background ? fork() : 0;
    if (child > 0 || !in_background) write_pid(child ? child : getpid());
    if (child) return child < 0;
    if (in_background) detach();
    while (!is_stopping) poll_once();
    shut_down();
    return 0;
}
