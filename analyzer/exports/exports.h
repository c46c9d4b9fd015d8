/* One metric in other tools' formats. In each, the values sum to the metric's total. The caller
 * checks the stream. */
#pragma once

#include <stdio.h>

#include "analyzer/analysis/weights.h"

enum format {
    FORMAT_NOT_GIVEN = -1,
    FORMAT_FOLDED,
    FORMAT_CALLGRIND,
    FORMAT_PPROF,
    FORMAT_DOT,
    FORMAT_MASSIF
};

#define FORMAT_NAMES "folded|callgrind|pprof|dot|massif"

struct export_options {
    enum format format;
    const char *output;
    struct selectors selectors;
};

/* `massline export`: opens the profile, and has one of the writers below write it. */
bool export_file(const struct export_options *options, const char *path, struct error *error);

void export_folded(const struct blame *blame, const struct weights *weights, FILE *stream);
void export_callgrind(const struct blame *blame, const struct weights *weights, FILE *stream);
void export_dot(const struct blame *blame, const struct weights *weights, FILE *stream);

/* With `weights`, the file has that as its only tree; with NULL, it has the whole timeline. Cuts
 * the profile down to what was selected, so the blame is of no more use afterwards. */
void export_massif(struct profile *profile, const struct blame *blame,
                   const struct weights *weights, FILE *stream);

/* Users' text on one line and in valid UTF-8, and never empty. The caller frees it. */
char *export_text(const char *text);
