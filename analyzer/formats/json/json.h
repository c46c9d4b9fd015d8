/* massline's JSON profile, as docs/formats.md and docs/profile.schema.json describe it. */
#pragma once

#include "analyzer/base/error.h"
#include <json-c/json_object.h>
#include <stdio.h>

#include "analyzer/formats/input.h"
#include "analyzer/model/profile.h"

#define JSON_FORMAT_NAME "massline"

/* Raised only by a change that older readers would get wrong. New fields are simply optional. */
enum { JSON_FORMAT_VERSION = 1 };

/* The caller checks the stream. */
void json_write(const struct profile *profile, FILE *stream);

/* Fills in a new profile. Fails through the input. */
bool json_read(struct input *input, struct profile *profile);

/* Parts of the profile's JSON that the views' JSON repeats. The summary is without growth. */
struct json_object *json_ended_new(const struct ended *ended);
struct json_object *json_summary_new(const struct profile *profile);
struct json_object *json_sampling_new(const struct profile *profile);
struct json_object *json_suppression_new(const struct inspection *inspection, uint32_t rule);
/* Adds the measures from `first` on, as null where the profile lacks them. */
void json_put_measures(struct json_object *object, const struct profile *profile,
                       const int64_t *measures, enum measure first);

/* What views take for granted about a profile, checked for one that came from a JSON file. */

/* Checks every id, order and range. Also sums each of profile->totals that is not UNMEASURED, and
 * adds a warning if a snapshot's sites do not add up to its heap. */
bool profile_validate(struct profile *profile, struct error *error);
