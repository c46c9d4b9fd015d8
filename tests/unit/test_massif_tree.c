/* The lazy tree builder against a naive one, which spells out every site's chain of frames. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "analyzer/formats/massif/label.h"
#include "analyzer/formats/massif/massif.h"
#include "tests/unit/random_profile.h"

enum { MOST_FRAMES = 200 };

struct chain {
    uint32_t frames[MOST_FRAMES]; /* Innermost first. */
    size_t length;
    int64_t bytes;
};

struct naive {
    const struct profile *profile;
    struct chain *chains;
    int64_t least_bytes;
    const struct massif_node *next; /* Of the tree under test. */
};

static bool is_named(const struct profile *profile, uint32_t frame, const char *name)
{
    const struct frame *found = &profile->frames.items[frame];
    if (found->location_count == 0)
        return false;
    size_t location = found->first_location + found->location_count - 1;
    const char *function = profile->locations.items[location].function;
    return function && strcmp(function, name) == 0;
}

static bool is_allocator(const struct profile *profile, uint32_t frame)
{
    return is_named(profile, frame, "malloc") ||
           (profile->settings.alloc_fns.count && is_named(profile, frame, "wrapper"));
}

static size_t shown_end(const struct profile *profile, const struct chain *whole, size_t first,
                        size_t code_count)
{
    if (profile->settings.show_below_main)
        return code_count;
    for (size_t i = code_count; i-- > first;)
        if (is_named(profile, whole->frames[i], "main"))
            return i + 1;
    for (size_t i = first; i < code_count; i++)
        if (is_named(profile, whole->frames[i], "_start"))
            return i + 1;
    return code_count;
}

static struct chain chain_of(const struct profile *profile, uint32_t stack)
{
    struct chain whole = {0};
    size_t code_count = 0;
    for (; stack; stack = profile->stacks.items[stack].caller) {
        uint32_t frame = profile->stacks.items[stack].frame;
        whole.frames[whole.length++] = frame;
        code_count += profile->frames.items[frame].kind == FRAME_CODE;
    }
    size_t first = 0;
    while (first + 1 < code_count && is_allocator(profile, whole.frames[first]))
        first++;
    size_t end = shown_end(profile, &whole, first, code_count);
    struct chain shown = {0};
    for (size_t i = first; i < whole.length; i++)
        if (i >= code_count || (i < end && (int64_t)shown.length < profile->settings.depth))
            shown.frames[shown.length++] = whole.frames[i];
    return shown;
}

static int64_t bytes_through(const struct naive *naive, const struct chain *path)
{
    int64_t bytes = 0;
    for (size_t site = 0; site < naive->profile->sites.count; site++) {
        const struct chain *chain = &naive->chains[site];
        if (chain->length >= path->length &&
            memcmp(chain->frames, path->frames, path->length * sizeof *path->frames) == 0)
            bytes += chain->bytes;
    }
    return bytes;
}

static uint32_t frame_labelled(const struct profile *profile, const char *label)
{
    uint32_t found = NO_ID;
    for (uint32_t id = 0; id < profile->frames.count; id++) {
        char *text = massif_label_format(profile, &profile->frames.items[id], 0);
        if (strcmp(text, label) == 0)
            found = id;
        free(text);
    }
    return found;
}

/* Checks the children of the node at `path`, and all below them. */
static void check_children(struct naive *naive, struct chain path, const struct massif_node *parent)
{
    int64_t hidden_bytes = 0;
    int64_t shown_bytes = 0;
    path.length++;
    for (uint32_t frame = 0; frame < naive->profile->frames.count; frame++) {
        path.frames[path.length - 1] = frame;
        int64_t bytes = bytes_through(naive, &path);
        *(bytes < naive->least_bytes ? &hidden_bytes : &shown_bytes) += bytes;
    }
    int64_t previous_bytes = INT64_MAX;
    for (uint32_t i = 0; i < parent->child_count; i++) {
        const struct massif_node *child = naive->next++;
        assert_int_equal(child->depth, parent->depth + 1);
        assert_true(child->bytes <= previous_bytes);
        previous_bytes = child->bytes;
        uint32_t frame = path.frames[path.length - 1] =
            frame_labelled(naive->profile, child->label);
        if (frame == NO_ID) {
            assert_non_null(strstr(child->label, "below massif's threshold"));
            hidden_bytes -= child->bytes;
            continue;
        }
        assert_int_equal(child->bytes, bytes_through(naive, &path));
        assert_true(child->bytes >= naive->least_bytes);
        shown_bytes -= child->bytes;
        naive->next += massif_label_count(naive->profile, &naive->profile->frames.items[frame]) - 1;
        assert_int_equal(naive->next[-1].bytes, child->bytes);
        check_children(naive, path, &naive->next[-1]);
    }
    assert_int_equal(hidden_bytes, 0);
    assert_int_equal(shown_bytes, 0);
}

static void check_snapshot(const struct profile *profile, size_t index, struct massif_tree tree)
{
    const struct snapshot *snapshot = &profile->snapshots.items[index];
    double threshold = profile->settings.threshold_percent;
    struct naive naive = {
        profile, xcalloc(profile->sites.count, sizeof *naive.chains),
        (int64_t)((double)(snapshot->heap_bytes + snapshot->extra_bytes) * threshold / 100),
        tree.nodes + 1};
    int64_t *site_bytes = profile_site_bytes(profile, index);
    for (size_t site = 0; site < profile->sites.count; site++) {
        naive.chains[site] = chain_of(profile, profile->sites.items[site].stack);
        naive.chains[site].bytes = site_bytes[site];
    }
    assert_int_equal(tree.nodes->bytes, snapshot->heap_bytes);
    check_children(&naive, (struct chain){0}, tree.nodes);
    assert_ptr_equal(naive.next, tree.nodes + tree.count);
    free(site_bytes);
    free(naive.chains);
}

static void trees_equal_the_naive_ones(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 150; seed++) {
        struct profile *profile = random_profile(seed);
        struct massif_tree_builder *builder = massif_tree_builder_new(profile);
        for (size_t i = 0; i < profile->snapshots.count; i++)
            if (profile->snapshots.items[i].detailed)
                check_snapshot(profile, i, massif_tree_build(builder, i));
        massif_tree_builder_free(builder);
        profile_free(profile);
    }
}

static void labels_are_taken_apart(void **state)
{
    (void)state;
    static const struct {
        const char *text, *function, *file, *object;
        uint32_t line;
    } cases[] = {
        {" 0x4A: f(int) const (a.cc:15)", "f(int) const", "a.cc", "", 15},
        {" 0x4A: (below main) (in /opt/x (old)/p)", "(below main)", "", "/opt/x (old)/p", 0},
        {" 0x4A: ??? (in /lib/z.so)", "", "", "/lib/z.so", 0},
        {" 0x4A: f (in ??\?)", "f", "", "", 0},
        {" 0x4A: g(void (*)(int))", "g(void (*)(int))", "", "", 0},
        {" 0x4A: ???", "", "", "", 0},
        {" String (interned)", "String (interned)", "", "", 0},
    };
    struct profile *profile = profile_new();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct massif_label label = massif_label_parse(profile, cases[i].text);
        assert_string_equal(label.location.function ? label.location.function : "",
                            cases[i].function);
        assert_string_equal(label.location.file ? label.location.file : "", cases[i].file);
        assert_string_equal(label.object ? label.object : "", cases[i].object);
        assert_int_equal(label.location.line, cases[i].line);
        assert_int_equal(label.address, cases[i].text[1] == '0' ? 0x4A : 0);
    }
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trees_equal_the_naive_ones),
        cmocka_unit_test(labels_are_taken_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
