/* A way of counting blocks. One is chosen at the start, so that the others cost it nothing. */
#pragma once

#include "preload/count/blocks.h"
#include "preload/count/thread_state.h"

/* A block that the program is giving back, or resizing. */
struct old_block {
    void *pointer; /* NULL for none. */
    struct block block;
};

struct method {
    /* Comes before the allocator gets the block back. One of the other three follows. */
    struct block (*take)(struct thread_state *self, void *pointer);
    void (*released)(struct thread_state *self, const struct old_block *old, hook_frame frame);
    void (*kept)(struct thread_state *self, const struct old_block *old, hook_frame frame);

    /* A new block, which may replace an old one. The two are never live at once. */
    void (*allocated)(struct thread_state *self, void *pointer, uint64_t size,
                      const struct old_block *old, hook_frame frame);
};

/* The commonest calls. Their hooks jump straight to these, which take the hook's place on the
 * stack.
 */
struct entries {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *old, size_t size);
    void (*free)(void *pointer);
    void *(*plain_new)(size_t size);
};

extern INTERNAL const struct method exact_method, sampled_method, pages_method;
extern INTERNAL const struct entries quick_entries, quick_entries_with_planes;
extern INTERNAL const struct entries sampled_entries, sampled_entries_for_glibc;

/* Makes its table, so call it only once. */
struct method ignoring_method(void);

/* The ones in use. */
extern INTERNAL struct method method;
extern INTERNAL struct entries entries;

void method_choose(void);
