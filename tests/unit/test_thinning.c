/* Thinning keeps the shape of the timeline. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analyzer/recording/thinning.h"
#include "tests/unit/between.h"

enum { BURSTS = 3, STEPS_PER_BURST = 1000, STEP_NS = 1000, IDLE_NS = 300000000 };

static void add(struct candidates *candidates, int64_t time_ns, int64_t heap_bytes)
{
    struct candidate candidate = {.snapshot = {.time_ns = time_ns, .heap_bytes = heap_bytes}};
    array_push(&candidates->list, candidate);
}

/* The heap gains a byte at each step of a burst, and then lies still. */
static struct candidates bursts(void)
{
    struct candidates candidates = {0};
    int64_t time = 0, heap = 0;
    for (int burst = 0; burst < BURSTS; burst++) {
        for (int step = 0; step < STEPS_PER_BURST; step++)
            add(&candidates, time += STEP_NS, ++heap);
        add(&candidates, time += IDLE_NS, heap);
    }
    return candidates;
}

static int64_t time_spent_at(const struct candidates *candidates, int64_t heap_bytes)
{
    int64_t spent = 0;
    for (size_t i = 1; i < candidates->list.count; i++) {
        const struct snapshot *from = &candidates->list.items[i - 1].snapshot;
        const struct snapshot *to = &candidates->list.items[i].snapshot;
        if (from->heap_bytes == heap_bytes && to->heap_bytes == heap_bytes)
            spent += to->time_ns - from->time_ns;
    }
    return spent;
}

static void plateaus_keep_both_corners_at_any_limit(void **state)
{
    (void)state;
    for (size_t limit = 10; limit <= 1000; limit += 33) {
        struct candidates candidates = bursts();
        thin_candidates(&candidates, TIME_MS, limit);
        assert_between(candidates.list.count, 1, limit - 1);
        for (int64_t burst = 1; burst <= BURSTS; burst++)
            assert_int_equal(time_spent_at(&candidates, burst * STEPS_PER_BURST), IDLE_NS);
        free(candidates.list.items);
    }
}

static void a_steady_run_stays_evenly_spaced(void **state)
{
    (void)state;
    struct candidates candidates = {0};
    for (int64_t step = 0; step <= 900; step++)
        add(&candidates, step * STEP_NS, step);
    thin_candidates(&candidates, TIME_MS, 11);
    assert_int_equal(candidates.list.count, 10);
    for (size_t i = 0; i < candidates.list.count; i++)
        assert_int_equal(candidates.list.items[i].snapshot.heap_bytes, 100 * i);
    free(candidates.list.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plateaus_keep_both_corners_at_any_limit),
        cmocka_unit_test(a_steady_run_stays_evenly_spaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
