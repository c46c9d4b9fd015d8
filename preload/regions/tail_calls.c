/* What is called first once the process has entered a region, and the quick path of --sample inside
 * one. The build turns this file's last calls into jumps, so what they lead to takes their place on
 * the stack. */
#include "preload/calls/quick.h"
#include "preload/loader/allocator.h"
#include "preload/regions/counting.h"

/* Enters the hook, unless the call is among the first of its kind, which get a stack. */
HOT bool enter_unless_early(struct thread_state *self, enum rec_call_kind kind, hook_frame place)
{
    if (unlikely(!hook_enter_if_ready(self, place)))
        return false;
    const struct rec_visits *record = innermost_visit(self)->record;
    if (likely(record && record->calls[kind] >= STACKS_WHEN_SAMPLING))
        return true;
    hook_leave(self);
    return false;
}

HOT bool enter_to_allocate(struct thread_state *self, uint64_t size, hook_frame place)
{
    if (unlikely(!enter_unless_early(self, REC_CALL_ALLOCATES, place)))
        return false;
    if (likely(size <= self->sampler.countdown))
        return true;
    hook_leave(self);
    return false;
}

HOT void *note_and_leave(struct thread_state *self, void *block, uint64_t size)
{
    sampler_pass_over(self, size);
    count_call(self, REC_CALL_ALLOCATES, exact_step((int64_t)size));
    self->newest_block = (uintptr_t)block;
    return rise_and_leave(self, block, (int64_t)pipeline_usable_size(block));
}

static void *sampled_malloc(size_t size)
{
    struct thread_state *self = this_thread;
    if (unlikely(!enter_to_allocate(self, size, HOOK_PLACE)))
        return general_malloc(size);
    void *block = real.malloc(size);
    return likely(block) ? note_and_leave(self, block, size) : refused_without_frame(self, size);
}

static void *sampled_calloc(size_t count, size_t size)
{
    struct thread_state *self = this_thread;
    uint64_t whole = saturating_product(count, size);
    if (unlikely(!enter_to_allocate(self, whole, HOOK_PLACE)))
        return general_calloc(count, size);
    void *block = real.calloc(count, size);
    return likely(block) ? note_and_leave(self, block, whole) : refused_without_frame(self, whole);
}

HOT void *allocate_new(size_t size, hook_frame place, enum callee callee)
{
    struct thread_state *self = this_thread;
    if (unlikely(!enter_to_allocate(self, size, place)))
        return callee == CALLEE__Znwm ? general_new(size) : general_array_new(size);
    void *block = real.malloc(size ? size : 1);
    return likely(block) ? note_and_leave(self, block, size)
                         : new_refused_without_frame(self, size, callee);
}

static void *sampled_new(size_t size)
{
    return allocate_new(size, HOOK_PLACE, CALLEE__Znwm);
}

static void *sampled_array_new(size_t size)
{
    return allocate_new(size, HOOK_PLACE, CALLEE__Znam);
}

/* NULL is flagged in the filter. */
static void sampled_free(void *pointer)
{
    struct thread_state *self = this_thread;
    if (unlikely(blocks_may_hold((uintptr_t)pointer) ||
                 !enter_unless_early(self, REC_CALL_FREES, HOOK_PLACE))) {
        general_free(pointer);
        return;
    }
    int64_t usable = (int64_t)pipeline_usable_size(pointer);
    live_fall(&self->live, usable);
    count_call(self, REC_CALL_FREES, step_of_unsampled_free(usable, allocator_is_glibc()));
    real.free(pointer);
    hook_leave(self);
}

static struct entries inside_entries;

#define ENTRY(name) (this_thread->unwinder.regions.depth ? inside_entries.name : usual_entries.name)

static void *enter_malloc(size_t size)
{
    return ENTRY(malloc)(size);
}

static void *enter_calloc(size_t count, size_t size)
{
    return ENTRY(calloc)(count, size);
}

static void *enter_realloc(void *old, size_t size)
{
    return ENTRY(realloc)(old, size);
}

static void enter_free(void *pointer)
{
    ENTRY(free)(pointer);
}

static void *enter_new(size_t size)
{
    return ENTRY(plain_new)(size);
}

static void *enter_array_new(size_t size)
{
    return ENTRY(array_new)(size);
}

void regions_divert_calls(void)
{
    if (selection == SELECT_A_SAMPLE)
        inside_entries = (struct entries){sampled_malloc, sampled_calloc, general_realloc,
                                          sampled_free,   sampled_new,    sampled_array_new};
    else if (usual_entries.free == quick_entries.free)
        inside_entries = region_entries;
    else if (usual_entries.free == quick_entries_with_planes.free)
        inside_entries = region_entries_with_planes;
    else
        return;
    pipeline_divert(&(struct entries){enter_malloc, enter_calloc, enter_realloc, enter_free,
                                      enter_new, enter_array_new});
}
