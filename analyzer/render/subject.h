/* A profile that a command has opened, with its blame. */
#pragma once

#include "analyzer/analysis/weights.h"

struct subject {
    const char *path;
    struct profile *profile;
    struct blame *blame;
};

/* Loads the file, and gives its notices on stderr. Borrows the path and the selectors. */
bool subject_open(struct subject *subject, const char *path, const struct selectors *selectors,
                  struct error *error);

/* For a comparison. If either profile lacks qualified names, leaves both with bare ones, and says
 * so where that merges functions. Either may be zeroed. */
void subjects_spell_alike(struct subject subjects[2]);

/* Also takes one that is zeroed, or failed to open. */
void subject_close(struct subject *subject);
