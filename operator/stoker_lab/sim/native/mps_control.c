/* nvidia-cuda-mps-control: starts the control daemon, or sends it the commands of its input. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "mps_programs.h"

static int report_no_daemon(void) {
    fputs("Cannot find MPS control daemon process\n", stderr);
    return 1;
}

static int send_commands(void) {
    int daemon = mps_connect();
    if (daemon < 0) return report_no_daemon();
    char *line = NULL, reply[MPS_TEXT_SIZE];
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        size_t length = strcspn(line, "\n");
        if (!length) continue;
        send(daemon, line, length < MPS_TEXT_SIZE ? length : MPS_TEXT_SIZE, MSG_NOSIGNAL);
        if (!mps_receive(daemon, reply, sizeof reply)) return report_no_daemon();
        fputs(reply, stdout);
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv) {
    bool background = false, foreground = false, for_all_users = false, is_known = true;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "-d"))
            background = true;
        else if (!strcmp(argv[i], "-f"))
            foreground = true;
        else if (!strcmp(argv[i], "-M") || !strcmp(argv[i], "--multiuser-server"))
            for_all_users = true;
        else
            is_known = false;
    }
    if (argc < 2) return send_commands();
    if (is_known && background != foreground) return run_daemon(background, for_all_users);
    fputs("usage: nvidia-cuda-mps-control [-d [-M] | -f [-M]]\n", stderr);
    return 1;
}
