/* The internal interfaces of nvidia-cuda-mps-control and nvidia-cuda-mps-server. */
#pragma once
#include "cuda_abi.h"
#include "mps.h"

/* The server starts with a socket to the daemon as stdin, and its log as stderr. */
#define MPS_SERVER "nvidia-cuda-mps-server"

/* Negative if the log file cannot be opened. */
int mps_open_log(const char *name);
void mps_log(int log, const char *who, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Starts CUDA in this process, without MPS, and fills in the count and the UUIDs. */
CUresult mps_find_devices(struct mps_server_info *info);

/* mps_daemon.c */
int run_daemon(bool in_background, bool for_all_users);
/* Zero if there is none. */
int get_server_pid(void);
void stop_daemon(void);
/* The devices that a server would have. False if CUDA does not start. */
bool query_devices(struct mps_server_info *found);

/* mps_commands.c */
void run_command(char *line, char reply[MPS_TEXT_SIZE]);
void apply_defaults(struct mps_server_info *info);
