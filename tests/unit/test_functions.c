/* The one-pass tables and trees, against a naive walk of random profiles. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "analyzer/analysis/call_tree.h"
#include "analyzer/analysis/flat.h"
#include "tests/unit/between.h"

enum { ROUNDS = 200, FRAMES = 12, STACKS = 60, SITES = 40 };

/* The last is folded. */
static const char *const names[] = {"a", "b", "c", "d", "e", "strdup"};
enum { NAMES = sizeof names / sizeof *names };

static uint32_t below(unsigned *seed, size_t limit)
{
    return (uint32_t)rand_r(seed) % limit;
}

static void add_frame(struct profile *profile, uint32_t location_count)
{
    uint32_t first = (uint32_t)profile->locations.count - location_count;
    array_push(
        &profile->frames,
        (struct frame){.module = NO_ID, .first_location = first, .location_count = location_count});
}

static struct profile *random_profile(unsigned seed)
{
    struct profile *profile = profile_new();
    profile_add_snapshot(profile);
    for (int i = 0; i < FRAMES; i++) {
        uint32_t count = 1 + below(&seed, 3);
        for (uint32_t position = 0; position < count; position++)
            array_push(&profile->locations,
                       (struct location){.function = names[below(&seed, NAMES)]});
        add_frame(profile, count);
    }
    for (size_t i = 1; i < STACKS; i++)
        array_push(&profile->stacks, (struct stack){below(&seed, i), below(&seed, FRAMES)});
    profile->totals[MEASURE_PEAK_BYTES] = 0;
    for (int i = 0; i < SITES; i++) {
        struct site site = {.stack = below(&seed, STACKS), .thread = NO_ID};
        profile->totals[MEASURE_PEAK_BYTES] += site.measures[MEASURE_PEAK_BYTES] = below(&seed, 9);
        array_push(&profile->sites, site);
    }
    return profile;
}

/* How many functions lie inside the name's innermost occurrence; -1 if there is none. */
static int depth_of(const struct profile *profile, uint32_t stack, const char *name, bool fold)
{
    int depth = 0;
    for (; stack; stack = profile->stacks.items[stack].caller) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[stack].frame];
        for (uint32_t i = 0; i < frame->location_count; i++) {
            const char *function = profile->locations.items[frame->first_location + i].function;
            if (strcmp(function, name) == 0)
                return depth;
            depth += !fold || function != names[NAMES - 1];
        }
    }
    return -1;
}

static void assert_figures(const struct profile *profile, const char *name, bool fold,
                           const struct figures *self, const struct figures *total)
{
    int64_t own = 0;
    int64_t all = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        int depth = depth_of(profile, site->stack, name, fold);
        own += depth == 0 ? site->measures[MEASURE_PEAK_BYTES] : 0;
        all += depth >= 0 ? site->measures[MEASURE_PEAK_BYTES] : 0;
    }
    assert_int_equal(self->measures[MEASURE_PEAK_BYTES], own);
    assert_int_equal(total->measures[MEASURE_PEAK_BYTES], all);
}

static void raw_table_equals_a_naive_walk(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= ROUNDS; seed++) {
        struct profile *profile = random_profile(seed);
        struct function_table table = function_table_build(profile);
        assert_between(table.rows.count, 2, NAMES);
        for (size_t i = 0; i < table.rows.count; i++) {
            const struct function_row *row = &table.rows.items[i];
            assert_figures(profile, row->function->name, false, &row->self, &row->total);
        }
        function_table_free(&table);
        profile_free(profile);
    }
}

static void assert_tree_adds_up(struct call_tree tree, int64_t total)
{
    call_tree_limit_children(&tree, 2);
    struct call_node *nodes = tree.nodes.items;
    assert_int_equal(nodes[0].total, total);
    for (size_t i = 1; i < tree.nodes.count; i++)
        nodes[nodes[i].parent].self += nodes[i].total;
    for (size_t i = 0; i < tree.nodes.count; i++)
        assert_int_equal(nodes[i].self + nodes[i].pruned, nodes[i].total);
    call_tree_free(&tree);
}

static void folded_views_lose_nothing(void **state)
{
    (void)state;
    static const struct selectors selectors = SELECTORS_DEFAULTS;
    for (unsigned seed = 1; seed <= ROUNDS; seed++) {
        struct profile *profile = random_profile(seed);
        struct blame *blame = blame_new(profile, &selectors);
        struct weights weights = weights_of_measure(blame, METRIC_PEAK, MEASURE_PEAK_BYTES);
        struct flat_table table = flat_table_build(blame, &weights, BY_FUNCTION);
        int64_t sum = 0;
        for (size_t i = 0; i < table.rows.count; i++) {
            const struct flat_row *row = &table.rows.items[i];
            sum += row->self.value;
            if (strlen(row->name) == 1)
                assert_figures(profile, row->name, true, &row->self, &row->total);
        }
        assert_int_equal(sum, profile->totals[MEASURE_PEAK_BYTES]);
        assert_tree_adds_up(call_tree_top_down(blame, &weights, seed % 10), sum);
        assert_tree_adds_up(call_tree_bottom_up(blame, &weights, seed % 10), sum);
        flat_table_free(&table);
        weights_free(&weights);
        blame_free(blame);
        profile_free(profile);
    }
}

static void files_tell_namesakes_apart_only_when_they_can(void **state)
{
    (void)state;
    static const struct location locations[] = {
        {.function = "init", .file = "vector.h", .line = 1},
        {.function = "init", .file = "a.c", .line = 1},
        {.function = "init", .file = "lib/../a.c", .line = 2},
        {.function = "init", .file = "b.c", .line = 1}};
    struct profile *profile = profile_new();
    for (size_t i = 0; i < sizeof locations / sizeof *locations; i++) {
        array_push(&profile->locations, locations[i]);
        add_frame(profile, 1);
    }
    struct function_index index = function_index_build(profile);
    assert_memory_equal(index.by_frame.keys, ((uint32_t[]){0, 0, 0, 1}), 4 * sizeof(uint32_t));
    function_index_free(&index);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(raw_table_equals_a_naive_walk),
        cmocka_unit_test(folded_views_lose_nothing),
        cmocka_unit_test(files_tell_namesakes_apart_only_when_they_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
