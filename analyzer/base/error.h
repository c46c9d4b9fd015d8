/* Lower layers describe a failure here; the command prints it once and picks the exit status. */
#pragma once

#include <stdbool.h>

struct error {
    char message[1024]; /* The object and the cause, on one line. */
    const char *hint;   /* A remedy in static storage, or NULL. */
};

/* Clears the hint. Returns false, so that a caller can return it. */
__attribute__((format(printf, 2, 3))) bool error_set(struct error *error, const char *format, ...);

/* Puts "PATH: " before the message. Returns false. */
bool error_name_file(struct error *error, const char *path);

/* Writes "massline: MESSAGE", and the hint, to stderr, without control characters. */
void error_print(const struct error *error);

/* Writes "massline: " and one line to stderr, without control characters. */
__attribute__((format(printf, 1, 2))) void notice(const char *format, ...);

/* massline's own exit statuses. Those from 125 up are the ones that env and timeout use. */

enum {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_LAUNCHER_FAILED = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};
