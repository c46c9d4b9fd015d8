/* `massline diff`: two profiles, or two snapshots of one, compared by the usual metrics. */
#pragma once

#include "analyzer/compare/comparison.h"

struct diff_options {
    int64_t snapshots[SIDES];
    enum grouping by;
    bool json, markdown;
    struct selectors selectors;
};

bool diff_check_options(const struct diff_options *options, int file_count, struct error *error);

/* Takes one or two paths, which end with NULL. Fails before it has printed any of the result. */
bool diff_show(const struct diff_options *options, char *const *paths, struct error *error);
