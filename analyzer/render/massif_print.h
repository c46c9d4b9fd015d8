/* Renders a profile exactly as Valgrind's ms_print renders its Massif file. */
#pragma once

#include <stdio.h>

#include "analyzer/model/profile.h"

struct massif_print_options {
    double threshold_percent;
    int64_t columns, rows;  /* Of the chart. */
    char *const *arguments; /* Echoed in the heading. NULL-terminated. */
};

void massif_print(const struct profile *profile, const struct massif_print_options *options,
                  FILE *stream);
