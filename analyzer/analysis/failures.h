/* Requests that the allocator refused. Both take a profile that has some. */
#pragma once

#include "analyzer/analysis/ranking.h"

/* The last request to fail is the one that a program dies of, unless its death made that one. */
const struct failure *failure_most_telling(const struct profile *profile);

/* Who asked, and how it was reached. It has no figures. */
struct culprit failure_culprit(const struct blame *blame, const struct failure *failure);
