/* The offline page: the files of page/, and the profile's data, as one HTML file. */
#pragma once

#include <stdio.h>

#include "analyzer/analysis/weights.h"

/* The page opens on the metric or snapshot of `first`. */
void page_write(const struct blame *blame, const struct weights *first, FILE *out);
