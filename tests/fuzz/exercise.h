/* What the fuzz targets share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "analyzer/model/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the path of a file in memory that holds the bytes until the next call. */
const char *fuzz_file(const void *data, size_t size);

/* Prints the profile and writes it in both formats, and aborts unless each of those loads again.
 * Frees the profile, which may be NULL. */
void fuzz_exercise(struct profile *profile);
