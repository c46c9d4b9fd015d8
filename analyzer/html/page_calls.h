/* The figures of functions (self, and with callees) and of the calls between them. As in `report`,
 * a stack counts once for each, however often it recurs, and a function's calls to itself are none.
 */
#pragma once

#include "analyzer/html/page_data.h"

/* Lists the most important functions and calls. Any other must have been listed before. */
struct page_calls *page_calls_start(struct page *page);

void page_calls_add(struct page_calls *calls, size_t side, uint32_t site, int64_t value);
void page_calls_close_series(struct page_calls *calls, size_t side);

/* Adds "self", "total" and "calls" to the data, and frees the rest. */
void page_calls_finish(struct page_calls *calls, struct json_object *data);
