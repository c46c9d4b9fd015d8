/* Which of a process's pages are in memory. This runs inside malloc too, so it allocates nothing,
 * and keeps its buffers off the stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/proc_lines.h"

/* A guard is a page that madvise has made fault, inside a mapping. */
enum page_state { PAGE_RESIDENT, PAGE_SWAPPED, PAGE_GUARD };

struct page_visitor {
    void (*mapping)(void *context, const struct proc_mapping *mapping);
    /* Follows for each run of that mapping's pages in one of those states, in order. Memory
     * that was only read maps the zero page, and is in none. */
    void (*pages)(void *context, struct address_range range, enum page_state state);
    void *context;
};

enum { PAGEMAP_BUFFER_BYTES = 32 << 10 };

/* `folder` is /proc/PID/. Without `may_scan`, or before Linux 6.7, each page's entry is read, which
 * is several times slower. False if the kernel does not tell. */
bool pagemap_visit(const char *folder, bool may_scan, void *buffer, struct page_visitor visitor);
