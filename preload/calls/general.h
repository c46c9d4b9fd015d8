/* The three shapes of a hook, around a call to the real allocator. They serve every selection and
 * every state. */
#pragma once

#include "preload/calls/pipeline.h"
#include "preload/loader/allocator.h"
#include "preload/os/basics.h"
#include "preload/process/guard.h"

/* `self` is what hook_enter returned before the real call, and `block` is the call's result. */
void *finish_allocation(struct thread_state *self, void *block, uint64_t size, hook_frame frame,
                        enum callee callee);

struct release {
    struct thread_state *self;
    struct old_block old;
};

/* `pointer` is not NULL. */
struct release begin_release(void *pointer, hook_frame frame);
void finish_release(const struct release *release, hook_frame frame);

/* Ends a resize, begun with begin_release. With no `block`, the old one was freed if `size` is 0,
 * and is otherwise as it was. */
void *finish_resize(const struct release *release, void *block, uint64_t size, hook_frame frame,
                    enum callee callee);

/* All of new, of free and of realloc, for every hook that means just that. */
void *new_block(size_t size, hook_frame frame, enum callee callee);
void release_block(void *pointer, hook_frame frame);
void *resize_block(void *old, size_t size, hook_frame frame, enum callee callee);

/* As release_block, for a caller that has entered the hook, and has a pointer that is not NULL. */
void release_entered(struct thread_state *self, void *pointer, hook_frame frame);

/* For an allocator's function that may throw, so that no hook can be under way around it, and that
 * may or may not come down to malloc: call the first before it, and the second with its result. */
void begin_unguarded_allocation(void);
void *finish_unguarded_allocation(void *block, uint64_t size, hook_frame frame, enum callee callee);

/* A request too large to count is recorded as the largest there is. */
HOT uint64_t saturating_product(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? UINT64_MAX : size;
}

/* What new does once malloc has failed. The hooks define it. */
void *new_after_failure(size_t size, hook_frame frame, enum callee callee);

void *general_malloc(size_t size);
void *general_calloc(size_t count, size_t size);
void *general_realloc(void *old, size_t size);
void general_free(void *pointer);
void *general_new(size_t size);
void *general_array_new(size_t size);

/* These end a quick call that the allocator refused, for a caller that has no frame to pass. */
void *refused_without_frame(struct thread_state *self, uint64_t size);
void *new_refused_without_frame(struct thread_state *self, uint64_t size, enum callee callee);

#define GENERAL_ENTRIES                                                                            \
    {                                                                                              \
        general_malloc, general_calloc, general_realloc, general_free, general_new,                \
            general_array_new                                                                      \
    }

/* Requests that the allocator refused. */

/* Call it outside the hook. It works even after recording has stopped. */
void failure_note(uint64_t size, hook_frame frame);
