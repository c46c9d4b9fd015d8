/* Which profile `check` judges when it is given a file, and whether it can. */
#pragma once

#include "analyzer/render/subject.h"

struct checked {
    struct subject *subject; /* The caller's. */
    char *path;
    ARRAY(char *) notes; /* What the reader of the verdict must know. */
    char *unclean;       /* The first note that says that the program did not end well; or NULL. */
};

/* Opens the file; or, if that is a wrapper's, the largest process's of its run. Fails unless it is
 * fit to be judged. Close both in any case. */
bool checked_open(struct checked *checked, struct subject *subject, const char *path,
                  const struct selectors *selectors, bool is_about_leaks, struct error *error);
void checked_close(struct checked *checked);
