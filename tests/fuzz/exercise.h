/* What the fuzz targets share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "analyzer/model/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the path of a file in memory that holds the bytes until the next call. */
const char *fuzz_file(const void *data, size_t size);

/* Prints the profile and writes it in both formats, each of which it then tries to load. Frees the
 * profile, which may be NULL. False if one of those files was refused. */
bool fuzz_exercise(struct profile *profile);
