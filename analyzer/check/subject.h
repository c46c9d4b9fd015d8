/* Which profile `check` judges when it is given a file, and whether it can. */
#pragma once

#include "analyzer/analysis/weights.h"
#include "analyzer/model/figure.h"
#include "analyzer/render/subject.h"

struct checked {
    struct subject *subject; /* The caller's. */
    struct subject wrapper;  /* What was given, if another is judged in its place; else zeroed. */
    char *path;
    bool may_miss_program; /* It is a wrapper that may have run the real program unprofiled. */
    ARRAY(char *) notes;   /* What the reader of the verdict must know. */
    char *unclean; /* The first note that says that the program did not end well; or NULL. */
};

/* Opens the file; or, with `unwraps`, if that is a wrapper's, the largest process's of its run.
 * Borrows the path. Close both in any case. */
bool checked_open(struct checked *checked, struct subject *subject, const char *path,
                  const struct selectors *selectors, bool unwraps, struct error *error);

/* The profile of the file that was named. */
static inline const struct subject *checked_given(const struct checked *checked)
{
    return checked->wrapper.profile ? &checked->wrapper : checked->subject;
}

/* NULL unless the path, which may be NULL, is the profile of another process of the first's run. */
struct profile *load_other_of_run(const struct profile *first, const char *path);

/* The largest process behind a wrapper need not be the largest by every metric. If another is over
 * the limit that this figure keeps, widens the figure, and notes which. METRIC_RESIDENT means RSS.
 */
void checked_doubt_by_others(struct checked *checked, enum metric metric, int64_t limit,
                             struct figure *figure);

void checked_close(struct checked *checked);
