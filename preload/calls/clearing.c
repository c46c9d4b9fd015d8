/* Under --leak-check, blocks are cleared as they are handed out. Otherwise a pointer that an
 * earlier block left in the same memory would keep a lost block alive. It wraps the real allocator,
 * so other runs pay nothing for it. */
#include <string.h>

#include "preload/loader/allocator.h"
#include "preload/loader/glibc_arenas.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/process/feature.h"
#include "preload/store/plan.h"

enum {
    ALWAYS_WRITTEN_BYTES = 1024,
    ALWAYS_READ_BYTES = 64 << 10,
    PAGES_PER_QUERY = 256,
};

static struct allocator wrapped;
static size_t (*usable_size)(void *block);
static _Atomic uint64_t granted_sizes[SIZE_BITS / 64];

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
static size_t granted_size(void *block)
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

enum alignment { USUAL_ALIGNMENT, SPECIAL_ALIGNMENT };

/* A block that glibc has just mapped is all zeros already. */
static void *clear_new(void *block, size_t from, size_t size, enum alignment alignment)
{
    if (!block || (allocator_is_glibc() && glibc_block_is_mapped(block)))
        return block;
    size_t granted = granted_size(block);
    if (alignment == USUAL_ALIGNMENT)
        note_granted(granted);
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

/* The program may have used all that it was granted, so all of that which still fits is kept. A
 * block may grow through its size class a byte at a time, so then only a little is cleared. */
static void *clearing_realloc(void *old, size_t size)
{
    if (!old)
        return clear_new(wrapped.realloc(NULL, size), 0, size, USUAL_ALIGNMENT);
    size_t before = granted_size(old);
    void *block = wrapped.realloc(old, size);
    if (!block || !before)
        return block;
    size_t kept = before < size ? before : size, after = granted_size(block);
    if (after != before)
        note_granted(after);
    if (after == before && after - kept > ALWAYS_WRITTEN_BYTES)
        after = kept + ALWAYS_WRITTEN_BYTES;
    return clear(block, kept, after);
}

static void start(void)
{
    if (!plan->options.leak_check || loader_has_attached_us())
        return;
    *(void **)&usable_size = allocator_usable_size();
    allocator_wrap(&(struct allocator){clearing_malloc, clearing_calloc, clearing_realloc, NULL,
                                       clearing_memalign, clearing_aligned_alloc,
                                       clearing_posix_memalign, clearing_valloc, clearing_pvalloc},
                   &wrapped);
}

static void describe(struct process_layout *layout)
{
    layout->granted_sizes = (uintptr_t)granted_sizes;
}

const struct feature clearing_feature = {.start = start, .describe = describe};
