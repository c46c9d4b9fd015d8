#include "preload/calls/clearing.h"

#include <string.h>

#include "preload/loader/allocator.h"
#include "preload/loader/glibc_arenas.h"
#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/process/feature.h"
#include "preload/store/plan.h"

enum {
    ALWAYS_WRITTEN_BYTES = 1024,
    ALWAYS_READ_BYTES = 64 << 10,
    PAGES_PER_QUERY = 256,
    GRANT_PROBES = 32,
};

static struct allocator wrapped;
static size_t (*usable_size)(void *block);
static _Atomic uint64_t granted_sizes[SIZE_BITS / 64];
static size_t (*usual_size)(size_t size, int flags);
static struct large_grant *large_grants;

/* Writing zeros over zeros would make pages resident that the program never uses. */
static void clear_unless_zero(char *start, char *end)
{
    for (char *next; start < end; start = next) {
        next = (char *)((uintptr_t)start | (page_size - 1)) + 1;
        size_t size = (size_t)((next < end ? next : end) - start);
        if (*start || memcmp(start, start + 1, size - 1) != 0)
            memset(start, 0, size);
    }
}

static void clear_resident_pages(char *start, char *end)
{
    unsigned char is_resident[PAGES_PER_QUERY];
    for (char *page = (char *)((uintptr_t)start & -page_size); page < end;) {
        size_t count = round_up((size_t)(end - page), page_size) / page_size;
        count = count < PAGES_PER_QUERY ? count : PAGES_PER_QUERY;
        if (system_call(SYS_mincore, page, count * page_size, is_resident) != 0)
            return;
        for (size_t i = 0; i < count; i++, page += page_size)
            if (is_resident[i] & 1)
                clear_unless_zero(page > start ? page : start,
                                  page + page_size < end ? page + page_size : end);
    }
}

static void *clear(char *block, size_t from, size_t to)
{
    if (from >= to)
        return block;
    if (to - from <= ALWAYS_WRITTEN_BYTES)
        return (char *)memset(block + from, 0, to - from) - from;
    (to - from <= ALWAYS_READ_BYTES ? clear_unless_zero : clear_resident_pages)(block + from,
                                                                                block + to);
    return block;
}

/* 0 if it is not known. tcmalloc allocates when it is first asked. */
size_t clearing_granted_size(void *block)
{
    static _Thread_local bool is_asking;
    if (!usable_size || is_asking)
        return 0;
    is_asking = true;
    size_t size = usable_size(block);
    is_asking = false;
    return size;
}

/* mimalloc takes what it skips for alignment off a block's size, which is then no size class. */
static void note_granted(size_t size)
{
    uint64_t bit = bit_of_size(size), mask = UINT64_C(1) << bit % 64;
    if (bit < SIZE_BITS && size_of_bit(bit) == size && !(granted_sizes[bit / 64] & mask))
        granted_sizes[bit / 64] |= mask;
}

/* Entries are never taken out, which would slow every free. A full neighbourhood loses its first.
 */
static void note_if_large_grant(void *block, size_t size, size_t granted)
{
    if (!large_grants || granted <= size || granted - size > UINT32_MAX ||
        (usual_size && size && granted <= usual_size(size, 0)))
        return;
    uintptr_t address = (uintptr_t)block;
    size_t home = address * 0x9E3779B97F4A7C15U >> (64 - LARGE_GRANT_BITS);
    struct large_grant *grant = &large_grants[home];
    for (size_t i = 0; i < GRANT_PROBES; i++) {
        struct large_grant *next = &large_grants[(home + i) % LARGE_GRANTS];
        uintptr_t held = 0;
        if (__atomic_compare_exchange_n(&next->address, &held, address, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED) ||
            held == address) {
            grant = next;
            break;
        }
    }
    *grant = (struct large_grant){address, (uint32_t)size, (uint32_t)(granted - size)};
}

enum alignment { USUAL_ALIGNMENT, SPECIAL_ALIGNMENT };

/* A block that glibc has just mapped is all zeros already. */
static void *clear_new(void *block, size_t from, size_t size, enum alignment alignment)
{
    if (!block || (allocator_is_glibc() && glibc_block_is_mapped(block)))
        return block;
    size_t granted = clearing_granted_size(block);
    if (alignment == USUAL_ALIGNMENT)
        note_granted(granted);
    else
        note_if_large_grant(block, size, granted);
    return clear(block, from, granted > size ? granted : size);
}

static void *clearing_malloc(size_t size)
{
    return clear_new(wrapped.malloc(size), 0, size, USUAL_ALIGNMENT);
}

static void *clearing_calloc(size_t count, size_t size)
{
    return clear_new(wrapped.calloc(count, size), count * size, 0, USUAL_ALIGNMENT);
}

static void *clearing_memalign(size_t alignment, size_t size)
{
    return clear_new(wrapped.memalign(alignment, size), 0, size, SPECIAL_ALIGNMENT);
}

static void *clearing_aligned_alloc(size_t alignment, size_t size)
{
    return clear_new(wrapped.aligned_alloc(alignment, size), 0, size, SPECIAL_ALIGNMENT);
}

static void *clearing_valloc(size_t size)
{
    return clear_new(wrapped.valloc(size), 0, size, SPECIAL_ALIGNMENT);
}

static void *clearing_pvalloc(size_t size)
{
    return clear_new(wrapped.pvalloc(size), 0, size, SPECIAL_ALIGNMENT);
}

static int clearing_posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = wrapped.posix_memalign(block, alignment, size);
    if (!error)
        clear_new(*block, 0, size, SPECIAL_ALIGNMENT);
    return error;
}

void clearing_new_block(void *block, size_t size)
{
    if (wrapped.malloc)
        clear_new(block, 0, size, SPECIAL_ALIGNMENT);
}

/* The program may have used all that it was granted, so all of that which still fits is kept. A
 * block may grow through its size class a byte at a time, so then only a little is cleared. */
void clearing_resized_block(void *block, size_t before, size_t size, size_t kept)
{
    if (!block || !before)
        return;
    kept = before < kept ? before : kept;
    size_t after = clearing_granted_size(block);
    if (after != before)
        note_granted(after);
    note_if_large_grant(block, size, after);
    if (after == before && after - kept > ALWAYS_WRITTEN_BYTES)
        after = kept + ALWAYS_WRITTEN_BYTES;
    clear(block, kept, after);
}

static void *clearing_realloc(void *old, size_t size)
{
    if (!old)
        return clear_new(wrapped.realloc(NULL, size), 0, size, USUAL_ALIGNMENT);
    size_t before = clearing_granted_size(old);
    void *block = wrapped.realloc(old, size);
    clearing_resized_block(block, before, size, size);
    return block;
}

static void start(void)
{
    if (!plan->options.inspect || loader_has_attached_us())
        return;
    *(void **)&usable_size = allocator_usable_size();
    if (!allocator_is_glibc() && usable_size) {
        void *query = symbols_address(allocator_module(), "nallocx");
        *(void **)&usual_size = query ? query : symbols_address(allocator_module(), "mi_good_size");
        large_grants = memory_map_sparse(LARGE_GRANTS * sizeof *large_grants, 0);
    }
    allocator_wrap(&(struct allocator){clearing_malloc, clearing_calloc, clearing_realloc, NULL,
                                       clearing_memalign, clearing_aligned_alloc,
                                       clearing_posix_memalign, clearing_valloc, clearing_pvalloc},
                   &wrapped);
}

static void describe(struct process_layout *layout)
{
    layout->granted_sizes = (uintptr_t)granted_sizes;
    layout->large_grants = (uintptr_t)&large_grants;
}

const struct feature clearing_feature = {.start = start, .describe = describe};
