/* The pieces of --json output. Each `put` adds a member to an object. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/analysis/ranking.h"

/* Both return the new, empty value. With a NULL key, the parent is an array. */
struct json_object *put_object(struct json_object *parent, const char *key);
struct json_object *put_array(struct json_object *parent, const char *key);

void put_text(struct json_object *object, const char *key, const char *text);
void put_flag(struct json_object *object, const char *key, bool flag);
void put_number(struct json_object *object, const char *key, int64_t number);
/* UNMEASURED becomes null. */
void put_figure(struct json_object *object, const char *key, int64_t figure);

/* The file, process, ending, warnings and totals. */
void put_profile(struct json_object *object, const struct profile *profile, const char *path);
/* The metric, its unit, the snapshot and the total. */
void put_metric(struct json_object *object, const struct weights *weights);
/* The allocation function that the site called, as in "operator new[]"; NULL if it is not known. */
const char *callee_name(const struct profile *profile, uint32_t site);

/* The name, file, line and module. */
void put_call_site(struct json_object *object, const struct blame *blame, uint32_t call_site);
/* "functions", and what was hidden. */
void put_ranking(struct json_object *object, const struct blame *blame,
                 const struct ranking *ranking);

/* Writes it to standard output, and releases it. */
void print_json(struct json_object *root);
