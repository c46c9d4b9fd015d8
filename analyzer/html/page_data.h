/* What the page's script is given; page/data.js has the types. Every figure in it is exact. To stay
 * small it leaves out the least important functions and calls, and merges the smallest branches of
 * trees. Importance only decides what is kept: the sites are then counted into that. */
#pragma once

#include "analyzer/html/page.h"
#include "analyzer/render/view_json.h"

/* The profile, or its baseline. */
struct page_side {
    const struct blame *blame;
    const char *path;
    uint32_t *ids;     /* By function: its id on the page, which both sides share. */
    float *importance; /* By site: its shares of every metric and of the snapshots, added up. */
    bool has_metric[METRIC_COUNT];
    int64_t totals[METRIC_COUNT];
};

struct page_function {
    const struct blame *blame; /* With `function`, lends it its name. */
    uint32_t function;
    uint32_t listed_as; /* Its index in the script's list, or NO_ID. */
    bool by_module;     /* See matching.h. */
};

struct page {
    struct page_side sides[SIDES];
    size_t side_count;
    ARRAY(struct page_function) functions; /* By id. */
    struct json_object *listed;
    bool lists_nameless;
    bool pruned_trees, pruned_functions, pruned_calls;
};

enum { PROFILE, BASELINE }; /* Indexes of page->sides. */

struct json_object *page_data_build(const struct page_request *request);

void page_number_functions(struct page *page);
/* Returns the index in the script's list of the function with this id, listing it if need be. */
uint32_t page_list_function(struct page *page, uint32_t id);

static inline uint32_t page_id_of_call_site(const struct page_side *side, uint32_t call_site)
{
    return side->ids[side->blame->call_sites[call_site].function];
}

/* Each of these adds its keys to `data`, from the file of its name. */
void page_add_banners(struct page *page, struct json_object *data);
void page_add_summary(const struct page *page, struct json_object *data);
void page_add_timeline(struct page *page, struct json_object *data);

/* Adds to each site's sum its bytes at every snapshot, times that snapshot's factor. */
void page_add_history(const struct profile *profile, const double *factors, double *site_sums);

static inline void page_append_number(struct json_object *list, int64_t number)
{
    json_object_array_add(list, json_object_new_int64(number));
}

/* The figures of functions (self, and with callees) and of the calls between them. As in `report`,
 * a stack counts once for each, however often it recurs, and a function's calls to itself are none.
 */

/* Lists the most important functions and calls. Any other must have been listed before. */
struct page_calls *page_calls_start(struct page *page);

void page_calls_add(struct page_calls *calls, size_t side, uint32_t site, int64_t value);
void page_calls_close_series(struct page_calls *calls, size_t side);

/* Adds "self", "total" and "calls" to the data, and frees the rest. */
void page_calls_finish(struct page_calls *calls, struct json_object *data);
