/* What was done inside regions, summed over threads and over the places that they were entered
 * from. A call counts once, however many of the chosen regions lay around it. */
#pragma once

#include "analyzer/analysis/weights.h"

struct region_totals {
    int64_t visits, calls[CALL_KINDS];
    int64_t peak_low_bytes, peak_high_bytes;
    int64_t live_bytes; /* Allocated inside, and live at the end. Only regions_by_name sets it. */
    double live_variance;
};

/* `chosen` has a flag for each of the blame's functions, since each region is one of those. */
struct region_totals regions_sum(const struct blame *blame, const bool *chosen);

/* By function; all zero for one that is no region. The caller frees it. */
struct region_totals *regions_by_name(const struct blame *blame);

/* The region's name as the program gave it. */
static inline const char *region_name(const struct blame *blame, uint32_t function)
{
    return blame->index.functions.items[function].name;
}

/* By stack: does it lie inside one of the chosen regions? The caller frees it. */
bool *regions_find_stacks(const struct blame *blame, const bool *chosen);

/* A profile's region_calls of one kind, as sites that count them in MEASURE_ALLOCATIONS. Rankings
 * and tables can so show them. It borrows the rest from the original. */
struct call_view {
    struct profile profile;
    struct blame *blame;
};

struct call_view *call_view_new(const struct blame *original, enum region_call_kind kind);
void call_view_free(struct call_view *view);

/* The calls that --abort-in stopped the program at, or NULL. */
const struct region_calls *regions_find_abort(const struct profile *profile);
