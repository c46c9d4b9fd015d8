/* massline's own exit statuses. Those from 125 up are the ones that env and timeout use. */
#pragma once

enum {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_LAUNCHER_FAILED = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};
