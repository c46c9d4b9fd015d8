/* Figures by cell (a function, a call, a node of a tree), for one series after another. A series is
 * a metric, or what changed at a snapshot. Few cells have a figure in most. */
#pragma once

#include <json-c/json_object.h>
#include <stdint.h>

#include "analyzer/base/array.h"

struct series_entry {
    uint32_t cell;
    int64_t value;
};

struct series_table {
    int64_t *sums;           /* By cell, in the open series. */
    ARRAY(uint32_t) touched; /* May repeat. */
    ARRAY(struct series_entry) entries;
    ARRAY(size_t) ends; /* By series. */
};

struct series_table series_table_new(size_t cell_count);
void series_table_free(struct series_table *series_table);

static inline void series_add(struct series_table *series_table, uint32_t cell, int64_t value)
{
    if (series_table->sums[cell] == 0 && value != 0)
        array_push(&series_table->touched, cell);
    series_table->sums[cell] += value;
}

void series_close(struct series_table *series_table);

/* A list for each series: cell, figure, cell, figure... Cells from `cell_limit` on are left out. */
struct json_object *series_table_json(const struct series_table *series_table, uint32_t cell_limit);
