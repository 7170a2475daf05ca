/* The control daemon's commands, and the defaults that they set for the next server. */
#include <stdio.h>
#include <string.h>

#include "mps_programs.h"

#define REPLY(...) snprintf(reply, MPS_TEXT_SIZE, __VA_ARGS__)

static struct mps_server_info defaults;

static double get_effective_percent(void) {
    return defaults.percent ? defaults.percent : mps_apply_env_percent(100);
}

static unsigned long long get_effective_limit(const struct mps_device *device, int index) {
    return device->limit ? device->limit : mps_apply_env_limit(*device, index);
}

/* Returns the device's index, or -1. */
static int find_device(const char *name) {
    if (!defaults.count) {
        struct mps_server_info found;
        if (!query_devices(&found)) return -1;
        defaults.count = found.count;
        memcpy(defaults.devices, found.devices, sizeof found.devices);
    }
    for (int i = 0; i < defaults.count; i++)
        if (mps_matches_device(name, i, defaults.devices[i].uuid)) return i;
    return -1;
}

void apply_defaults(struct mps_server_info *info) {
    info->percent = get_effective_percent();
    for (int i = 0; i < info->count; i++) {
        struct mps_device *device = &info->devices[i];
        for (int index = 0; index < defaults.count; index++)
            if (!strcmp(defaults.devices[index].uuid, device->uuid))
                device->limit = defaults.devices[index].limit;
        device->limit = get_effective_limit(device, i);
    }
}

static void set_percent(char **arguments, char *reply) {
    double requested = mps_parse_percent(arguments[0]);
    if (requested)
        REPLY("%.1f\n", defaults.percent = requested);
    else
        REPLY("Invalid percentage %s\n", arguments[0]);
}

static void get_percent(char **arguments, char *reply) {
    (void)arguments;
    REPLY("%.1f\n", get_effective_percent());
}

static void set_limit(char **arguments, char *reply) {
    int index = find_device(arguments[0]);
    unsigned long long bytes = mps_parse_size(arguments[1]);
    if (index < 0)
        REPLY("Invalid device %s\n", arguments[0]);
    else if (!bytes)
        REPLY("Invalid limit %s\n", arguments[1]);
    else
        defaults.devices[index].limit = bytes;
}

static void get_limit(char **arguments, char *reply) {
    int index = find_device(arguments[0]);
    if (index < 0)
        REPLY("Invalid device %s\n", arguments[0]);
    else
        REPLY("%lluM\n", get_effective_limit(&defaults.devices[index], index) >> 20);
}

static void list_servers(char **arguments, char *reply) {
    (void)arguments;
    if (get_server_pid()) REPLY("%d\n", get_server_pid());
}

static void quit(char **arguments, char *reply) {
    (void)arguments, (void)reply;
    stop_daemon();
}

static const struct command {
    const char *name;
    int argument_count;
    void (*run)(char **arguments, char *reply);
} commands[] = {
    {"set_default_active_thread_percentage", 1, set_percent},
    {"get_default_active_thread_percentage", 0, get_percent},
    {"set_default_device_pinned_mem_limit", 2, set_limit},
    {"get_default_device_pinned_mem_limit", 1, get_limit},
    {"get_server_list", 0, list_servers},
    {"quit", 0, quit},
    {NULL, 0, NULL},
};

void run_command(char *line, char reply[MPS_TEXT_SIZE]) {
    enum { MAX_ARGUMENTS = 4 };
    char *arguments[MAX_ARGUMENTS];
    int count = 0;
    while (count < MAX_ARGUMENTS && (arguments[count] = strtok(count ? NULL : line, " \t\r")))
        count++;
    if (!count) return;
    const struct command *command = commands;
    while (command->name && strcmp(command->name, arguments[0])) command++;
    if (command->name && command->argument_count == count - 1)
        command->run(arguments + 1, reply);
    else
        REPLY("Invalid command\n");
}
