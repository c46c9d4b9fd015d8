/* The log and the rows, as spans: values that held from one moment up to another. */
#pragma once

#include "analyzer/recording/reader.h"

struct span {
    uint32_t site;         /* NO_ID for a writer's totals. */
    uint32_t from, to;     /* from < to <= last_moment + 1 */
    const int64_t *values; /* A site's bytes, or REC_SUMS sums. */
};

void spans_visit(const struct reader *reader, void (*visit)(const struct span *span, void *context),
                 void *context);
