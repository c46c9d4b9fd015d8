#include "preload/os/memory.h"

#include <sys/mman.h>

#include "preload/os/kernel.h"
#include "preload/os/lock.h"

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
static bool spare_is_resident, reserve_is_open;
static struct own_memory own;
static struct memory_listener listener;
static struct range_list first_list, *own_ranges = &first_list;
static long unlocked_page;

void memory_listen(struct memory_listener new_listener)
{
    listener = new_listener;
}

struct own_memory memory_own(void)
{
    return own;
}

void memory_account(int64_t anonymous, int64_t file_backed)
{
    lock_take();
    own.anonymous += anonymous;
    own.file_backed += file_backed;
    if (listener.changed)
        listener.changed(own);
    lock_release();
}

void memory_describe(struct process_layout *layout)
{
    layout->own_memory = (uintptr_t)&own_ranges;
}

void memory_unmap_all(void)
{
    static struct range_list list;
    for (list.older = own_ranges; list.older;) {
        list = *list.older; /* It lies in one of its own ranges. */
        for (size_t i = 0; i < list.count; i++)
            system_call(SYS_munmap, list.ranges[i].start,
                        list.ranges[i].end - list.ranges[i].start);
    }
}

void memory_after_fork(void)
{
    own.file_backed = 0;
    /* Another thread may have been changing these at the fork, and a child inherits no mlock. */
    spare = (struct address_range){0};
    unlocked_page = 0;
}

void memory_open_reserve(bool open)
{
    reserve_is_open = open;
}

bool memory_reserve_is_open(void)
{
    return reserve_is_open;
}

/* MCL_FUTURE locks new mappings, but not what is added to an old one. */
static long map_private(size_t size)
{
    if (!unlocked_page)
        return system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    long start =
        system_call(SYS_mremap, unlocked_page, page_size, size + page_size, MREMAP_MAYMOVE);
    if (start >= 0)
        unlocked_page = start + (long)size;
    return start;
}

void memory_stay_unlocked(void)
{
    lock_take();
    long start = unlocked_page ? unlocked_page : map_private(page_size);
    unlocked_page = start > 0 ? start : 0;
    lock_release();
}

static void add_range(struct address_range range)
{
    own.address_space += (int64_t)(range.end - range.start);
    struct range_list *list = own_ranges;
    if (list->count > 0 && list->ranges[list->count - 1].start == range.end) {
        list->ranges[list->count - 1].start = range.start;
    } else if (list->count < RANGES_PER_LIST) {
        list->ranges[list->count] = range;
        keep_order(); /* A fork may copy memory at any instant. */
        list->count++;
    }
}

void memory_adopt(struct address_range range)
{
    lock_take();
    long start = own_ranges->count == RANGES_PER_LIST ? map_private(page_size) : -1;
    if (start >= 0) {
        ((struct range_list *)start)->older = own_ranges;
        keep_order();
        own_ranges = (struct range_list *)start;
        add_range((struct address_range){(uintptr_t)start, (uintptr_t)start + page_size});
    }
    add_range(range);
    memory_account(0, 0);
    lock_release();
}

struct address_range memory_next_own_range(uintptr_t address)
{
    struct address_range lowest = {UINTPTR_MAX, UINTPTR_MAX};
    lock_take();
    if (unlocked_page && (uintptr_t)unlocked_page + page_size > address)
        lowest = (struct address_range){unlocked_page, unlocked_page + page_size};
    for (const struct range_list *list = own_ranges; list; list = list->older)
        for (size_t i = 0; i < list->count; i++)
            if (list->ranges[i].end > address && list->ranges[i].start < lowest.start)
                lowest = list->ranges[i];
    lock_release();
    return lowest;
}

static void *refused(size_t size)
{
    alignas(64) static char reserve[RESERVE_SIZE];
    static size_t reserve_used;
    if (listener.refused)
        listener.refused();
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
    memory_adopt(spare);
    memory_account(spare_is_resident ? size : 0, 0);
    return true;
}

void *memory_take(size_t size)
{
    size = round_up(size, 64);
    if (size > SMALL_STEP / 2)
        return memory_map_sparse(size, size);
    lock_take();
    void *block;
    if (size <= spare.end - spare.start || refill()) {
        block = (void *)spare.start;
        spare.start += size;
        taken_bytes += size;
        memory_account(spare_is_resident ? 0 : (int64_t)size, 0);
    } else {
        block = refused(size);
    }
    lock_release();
    return block;
}

void *memory_map_sparse(size_t size, size_t touched)
{
    size = round_up(size, page_size);
    lock_take();
    long start = map_private(size);
    if (start >= 0) {
        memory_adopt((struct address_range){(uintptr_t)start, (uintptr_t)start + size});
        memory_account((int64_t)touched, 0);
    }
    if (start >= 0 && touched >= HUGE_STEP) {
        system_call(SYS_madvise, start, size, MADV_HUGEPAGE);
        system_call(SYS_madvise, start, size, MADV_POPULATE_WRITE);
    }
    void *block = start < 0 ? refused(size) : (void *)start;
    lock_release();
    return block;
}

void memory_discard(void *block, size_t size)
{
    uintptr_t start = round_up((uintptr_t)block, page_size);
    uintptr_t end = ((uintptr_t)block + size) & -page_size;
    /* Smaller blocks may share a huge page, which this would break up. */
    if (size > SMALL_STEP / 2 && system_call(SYS_madvise, start, end - start, MADV_DONTNEED) == 0)
        memory_account(-(int64_t)(end - start), 0);
}
