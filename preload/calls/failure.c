#include "preload/calls/failure.h"

#include <sys/resource.h>

#include "common/epochs.h"
#include "preload/count/thread_state.h"
#include "preload/loader/allocator.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/process/file_policy.h"

static uint64_t memory_limit(void)
{
    uint64_t space = kernel_limit(RLIMIT_AS), data = kernel_limit(RLIMIT_DATA);
    return space < data ? space : data;
}

/* Making a stack may take the last of the reserve. */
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
