/* Rankings and flat tables as text. Under each function of a ranking come its lines, if it has
 * several, and how it was reached. */
#pragma once

#include "analyzer/analysis/flat.h"
#include "analyzer/analysis/ranking.h"
#include "analyzer/render/terminal.h"

/* Lets a feature add a line of its own under each function. */
struct ranking_footnote {
    void (*print)(void *context, const struct ranking_entry *entry, int column);
    void *context;
};

/* Prints at most `limit` functions, and as many callers under one that is broken down. Returns how
 * many it left out, callers included. The footnote may be NULL. */
size_t ranking_print(struct terminal *terminal, const struct blame *blame,
                     const struct weights *weights, const struct ranking *ranking, size_t limit,
                     const struct ranking_footnote *footnote);

/* Adds "name  file:line" to the line, shortening the name so that the location still fits. */
void print_name_and_location(struct terminal *terminal, enum style style, const char *name,
                             const char *location);

/* Prints the callers of an entry on a line of their own, if it has any. */
void chain_print(struct terminal *terminal, const struct blame *blame,
                 const struct ranking_entry *entry, int column);

/* The callers of callers get fewer lines, unless all were asked for. */
static inline size_t nested_limit(size_t limit, int depth)
{
    return depth > 1 && limit > 3 && limit < SIZE_MAX ? 3 : limit;
}

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

struct json_object;

struct flat_layout {
    enum grouping grouping;
    enum unit unit;
    int64_t total;
    size_t limit;
    bool has_calls;
};

void print_flat_table(struct terminal *terminal, const struct flat_table *table,
                      const struct flat_layout *layout);
void put_flat_table(struct json_object *object, const struct flat_table *table,
                    const struct flat_layout *layout);
