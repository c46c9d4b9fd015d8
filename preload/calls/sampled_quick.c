/* The quick path of --sample: a call that concerns no sample. The build turns this file's last
 * calls into jumps, so no frame is passed in one: the general path takes a frame of its own. */
#include "preload/calls/quick.h"
#include "preload/count/sampler.h"

HOT int64_t usable_size(void *block, bool is_glibc)
{
    return is_glibc ? glibc_chunk_size(block) : (int64_t)pipeline_usable_size(block);
}

HOT void *count_and_leave(struct thread_state *self, void *block, uint64_t size, bool is_glibc)
{
    int64_t usable = usable_size(block, is_glibc);
    sampler_pass_over(self, block, size);
    return rise_and_leave(self, block, usable);
}

HOT void *allocate_either(size_t size, hook_frame frame, bool is_glibc, enum callee callee)
{
    bool is_new = callee != CALLEE_malloc;
    struct thread_state *self = this_thread;
    if (enter_unless_sampled(self, size, frame)) {
        void *block = real.malloc(is_new && !size ? 1 : size);
        if (likely(block))
            return count_and_leave(self, block, size, is_glibc);
        return is_new ? new_refused_without_frame(self, size, callee)
                      : refused_without_frame(self, size);
    }
    return !is_new                  ? general_malloc(size)
           : callee == CALLEE__Znwm ? general_new(size)
                                    : general_array_new(size);
}

HOT void *allocate(size_t size, hook_frame frame, bool is_glibc)
{
    return allocate_either(size, frame, is_glibc, CALLEE_malloc);
}

HOT void *allocate_new(size_t size, hook_frame frame, enum callee callee, bool is_glibc)
{
    return allocate_either(size, frame, is_glibc, callee);
}

HOT void *allocate_zeroed(size_t count, size_t size, hook_frame frame, bool is_glibc)
{
    struct thread_state *self = this_thread;
    uint64_t whole = saturating_product(count, size);
    if (enter_unless_sampled(self, whole, frame)) {
        void *block = real.calloc(count, size);
        if (likely(block))
            return count_and_leave(self, block, whole, is_glibc);
        return refused_without_frame(self, whole);
    }
    return general_calloc(count, size);
}

/* It writes only private memory, so a fork or a stop cannot harm, and the thread state need not be
 * busy.
 */
HOT bool try_fall(struct thread_state *self, void *pointer, bool is_glibc)
{
    if (unlikely(blocks_may_hold((uintptr_t)pointer)))
        return false;
    int64_t usable = usable_size(pointer, is_glibc);
    if (unlikely(self->live.room + usable > self->live.span))
        return false;
    keep_order(); /* A handler may have allocated since. */
    self->live.room += usable;
    return true;
}

HOT void release(void *pointer, hook_frame frame, bool is_glibc)
{
    (void)frame;
    struct thread_state *self = this_thread;
    if (!pointer)
        return;
    /* Other allocators may call free from inside their own functions. */
    if (likely((is_glibc || !own_read(self->busy)) && try_fall(self, pointer, is_glibc)))
        real.free(pointer);
    else
        general_free(pointer);
}

HOT void *resize(void *old, size_t size, hook_frame frame, bool is_glibc)
{
    struct thread_state *self = this_thread;
    if (unlikely(!size) || !enter_unless_sampled(self, size, frame))
        return general_realloc(old, size);
    if (old && !try_fall(self, old, is_glibc)) {
        hook_leave(self);
        return general_realloc(old, size);
    }
    void *block = real.realloc(old, size);
    if (likely(block))
        return count_and_leave(self, block, size, is_glibc);
    self->live.room -= old ? usable_size(old, is_glibc) : 0;
    return refused_without_frame(self, size);
}

DEFINE_ENTRIES(sampled_entries, false, NULL)
DEFINE_ENTRIES(sampled_entries_for_glibc, true, NULL)
