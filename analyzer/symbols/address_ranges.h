/* Which of many address ranges holds an address. Ranges may nest and overlap. A zeroed one is
 * empty: add the ranges, sort once, then find. */
#pragma once

#include "analyzer/base/array.h"
#include "analyzer/base/id_map.h"

struct numbered_range {
    uint64_t start, end; /* The end is outside. */
    uint32_t id;
    uint32_t outer; /* The nearest earlier range that ends later, or NO_ID. */
};

struct address_ranges {
    ARRAY(struct numbered_range) list;
};

/* Drops an empty range, and one at address 0, where linkers put the code that they discarded. */
void address_ranges_add(struct address_ranges *ranges, uint64_t start, uint64_t end, uint32_t id);

void address_ranges_sort(struct address_ranges *ranges);

/* Returns the innermost range, or NULL. Equal ranges lie side by side in the order of their ids,
 * and this is the last of them. */
const struct numbered_range *address_ranges_find(const struct address_ranges *ranges,
                                                 uint64_t address);

void address_ranges_free(struct address_ranges *ranges);
