/* Finds the name that a mistyped word was meant to be. Allocates nothing. */
#pragma once

#include <stddef.h>

/* Fill in the word and its length, then offer every name. */
struct spelling {
    const char *word;
    size_t length;
    const char *nearest; /* NULL while no name is near enough to suggest. */
    size_t distance;
};

void spelling_consider(struct spelling *spelling, const char *name);
