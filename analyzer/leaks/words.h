/* An inspection in words. The caller frees each text. */
#pragma once

#include <json-c/json.h>

#include "analyzer/leaks/retainers.h"
#include "analyzer/render/ranking_print.h"

/* "195.3 KiB in 200 blocks". */
char *amount_text(struct amount amount);

/* "1.0 KiB in 2 blocks definitely lost, 16 B in 1 block indirectly, ...", or "nothing is lost". */
char *leaks_text(const struct inspection *inspection);

/* What the suppressions hid, and how many did nothing; NULL if there were none. */
char *suppressions_text(const struct inspection *inspection);

/* "clients (server.c:12)". */
char *root_text(const struct root *root);

/* The root and each function on the way, with the arrow between. */
char *retaining_path_text(const struct retainers *retainers, uint32_t path_node, const char *arrow);

/* A line that names the fields on the way to most of its bytes, if any is known. */
void print_way_by_fields(struct terminal *terminal, const struct retainers *retainers,
                         const struct retainer *retainer, int column);

void put_root(struct json_object *object, const struct root *root);
void put_retainer(struct json_object *object, const struct retainers *retainers,
                  const struct retainer *retainer);

/* As ranking_print, with the path from a root under each function if the heap was inspected. */
size_t ranking_print_with_retainers(struct terminal *terminal, const struct blame *blame,
                                    const struct weights *weights, const struct ranking *ranking,
                                    size_t limit);
