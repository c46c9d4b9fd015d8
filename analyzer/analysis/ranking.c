#include "analyzer/analysis/ranking.h"

#include <string.h>

#include "analyzer/analysis/site_groups.h"

enum {
    MAX_BREAKDOWN_DEPTH = 3,
    MAX_NAMELESS_SKIPPED = 5,
    MINOR_CALLER_FRACTION = 50,
    RUNTIME_RESERVE_BYTES = 128 << 10,
};

/* A group's sites and stacks lie far apart in memory, so they are fetched this many cursors early.
 */
enum { NEAR_AHEAD = 8, FAR_AHEAD = 16 };

struct ranker {
    struct group_splitter splitter;
    int64_t total;
    size_t limit;
    bool small_entries_matter;
};

static struct ranking rank_groups(struct ranker *ranker, struct site_groups groups, int depth);

static int compare_lines(const void *left, const void *right, void *call_sites)
{
    const struct ranking_line *a = left;
    const struct ranking_line *b = right;
    if (a->figures.value != b->figures.value)
        return a->figures.value > b->figures.value ? -1 : 1;
    uint32_t first = ((const struct call_site *)call_sites)[a->call_site].line;
    uint32_t second = ((const struct call_site *)call_sites)[b->call_site].line;
    return (first > second) - (first < second);
}

/* Returns the figures of each line of the group's function, largest first. */
static struct ranking_lines split_lines(const struct ranker *ranker, const struct site_group *group)
{
    const struct blame *blame = ranker->splitter.blame;
    const struct site *sites = blame->profile->sites.items;
    const int64_t *values = ranker->splitter.values;
    ARRAY(struct ranking_line) lines = {0};
    struct id_map ids = {0};
    array_reserve(&lines, 1); /* Even an empty list must not be null for qsort_r. */
    for (size_t i = 0; i < group->count; i++) {
        if (i + FAR_AHEAD < group->count) {
            const struct site *later = &sites[group->cursors[i + FAR_AHEAD].site];
            __builtin_prefetch(later->measures);
            __builtin_prefetch(&later->measures[MEASURE_COUNT - 1]);
        }
        struct site_cursor cursor = group->cursors[i];
        uint32_t id = id_map_intern(&ids, blame->call_sites[cursor.at.call_site].line_id,
                                    (uint32_t)lines.count);
        if (id >= lines.count)
            array_push(&lines,
                       (struct ranking_line){cursor.at.call_site, .largest_site = cursor.site});
        struct ranking_line *line = &lines.items[id];
        figures_add_site(&line->figures, &sites[cursor.site], values[cursor.site]);
        if (sites[cursor.site].kind <= SITE_FILE_MAPPING)
            line->kinds.of[sites[cursor.site].kind] += values[cursor.site];
        if (values[cursor.site] > values[line->largest_site])
            line->largest_site = cursor.site;
    }
    id_map_free(&ids);
    qsort_r(lines.items, lines.count, sizeof *lines.items, compare_lines, blame->call_sites);
    return (struct ranking_lines){lines.items, lines.count};
}

/* Narrows the group to its largest line, so that a chain is a stack that really occurred. */
static uint32_t keep_largest_line(const struct ranker *ranker, struct site_group *group)
{
    const struct call_site *call_sites = ranker->splitter.blame->call_sites;
    struct ranking_lines lines = split_lines(ranker, group);
    struct ranking_line largest = lines.items[0];
    free(lines.items);
    size_t kept = 0;
    for (size_t i = 0; i < group->count; i++)
        if (call_sites[group->cursors[i].at.call_site].line_id ==
            call_sites[largest.call_site].line_id)
            group->cursors[kept++] = group->cursors[i];
    group->count = kept;
    group->value = largest.figures.value;
    return largest.call_site;
}

static uint32_t region_around(const struct blame *blame, struct cursor at)
{
    for (at = blame_next(blame, at); at.call_site != NO_ID; at = blame_next(blame, at))
        if (blame_function(blame, at.call_site)->kind == FRAME_REGION)
            return blame->call_sites[at.call_site].function;
    return NO_ID;
}

struct cursor ranking_outer_caller(const struct blame *blame, struct cursor at)
{
    uint32_t function = blame->call_sites[at.call_site].function;
    struct cursor nearest = {0, NO_ID};
    for (int skipped = 0; skipped <= MAX_NAMELESS_SKIPPED;) {
        at = blame_next(blame, at);
        if (at.call_site == NO_ID)
            break;
        if (blame->call_sites[at.call_site].function == function)
            continue;
        const struct function *caller = blame_function(blame, at.call_site);
        if (!blame->selectors->fold || (!caller->nameless && caller->kind == FRAME_CODE))
            return at;
        if (skipped++ == 0)
            nearest = at;
    }
    return nearest;
}

static struct site_groups split_outer_callers(struct ranker *ranker, const struct site_group *group)
{
    const struct blame *blame = ranker->splitter.blame;
    const struct stack *stacks = blame->profile->stacks.items;
    struct site_cursor *cursors = group->cursors;
    for (size_t i = 0; i < group->count; i++) {
        if (i + FAR_AHEAD < group->count) {
            __builtin_prefetch(&stacks[cursors[i + FAR_AHEAD].at.stack]);
            __builtin_prefetch(&stacks[stacks[cursors[i + NEAR_AHEAD].at.stack].caller]);
        }
        cursors[i].at = ranking_outer_caller(blame, cursors[i].at);
    }
    return group_split(&ranker->splitter, group);
}

static bool is_main(const struct blame *blame, uint32_t call_site)
{
    return strcmp(blame_function_name(blame, call_site), "main") == 0;
}

/* Moves the cursors without a value out of the group, so that they are followed no further. */
static void drop_weightless(const struct ranker *ranker, struct site_group *group)
{
    size_t kept = 0;
    for (size_t i = 0; i < group->count; i++)
        if (ranker->splitter.values[group->cursors[i].site])
            group->cursors[kept++] = group->cursors[i];
    group->count = kept;
}

/* Takes over `callers`. */
static void follow_chain(struct ranker *ranker, struct ranking_entry *entry,
                         struct site_groups callers)
{
    const struct blame *blame = ranker->splitter.blame;
    uint32_t call_site = entry->call_site;
    while (callers.count && callers.items[0].value && !is_main(blame, call_site)) {
        struct site_group heaviest = callers.items[0];
        drop_weightless(ranker, &heaviest);
        call_site = keep_largest_line(ranker, &heaviest);
        if (blame_function(blame, call_site)->kind == FRAME_REGION)
            break;
        if (entry->chain_length == CHAIN_LIMIT) {
            entry->chain_continues = true;
            break;
        }
        entry->chain[entry->chain_length++] =
            (struct chain_link){call_site, heaviest.value, callers.items[0].value};
        free(callers.items);
        callers = split_outer_callers(ranker, &heaviest);
    }
    free(callers.items);
}

static bool dominates(const struct ranker *ranker, const struct site_group *group, int depth)
{
    const struct blame *blame = ranker->splitter.blame;
    return blame->selectors->fold && depth < MAX_BREAKDOWN_DEPTH &&
           !is_main(blame, group->heaviest.at.call_site) &&
           group->value >= ranker->total / (depth ? 2 : DOMINANT_FRACTION);
}

/* A wrapper may have one caller that matters for this metric, but it has others that do not. A
 * caller is broken down in turn only if that tells its value apart. */
static bool callers_tell_more(const struct ranker *ranker, const struct site_group *group,
                              struct site_groups callers, int depth)
{
    if (callers.count < 2 || !callers.items[0].value)
        return false;
    int64_t negligible = ranker->small_entries_matter ? 0 : group->value / MINOR_CALLER_FRACTION;
    return depth == 0 || callers.items[1].value > negligible;
}

static struct ranking_entry make_entry(struct ranker *ranker, const struct site_group *group,
                                       int depth)
{
    const struct blame *blame = ranker->splitter.blame;
    const struct site *sites = blame->profile->sites.items;
    struct ranking_lines lines = split_lines(ranker, group);
    struct ranking_entry entry = {
        .call_site = lines.items->call_site,
        .via = depth ? NO_ID : blame_via(blame, sites[lines.items->largest_site].stack),
        .region = region_around(blame, group->heaviest.at),
        .lines = {lines.items, 0}};
    for (size_t i = 0; i < lines.count; i++) {
        figures_add(&entry.figures, &lines.items[i].figures);
        for (enum site_kind kind = SITE_HEAP; kind <= SITE_FILE_MAPPING; kind++)
            entry.kinds.of[kind] += lines.items[i].kinds.of[kind];
        if (!lines.items[i].figures.value)
            continue;
        entry.call_site = blame_join(blame, entry.call_site, lines.items[i].call_site);
        lines.items[entry.lines.count++] = lines.items[i];
    }
    struct site_group followed = *group;
    bool may_break_down = dominates(ranker, group, depth);
    if (!may_break_down)
        drop_weightless(ranker, &followed);
    struct site_groups callers = split_outer_callers(ranker, &followed);
    if (may_break_down && callers_tell_more(ranker, group, callers, depth))
        entry.callers = rank_groups(ranker, callers, depth + 1);
    else
        follow_chain(ranker, &entry, callers);
    return entry;
}

/* Takes over `groups`. */
static struct ranking rank_groups(struct ranker *ranker, struct site_groups groups, int depth)
{
    struct ranking ranking = {0};
    size_t room = groups.count < ranker->limit ? groups.count : ranker->limit;
    ranking.items = xcalloc(room, sizeof *ranking.items);
    for (size_t i = 0; i < groups.count && groups.items[i].value > 0; i++) {
        if (ranking.count < room) {
            ranking.items[ranking.count++] = make_entry(ranker, &groups.items[i], depth);
        } else {
            ranking.hidden_count++;
            ranking.hidden_value += groups.items[i].value;
        }
    }
    free(groups.items);
    return ranking;
}

/* libstdc++ keeps 71 KiB for exceptions in every program. That must not outrank a real leak. */
static void demote_runtime_reserves(const struct blame *blame, struct site_groups groups)
{
    size_t end = 0;
    while (end < groups.count && groups.items[end].value > 0)
        end++;
    for (size_t i = end; i-- > 0;) {
        struct site_group group = groups.items[i];
        if (group.value > RUNTIME_RESERVE_BYTES ||
            !blame->call_sites[group.heaviest.at.call_site].folded)
            continue;
        memmove(&groups.items[i], &groups.items[i + 1], (--end - i) * sizeof group);
        groups.items[end] = group;
    }
}

struct ranking ranking_build(const struct blame *blame, const struct weights *weights, size_t limit)
{
    struct ranker ranker = {group_splitter_start(blame, weights, true), weights->total, limit,
                            small_entries_matter(weights)};
    struct site_groups groups = group_split(&ranker.splitter, &ranker.splitter.all);
    if (weights->metric == METRIC_LIVE)
        demote_runtime_reserves(blame, groups);
    struct ranking ranking = rank_groups(&ranker, groups, 0);
    group_splitter_free(&ranker.splitter);
    return ranking;
}

void ranking_free(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->count; i++) {
        ranking_free(&ranking->items[i].callers);
        free(ranking->items[i].lines.items);
    }
    free(ranking->items);
    *ranking = (struct ranking){0};
}

static size_t insert_top_entries(const struct ranking *ranking, const struct ranking_entry **top,
                                 size_t count, size_t limit)
{
    for (const struct ranking_entry *at = ranking->items; at < ranking->items + ranking->count;
         at++) {
        if (at->callers.count > 0) {
            count = insert_top_entries(&at->callers, top, count, limit);
            continue;
        }
        size_t slot = count;
        for (; slot > 0 && top[slot - 1]->figures.value < at->figures.value; slot--)
            if (slot < limit)
                top[slot] = top[slot - 1];
        if (slot < limit)
            top[slot] = at;
        count += count < limit;
    }
    return count;
}

size_t ranking_top_entries(const struct ranking *ranking, const struct ranking_entry **top,
                           size_t limit)
{
    return insert_top_entries(ranking, top, 0, limit);
}

/* Once memory has run out, allocating the C++ exception that reports it fails as well. */
static bool is_aftermath(const struct profile *profile, const struct failure *failure)
{
    for (uint32_t at = failure->stack; at != 0; at = profile->stacks.items[at].caller) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[at].frame];
        const char *name =
            frame->location_count ? profile->locations.items[frame->first_location].function : NULL;
        if (name &&
            (strcmp(name, "__cxa_allocate_exception") == 0 || strcmp(name, "__cxa_throw") == 0))
            return true;
    }
    return false;
}

const struct failure *failure_most_telling(const struct profile *profile)
{
    int kind = FAILURE_LAST;
    while (kind != FAILURE_FIRST && is_aftermath(profile, &profile->failures[kind]))
        kind = kind == FAILURE_LAST ? FAILURE_LARGEST : FAILURE_FIRST;
    return &profile->failures[kind];
}

struct ranking_entry failure_entry(const struct blame *blame, const struct failure *failure)
{
    struct cursor at = blame_first(blame, failure->stack);
    struct ranking_entry entry = {.call_site = at.call_site,
                                  .via = blame_via(blame, failure->stack)};
    for (at = blame_next(blame, at); at.call_site != NO_ID && entry.chain_length < CHAIN_LIMIT;
         at = blame_next(blame, at))
        entry.chain[entry.chain_length++].call_site = at.call_site;
    entry.chain_continues = at.call_site != NO_ID;
    return entry;
}
