/* Which line of one profile is which of another. A profile holds no source text, so the lines of
 * each function are aligned as two sequences: in order, and as alike as can be. */
#include <string.h>

#include "analyzer/compare/matching.h"

/* A larger function's lines are paired by their numbers, so that time stays linear. */
enum { MOST_CELLS = 1 << 20 };

struct line {
    uint32_t function; /* Its match's id. */
    enum side side;
    uint32_t number, call_site;
    const char *file_name;
    uint32_t callee; /* The lowest id of the functions that it calls, or NO_ID. */
    bool same_build;
    int64_t calls, bytes; /* Of all the stacks through it. */
    struct line *partner;
};

struct sequence {
    struct line *items;
    size_t count;
};

struct line_matcher {
    const struct blame *const *blames;
    struct match *const *functions;
    struct line_match *
        *matches; /* Until the end, a line's first call site has its index in `lines`. */
    ARRAY(struct line) lines;
    bool is_described; /* That walks all stacks, so it waits until some function needs aligning. */
};

/* Returns the `callee` of each line, by its id. */
static uint32_t *find_callees(const struct blame *blame, const struct match *functions)
{
    const struct stack *stacks = blame->profile->stacks.items;
    const uint32_t *first = blame->index.by_frame.first;
    size_t size = blame->call_site_count * sizeof(uint32_t);
    uint32_t *callees = memset(xmalloc(size), 0xFF, size);
    for (size_t i = 1; i < blame->profile->stacks.count; i++) {
        uint32_t end = first[stacks[i].frame + 1];
        for (uint32_t at = first[stacks[i].frame]; at < end && (at + 1 < end || stacks[i].caller);
             at++) {
            uint32_t caller = at + 1 < end ? at + 1 : first[stacks[stacks[i].caller].frame];
            uint32_t *lowest = &callees[blame->call_sites[caller].line_id];
            uint32_t callee = functions[blame->call_sites[at].function].id;
            *lowest = callee < *lowest ? callee : *lowest;
        }
    }
    return callees;
}

/* Returns the figures of each line, by its id. */
static struct figures *tally_lines(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    struct frame_keys keys = {.first = blame->index.by_frame.first,
                              .keys = xcalloc(blame->call_site_count, sizeof(uint32_t))};
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    for (uint32_t i = 0; i < blame->call_site_count; i++)
        keys.keys[i] = blame->call_sites[i].line_id;
    struct figures *figures = tally_stacks(profile, &keys, blame->call_site_count, values, NULL);
    free(values);
    free(keys.keys);
    return figures;
}

/* Fills in what each line calls and allocates. */
static void describe_lines(struct line_matcher *matcher, enum side side)
{
    const struct blame *blame = matcher->blames[side];
    bool has_calls = blame->profile->totals[MEASURE_ALLOCATIONS] != UNMEASURED &&
                     matcher->blames[!side]->profile->totals[MEASURE_ALLOCATIONS] != UNMEASURED;
    uint32_t *callees = find_callees(blame, matcher->functions[side]);
    struct figures *figures = tally_lines(blame);
    for (uint32_t i = 0; i < blame->call_site_count; i++) {
        if (blame->call_sites[i].line_id != i)
            continue;
        struct line *line = &matcher->lines.items[matcher->matches[side][i].id];
        line->callee = callees[i] < line->callee ? callees[i] : line->callee;
        line->calls += has_calls ? figures[i].measures[MEASURE_ALLOCATIONS] : 0;
        line->bytes +=
            figures[i].measures[has_calls ? MEASURE_ALLOCATED_BYTES : MEASURE_PEAK_BYTES];
    }
    free(figures);
    free(callees);
}

static void list_lines(struct line_matcher *matcher, enum side side)
{
    const struct blame *blame = matcher->blames[side];
    const struct match *functions = matcher->functions[side];

    for (uint32_t i = 0; i < blame->call_site_count; i++) {
        const struct call_site *call_site = &blame->call_sites[i];
        if (call_site->line_id != i)
            continue;
        array_push(&matcher->lines,
                   (struct line){
                       .function = functions[call_site->function].id,
                       .side = side,
                       .number = call_site->line,
                       .call_site = i,
                       .file_name = call_site->file ? lbasename(call_site->file) : "",
                       .callee = NO_ID,
                       .same_build = functions[call_site->function].same_build,

                   });
    }
}

static int compare_positions(const struct line *a, const struct line *b)
{
    return a->number != b->number ? (a->number < b->number ? -1 : 1)
                                  : strcmp(a->file_name, b->file_name);
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left;
    const struct line *b = right;
    if (a->function != b->function)
        return a->function < b->function ? -1 : 1;
    return a->side != b->side ? (int)a->side - (int)b->side : compare_positions(a, b);
}

static void pair(struct line *old, struct line *new)
{
    old->partner = new;
    new->partner = old;
}

static void pair_by_number(struct sequence old, struct sequence new)
{
    for (size_t i = 0, j = 0; i < old.count && j < new.count;) {
        int order = compare_positions(&old.items[i], &new.items[j]);
        if (order == 0)
            pair(&old.items[i], &new.items[j]);
        i += order <= 0;
        j += order >= 0;
    }
}

static bool have_same_numbers(struct sequence old, struct sequence new)
{
    for (size_t i = 0; i < old.count && old.count == new.count; i++)
        if (old.items[i].number != new.items[i].number)
            return false;
    return old.count == new.count;
}

static int64_t shift_between(const struct line *old, const struct line *new)
{
    return (int64_t) new->number - old->number;
}

static bool allocate_alike(const struct line *old, const struct line *new)
{
    return old->bytes && old->bytes == new->bytes && old->calls == new->calls;
}

/* How much speaks for the two being one line; 0 if they cannot be. */
static int likeness(struct sequence old, size_t i, struct sequence new, size_t j)
{
    const struct line *a = &old.items[i], *b = &new.items[j];
    int64_t shift = shift_between(a, b);
    if (!a->number != !b->number)
        return 0;
    return 1 + 6 * allocate_alike(a, b) + 3 * (a->callee == b->callee) +
           (a->calls && a->calls == b->calls) + (shift == 0) +
           (i > 0 && j > 0 && shift_between(a - 1, b - 1) == shift) +
           (i + 1 < old.count && j + 1 < new.count &&shift_between(a + 1, b + 1) == shift);
}

/* Pairs the lines in order, with the highest sum of likeness. */
static void align(struct sequence old, struct sequence new)
{
    size_t width = new.count + 1;
    int *best = xcalloc((old.count + 1) * width, sizeof *best); /* Of the lines from i and j on. */
    for (size_t i = old.count; i-- > 0;) {
        for (size_t j = new.count; j-- > 0;) {
            int *cell = &best[i * width + j];
            int skipping = cell[1] > cell[width] ? cell[1] : cell[width];
            int pairing = cell[width + 1] + likeness(old, i, new, j);
            *cell = pairing > skipping ? pairing : skipping;
        }
    }
    for (size_t i = 0, j = 0; i < old.count && j < new.count;) {
        const int *cell = &best[i * width + j];
        int score = likeness(old, i, new, j);
        if (score && *cell == cell[width + 1] + score)
            pair(&old.items[i++], &new.items[j++]);
        else if (*cell == cell[width])
            i++;
        else
            j++;
    }
    free(best);
}

/* Between two lines that shifted alike there was most likely no edit. So if a pair there shifted
 * otherwise and differs, it is two lines, of which each run executed one. */
static void part_unlikely_pairs(struct sequence old)
{
    struct line *before = NULL, *middle = NULL;
    for (struct line *after = old.items; after < old.items + old.count; after++) {
        if (!after->partner)
            continue;
        int64_t shift = shift_between(after, after->partner);
        if (before && shift_between(before, before->partner) == shift &&
            shift_between(middle, middle->partner) != shift &&
            !allocate_alike(middle, middle->partner)) {
            middle->partner->partner = NULL;
            middle->partner = NULL;
        } else {
            before = middle;
        }
        middle = after;
    }
}

static void match_function(struct line_matcher *matcher, struct sequence old, struct sequence new)
{
    if (!old.count || !new.count)
        return;
    if (old.items->same_build || old.count > MOST_CELLS / new.count) {
        pair_by_number(old, new);
    } else if (have_same_numbers(old, new)) {
        for (size_t i = 0; i < old.count; i++)
            pair(&old.items[i], &new.items[i]);
    } else {
        for (enum side side = 0; side < SIDES && !matcher->is_described; side++)
            describe_lines(matcher, side);
        matcher->is_described = true;
        align(old, new);
        part_unlikely_pairs(old);
    }
}

/* Takes the lines of one function and side off the front. */
static struct sequence take_sequence(struct sequence *rest, uint32_t function, enum side side)
{
    struct sequence taken = {rest->items, 0};
    for (; rest->count && rest->items->function == function && rest->items->side == side;
         rest->items++, rest->count--)
        taken.count++;
    return taken;
}

void match_lines(const struct blame *const blames[SIDES], struct match *const functions[SIDES],
                 struct line_match *lines[SIDES])
{
    struct line_matcher matcher = {blames, functions, .matches = lines};
    for (enum side side = 0; side < SIDES; side++) {
        list_lines(&matcher, side);
        lines[side] = xcalloc(blames[side]->call_site_count, sizeof **lines);
    }
    struct line *all = matcher.lines.items;
    if (!all)
        return;
    qsort(all, matcher.lines.count, sizeof *all, compare_lines);
    /* Several functions of a profile may count as one, as a template's instances do. Then so do
     * their lines, and each call site is mapped through the line that is kept. */
    size_t count = 0;
    for (size_t i = 0; i < matcher.lines.count; i++) {
        struct line line = all[i];
        if (!count || compare_lines(&all[count - 1], &line) != 0)
            all[count++] = line;
        lines[line.side][line.call_site].id = (uint32_t)count - 1;
    }
    for (struct sequence rest = {all, count}; rest.count;) {
        uint32_t function = rest.items->function;
        struct sequence old = take_sequence(&rest, function, SIDE_OLD);
        match_function(&matcher, old, take_sequence(&rest, function, SIDE_NEW));
    }
    for (enum side side = 0; side < SIDES; side++) {
        /* This goes backwards, since later call sites read the entry of their line's first one. */
        for (uint32_t i = blames[side]->call_site_count; i-- > 0;) {
            const struct line *line = &all[lines[side][blames[side]->call_sites[i].line_id].id];
            const struct line *newest = side == SIDE_OLD && line->partner ? line->partner : line;
            lines[side][i] = (struct line_match){
                (uint32_t)(newest - all), newest->side == SIDE_NEW ? newest->call_site : NO_ID};
        }
    }
    array_free(&matcher.lines);
}
