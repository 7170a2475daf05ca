/* The internal interfaces of nvidia-imex. */
#pragma once
#include "imex.h"

extern struct imex_domain domain;
#define LOCAL_REPORT (domain.nodes[domain.local_index].report)

enum level { ERROR = 2, WARNING, INFO };
void log_open(void);
__attribute__((format(printf, 2, 3))) void log_line(enum level level, const char *format, ...);
/* Logs an error, and exits 1. */
#define FATAL(...) (log_line(ERROR, __VA_ARGS__), exit(1))

/* Fills in the domain from the nodes file, and returns the address to listen on. */
union imex_address read_nodes(void);

/* Looks every peer's name up again, and drops the connections to addresses that have changed. */
void resolve_peers(void);
/* Polls the peers and `commands` once, and handles what is ready. */
void serve_once(int server, const int commands[2]);
