/* The page's three trees. Each has one shape for all metrics and snapshots: that of the branches
 * that matter most to any of them. */
#pragma once

#include "analyzer/html/page_data.h"

/* Chooses the shapes, and adds them to the data. */
struct page_trees *page_trees_start(struct page *page, struct json_object *data);

void page_trees_add(struct page_trees *trees, size_t side, uint32_t site, int64_t value);
void page_trees_close_series(struct page_trees *trees);

/* Adds the figures to the shapes, and frees the rest. */
void page_trees_finish(struct page_trees *trees);
