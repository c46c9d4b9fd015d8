/* The malloc family, but for its four commonest members, which are in tail_calls.c. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "preload/calls/general.h"
#include "preload/os/kernel.h"

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

/* A program with its own malloc may lack the newer calls, and its blocks must go back to it. */
static void release_sized(void *block, hook_frame frame)
{
    if (allocator_is_preempted())
        free(block);
    else
        release_block(block, frame);
}

EXPORT void free_sized(void *block, size_t size)
{
    (void)size;
    release_sized(block, HOOK_FRAME);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    (void)size;
    release_sized(block, HOOK_FRAME);
}

/* The real one is not called: in every allocator it is just realloc with a test for overflow. */
EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
    if (!__builtin_mul_overflow(count, size, &size))
        return allocator_is_preempted() ? realloc(old, size)
                                        : resize_block(old, size, HOOK_FRAME, CALLEE_reallocarray);
    finish_allocation(hook_enter(HOOK_FRAME, TO_ALLOCATE), NULL, UINT64_MAX, HOOK_FRAME,
                      CALLEE_reallocarray);
    errno = ENOMEM;
    return NULL;
}

static void *finish_aligned(struct thread_state *self, void *block, size_t alignment, size_t size,
                            hook_frame frame, enum callee callee)
{
    bool is_misuse = !block && allocator_refuses_alignment(alignment);
    return finish_allocation(self, block, is_misuse ? 0 : size, frame, callee);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_aligned(self, real.memalign(alignment, size), alignment, size, HOOK_FRAME,
                          CALLEE_memalign);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_aligned(self, real.aligned_alloc(alignment, size), alignment, size, HOOK_FRAME,
                          CALLEE_aligned_alloc);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    int error = real.posix_memalign(block, alignment, size);
    finish_allocation(self, error ? NULL : *block, error == EINVAL ? 0 : size, HOOK_FRAME,
                      CALLEE_posix_memalign);
    return error;
}

EXPORT void *valloc(size_t size)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_allocation(self, real.valloc(size), size, HOOK_FRAME, CALLEE_valloc);
}

/* What it asks for is whole pages. */
EXPORT void *pvalloc(size_t size)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    void *block = real.pvalloc(size);
    return finish_allocation(self, block, block ? round_up(size, page_size) : size, HOOK_FRAME,
                             CALLEE_pvalloc);
}
