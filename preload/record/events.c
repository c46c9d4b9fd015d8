#include "preload/record/events.h"

#include <sys/resource.h>

#include "common/epochs.h"
#include "preload/base/memory.h"
#include "preload/process/filing.h"
#include "preload/unwind/frames.h"

uint32_t event_unload(uintptr_t address, uint32_t row)
{
    frames_forget_module(address);
    return row & ~SLOT_WATCHED;
}

void event_retire_stale(struct writer *self, struct slot *slot, uintptr_t address)
{
    struct block block = slot_empty(slot, address);
    block.row &= ~SLOT_WATCHED;
    if (!block.row)
        return;
    recorder_count(REC_STALE_BLOCKS);
    event_book_release(self, block, false, block_footprint(block.size));
}

void event_unknown_release(struct writer *self, hook_frame frame)
{
    if (recorder.pages_as_heap)
        pages_after_allocator(self, NULL, frame);
    else if (!recorder.ever_paused)
        recorder_count(REC_UNKNOWN_FREES);
}

static uint64_t memory_limit(void)
{
    struct rlimit space = {RLIM_INFINITY, 0}, data = {RLIM_INFINITY, 0};
    if (!recorder.sandboxed) {
        system_call(SYS_prlimit64, 0, RLIMIT_AS, NULL, &space);
        system_call(SYS_prlimit64, 0, RLIMIT_DATA, NULL, &data);
    }
    return space.rlim_cur < data.rlim_cur ? space.rlim_cur : data.rlim_cur;
}

/* Making a stack may take the last of the reserve, which needs the lock. */
static uint32_t failure_stack(struct writer *writer, hook_frame frame)
{
    recorder_lock();
    memory_open_reserve(true);
    unwind_forget(writer->trail);
    uint32_t node = unwind(writer, frame);
    memory_open_reserve(false);
    recorder_unlock();
    return node;
}

void event_failure(uint64_t size, hook_frame frame)
{
    struct rec_header *header = recorder.header;
    struct writer *writer = this_thread.writer;
    struct rec_failure failure = {
        .size_bytes = size,
        .time_ns = recorder_time_ns(),
        .limit_bytes = memory_limit(),
        .node = writer ? failure_stack(writer, frame) : 0,
        .thread = writer ? writer->thread : REC_THREAD_OTHERS,
    };
    bool is_first = recorder_count(REC_FAILED_ALLOCATIONS) == 0;
    filing_now();
    if (failure.limit_bytes != RLIM_INFINITY && !recorder.sandboxed)
        gauges_read(header, "/proc/self/status");
    failure.live_bytes = level_current_bytes();
    failure.own_bytes = header->own_address_space;
    failure.address_space = header->latest.address_space;

    recorder_lock();
    if (is_first)
        header->failures[REC_FAILED_FIRST] = failure;
    if (size >= header->failures[REC_FAILED_LARGEST].size_bytes)
        header->failures[REC_FAILED_LARGEST] = failure;
    header->failures[REC_FAILED_LAST] = failure;
    recorder_unlock();
}
