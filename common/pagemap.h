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

/* The bits of a page's entry. */
enum { BIT_EXCLUSIVE = 56, BIT_GUARD = 58, BIT_FILE = 61, BIT_SWAPPED = 62, BIT_PRESENT = 63 };

/* The first of these whole pages that is resident or swapped, or their end. The kernel skips what
 * has no page tables. Before Linux 6.7 it cannot, and this gives their start. */
uintptr_t pagemap_first_page(int pagemap, struct address_range pages);

enum { PAGEMAP_BUFFER_BYTES = 32 << 10 };

/* `folder` is /proc/PID/. Without `may_scan`, or before Linux 6.7, each page's entry is read, which
 * is several times slower. False if the kernel does not tell. */
bool pagemap_visit(const char *folder, bool may_scan, void *buffer, struct page_visitor visitor);
