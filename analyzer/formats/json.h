/* massline's JSON profile, as docs/formats.md and docs/profile.schema.json describe it. */
#pragma once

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
