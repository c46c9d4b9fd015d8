/* What is done with a block, in three stages that do not depend on each other:
 *
 *   select  every block, a random sample (count/sampler.h), or none
 *   name    find its stack, with or without Python's frames, and that stack's row; there is no row
 *           for a stack that --ignore-fn leaves out (count/rows.h)
 *   book    enter it in the block table, and add its weight to the row and to the live total
 *
 * The quick paths do the same for the commonest calls, and at any doubt hand over to these. */
#pragma once

#include "preload/count/blocks.h"
#include "preload/count/thread_state.h"

enum selection { SELECT_EVERY_BLOCK, SELECT_A_SAMPLE, SELECT_NO_BLOCK };

extern INTERNAL enum selection selection;

/* Sets that from the options, and picks the `entries` that suit it. */
void pipeline_start(void);

/* A block that the program is giving back, or resizing. */
struct old_block {
    void *pointer;      /* NULL for none. */
    struct block block; /* Its size is the part that counts. */
    union {
        uint64_t whole_size;  /* Set only if the block has ignored bytes. */
        uint64_t usable_size; /* Set only under --sample, if the allocator tells it. */
    };
};

/* Fills in `old` from its pointer. It must come before the allocator gets the block back, and one
 * of the next three must follow. */
void pipeline_take(struct thread_state *self, struct old_block *old);
void pipeline_released(struct thread_state *self, const struct old_block *old, hook_frame frame);
void pipeline_kept(struct thread_state *self, const struct old_block *old, hook_frame frame);

/* A new block, which may replace an old one. The two are never live at once. */
void pipeline_allocated(struct thread_state *self, void *pointer, uint64_t size,
                        const struct old_block *old, hook_frame frame, enum callee callee);

/* The last stage alone, for a quick path that selects every block and has found the row. */
void pipeline_book(struct thread_state *self, void *pointer, uint64_t size, uint32_t row);

/* Under --sample, the live total follows the allocator's own sizes of all blocks, which calibrate
 * the estimate (count/sampled_peak.h). This gives 0 where those sizes cannot be had. */
extern INTERNAL size_t (*pipeline_usable_size)(void *block);

HOT int64_t glibc_chunk_size(const void *block)
{
    return (int64_t)(((const size_t *)block)[-1] & ~(size_t)7);
}

/* The commonest calls. Their hooks jump straight to these, which take the hook's place on the
 * stack. */
struct entries {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *old, size_t size);
    void (*free)(void *pointer);
    void *(*plain_new)(size_t size);
    void *(*array_new)(size_t size);
};

extern INTERNAL struct entries entries; /* The ones in use. */
extern INTERNAL const struct entries quick_entries, quick_entries_with_planes;
extern INTERNAL const struct entries sampled_entries, sampled_entries_for_glibc;

/* From now on calls go to `first`, which may hand them on to `usual_entries`. Under the lock. */
void pipeline_divert(const struct entries *first);
extern INTERNAL struct entries usual_entries;

/* Makes an instance of a quick path: the including file's inline functions, with a constant. */
#define DEFINE_ENTRIES(name, constant, frame, free)                                                \
    static void *name##_malloc(size_t size)                                                        \
    {                                                                                              \
        return allocate(size, frame, constant);                                                    \
    }                                                                                              \
    static void *name##_calloc(size_t count, size_t size)                                          \
    {                                                                                              \
        return allocate_zeroed(count, size, frame, constant);                                      \
    }                                                                                              \
    static void *name##_realloc(void *old, size_t size)                                            \
    {                                                                                              \
        return resize(old, size, frame, constant);                                                 \
    }                                                                                              \
    static void *name##_new(size_t size)                                                           \
    {                                                                                              \
        return allocate_new(size, frame, CALLEE__Znwm, constant);                                  \
    }                                                                                              \
    static void *name##_array_new(size_t size)                                                     \
    {                                                                                              \
        return allocate_new(size, frame, CALLEE__Znam, constant);                                  \
    }                                                                                              \
    const struct entries name = {name##_malloc, name##_calloc, name##_realloc,                     \
                                 free,          name##_new,    name##_array_new};
