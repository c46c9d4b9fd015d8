/* Readings of a made-up /proc folder, so that swap needs none on the machine. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/pagemap.h"
#include "common/residency.h"
#include "common/system_call.h"

#define MIB (UINT64_C(1) << 20)
#define BIT(name) (UINT64_C(1) << BIT_##name)

static struct rec_header *new_header(void)
{
    enum { EPOCHS = 16 };
    struct rec_header *header = calloc(1, MIB);
    header->epoch_capacity = EPOCHS;
    header->start_ns = monotonic_ns();
    return header;
}

static struct rec_range *range_at(void *ranges, uint32_t id)
{
    return (struct rec_range *)ranges + id;
}

static int create_in(int folder, const char *name)
{
    int file = openat(folder, name, O_WRONLY | O_CREAT, 0600);
    assert_true(file >= 0);
    return file;
}

/* Reads ten pages, of which three are resident. RSS has those figures before and after. */
static void read_pages(struct rec_header *header, struct rec_range ranges[3], uint64_t pages_before,
                       unsigned long pages_after)
{
    enum { FIRST = 256 };
    const uint64_t page = (uint64_t)getpagesize(), own = BIT(PRESENT) | BIT(EXCLUSIVE);
    /* A block of four pages, and a mapping of six. The kernel marks a guard as swapped too, and a
     * page that is present but not exclusive is here the zero page. */
    const uint64_t entries[] = {
        own,          BIT(SWAPPED), BIT(SWAPPED), 0, BIT(SWAPPED) | BIT(GUARD),
        BIT(PRESENT), own,          own,          0, BIT(SWAPPED)};
    unsigned long kib = page >> 10;
    char path[] = "/tmp/residency-XXXXXX", with_slash[sizeof path + 1];
    assert_non_null(mkdtemp(path));
    snprintf(with_slash, sizeof with_slash, "%s/", path);
    int folder = open(path, O_DIRECTORY);
    const char *names[] = {"pagemap", "smaps", "status"};
    int files[3];
    for (int i = 0; i < 3; i++)
        files[i] = create_in(folder, names[i]);
    assert_int_equal(pwrite(files[0], entries, sizeof entries, FIRST * sizeof *entries),
                     sizeof entries);
    dprintf(files[1], "%lx-%lx rw-p 00000000 00:00 0 \nRss: %lu kB\nSwap: %lu kB\nSwapPss: 1 kB\n",
            FIRST * page, (FIRST + 10) * page, 3 * kib, 3 * kib);
    dprintf(files[2], "VmSize: %lu kB\nRssAnon: %lu kB\nVmSwap: %lu kB\nSeccomp: 0\n", 10 * kib,
            pages_after * kib, 3 * kib);

    ranges[1].start = FIRST * page;
    ranges[1].size = 4 * page;
    ranges[1].origin = (union rec_origin){{1, 0, REC_RANGE_BLOCK}}.bits;
    ranges[2].older = 1;
    ranges[2].start = (FIRST + 4) * page;
    ranges[2].size = 6 * page;
    ranges[2].origin = (union rec_origin){{2, 0, REC_RANGE_PRIVATE}}.bits;
    header->mappings.newest_range = header->mappings.range_count = 2;
    header->latest.rss_anonymous = pages_before * page;
    residency_read(&(struct residency_source){header, with_slash, false, range_at, ranges},
                   REC_BUDGET_LAST_CHANCE);
    for (int i = 0; i < 3; i++) {
        close(files[i]);
        unlinkat(folder, names[i], 0);
    }
    close(folder);
    rmdir(path);
}

static void swapped_pages_are_neither_resident_nor_untouched(void **state)
{
    (void)state;
    const uint64_t page = (uint64_t)getpagesize();
    struct rec_header *header = new_header();
    struct rec_range ranges[3] = {0};
    read_pages(header, ranges, 3, 3);
    assert_int_equal(header->mappings.fullest, 1);
    const struct rec_reading *reading = &header->mappings.readings[0];
    assert_int_equal(reading->rss, 3 * page);
    assert_int_equal(reading->swap, 3 * page);
    assert_int_equal(reading->own_mapped, 2 * page);
    assert_int_equal(ranges[1].shares[0].resident, page);
    assert_int_equal(ranges[1].shares[0].swapped, 2 * page);
    assert_int_equal(ranges[2].shares[0].resident, 2 * page);
    assert_int_equal(ranges[2].shares[0].swapped, page);
    assert_int_equal(ranges[2].shares[0].writable, 6 * page);
    free(header);
}

static void a_reading_during_growth_stands_until_a_sharp_one_comes(void **state)
{
    (void)state;
    struct rec_header *header = new_header();
    const struct rec_mappings *mappings = &header->mappings;
    struct rec_range ranges[3] = {0};
    read_pages(header, ranges, 2, 8);
    assert_int_equal(mappings->fullest, 1);
    assert_int_equal(mappings->readings[0].rss, 3 * getpagesize());
    read_pages(header, ranges, 3, 3);
    assert_int_equal(mappings->fullest, 2);
    read_pages(header, ranges, 2, 8);
    assert_int_equal(mappings->fullest, 2);
    free(header);
}

/* RSS was 100 MiB at the reading that stands, and every budget is long since spent. */
static bool is_due(uint64_t mebibytes, uint32_t ranges, enum residency_moment moment)
{
    struct rec_header *header = new_header();
    struct rec_mappings *mappings = &header->mappings;
    mappings->fullest = 1;
    mappings->readings[0].rss = 100 * MIB;
    mappings->last_rss = 100 * MIB;
    mappings->range_count = ranges;
    for (int budget = 0; budget < REC_BUDGETS; budget++)
        mappings->spent_ns[budget] = UINT64_MAX;
    header->latest.rss_anonymous = mebibytes * MIB;
    bool answer = residency_due(header, moment) != REC_BUDGETS;
    free(header);
    return answer;
}

static void near_a_limit_each_rise_is_read(void **state)
{
    (void)state;
    assert_false(is_due(105, 1, RESIDENCY_WATCHING));
    assert_true(is_due(105, 1, RESIDENCY_NEAR_LIMIT));
    assert_false(is_due(101, 1, RESIDENCY_NEAR_LIMIT));
}

static void many_small_mappings_are_read_less_often(void **state)
{
    (void)state;
    assert_true(is_due(160, 1, RESIDENCY_WATCHING));
    assert_false(is_due(160, 50000, RESIDENCY_WATCHING));
    assert_true(is_due(310, 50000, RESIDENCY_WATCHING));
    assert_true(is_due(160, 50000, RESIDENCY_LAST_CHANCE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(swapped_pages_are_neither_resident_nor_untouched),
        cmocka_unit_test(a_reading_during_growth_stands_until_a_sharp_one_comes),
        cmocka_unit_test(near_a_limit_each_rise_is_read),
        cmocka_unit_test(many_small_mappings_are_read_less_often),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
