/* --python: hooks on the interpreter's allocator, whose small blocks never reach malloc. They wrap
 * it, and what it asks of malloc meanwhile goes unrecorded, so nothing counts twice. */
#pragma once

#include "preload/calls/pipeline.h"
#include "preload/python/interpreter.h"

enum { PYTHON_DOMAINS = PYTHON_DOMAIN_OBJECTS + 1, PYTHON_STRANGERS = 256 };

struct python_hooks {
    struct python_allocator wrapped[PYTHON_DOMAINS];
    struct entries entries; /* The pipeline's, which python_entries wrap. */
    /* Until this is set, hooks that are left from an earlier attach only pass calls on. */
    _Atomic bool is_on;
    bool is_quick, is_sampled;
    bool may_be_dropped;      /* They lie over another's hooks, whose removal takes them along. */
    bool is_late;             /* Some of its blocks are older than the hooks. */
    size_t largest_unwatched; /* Under --sample: no block up to this size comes from malloc. */
    size_t filter_mask;       /* Without --sample it is 0, so every block gets the place of NULL. */
    _Atomic uintptr_t strangers[PYTHON_STRANGERS]; /* Callers of malloc that are no interpreter. */
};

extern INTERNAL struct python_hooks python_hooks;
extern INTERNAL const struct python_allocator python_wrappers[PYTHON_DOMAINS];
extern INTERNAL const struct entries python_entries;

/* Called before malloc, from code that may be an interpreter's which is not yet hooked. */
void python_meet(uintptr_t caller);

/* These take their wrapper's place on the stack. */
void *python_malloc(void *context, size_t size, const struct python_allocator *wrapped);
void *python_calloc(void *context, size_t count, size_t size,
                    const struct python_allocator *wrapped);
void *python_realloc(void *context, void *old, size_t size, const struct python_allocator *wrapped);
void python_free(void *context, void *block, const struct python_allocator *wrapped);
