/* The malloc family. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "preload/hooks/calls.h"

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

/* A request too large to count is recorded as the largest there is. */
static uint64_t saturating_product(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? UINT64_MAX : size;
}

void *finish_rare_allocation(struct writer *self, void *block, uint64_t size, hook_frame frame)
{
    return finish_allocation(self, block, size, frame);
}

EXPORT void *malloc(size_t size)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_allocation(self, real.malloc(size), size, HOOK_FRAME);
}

EXPORT void *calloc(size_t count, size_t size)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_allocation(self, real.calloc(count, size), saturating_product(count, size),
                             HOOK_FRAME);
}

HOT void release(void *pointer, hook_frame frame)
{
    if (!pointer)
        return;
    struct release begun = begin_release(pointer, frame);
    if (likely(begun.block.row) || !is_bootstrap_block(pointer))
        real.free(pointer);
    finish_release(begun, pointer, frame);
}

EXPORT void free(void *pointer)
{
    release(pointer, HOOK_FRAME);
}

void release_block(void *pointer, hook_frame frame)
{
    release(pointer, frame);
}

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

void *finish_resize(struct release release, void *old, void *block, uint64_t size, hook_frame frame)
{
    struct writer *self = release.self;
    if (unlikely(!block && size)) {
        if (release.block.row)
            slot_fill(slot_find((uintptr_t)old), (uintptr_t)old, release.block);
        if (self && recorder.pages_as_heap)
            pages_after_allocator(self, old, frame);
        return finish_rare_allocation(self, NULL, size, frame);
    }
    if (unlikely(!self || !block || recorder.paused)) {
        finish_release(release, old, frame);
        return block;
    }
    if (unlikely(!release.block.row) && !recorder.pages_as_heap && !is_bootstrap_block(old))
        event_unknown_release(self, frame);
    event_allocation(self, block, size, old, release.block, frame);
    hook_leave();
    return block;
}

HOT void *resize(void *old, size_t size, hook_frame frame)
{
    if (!old) {
        struct writer *self = hook_enter(frame, TO_ALLOCATE);
        return finish_rare_allocation(self, real.realloc(NULL, size), size, frame);
    }
    struct release begun = begin_release(old, frame);
    bool is_ours = unlikely(!begun.block.row) && is_bootstrap_block(old);
    void *block = is_ours ? bootstrap_resize(old, size) : real.realloc(old, size);
    return finish_resize(begun, old, block, size, frame);
}

EXPORT void *realloc(void *old, size_t size)
{
    return resize(old, size, HOOK_FRAME);
}

/* glibc's is this too, and no allocator that replaces it does otherwise. */
EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
    if (!__builtin_mul_overflow(count, size, &size))
        return allocator_is_preempted() ? realloc(old, size) : resize(old, size, HOOK_FRAME);
    finish_rare_allocation(hook_enter(HOOK_FRAME, TO_ALLOCATE), NULL, UINT64_MAX, HOOK_FRAME);
    errno = ENOMEM;
    return NULL;
}

/* A bad alignment is the caller's mistake, not a lack of memory. */
static void *finish_aligned(struct writer *self, void *block, size_t alignment, size_t size,
                            hook_frame frame)
{
    bool is_misuse = !block && (alignment & (alignment - 1) || alignment > SIZE_MAX / 2);
    return finish_rare_allocation(self, block, is_misuse ? 0 : size, frame);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_aligned(self, real.memalign(alignment, size), alignment, size, HOOK_FRAME);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_aligned(self, real.aligned_alloc(alignment, size), alignment, size, HOOK_FRAME);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    int error = real.posix_memalign(block, alignment, size);
    finish_rare_allocation(self, error ? NULL : *block, error == EINVAL ? 0 : size, HOOK_FRAME);
    return error;
}

EXPORT void *valloc(size_t size)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_rare_allocation(self, real.valloc(size), size, HOOK_FRAME);
}

/* What it asks for is whole pages. */
EXPORT void *pvalloc(size_t size)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    void *block = real.pvalloc(size);
    return finish_rare_allocation(self, block, block ? round_up(size, recorder.page_size) : size,
                                  HOOK_FRAME);
}
