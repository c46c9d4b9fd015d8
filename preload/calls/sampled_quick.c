/* The hot path of --sample: a call that concerns no sample. The build turns this file's last calls
 * into jumps, so no frame is passed in one: the general path takes a frame of its own. */
#include "preload/calls/general.h"
#include "preload/calls/sampled.h"
#include "preload/count/sampler.h"

HOT int64_t usable_size(void *block, bool is_glibc)
{
    return is_glibc ? glibc_chunk_size(block) : (int64_t)sampled_usable_size(block);
}

HOT bool enter_unless_sampled(struct thread_state *self, uint64_t size, hook_frame frame)
{
    return likely(size <= self->sampler.countdown) && likely(hook_enter_quickly(self, frame));
}

NOT_INLINED static void *publish_and_leave(struct thread_state *self, void *block)
{
    live_publish(&self->live);
    hook_leave(self);
    return block;
}

HOT void *count_and_leave(struct thread_state *self, void *block, uint64_t size, bool is_glibc)
{
    int64_t usable = usable_size(block, is_glibc);
    self->sampler.countdown -= size;
    sampled_count(self, block, size);
    if (unlikely((self->live.room -= usable) < 0))
        return publish_and_leave(self, block);
    hook_leave(self);
    return block;
}

HOT void *allocate(size_t size, hook_frame frame, bool is_glibc, bool is_new)
{
    struct thread_state *self = this_thread;
    if (enter_unless_sampled(self, size, frame)) {
        void *block = real.malloc(is_new && !size ? 1 : size);
        if (likely(block))
            return count_and_leave(self, block, size, is_glibc);
        return is_new ? sampled_new_refused(self, size) : sampled_refused(self, size);
    }
    return is_new ? general_new(size) : general_malloc(size);
}

HOT void *allocate_zeroed(size_t count, size_t size, hook_frame frame, bool is_glibc)
{
    struct thread_state *self = this_thread;
    uint64_t whole = saturating_product(count, size);
    if (enter_unless_sampled(self, whole, frame)) {
        void *block = real.calloc(count, size);
        if (likely(block))
            return count_and_leave(self, block, whole, is_glibc);
        return sampled_refused(self, whole);
    }
    return general_calloc(count, size);
}

/* It writes only private memory, so a fork or a stop cannot harm, and the thread state need not be
 * busy.
 */
HOT bool try_fall(struct thread_state *self, void *pointer, bool is_glibc)
{
    if (unlikely(samples_may_hold((uintptr_t)pointer)))
        return false;
    int64_t usable = usable_size(pointer, is_glibc);
    if (unlikely(self->live.room + usable > self->live.span))
        return false;
    keep_order(); /* A handler may have allocated since. */
    self->live.room += usable;
    return true;
}

HOT void release(void *pointer, bool is_glibc)
{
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
    return sampled_refused(self, size);
}

#define SAMPLED_ENTRIES(name, is_glibc)                                                            \
    static void *name##_malloc(size_t size)                                                        \
    {                                                                                              \
        return allocate(size, HOOK_FRAME, is_glibc, false);                                        \
    }                                                                                              \
    static void *name##_calloc(size_t count, size_t size)                                          \
    {                                                                                              \
        return allocate_zeroed(count, size, HOOK_FRAME, is_glibc);                                 \
    }                                                                                              \
    static void *name##_realloc(void *old, size_t size)                                            \
    {                                                                                              \
        return resize(old, size, HOOK_FRAME, is_glibc);                                            \
    }                                                                                              \
    static void name##_free(void *pointer)                                                         \
    {                                                                                              \
        release(pointer, is_glibc);                                                                \
    }                                                                                              \
    static void *name##_new(size_t size)                                                           \
    {                                                                                              \
        return allocate(size, HOOK_FRAME, is_glibc, true);                                         \
    }                                                                                              \
    const struct entries name = {name##_malloc, name##_calloc, name##_realloc, name##_free,        \
                                 name##_new};

SAMPLED_ENTRIES(sampled_entries, false)
SAMPLED_ENTRIES(sampled_entries_for_glibc, true)
