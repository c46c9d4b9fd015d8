#include "common/residency.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/arena_gauge.h"
#include "common/bounded_text.h"
#include "common/epochs.h"
#include "common/pagemap.h"
#include "common/proc_lines.h"
#include "common/recording_place.h"
#include "common/system_call.h"

enum {
    /* Each budget is this long, and grows by this fraction of the run. */
    FREE_NS = 2000000,
    BUDGET_FRACTION = 300,
    RISE_FRACTION = 32,   /* While RSS rises, readings lie this far apart. */
    LEVEL_FRACTION = 512, /* Figures of RSS this close are taken for the same. */
    CHANGE_FRACTION = 16,
    BLUR_FRACTION = 8,             /* A blurred reading stands only if it is this much higher. */
    SMALL_PROCESS_BYTES = 4 << 20, /* This is read only at its last chances. */
    BYTES_AS_DEAR_AS_A_RANGE = 256 << 10,
    LARGEST_GUARD_BYTES = 64 << 10,
};

#define ABANDONED_NS UINT64_C(60000000000) /* The claimant of a reading must have been killed. */

static uint64_t latest_rss(const struct rec_header *header)
{
    return header->latest.rss_anonymous + header->latest.rss_file;
}

static struct rec_reading fullest_reading(const struct rec_mappings *mappings)
{
    uint32_t fullest = mappings->fullest;
    return fullest - 1 < REC_READINGS ? mappings->readings[fullest - 1] : (struct rec_reading){0};
}

/* A heap that has been freed often stays resident. A reading of that would be hardly higher, and
 * would no longer say who had filled it. */
static bool is_fuller(const struct rec_header *header, const struct rec_reading *old)
{
    uint64_t rss = latest_rss(header);
    if (header->live_bytes < old->live_bytes - (int64_t)(old->rss / RISE_FRACTION))
        return rss > old->rss + old->rss / CHANGE_FRACTION;
    bool has_asked_for_more =
        header->latest.address_space > old->address_space + old->rss / CHANGE_FRACTION;
    return has_asked_for_more || old->is_blurred ? rss >= old->rss - old->rss / LEVEL_FRACTION
                                                 : rss > old->rss + old->rss / LEVEL_FRACTION;
}

static bool is_behind(const struct rec_header *header)
{
    uint64_t old_rss = fullest_reading(&header->mappings).rss;
    return latest_rss(header) > old_rss + old_rss / RISE_FRACTION;
}

/* Readings that each find half as much again cost, all together, thrice the last of them. Where
 * small mappings make them dear, they lie further apart. One that was spoilt has cost as much. */
static bool is_far_higher(const struct rec_header *header, uint64_t old_rss,
                          enum residency_moment moment)
{
    const struct rec_mappings *mappings = &header->mappings;
    uint64_t rss = latest_rss(header);
    if (moment == RESIDENCY_IN_PASSING)
        return false;
    if (moment == RESIDENCY_LAST_CHANCE || mappings->range_count < REC_MANY_RANGES ||
        rss / mappings->range_count > BYTES_AS_DEAR_AS_A_RANGE)
        return rss > old_rss + old_rss / 2 + SMALL_PROCESS_BYTES;
    return rss > 3 * (old_rss > mappings->tried_rss ? old_rss : mappings->tried_rss);
}

enum rec_budget residency_due(struct rec_header *header, enum residency_moment moment)
{
    struct rec_mappings *mappings = &header->mappings;
    struct rec_reading old = fullest_reading(mappings);
    uint64_t rss = latest_rss(header), before = atomic_exchange(&mappings->last_rss, rss);
    enum rec_budget budget = moment == RESIDENCY_LAST_CHANCE           ? REC_BUDGET_LAST_CHANCE
                             : rss < SMALL_PROCESS_BYTES               ? REC_BUDGETS
                             : rss <= before + before / LEVEL_FRACTION ? REC_BUDGET_SETTLED
                             : is_behind(header)                       ? REC_BUDGET_RISING
                                                                       : REC_BUDGETS;
    if (budget == REC_BUDGETS || !is_fuller(header, &old) || header->stop != REC_NOT_STOPPED ||
        epoch_now(header) > header->epoch_capacity / 4 * 3)
        return REC_BUDGETS;
    bool is_urgent = is_far_higher(header, old.rss, moment) ||
                     (moment == RESIDENCY_NEAR_LIMIT && is_behind(header));
    uint64_t allowed_ns = FREE_NS + (monotonic_ns() - header->start_ns) / BUDGET_FRACTION;
    return is_urgent || mappings->spent_ns[budget] < allowed_ns ? budget : REC_BUDGETS;
}

struct item {
    uint64_t order; /* Blocks come first, and each layer is in order of address. */
    struct address_range range;
    struct rec_share *share;
};

static void sift_down(struct item *items, size_t at, size_t count)
{
    struct item moved = items[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && items[child + 1].order > items[child].order;
        if (items[child].order <= moved.order)
            break;
        items[at] = items[child];
    }
    items[at] = moved;
}

/* A heapsort, since qsort calls malloc. */
static void sort_items(struct item *items, size_t count)
{
    for (size_t i = count / 2; i-- > 0;)
        sift_down(items, i, count);
    while (count-- > 1) {
        struct item largest = items[0];
        items[0] = items[count];
        items[count] = largest;
        sift_down(items, 0, count);
    }
}

/* A page belongs to the block that it lies in; failing that, to the mapping. */
enum { BLOCKS, MAPPINGS, LAYERS };

struct layer {
    const struct item *next, *end;
};

struct sweep {
    const struct rec_header *header;
    struct rec_reading *reading;
    uint64_t page_size;
    struct layer layers[LAYERS];
    struct proc_mapping mapping; /* The one at hand. Its name is not kept. */
    enum rec_part part;          /* What that holds, or REC_PARTS if it does not say. */
    bool is_massline;
};

/* Returns the item at the start of the range, or NULL, and cuts the range where that changes. */
static const struct item *item_at(struct layer *layer, struct address_range *range)
{
    while (layer->next < layer->end && layer->next->range.end <= range->start)
        layer->next++;
    if (layer->next == layer->end)
        return NULL;
    bool is_inside = layer->next->range.start <= range->start;
    uintptr_t border = is_inside ? layer->next->range.end : layer->next->range.start;
    range->end = border < range->end ? border : range->end;
    return is_inside ? layer->next : NULL;
}

/* For memory that is in no item. It may cut the range. */
static enum rec_part part_at(const struct sweep *sweep, struct address_range *range)
{
    uint64_t page_size = sweep->page_size, arena_size = sweep->header->arena_size;
    uintptr_t page_end = (range->start | (page_size - 1)) + 1;
    if (range->start % page_size || range->end < page_end) {
        range->end = page_end < range->end ? page_end : range->end;
        return REC_PART_ALLOCATOR; /* The rest of the first or last page of a block. */
    }
    range->end &= -page_size;
    if (sweep->part != REC_PARTS || !arena_size || arena_size & (arena_size - 1))
        return sweep->part;
    uintptr_t arena_end = (range->start | (arena_size - 1)) + 1;
    range->end = arena_end < range->end ? arena_end : range->end;
    struct heap_bit bit = arena_heap_bit(range->start, arena_size);
    bool starts_as_a_heap = sweep->mapping.range.start <= arena_end - arena_size;
    return starts_as_a_heap && sweep->header->heaps[bit.word] & bit.mask ? REC_PART_ALLOCATOR
                                                                         : REC_PARTS;
}

static bool is_own_mapping(union rec_origin origin)
{
    return (origin.kind == REC_RANGE_PRIVATE || origin.kind == REC_RANGE_SHARED) &&
           origin.thread != REC_THREAD_INHERITED;
}

static void take_pages(void *context, struct address_range pages, enum page_state state)
{
    struct sweep *sweep = context;
    bool is_swapped = state == PAGE_SWAPPED;
    if (state == PAGE_GUARD) {
        /* From glibc 2.42 on, a stack's guard lies in the same mapping. */
        if (pages.start == sweep->mapping.range.start && !sweep->mapping.inode)
            sweep->part = REC_PART_STACKS;
        return;
    }
    while (pages.start < pages.end && !sweep->is_massline) {
        struct address_range piece = pages;
        const struct item *item = item_at(&sweep->layers[BLOCKS], &piece);
        if (!item)
            item = item_at(&sweep->layers[MAPPINGS], &piece);
        bool is_allocators = item && item->share->origin.kind == REC_RANGE_ALLOCATORS;
        enum rec_part part = is_allocators ? REC_PART_ALLOCATOR
                             : item        ? REC_PARTS
                                           : part_at(sweep, &piece);
        if (item && !is_allocators)
            *(is_swapped ? &item->share->swapped : &item->share->resident) +=
                piece.end - piece.start;
        else if (part != REC_PARTS && !is_swapped)
            sweep->reading->parts[part] += piece.end - piece.start;
        if (item && !is_swapped && is_own_mapping(item->share->origin))
            sweep->reading->own_mapped += piece.end - piece.start;
        if ((item || part != REC_PARTS) && !is_swapped)
            sweep->reading->rss += piece.end - piece.start; /* For now, what is explained. */
        pages.start = piece.end;
    }
}

/* The kernel names neither a module's zeroed data, which follows its file, nor a thread's stack,
 * which follows its guard. */
static enum rec_part part_of(const struct proc_mapping *mapping, const struct proc_mapping *before)
{
    if (mapping->is_shared)
        return REC_PART_SHARED;
    if (mapping->inode)
        return mapping->is_writable ? REC_PART_STATIC : REC_PART_FILES;
    if (strcmp(mapping->name, "[heap]") == 0)
        return REC_PART_ALLOCATOR;
    if (strcmp(mapping->name, "[stack]") == 0)
        return REC_PART_STACKS;
    if (strcmp(mapping->name, "[vdso]") == 0)
        return REC_PART_FILES;
    if (before->range.end != mapping->range.start || before->is_shared)
        return REC_PARTS;
    if (before->inode)
        return before->is_writable ? REC_PART_STATIC : REC_PARTS;
    return !before->is_readable && before->range.end - before->range.start <= LARGEST_GUARD_BYTES
               ? REC_PART_STACKS
               : REC_PARTS;
}

static void take_mapping(void *context, const struct proc_mapping *mapping)
{
    struct sweep *sweep = context;
    const char *slash = strrchr(mapping->name, '/');
    sweep->is_massline = slash && (strcmp(slash, "/libmassline.so") == 0 ||
                                   (mapping->is_shared && is_recording_name(slash + 1, NULL)));
    sweep->part = part_of(mapping, &sweep->mapping);
    sweep->mapping = *mapping;

    item_at(&sweep->layers[MAPPINGS], &(struct address_range){mapping->range.start, UINTPTR_MAX});
    struct layer layer = sweep->layers[MAPPINGS];
    for (uintptr_t at = mapping->range.start; mapping->is_writable && at < mapping->range.end;) {
        struct address_range piece = {at, mapping->range.end};
        const struct item *item = item_at(&layer, &piece);
        if (item)
            item->share->writable += piece.end - piece.start;
        at = piece.end;
    }
}

/* Starts every range's share afresh, and lists those that are live, as far as there is room.
 * False if some lie out of reach. */
static bool list_items(const struct residency_source *source, unsigned index, struct item *items,
                       size_t room, struct layer layers[LAYERS])
{
    size_t count = 0, blocks = 0;
    struct rec_range *range;
    uint32_t id = source->header->mappings.newest_range;
    for (; id && (range = source->range_at(source->context, id));
         id = range->older < id ? range->older : 0) {
        uint64_t size = range->size, start = range->start;
        union rec_origin origin = {.bits = range->origin};
        struct rec_share *share = &range->shares[index];
        if (size && size == range->size && start < start + size && count < room) {
            bool is_block = origin.kind == REC_RANGE_BLOCK;
            *share = (struct rec_share){origin, size, .writable = is_block ? size : 0};
            items[count++] =
                (struct item){(uint64_t)!is_block << 63 | start, {start, start + size}, share};
            blocks += is_block;
        } else if (share->origin.bits) {
            *share = (struct rec_share){0};
        }
    }
    sort_items(items, count);
    layers[BLOCKS] = (struct layer){items, items + blocks};
    layers[MAPPINGS] = (struct layer){items + blocks, items + count};
    return !id;
}

struct status {
    uint64_t swap;
    bool has_filter;
};

static bool parse_status_line(const char *line, void *context)
{
    struct status *status = context;
    if (strncmp(line, "VmSwap:", strlen("VmSwap:")) == 0)
        status->swap = strtoull(line + strlen("VmSwap:"), NULL, 10) << 10;
    if (strncmp(line, "Seccomp:", strlen("Seccomp:")) != 0)
        return true;
    status->has_filter = !strchr(line, '0');
    return false;
}

/* Room for the work is mapped afresh, so that the target keeps none. */
static bool divide_pages(const struct residency_source *source, unsigned index, bool may_scan)
{
    enum { NEWCOMERS = 64, MOST_RANGES = 1 << 26 };
    struct rec_header *header = source->header;
    size_t room = header->mappings.range_count % MOST_RANGES + NEWCOMERS;
    size_t size = PAGEMAP_BUFFER_BYTES + room * sizeof(struct item);
    long buffer =
        system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (buffer < 0)
        return false;
    struct sweep sweep = {.header = header,
                          .reading = &header->mappings.readings[index],
                          .page_size = getauxval(AT_PAGESZ)};
    memset(sweep.reading->parts, 0, sizeof sweep.reading->parts);
    sweep.reading->own_mapped = sweep.reading->rss = 0;
    struct item *items = (struct item *)(buffer + PAGEMAP_BUFFER_BYTES);
    bool is_whole = list_items(source, index, items, room, sweep.layers) &&
                    pagemap_visit(source->folder, may_scan, (void *)buffer,
                                  (struct page_visitor){take_mapping, take_pages, &sweep});
    system_call(SYS_munmap, buffer, size);
    return is_whole;
}

static bool take_reading(const struct residency_source *source, unsigned index)
{
    struct rec_header *header = source->header;
    struct rec_reading *reading = &header->mappings.readings[index];
    char path[48];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add(&text, source->folder);
    bounded_add(&text, "status");
    uint64_t before = latest_rss(header);
    struct status status = {.has_filter = true};
    proc_read_lines(path, parse_status_line, &status);

    reading->time_ns = monotonic_ns() - header->start_ns;
    reading->live_bytes = header->live_bytes;
    int epoch = epoch_close_unshown(header);
    /* A filter that the target has inherited cannot be read, and might punish an ioctl. */
    if (epoch < 0 || !divide_pages(source, index, !source->is_own_process || !status.has_filter) ||
        !gauges_read_status(header, path))
        return false;
    reading->epoch = (uint32_t)epoch;
    reading->swap = status.swap;
    reading->address_space = header->latest.address_space;
    uint64_t after = latest_rss(header), slack = before / RISE_FRACTION;
    uint64_t explained = reading->rss > before ? reading->rss : before;
    reading->is_blurred = !source->is_own_process && after > before + slack;
    reading->rss = reading->is_blurred && explained < after ? explained : after;
    /* A process that never stops growing must get a reading too. But blocks that came meanwhile
     * would pass for free space. */
    if (reading->is_blurred)
        return header->live_bytes - reading->live_bytes <= (int64_t)slack;
    /* If RSS fell far, the parts are of no one moment. But the target may get no other chance. */
    return source->is_own_process || after >= before - slack;
}

/* Returns REC_READINGS if none is free. */
static unsigned claim_reading(struct rec_mappings *mappings, uint64_t now)
{
    unsigned index = 0;
    for (; index < REC_READINGS; index++) {
        _Atomic uint64_t *claim = &mappings->readings[index].claimed_ns;
        uint64_t since = *claim;
        if ((!since || (since < now && now - since > ABANDONED_NS)) &&
            atomic_compare_exchange_strong(claim, &since, now))
            break;
    }
    return index;
}

/* Returns the index of the reading that is no longer needed, which may be out of range. */
static unsigned offer_reading(struct rec_mappings *mappings, unsigned index)
{
    mappings->readings[index].claimed_ns = REC_READING_STANDS;
    for (uint32_t old = mappings->fullest;;) {
        uint64_t rss = old - 1 < REC_READINGS ? mappings->readings[old - 1].rss : 0;
        uint64_t least = mappings->readings[index].is_blurred ? rss + rss / BLUR_FRACTION
                                                              : rss - rss / LEVEL_FRACTION;
        if (mappings->readings[index].rss < least)
            return index;
        if (atomic_compare_exchange_strong(&mappings->fullest, &old, index + 1))
            return old - 1;
    }
}

void residency_read(const struct residency_source *source, enum rec_budget budget)
{
    struct rec_mappings *mappings = &source->header->mappings;
    unsigned index = claim_reading(mappings, monotonic_ns());
    if (index == REC_READINGS)
        return;
    uint64_t start_ns = processor_time_ns();
    mappings->tried_rss = latest_rss(source->header);
    unsigned spare = take_reading(source, index) ? offer_reading(mappings, index) : index;
    if (spare < REC_READINGS)
        mappings->readings[spare].claimed_ns = 0;
    uint64_t cost_ns = processor_time_ns() - start_ns;
    mappings->spent_ns[budget] += cost_ns;
    mappings->owners_ns += source->is_own_process ? cost_ns : 0;
}
