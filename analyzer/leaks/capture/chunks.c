#include "analyzer/leaks/capture/chunks.h"

#include <elf.h>
#include <string.h>

enum {
    PREVIOUS_IS_IN_USE = 1,
    IS_MAPPED = 2,
    CHUNKS_LOOKED_AHEAD = 4,
    ARENA_HEADER_LIMIT = 4096,
    PAGE_BYTES = 4096,
};

static uint64_t chunk_size_at(struct chunk_walk *walk, uintptr_t block)
{
    return chunk_walk_word(walk, block - sizeof(uint64_t)) & ~(uint64_t)CHUNK_FLAGS;
}

static bool chunk_fits(uint64_t chunk_size, uint64_t size)
{
    return chunk_size - glibc_chunk_for(size) <= GRANULE_BYTES;
}

/* Where the mapping of a block that has its own ends, or 0. Since glibc 2.43, the size of such a
 * chunk leaves out its header. */
static uintptr_t end_of_mapped_chunk(uintptr_t block, uint64_t header)
{
    uintptr_t end = block + (header & ~(uint64_t)CHUNK_FLAGS);
    return header & IS_MAPPED && end % PAGE_BYTES <= CHUNK_HEADER_BYTES ? end - end % PAGE_BYTES
                                                                        : 0;
}

/* How many chunks in a row look right from here. */
static int plausible_chunks(struct chunk_walk *walk, uintptr_t block, uint64_t size)
{
    uint64_t chunk_size = chunk_size_at(walk, block);
    if (block % PAGE_BYTES == CHUNK_HEADER_BYTES &&
        end_of_mapped_chunk(block, chunk_walk_word(walk, block - WORD)))
        return 1;
    if (!chunk_fits(chunk_size, size) ||
        !(chunk_walk_word(walk, block + chunk_size - sizeof chunk_size) & PREVIOUS_IS_IN_USE))
        return 0;
    int count = 0;
    for (; count < CHUNKS_LOOKED_AHEAD && chunk_size >= GRANULE_BYTES &&
           chunk_size % CHUNK_HEADER_BYTES == 0 && chunk_size < UINT32_MAX;
         count++)
        chunk_size = chunk_size_at(walk, block += chunk_size);
    return count;
}

/* Returns the block in the granule, or 0 if the chunks from `at` on do not lead to it. */
static uintptr_t follow_chunks(struct chunk_walk *walk, uintptr_t at, uintptr_t granule,
                               uint64_t size)
{
    for (uint64_t step; at < granule && (step = chunk_size_at(walk, at)) >= GRANULE_BYTES &&
                        step % CHUNK_HEADER_BYTES == 0 &&
                        step <= granule + CHUNK_HEADER_BYTES - at;)
        at += step;
    return at - granule < GRANULE_BYTES && chunk_fits(chunk_size_at(walk, at), size) ? at : 0;
}

/* With one plane, the table does not say in which half of its granule a block starts. But glibc's
 * chunks tile an arena, so their sizes lead there from the block before, or from the arena's first
 * chunk. Only outside arenas is the half guessed from which one has a plausible header. */
uintptr_t chunk_walk_find(struct chunk_walk *walk, uintptr_t granule, uint64_t size)
{
    const struct capture *capture = walk->window.capture;
    uintptr_t second = granule + CHUNK_HEADER_BYTES;
    uintptr_t found = !walk->next_block ? 0 : follow_chunks(walk, walk->next_block, granule, size);
    while (!found && walk->area + 1 < capture->areas.count &&
           capture->areas.items[walk->area].range.end <= second)
        walk->area++;
    const struct area *area = &capture->areas.items[walk->area];
    for (uintptr_t first = (area->range.start + GRANULE_BYTES - 1) & -(uintptr_t)CHUNK_HEADER_BYTES;
         !found && area->use == AREA_ARENA && first < area->range.start + ARENA_HEADER_LIMIT;
         first += CHUNK_HEADER_BYTES)
        if (chunk_walk_word(walk, first - sizeof first) & PREVIOUS_IS_IN_USE)
            found = follow_chunks(walk, first, granule, size);
    return found                                                                          ? found
           : plausible_chunks(walk, granule, size) > plausible_chunks(walk, second, size) ? granule
                                                                                          : second;
}

/* A header is believed only if it fits, since the block may be a second allocator's. */
void chunk_walk_place_slowly(struct chunk_walk *walk, struct capture *capture, uint32_t block)
{
    uintptr_t *address = &capture->addresses.items[block];
    unsigned char *flags = &capture->graph->shapes.items[block];
    uint64_t size = graph_size(capture->graph, block);
    if (*flags & BLOCK_IS_UNPLACED)
        *address = chunk_walk_find(walk, *address, size);
    *flags = 0;
    if (!capture->arena_size || *address % CHUNK_HEADER_BYTES)
        return;
    uint64_t header = chunk_walk_word(walk, *address - WORD), chunk_size = header & ~CHUNK_FLAGS;
    uintptr_t next = *address + chunk_size;
    if (header & IS_MAPPED) {
        const struct mapping *mapping = mapping_at(&capture->mappings, *address);
        uintptr_t end = end_of_mapped_chunk(*address, header);
        if (mapping && end >= *address + size && end <= mapping->range.end)
            array_push(&capture->chunk_ends,
                       (struct chunk_end){block, end, capture->ignores_mapped_tails});
    } else if (chunk_fits(chunk_size, size)) {
        walk->next_block = next;
        if (chunk_size == glibc_chunk_for(size))
            *flags = BLOCK_HAS_USUAL_CHUNK;
        else
            array_push(&capture->chunk_ends, (struct chunk_end){block, next - WORD, false});
    }
}

static uint64_t round_up_to(uint64_t size, uint64_t step)
{
    return (size + step - 1) & -step;
}

static uint64_t geometric_class(uint64_t size, unsigned classes_per_doubling)
{
    if (size <= WORD)
        return WORD;
    uint64_t step = (UINT64_C(1) << (63 - __builtin_clzll(size - 1))) / classes_per_doubling;
    return round_up_to(size, step < CHUNK_HEADER_BYTES ? CHUNK_HEADER_BYTES : step);
}

/* It joins classes that fill a span equally well, and gives large blocks whole pages of its own. */
static uint64_t tcmalloc_class(uint64_t size)
{
    static const uint32_t joined[] = {
        768,  896,  1024, 1152, 1280, 1408, 1536, 1792,  2048,  2304,  2560,  2816,  3072,  3328,
        4096, 4608, 5120, 6144, 6656, 8192, 9216, 10240, 12288, 13312, 16384, 20480, 24576, 26624};
    if (size <= joined[0])
        return geometric_class(size, 8);
    for (size_t i = 0; i < sizeof joined / sizeof *joined; i++)
        if (size <= joined[i])
            return joined[i];
    return round_up_to(size, 8 << 10);
}

/* Large blocks get whole slices of a segment. Some versions round less than this. */
static uint64_t mimalloc_class(uint64_t size)
{
    if (size <= 128 << 10)
        return geometric_class(size, 4);
    return round_up_to(size, size <= 512 << 10 ? 64 << 10
                             : size < 8 << 20  ? 512 << 10
                             : size < 32 << 20 ? 1 << 20
                                               : 4 << 20);
}

/* An unknown allocator is taken to round as jemalloc does. No request gets more than the next size
 * that was seen to be granted. */
uint64_t size_class(const struct capture *capture, uint64_t size)
{
    uint64_t most = strcmp(capture->allocator, "tcmalloc") == 0   ? tcmalloc_class(size)
                    : strcmp(capture->allocator, "mimalloc") == 0 ? mimalloc_class(size)
                                                                  : geometric_class(size, 4);
    const uint64_t *seen = capture->granted_sizes.items;
    size_t low = 0, count = capture->granted_sizes.count;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (seen[middle] < size)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && seen[low] < most ? seen[low] : most;
}

static int compare_chunk_ends(const void *left, const void *right)
{
    const struct chunk_end *a = left, *b = right;
    return (a->block > b->block) - (a->block < b->block);
}

enum slack slack_at(const struct capture *capture, uint32_t block, uintptr_t address)
{
    uintptr_t start = capture->addresses.items[block];
    uint64_t size = graph_size(capture->graph, block);
    if (capture->graph->shapes.items[block] & BLOCK_HAS_USUAL_CHUNK)
        return address < start + glibc_chunk_for(size) - WORD ? SLACK_USABLE : SLACK_NONE;
    const struct chunk_end *end =
        !capture->chunk_ends.count
            ? NULL
            : bsearch(&(struct chunk_end){.block = block}, capture->chunk_ends.items,
                      capture->chunk_ends.count, sizeof *end, compare_chunk_ends);
    if (end)
        return address >= end->address ? SLACK_NONE : end->is_free ? SLACK_FREE : SLACK_USABLE;
    return address < start + size_class(capture, size) ? SLACK_LIKELY : SLACK_NONE;
}

/* Both links of an empty bin point 16 bytes before themselves, and the last bin is never used. */
static struct address_range find_main_arena(const struct capture *capture)
{
    enum { BIN_BYTES = 2 * WORD, BINS = 127, BYTES_BEFORE_BINS = 12 * WORD };
    struct address_range arena = {0}, libc = capture->layout.libc;
    struct chunk_walk walk = {.window.capture = capture};
    for (size_t i = 0; i < capture->mappings.list.count; i++) {
        const struct mapping *mapping = &capture->mappings.list.items[i];
        if (!mapping->is_writable || !range_holds(libc, mapping->range.start))
            continue;
        for (uintptr_t at = mapping->range.start; at < mapping->range.end && at < libc.end;
             at += WORD)
            if (chunk_walk_word(&walk, at) == at - BIN_BYTES &&
                chunk_walk_word(&walk, at + WORD) == at - BIN_BYTES)
                arena = (struct address_range){
                    at + BIN_BYTES - (size_t)BINS * BIN_BYTES - BYTES_BEFORE_BINS, at + BIN_BYTES};
    }
    free(walk.window.bytes);
    return arena;
}

static bool imports_usable_size(const struct capture *capture, const struct loaded_file *file)
{
    static const char name[] = "malloc_usable_size";
    enum { LARGEST_TABLE_BYTES = 256 << 20 };
    uint64_t table = 0, size = 0;
    Elf64_Dyn entry;
    for (uintptr_t at = file->dynamic;
         remote_read(&capture->remote, at, &entry, sizeof entry) && entry.d_tag != DT_NULL;
         at += sizeof entry) {
        table = entry.d_tag == DT_STRTAB ? entry.d_un.d_ptr : table;
        size = entry.d_tag == DT_STRSZ ? entry.d_un.d_val : size;
    }
    char *names = size < LARGEST_TABLE_BYTES ? xmalloc(size) : NULL;
    bool may_import = !names || !remote_read(&capture->remote, table, names, size) ||
                      memmem(names, size, name, sizeof name);
    free(names);
    return may_import;
}

static bool may_ask_for_usable_sizes(const struct capture *capture)
{
    for (size_t i = 0; i < capture->mappings.files.count; i++) {
        const struct loaded_file *file = &capture->mappings.files.items[i];
        if (file->dynamic && !range_holds(capture->layout.libc, file->dynamic) &&
            !range_holds(capture->layout.own_library, file->dynamic) &&
            imports_usable_size(capture, file))
            return true;
    }
    return false;
}

static int compare_addresses(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

static void read_large_grants(struct capture *capture)
{
    uintptr_t table = remote_word(&capture->remote, capture->layout.large_grants);
    if (!table || !capture->addresses.count)
        return;
    struct large_grant *grants = xmalloc(LARGE_GRANTS * sizeof *grants);
    remote_read(&capture->remote, table, grants, LARGE_GRANTS * sizeof *grants);
    for (const struct large_grant *grant = grants; grant < grants + LARGE_GRANTS; grant++) {
        const uintptr_t *found =
            !grant->address ? NULL
                            : bsearch(&grant->address, capture->addresses.items,
                                      capture->addresses.count, sizeof *found, compare_addresses);
        if (!found)
            continue;
        uint32_t block = (uint32_t)(found - capture->addresses.items);
        uint64_t size = graph_size(capture->graph, block);
        if ((uint32_t)size == grant->low_bits_of_size)
            array_push(&capture->chunk_ends,
                       (struct chunk_end){block, *found + size + grant->extra_bytes, false});
    }
    free(grants);
    if (capture->chunk_ends.count)
        qsort(capture->chunk_ends.items, capture->chunk_ends.count, sizeof(struct chunk_end),
              compare_chunk_ends);
}

/* Unless it was cleared, the rest of a mapped block's last page has what the block held before it
 * shrank. So that counts only in a program that could know that it may use it. */
void examine_allocator(struct capture *capture)
{
    if (capture->arena_size) {
        capture->main_arena = find_main_arena(capture);
        capture->ignores_mapped_tails =
            !capture->clears_blocks && !may_ask_for_usable_sizes(capture);
    } else if (capture->clears_blocks) {
        uint64_t bitmap[SIZE_BITS / 64];
        remote_read(&capture->remote, capture->layout.granted_sizes, bitmap, sizeof bitmap);
        for (uint64_t bit = 1; bit < SIZE_BITS; bit++)
            if (bitmap[bit / 64] >> bit % 64 & 1)
                array_push(&capture->granted_sizes, size_of_bit(bit));
        read_large_grants(capture);
    }
}

/* The start of CPython's pool_header. Slots of one size follow it. */
struct python_pool {
    uint32_t used_slots, padding;
    uintptr_t first_free, next_pool, previous_pool;
    uint32_t arena, size_class, virgin_offset, last_offset;
};

enum { PYTHON_POOL_BYTES = 16 << 10, PYTHON_SIZE_CLASSES = 32, PYTHON_SLOT_ALIGNMENT = 16 };

/* A pool is known by its header alone, so this works with and without --python. `length` is how
 * much of the pool is at hand; the rest was never written. */
static void clear_free_slots(uintptr_t address, char *bytes, size_t length)
{
    struct python_pool pool;
    memcpy(&pool, bytes, sizeof pool);
    size_t size = ((size_t)pool.size_class + 1) * PYTHON_SLOT_ALIGNMENT;
    if (pool.size_class >= PYTHON_SIZE_CLASSES || pool.last_offset != PYTHON_POOL_BYTES - size ||
        pool.virgin_offset < sizeof pool || pool.virgin_offset > PYTHON_POOL_BYTES ||
        (pool.virgin_offset - sizeof pool) % size)
        return;
    for (uintptr_t slot = pool.first_free, offset; (offset = slot - address) >= sizeof pool &&
                                                   offset < pool.virgin_offset && offset < length &&
                                                   (offset - sizeof pool) % size == 0;) {
        memcpy(&slot, bytes + offset, sizeof slot);
        memset(bytes + offset, 0, size < length - offset ? size : length - offset);
    }
    if (pool.virgin_offset < length)
        memset(bytes + pool.virgin_offset, 0, length - pool.virgin_offset);
}

void clear_free_python_slots(struct address_range range, uintptr_t *words)
{
    for (uintptr_t at = (range.start + PYTHON_POOL_BYTES - 1) & -(uintptr_t)PYTHON_POOL_BYTES;
         at + sizeof(struct python_pool) <= range.end; at += PYTHON_POOL_BYTES)
        clear_free_slots(at, (char *)words + (at - range.start),
                         range.end - at < PYTHON_POOL_BYTES ? range.end - at : PYTHON_POOL_BYTES);
}
