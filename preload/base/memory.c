#include "preload/base/memory.h"

#include <sys/mman.h>

enum {
    SMALL_STEP = 256 << 10,
    HUGE_STEP = 2 << 20,
    /* From here on, one fault for 2 MiB beats 512 small ones, and the waste is a small share. */
    HUGE_STEPS_FROM = 2 << 20,
    RESERVE_SIZE = 192 << 10,
};

/* All under the lock. */
static struct address_range spare;
static size_t taken_bytes;
static bool spare_is_resident;
static bool reserve_is_open;
static struct {
    int64_t address_space, anonymous, file_backed;
} own;

void memory_account(int64_t address_space, int64_t anonymous, int64_t file_backed)
{
    own.address_space += address_space;
    own.anonymous += anonymous;
    own.file_backed += file_backed;
    if (recorder.header) {
        recorder.header->own_address_space = (uint64_t)own.address_space;
        recorder.header->own_anonymous = (uint64_t)own.anonymous;
        recorder.header->own_file = (uint64_t)own.file_backed;
    }
}

void memory_after_fork(void)
{
    own.file_backed = 0;
    spare = (struct address_range){0}; /* Another thread may have been changing it. */
}

void memory_open_reserve(bool open)
{
    reserve_is_open = open;
}

bool memory_reserve_is_open(void)
{
    return reserve_is_open;
}

static long map_private(size_t size)
{
    return system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

static void *refused(size_t size)
{
    alignas(64) static char reserve[RESERVE_SIZE];
    static size_t reserve_used;
    recorder_stop(REC_NO_MEMORY);
    if (!reserve_is_open || size > RESERVE_SIZE - reserve_used)
        return NULL;
    reserve_used += size;
    return reserve + reserve_used - size;
}

static long map_huge_step(void)
{
    long start = map_private(2 * (size_t)HUGE_STEP);
    if (start < 0)
        return start;
    long aligned = (long)round_up((uint64_t)start, HUGE_STEP);
    if (aligned > start)
        system_call(SYS_munmap, start, aligned - start);
    system_call(SYS_munmap, aligned + HUGE_STEP, start + HUGE_STEP - aligned);
    system_call(SYS_madvise, aligned, HUGE_STEP, MADV_HUGEPAGE);
    system_call(SYS_madvise, aligned, HUGE_STEP, MADV_POPULATE_WRITE);
    return aligned;
}

static bool refill(void)
{
    long start = taken_bytes >= HUGE_STEPS_FROM ? map_huge_step() : -1;
    spare_is_resident = start >= 0;
    long size = spare_is_resident ? HUGE_STEP : SMALL_STEP;
    if (start < 0)
        start = map_private(SMALL_STEP);
    if (start < 0)
        return false;
    spare = (struct address_range){(uintptr_t)start, (uintptr_t)(start + size)};
    memory_account(size, spare_is_resident ? size : 0, 0);
    return true;
}

void *memory_take(size_t size)
{
    size = round_up(size, 64);
    if (size > SMALL_STEP / 2)
        return memory_map_sparse(size, size);
    recorder_lock();
    void *block;
    if (size <= spare.end - spare.start || refill()) {
        block = (void *)spare.start;
        spare.start += size;
        taken_bytes += size;
        memory_account(0, spare_is_resident ? 0 : (int64_t)size, 0);
    } else {
        block = refused(size);
    }
    recorder_unlock();
    return block;
}

void *memory_map_sparse(size_t size, size_t touched)
{
    size = round_up(size, recorder.page_size);
    recorder_lock();
    long start = map_private(size);
    if (start >= 0)
        memory_account((int64_t)size, (int64_t)touched, 0);
    void *block = start < 0 ? refused(size) : (void *)start;
    recorder_unlock();
    return block;
}
