/* Runs mig_changes.py to change MIG. It runs on the node, in a new session, so that it finishes
   even if its caller is killed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nvml_mig.h"

static const char program[] = "/usr/bin/.simulated-mig";

static bool is_node_root(const char *root) {
    char path[PATH_MAX + sizeof program];
    snprintf(path, sizeof path, "%s%s", root, program);
    return access(path, X_OK) == 0;
}

static bool find_root_in_parents(char *path) {
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        if (is_node_root(path)) return true;
    }
    return false;
}

/* Empty on the node itself. A pod has it above this library, or as the root of process 1. */
static bool find_node_root(char root[PATH_MAX]) {
    Dl_info library;
    if (is_node_root(strcpy(root, ""))) return true;
    if (dladdr(program, &library) && realpath(library.dli_fname, root) &&
        find_root_in_parents(root))
        return true;
    return is_node_root(strcpy(root, "/proc/1/root"));
}

static void exec_program(const char *root, const char *request, int output) {
    static const char no_permission[] = "4 0\n";
    setsid();
    dup2(output, STDOUT_FILENO);
    fcntl(STDOUT_FILENO, F_SETFD, 0);
    if ((!*root || !chroot(root)) && !chdir("/"))
        execve(program, (char *[]){(char *)program, (char *)request, NULL}, (char *[]){NULL});
    _exit(write(STDOUT_FILENO, no_permission, strlen(no_permission)) < 0);
}

/* Returns once the program has exited. */
static void read_reply(int input, char *reply, size_t size) {
    for (ssize_t received; size && (received = read(input, reply, size));) {
        if (received < 0 && errno != EINTR) return;
        if (received > 0) reply += received, size -= received;
    }
}

nvmlReturn_t request_change(const char *request, unsigned *result_value) {
    char root[PATH_MAX], reply[32] = "", *rest;
    int pipe_ends[2];
    REQUIRE(find_node_root(root), NO_PERMISSION);
    REQUIRE(!pipe2(pipe_ends, O_CLOEXEC), UNKNOWN);
    pid_t child = fork();
    if (!child) exec_program(root, request, pipe_ends[1]);
    close(pipe_ends[1]);
    read_reply(pipe_ends[0], reply, sizeof reply - 1);
    close(pipe_ends[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    REQUIRE(strchr(reply, '\n'), UNKNOWN);
    TRY((nvmlReturn_t)strtoul(reply, &rest, 10));
    *result_value = strtoul(rest, NULL, 10);
    state_refresh();
    return NVML_SUCCESS;
}
