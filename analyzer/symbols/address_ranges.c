#include "analyzer/symbols/address_ranges.h"

void address_ranges_add(struct address_ranges *ranges, uint64_t start, uint64_t end, uint32_t id)
{
    if (start == 0 || start >= end)
        return;
    struct numbered_range *last =
        ranges->list.count ? &ranges->list.items[ranges->list.count - 1] : NULL;
    /* Adjacent ranges are joined, or one that lies across their boundary would not be nested. */
    if (last && last->id == id && last->end == start)
        last->end = end;
    else
        array_push(&ranges->list, (struct numbered_range){start, end, id, NO_ID});
}

static int compare_outer_first(const void *left, const void *right)
{
    const struct numbered_range *a = left;
    const struct numbered_range *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Follows `outer` from a range to the first that ends after the address. */
static uint32_t first_ending_after(const struct numbered_range *items, uint32_t at,
                                   uint64_t address)
{
    while (at != NO_ID && items[at].end <= address)
        at = items[at].outer;
    return at;
}

void address_ranges_sort(struct address_ranges *ranges)
{
    struct numbered_range *items = ranges->list.items;
    if (!items)
        return;
    qsort(items, ranges->list.count, sizeof *items, compare_outer_first);
    items[0].outer = NO_ID;
    for (uint32_t i = 1; i < ranges->list.count; i++)
        items[i].outer = first_ending_after(items, i - 1, items[i].end);
}

const struct numbered_range *address_ranges_find(const struct address_ranges *ranges,
                                                 uint64_t address)
{
    const struct numbered_range *items = ranges->list.items;
    size_t low = 0;
    for (size_t high = ranges->list.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    uint32_t found = low ? first_ending_after(items, (uint32_t)low - 1, address) : NO_ID;
    return found == NO_ID ? NULL : &items[found];
}

void address_ranges_free(struct address_ranges *ranges)
{
    array_free(&ranges->list);
}
