#include "analyzer/analysis/failures.h"

#include <string.h>

/* With no memory left, the exception that says so is refused some too. */
static bool is_aftermath(const struct profile *profile, const struct failure *failure)
{
    for (uint32_t at = failure->stack; at != 0; at = profile->stacks.items[at].caller) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[at].frame];
        const char *name =
            frame->location_count ? profile->locations.items[frame->first_location].function : NULL;
        if (name &&
            (strcmp(name, "__cxa_allocate_exception") == 0 || strcmp(name, "__cxa_throw") == 0))
            return true;
    }
    return false;
}

const struct failure *failure_most_telling(const struct profile *profile)
{
    int kind = FAILURE_LAST;
    while (kind != FAILURE_FIRST && is_aftermath(profile, &profile->failures[kind]))
        kind = kind == FAILURE_LAST ? FAILURE_LARGEST : FAILURE_FIRST;
    return &profile->failures[kind];
}

struct culprit failure_culprit(const struct blame *blame, const struct failure *failure)
{
    struct cursor at = blame_first(blame, failure->stack);
    struct culprit culprit = {.place = at.place, .via = blame_via(blame, failure->stack)};
    for (at = blame_next(blame, at); at.place != NO_ID && culprit.chain_length < CHAIN_LIMIT;
         at = blame_next(blame, at))
        culprit.chain[culprit.chain_length++].place = at.place;
    culprit.chain_continues = at.place != NO_ID;
    return culprit;
}
