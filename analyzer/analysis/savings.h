/* Changes that would save memory, each at the line that allocates. No byte counts twice. */
#pragma once

#include "analyzer/blame/blame.h"

enum saving_kind {
    SAVING_REGROWTH,        /* The blocks that a container outgrew, over the whole run. */
    SAVING_UNUSED_CAPACITY, /* These two, and the last but one, need an inspection. */
    SAVING_DUPLICATES,
    SAVING_UNTOUCHED,
    SAVING_PINNED,
    SAVING_ROUNDING, /* At the peak. */
    SAVING_KINDS
};

extern const char *const saving_kind_names[SAVING_KINDS];

struct saving {
    enum saving_kind kind;
    uint32_t call_site;
    int64_t bytes;
    const struct type *type; /* Or NULL. */
    /* With regrowth, the size to reserve; with rounding, the size to fit in. Else UNMEASURED. */
    int64_t target_bytes;
    int64_t block_bytes; /* With rounding, the size that is asked for now. */
};

struct savings {
    ARRAY(struct saving) list; /* Largest first. */
};

struct savings savings_find(const struct blame *blame);
void savings_free(struct savings *savings);

/* True if it is large enough, beside the whole profile, for the summary to mention. */
bool saving_matters(const struct profile *profile, const struct saving *saving);

/* One sentence on what to do. The caller frees it. */
char *saving_advice(const struct saving *saving);
