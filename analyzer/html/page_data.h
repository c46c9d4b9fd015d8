/* What the page's script is given; page/data.js has the types. Every figure in it is exact. To stay
 * small it leaves out the least important functions, and merges the smallest branches of trees. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/analysis/flat.h"
#include "analyzer/formats/json_text.h"

/* Shared by the parts that build the data. */
struct page {
    const struct blame *blame;
    struct weights metrics[METRIC_COUNT]; /* Those that the profile has. */
    size_t metric_count;
    struct flat_table table;   /* Its `value` is the last metric's. */
    uint32_t *row_of_function; /* NO_ID for a function with no row of its own. */
    uint32_t *listed_as;       /* By row: its index in `functions`, or NO_ID. */
    struct json_object *functions;
    bool pruned; /* Some tree has merged branches. */
    bool lists_nameless;
    bool listed_all; /* No function with a figure was left out. */
};

struct json_object *page_data_build(const struct blame *blame, const struct weights *first);

/* page_functions.c */
void page_functions_start(struct page *page, const struct weights *first);
void page_functions_finish(struct page *page);
/* Returns the function's index in page->functions, having listed it if need be. */
uint32_t page_function(struct page *page, uint32_t function);

/* Each of these adds its keys to `data`, from the file of its name. */
void page_add_summary(const struct page *page, struct json_object *data);
void page_add_timeline(struct page *page, struct json_object *data);
void page_add_trees(struct page *page, struct json_object *data);

static inline void page_put_text(struct json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, json_text_new(text));
}

static inline void page_put_number(struct json_object *object, const char *key, int64_t number)
{
    json_object_object_add(object, key,
                           number == UNMEASURED ? NULL : json_object_new_int64(number));
}

/* These three return what they added. */
static inline struct json_object *page_put_list(struct json_object *object, const char *key)
{
    struct json_object *list = json_object_new_array();
    json_object_object_add(object, key, list);
    return list;
}

static inline struct json_object *page_append(struct json_object *list, struct json_object *item)
{
    json_object_array_add(list, item);
    return item;
}

static inline struct json_object *page_append_number(struct json_object *list, int64_t number)
{
    return page_append(list, json_object_new_int64(number));
}

/* Adds to each site's sum its bytes at every snapshot, times that snapshot's factor. */
void page_add_history(const struct profile *profile, const double *factors, double *site_sums);
