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

/* Also takes one that is zeroed, or failed to open. */
void subject_close(struct subject *subject);
