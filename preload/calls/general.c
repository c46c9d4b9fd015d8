#include "preload/calls/general.h"

#include <sys/resource.h>

#include "common/epochs.h"
#include "preload/count/thread_state.h"
#include "preload/loader/allocator.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/unwind/frames.h"

static const struct old_block no_old_block;

HOT void tell_regions(struct thread_state *self, const struct old_block *old, const void *block,
                      uint64_t size, hook_frame frame)
{
    if (likely(self->unwinder.regions.depth == 0))
        return;
    FOR_EACH_FEATURE (each, call_in_region) {
        (*each)->call_in_region(self, old, block, size, frame);
        break;
    }
}

void *finish_allocation(struct thread_state *self, void *block, uint64_t size, hook_frame frame,
                        enum callee callee)
{
    if (likely(self)) {
        if (likely(block)) {
            pipeline_allocated(self, block, size, &no_old_block, frame, callee);
            tell_regions(self, &no_old_block, block, size, frame);
        }
        hook_leave(self);
    }
    if (unlikely(!block) && size)
        failure_note(size, frame);
    return block;
}

COLD static void end_watch(struct thread_state *self, uintptr_t address)
{
    FEATURES_ANNOUNCE(watched_block_ends, (self, address));
    frames_forget_module(address);
}

HOT struct release take(struct thread_state *self, void *pointer)
{
    struct release release = {self, {.pointer = pointer}};
    if (likely(self))
        pipeline_take(self, &release.old);
    if (unlikely(release.old.block.is_watched)) {
        end_watch(self, (uintptr_t)pointer);
    }
    release.old.block.is_watched = false;
    return release;
}

HOT bool is_from_bootstrap(const struct old_block *old)
{
    return unlikely(!old->block.row) && is_bootstrap_block(old->pointer);
}

struct release begin_release(void *pointer, hook_frame frame)
{
    return take(hook_enter(frame, TO_RELEASE), pointer);
}

void finish_release(const struct release *release, hook_frame frame)
{
    if (unlikely(!release->self))
        return;
    if (!is_from_bootstrap(&release->old)) {
        pipeline_released(release->self, &release->old, frame);
        tell_regions(release->self, &release->old, NULL, 0, frame);
    }
    hook_leave(release->self);
}

void release_entered(struct thread_state *self, void *pointer, hook_frame frame)
{
    struct release release = take(self, pointer);
    if (!is_from_bootstrap(&release.old))
        real.free(pointer);
    finish_release(&release, frame);
}

void release_block(void *pointer, hook_frame frame)
{
    if (pointer)
        release_entered(hook_enter(frame, TO_RELEASE), pointer, frame);
}

void *finish_resize(const struct release *release, void *block, uint64_t size, hook_frame frame,
                    enum callee callee)
{
    struct thread_state *self = release->self;
    bool is_ours = is_from_bootstrap(&release->old);
    if (unlikely(!block && size)) {
        if (self && !is_ours)
            pipeline_kept(self, &release->old, frame);
        return finish_allocation(self, NULL, size, frame, callee);
    }
    if (unlikely(!self || !block || owner_is_paused())) {
        finish_release(release, frame);
        return block;
    }
    const struct old_block *old = is_ours ? &no_old_block : &release->old;
    pipeline_allocated(self, block, size, old, frame, callee);
    tell_regions(self, old, block, size, frame);
    hook_leave(self);
    return block;
}

void *resize_block(void *old, size_t size, hook_frame frame, enum callee callee)
{
    if (!old) {
        struct thread_state *self = hook_enter(frame, TO_ALLOCATE);
        callee =
            callee == CALLEE_reallocarray ? CALLEE_REALLOCARRAY_OF_NULL : CALLEE_REALLOC_OF_NULL;
        return finish_allocation(self, real.realloc(NULL, size), size, frame, callee);
    }
    struct release release = begin_release(old, frame);
    void *block =
        is_from_bootstrap(&release.old) ? bootstrap_resize(old, size) : real.realloc(old, size);
    return finish_resize(&release, block, size, frame, callee);
}

void begin_unguarded_allocation(void)
{
    if (thread_state_current() && !thread_state_hook_under_way())
        this_thread->newest_block = 0;
}

void *finish_unguarded_allocation(void *block, uint64_t size, hook_frame frame, enum callee callee)
{
    if (block && this_thread->newest_block == (uintptr_t)block)
        return block;
    return finish_allocation(hook_enter(frame, TO_ALLOCATE), block, size, frame, callee);
}

void *refused_without_frame(struct thread_state *self, uint64_t size)
{
    return finish_allocation(self, NULL, size, HOOK_FRAME, NO_CALLEE);
}

void *new_refused_without_frame(struct thread_state *self, uint64_t size, enum callee callee)
{
    hook_leave(self);
    return new_after_failure(size, HOOK_FRAME, callee);
}

void *general_malloc(size_t size)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_allocation(self, real.malloc(size), size, HOOK_FRAME, CALLEE_malloc);
}

void *general_calloc(size_t count, size_t size)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    return finish_allocation(self, real.calloc(count, size), saturating_product(count, size),
                             HOOK_FRAME, CALLEE_calloc);
}

void *general_realloc(void *old, size_t size)
{
    return resize_block(old, size, HOOK_FRAME, CALLEE_realloc);
}

void general_free(void *pointer)
{
    release_block(pointer, HOOK_FRAME);
}

void *new_block(size_t size, hook_frame frame, enum callee callee)
{
    struct thread_state *self = hook_enter(frame, TO_ALLOCATE);
    void *block = real.malloc(size ? size : 1);
    finish_allocation(self, block, block ? size : 0, frame, callee);
    return likely(block) ? block : new_after_failure(size, frame, callee);
}

void *general_new(size_t size)
{
    return new_block(size, HOOK_FRAME, CALLEE__Znwm);
}

void *general_array_new(size_t size)
{
    return new_block(size, HOOK_FRAME, CALLEE__Znam);
}

static uint64_t memory_limit(void)
{
    uint64_t space = kernel_limit(RLIMIT_AS), data = kernel_limit(RLIMIT_DATA);
    return space < data ? space : data;
}

/* Memory has just run out, so new frames and nodes may come from the reserve. */
static uint32_t failure_stack(struct thread_state *self, hook_frame frame)
{
    memory_open_reserve(true);
    unwinder_forget(&self->unwinder);
    uint32_t node = unwind(&self->unwinder, frame);
    memory_open_reserve(false);
    return node;
}

COLD void failure_note(uint64_t size, hook_frame frame)
{
    if (!owner_has_recording() || thread_state_hook_under_way() || allocator_is_bootstrapping() ||
        owner_header()->stop == REC_SANDBOXED)
        return;
    bool is_first = owner_count(REC_FAILED_ALLOCATIONS) == 0;
    file_create_now();
    lock_take();
    struct rec_header *header = owner_header();
    struct thread_state *self = thread_state_current();
    struct rec_failure failure = {
        .size_bytes = size,
        .time_ns = owner_time_ns(),
        .limit_bytes = memory_limit(),
        .node = self ? failure_stack(self, frame) : 0,
        .thread = self ? rec_stamp_thread(self->thread_stamp) : REC_THREAD_OTHERS,
        .live_bytes = thread_states_live_bytes(),
    };
    if (failure.limit_bytes != RLIM_INFINITY)
        gauges_read(header, OWN_PROC "/status");
    failure.own_bytes = header->own_address_space;
    failure.address_space = header->latest.address_space;
    if (is_first)
        header->failures[REC_FAILED_FIRST] = failure;
    if (size >= header->failures[REC_FAILED_LARGEST].size_bytes)
        header->failures[REC_FAILED_LARGEST] = failure;
    header->failures[REC_FAILED_LAST] = failure;
    lock_release();
}
