#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyzer/model/growth.h"
#include "tests/unit/between.h"

enum { SECONDS = 100, TEARDOWN = 95, SCATTERED_SITES = 90 };

enum shape { LEAK, CACHE, DOUBLING, NOISY_LEAK, SPIKE, LOADED_ONCE, SAWTOOTH, ONE_STEP, SHAPES };

static int64_t bytes_at(enum shape shape, int64_t second)
{
    switch (shape) {
    case LEAK:
        return 10 * second;
    case CACHE:
        return second < TEARDOWN ? 100000 * second : 0;
    case DOUBLING:
        return second ? (int64_t)1000 << (63 - __builtin_clzll((uint64_t)second)) : 0;
    case NOISY_LEAK:
        return 100 * second + second * 7 % 5 * 100;
    case SPIKE:
        return second < 8 ? 9000000 * second : 0;
    case LOADED_ONCE:
        return 1000 * (second < 50 ? second : 50) + second;
    case SAWTOOTH:
        return 1000 * (second % 25);
    default:
        return second > 60 ? 500000 : 0;
    }
}

static uint32_t add_site(struct profile *profile, uint32_t frame, uint32_t caller_frame)
{
    uint32_t caller = (uint32_t)profile->stacks.count;
    array_push(&profile->stacks, (struct stack){0, caller_frame});
    array_push(&profile->stacks, (struct stack){caller, frame});
    array_push(&profile->sites, (struct site){.stack = caller + 1});
    return (uint32_t)profile->sites.count - 1;
}

static void add_change(struct profile *profile, uint32_t site, int64_t bytes)
{
    struct snapshot *snapshot = &profile->snapshots.items[profile->snapshots.count - 1];
    if (!bytes)
        return;
    array_push(&profile->changes, (struct change){site, bytes});
    snapshot->change_count++;
    snapshot->heap_bytes += bytes;
}

static void add_second(struct profile *profile)
{
    size_t count = profile->snapshots.count;
    int64_t heap_bytes = count ? profile->snapshots.items[count - 1].heap_bytes : 0;
    struct snapshot *snapshot = profile_add_snapshot(profile);
    snapshot->time_ns = (int64_t)count * 1000000000;
    snapshot->heap_bytes = heap_bytes;
    snapshot->has_sites = true;
}

/* All shapes allocate through one wrapper. */
static struct growth measure_shapes(int idle_seconds)
{
    struct profile *profile = profile_new();
    for (uint32_t shape = 0; shape < SHAPES; shape++)
        add_site(profile, 0, 1 + shape);
    for (int second = 0; second <= idle_seconds; second++)
        add_second(profile);
    for (int second = 1; second <= SECONDS; second++) {
        add_second(profile);
        for (enum shape shape = 0; shape < SHAPES; shape++)
            add_change(profile, shape, bytes_at(shape, second) - bytes_at(shape, second - 1));
    }
    for (int second = 0; second < idle_seconds; second++)
        add_second(profile);
    struct growth growth = growth_measure(profile);
    profile_free(profile);
    return growth;
}

static void only_steady_rises_count_however_long_it_idles(void **state)
{
    (void)state;
    for (int idle_seconds = 0; idle_seconds <= 500; idle_seconds += 500) {
        struct growth growth = measure_shapes(idle_seconds);
        assert_int_equal(growth.site_rates[LEAK], 10);
        assert_int_equal(growth.site_rates[CACHE], 100000);
        assert_between(growth.site_rates[DOUBLING], 500, 1500);
        assert_between(growth.site_rates[NOISY_LEAK], 90, 110);
        for (enum shape shape = SPIKE; shape < SHAPES; shape++)
            assert_int_equal(growth.site_rates[shape], 0);
        growth_free(&growth);
    }
}

static void a_leak_scattered_over_stacks_counts(void **state)
{
    (void)state;
    struct profile *profile = profile_new();
    add_second(profile);
    for (uint32_t i = 0; i < SCATTERED_SITES; i++) {
        add_second(profile);
        add_change(profile, add_site(profile, 0, 1 + i), 8100);
    }
    struct growth growth = growth_measure(profile);
    assert_between(growth.bytes_per_second, 8100, 8100 + SCATTERED_SITES);
    growth_free(&growth);
    profile_free(profile);
}

static void a_long_start_up_is_not_growth(void **state)
{
    (void)state;
    struct profile *profile = profile_new();
    uint32_t spike = add_site(profile, 0, 1);
    uint32_t cache = add_site(profile, 0, 2);
    for (int second = 0; second < SECONDS; second++) {
        add_second(profile);
        add_change(profile, spike, second < 90 ? 1000 : 0);
        add_change(profile, spike, second >= 90 && second < 93 ? -30000 : 0);
        add_change(profile, cache, second >= 94 ? 500 : 0);
    }
    struct growth growth = growth_measure(profile);
    assert_int_equal(growth.site_rates[spike], 0);
    assert_between(growth.site_rates[cache], 400, 500);
    growth_free(&growth);
    profile_free(profile);
}

static void without_a_clock_it_is_unmeasured(void **state)
{
    (void)state;
    struct profile *profile = profile_new();
    uint32_t site = add_site(profile, 0, 1);
    for (int i = 0; i < SECONDS; i++) {
        profile_add_snapshot(profile)->has_sites = true;
        add_change(profile, site, 100);
    }
    struct growth growth = growth_measure(profile);
    assert_int_equal(growth.bytes_per_second, UNMEASURED);
    growth_free(&growth);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_steady_rises_count_however_long_it_idles),
        cmocka_unit_test(a_leak_scattered_over_stacks_counts),
        cmocka_unit_test(a_long_start_up_is_not_growth),
        cmocka_unit_test(without_a_clock_it_is_unmeasured),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
