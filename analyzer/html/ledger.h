/* Figures by cell (a function, a call, a node of a tree), for one series after another. A series is
 * a metric, or what changed at a snapshot. Few cells have a figure in most. */
#pragma once

#include <json-c/json_object.h>
#include <stdint.h>

#include "analyzer/base/array.h"

struct ledger_entry {
    uint32_t cell;
    int64_t value;
};

struct ledger {
    int64_t *sums;           /* By cell, in the open series. */
    ARRAY(uint32_t) touched; /* May repeat. */
    ARRAY(struct ledger_entry) entries;
    ARRAY(size_t) ends; /* By series. */
};

struct ledger ledger_new(size_t cell_count);
void ledger_free(struct ledger *ledger);

static inline void ledger_add(struct ledger *ledger, uint32_t cell, int64_t value)
{
    if (ledger->sums[cell] == 0 && value != 0)
        array_push(&ledger->touched, cell);
    ledger->sums[cell] += value;
}

void ledger_close_series(struct ledger *ledger);

/* A list for each series: cell, figure, cell, figure... Cells from `cell_limit` on are left out. */
struct json_object *ledger_json(const struct ledger *ledger, uint32_t cell_limit);
