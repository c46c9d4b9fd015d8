/* The quick path of --sample: a call that concerns no sample. The build turns this file's last
 * calls into jumps, so no frame is passed in one: the general path takes a frame of its own. */
#include "preload/calls/quick.h"
#include "preload/count/sampler.h"

HOT int64_t usable_size(void *block, bool is_glibc)
{
    return is_glibc ? glibc_chunk_size(block) : (int64_t)pipeline_usable_size(block);
}

/* The size is needed again only if the allocator refuses. */
HOT bool enter_and_keep_size(struct thread_state *self, uint64_t size, hook_frame place)
{
    if (!enter_unless_sampled(self, size, place))
        return false;
    self->sampler.passed_bytes = size;
    return true;
}

HOT void *note_and_leave(struct thread_state *self, void *block, bool is_glibc)
{
    self->newest_block = (uintptr_t)block;
    return rise_and_leave(self, block, usable_size(block, is_glibc));
}

HOT void *allocate_either(size_t size, hook_frame frame, bool is_glibc, enum callee callee)
{
    bool is_new = callee != CALLEE_malloc;
    struct thread_state *self = this_thread;
    if (enter_and_keep_size(self, size, frame)) {
        void *block = real.malloc(is_new && !size ? 1 : size);
        if (likely(block))
            return note_and_leave(self, block, is_glibc);
        size = sampler_take_back(self, self->sampler.passed_bytes);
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
    if (enter_and_keep_size(self, whole, frame)) {
        void *block = real.calloc(count, size);
        if (likely(block))
            return note_and_leave(self, block, is_glibc);
        return refused_without_frame(self, sampler_take_back(self, self->sampler.passed_bytes));
    }
    return general_calloc(count, size);
}

/* For a fall that has left too much held back. */
NOT_INLINED static void publish_and_free(void *pointer, int64_t usable)
{
    struct thread_state *self = this_thread;
    if (hook_enter_quickly(self, HOOK_PLACE)) {
        real.free(publish_and_leave(self, pointer));
    } else {
        self->live.room -= usable;
        general_free(pointer);
    }
}

/* It writes only private memory, so a fork or a stop cannot harm, and the thread state need not be
 * busy. The change is one addition, since a handler may allocate at any instant. */
HOT bool fall(struct thread_state *self, int64_t usable)
{
    self->live.room += usable;
    keep_order();
    return self->live.room <= self->live.span;
}

/* NULL is flagged in the filter. Other allocators may call free from inside their own functions. */
HOT void release(void *pointer, bool is_glibc)
{
    struct thread_state *self = this_thread;
    if (unlikely(blocks_may_hold((uintptr_t)pointer) || (!is_glibc && own_read(self->busy)))) {
        if (pointer)
            general_free(pointer);
        return;
    }
    int64_t usable = usable_size(pointer, is_glibc);
    if (likely(fall(self, usable)))
        real.free(pointer);
    else
        publish_and_free(pointer, usable);
}

HOT void *resize_no_sample(void *old, size_t size, hook_frame frame, bool is_glibc, bool has_old)
{
    struct thread_state *self = this_thread;
    if (unlikely(!size) || !enter_and_keep_size(self, size, frame))
        return general_realloc(old, size);
    int64_t usable = has_old ? usable_size(old, is_glibc) : 0;
    void *block = real.realloc(old, size);
    if (unlikely(!block))
        return refused_without_frame(self, sampler_take_back(self, self->sampler.passed_bytes));
    self->newest_block = (uintptr_t)block;
    self->live.room += usable - usable_size(block, is_glibc);
    if (unlikely((uint64_t)self->live.room > (uint64_t)self->live.span))
        return publish_and_leave(self, block);
    hook_leave(self);
    return block;
}

HOT void *resize(void *old, size_t size, hook_frame frame, bool is_glibc)
{
    if (likely(!blocks_may_hold((uintptr_t)old)))
        return resize_no_sample(old, size, frame, is_glibc, true);
    return old ? general_realloc(old, size) : resize_no_sample(NULL, size, frame, is_glibc, false);
}

static void sampled_free(void *pointer)
{
    release(pointer, false);
}

static void sampled_free_for_glibc(void *pointer)
{
    release(pointer, true);
}

DEFINE_ENTRIES(sampled_entries, false, HOOK_PLACE, sampled_free)
DEFINE_ENTRIES(sampled_entries_for_glibc, true, HOOK_PLACE, sampled_free_for_glibc)
