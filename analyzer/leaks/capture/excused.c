/* The blocks and root regions that the program has named through LeakSanitizer's interface. */
#include "analyzer/leaks/capture/capturing.h"

enum { MOST_EXCUSES = 1 << 26, WORDS_PER_READ = 4096 };

static void read_words(struct capture *capture, uintptr_t start, uintptr_t end)
{
    uintptr_t words[WORDS_PER_READ];
    for (uintptr_t at = (start + WORD - 1) & -(uintptr_t)WORD; at + WORD <= end;
         at += sizeof words) {
        size_t count = (end - at) / WORD < WORDS_PER_READ ? (end - at) / WORD : WORDS_PER_READ;
        remote_read(&capture->remote, at, words, count * WORD);
        for (size_t i = 0; i < count; i++)
            if (words[i])
                array_push(&capture->excused, words[i]);
    }
}

static int compare_with_area(const void *address, const void *item)
{
    const struct area *area = item;
    uintptr_t at = *(const uintptr_t *)address;
    return (at >= area->range.end) - (at < area->range.start);
}

/* What the program has mapped itself is a root anyway, so only the allocator's memory and unused
 * stacks are left. */
static void read_region(struct capture *capture, struct address_range region)
{
    const struct area *end = capture->areas.items + capture->areas.count;
    const struct area *area = bsearch(&region.start, capture->areas.items, capture->areas.count,
                                      sizeof *area, compare_with_area);
    for (area = area ? area : capture->areas.items; area < end && area->range.start < region.end;
         area++)
        if ((area->use == AREA_ARENA || area->use == AREA_STACK) && area->mapping &&
            area->mapping->is_readable)
            read_words(capture, region.start > area->range.start ? region.start : area->range.start,
                       region.end < area->range.end ? region.end : area->range.end);
}

void capture_excused(struct capture *capture)
{
    struct excuse excuse = {.older =
                                (void *)remote_word(&capture->remote, capture->layout.excuses)};
    for (int count = 0; excuse.older && count < MOST_EXCUSES; count++) {
        remote_read(&capture->remote, (uintptr_t)excuse.older, &excuse, sizeof excuse);
        if (excuse.uses && excuse.range.end)
            read_region(capture, excuse.range);
        else if (excuse.uses)
            array_push(&capture->excused, excuse.range.start);
    }
}
