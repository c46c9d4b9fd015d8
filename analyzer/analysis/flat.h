/* A table like gprof's: self and total, after folding, by function or by something coarser. */
#pragma once

#include "analyzer/analysis/weights.h"

enum grouping { BY_FUNCTION, BY_LINE, BY_FILE, BY_LIBRARY, BY_THREAD, BY_REGION, BY_TYPE };

/* As --by spells them. */
#define GROUPING_CHOICES "function|line|file|library|thread|region|type"
extern const char *const grouping_names[];

/* Fails if the profile cannot be grouped that way. */
bool grouping_check(enum grouping grouping, const struct profile *profile, struct error *error);

struct flat_row {
    char *name;
    char *detail;               /* A function's file or library, a line's "file:line", or "". */
    char *identity;             /* Equal for rows of different profiles that mean the same. */
    uint32_t function;          /* With BY_FUNCTION, until a merge; else NO_ID. */
    struct figures self, total; /* `value` is the metric. Recursion counts once. */
};

/* Largest self first, then largest total. Rows may have no value, yet other figures. */
struct flat_table {
    ARRAY(struct flat_row) rows;
};

struct flat_table flat_table_build(const struct blame *blame, const struct weights *weights,
                                   enum grouping grouping);

/* Adds another profile's table to `sum`, and frees it. */
void flat_table_merge(struct flat_table *sum, struct flat_table *other);

/* Drops the rows whose total has no value. */
void flat_table_drop_empty(struct flat_table *table);

void flat_table_free(struct flat_table *table);
