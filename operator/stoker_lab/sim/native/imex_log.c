#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "imex_daemon.h"

static int log_file = STDERR_FILENO;

/* With no name, or a file that cannot be opened, the log goes to the standard error. */
void log_open(void) {
    int truncate_flag = imex_is_enabled("LOG_APPEND_TO_LOG") ? 0 : O_TRUNC;
    int file = open(imex_get_setting("LOG_FILE_NAME"),
                    O_WRONLY | O_CREAT | O_APPEND | truncate_flag, 0644);
    if (file >= 0) log_file = file;
}

void log_line(enum level level, const char *format, ...) {
    static const char *const names[] = {[ERROR] = "ERROR", [WARNING] = "WARNING", [INFO] = "INFO"};
    if ((int)level > atoi(imex_get_setting("LOG_LEVEL"))) return;
    char text[4 * IMEX_TEXT_SIZE], date[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    strftime(date, sizeof date, "%b %d %Y %T", gmtime(&(time_t){time(NULL)}));
    dprintf(log_file, "[%s] [%s] [tid %d] %s\n", date, names[level], getpid(), text);
}
