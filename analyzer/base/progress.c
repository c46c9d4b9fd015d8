#include "analyzer/base/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "common/system_call.h"

enum { SILENCE_NS = 1000000000, GAP_NS = 100000000 };

static uint64_t due_ns = UINT64_MAX;
static bool is_shown;

/* A write from the background may stop this process, and so keep the target stopped. */
void progress_begin(void)
{
    due_ns = tcgetpgrp(STDERR_FILENO) == getpgrp() ? monotonic_ns() + SILENCE_NS : UINT64_MAX;
}

void progress_show(const char *doing, uint64_t done, uint64_t whole)
{
    if (due_ns == UINT64_MAX || monotonic_ns() < due_ns)
        return;
    due_ns = monotonic_ns() + GAP_NS;
    is_shown = true;
    fprintf(stderr, "\rmassline: %s: %d%%\033[K", doing,
            whole > done ? (int)(100 * done / whole) : 100);
}

void progress_end(void)
{
    if (is_shown)
        fputs("\r\033[K", stderr);
    is_shown = false;
    due_ns = UINT64_MAX;
}
