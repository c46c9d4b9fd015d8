#include "analyzer/analysis/ranking.h"

#include <string.h>

#include "analyzer/analysis/trails.h"

enum {
    MAX_BREAKDOWN_DEPTH = 3,
    MAX_NAMELESS_SKIPPED = 5,
    MINOR_CALLER_FRACTION = 50,
    RUNTIME_RESERVE_BYTES = 128 << 10,
};

/* A bundle's sites and stacks lie far apart in memory, so they are fetched this many trails early.
 */
enum { NEAR_AHEAD = 8, FAR_AHEAD = 16 };

struct ranker {
    struct trail_splitter splitter;
    int64_t total;
    size_t limit;
    bool small_entries_matter;
};

static struct ranking rank_bundles(struct ranker *ranker, struct bundles bundles, int depth);

/* The line of the bundle's function that has most of its value. */
static struct trail heaviest_line(const struct ranker *ranker, const struct bundle *bundle)
{
    const struct place *places = ranker->splitter.blame->places;
    const int64_t *values = ranker->splitter.values;
    ARRAY(int64_t) sums = {0};
    struct id_map lines = {0};
    struct trail best = bundle->heaviest;
    int64_t most = 0;
    for (const struct trail *at = bundle->trails; at < bundle->trails + bundle->count; at++) {
        if (!values[at->site])
            continue;
        uint32_t line = id_map_intern(&lines, places[at->at.place].line, (uint32_t)sums.count);
        if (line >= sums.count)
            array_push(&sums, 0);
        sums.items[line] += values[at->site];
        if (sums.items[line] > most) {
            most = sums.items[line];
            best = *at;
        }
    }
    array_free(&sums);
    id_map_free(&lines);
    return places[best.at.place].line == places[bundle->heaviest.at.place].line ? bundle->heaviest
                                                                                : best;
}

static uint32_t region_around(const struct blame *blame, struct cursor at)
{
    for (at = blame_next(blame, at); at.place != NO_ID; at = blame_next(blame, at))
        if (blame_place_function(blame, at.place)->kind == FRAME_REGION)
            return blame->places[at.place].function;
    return NO_ID;
}

struct cursor ranking_outer_caller(const struct blame *blame, struct cursor at)
{
    uint32_t function = blame->places[at.place].function;
    struct cursor nearest = {0, NO_ID};
    for (int skipped = 0; skipped <= MAX_NAMELESS_SKIPPED;) {
        at = blame_next(blame, at);
        if (at.place == NO_ID)
            break;
        if (blame->places[at.place].function == function)
            continue;
        const struct function *caller = blame_place_function(blame, at.place);
        if (!blame->selectors->fold || (!caller->nameless && caller->kind == FRAME_CODE))
            return at;
        if (skipped++ == 0)
            nearest = at;
    }
    return nearest;
}

static struct bundles split_outer_callers(struct ranker *ranker, const struct bundle *bundle)
{
    const struct blame *blame = ranker->splitter.blame;
    const struct stack *stacks = blame->profile->stacks.items;
    struct trail *trails = bundle->trails;
    for (size_t i = 0; i < bundle->count; i++) {
        if (i + FAR_AHEAD < bundle->count) {
            __builtin_prefetch(&stacks[trails[i + FAR_AHEAD].at.stack]);
            __builtin_prefetch(&stacks[stacks[trails[i + NEAR_AHEAD].at.stack].caller]);
        }
        trails[i].at = ranking_outer_caller(blame, trails[i].at);
    }
    return trails_split(&ranker->splitter, bundle);
}

static bool is_main(const struct blame *blame, uint32_t place)
{
    return strcmp(blame_place_name(blame, place), "main") == 0;
}

/* Moves the trails without a value out of the bundle, so that they are followed no further. */
static void drop_weightless(const struct ranker *ranker, struct bundle *bundle)
{
    size_t kept = 0;
    for (size_t i = 0; i < bundle->count; i++)
        if (ranker->splitter.values[bundle->trails[i].site])
            bundle->trails[kept++] = bundle->trails[i];
    bundle->count = kept;
}

/* Takes over `callers`. */
static void follow_chain(struct ranker *ranker, struct culprit *culprit, struct bundles callers)
{
    const struct blame *blame = ranker->splitter.blame;
    uint32_t place = culprit->place;
    while (callers.count && callers.items[0].value && !is_main(blame, place)) {
        struct bundle heaviest = callers.items[0];
        drop_weightless(ranker, &heaviest);
        place = heaviest_line(ranker, &heaviest).at.place;
        if (blame_place_function(blame, place)->kind == FRAME_REGION)
            break;
        if (culprit->chain_length == CHAIN_LIMIT) {
            culprit->chain_continues = true;
            break;
        }
        culprit->chain[culprit->chain_length++] = (struct chain_link){place, heaviest.value};
        free(callers.items);
        callers = split_outer_callers(ranker, &heaviest);
    }
    free(callers.items);
}

static bool dominates(const struct ranker *ranker, const struct bundle *bundle, int depth)
{
    const struct blame *blame = ranker->splitter.blame;
    return blame->selectors->fold && depth < MAX_BREAKDOWN_DEPTH &&
           !is_main(blame, bundle->heaviest.at.place) &&
           bundle->value >= ranker->total / (depth ? 2 : DOMINANT_FRACTION);
}

/* A wrapper may have one caller that matters for this metric, but it has others that do not. A
 * caller is broken down in turn only if that tells its value apart. */
static bool callers_tell_more(const struct ranker *ranker, const struct bundle *bundle,
                              struct bundles callers, int depth)
{
    if (callers.count < 2 || !callers.items[0].value)
        return false;
    int64_t negligible = ranker->small_entries_matter ? 0 : bundle->value / MINOR_CALLER_FRACTION;
    return depth == 0 || callers.items[1].value > negligible;
}

static struct figures sum_figures(const struct ranker *ranker, const struct bundle *bundle)
{
    const struct site *sites = ranker->splitter.blame->profile->sites.items;
    struct figures figures = {0};
    for (size_t i = 0; i < bundle->count; i++) {
        if (i + FAR_AHEAD < bundle->count) {
            const struct site *later = &sites[bundle->trails[i + FAR_AHEAD].site];
            __builtin_prefetch(later->measures);
            __builtin_prefetch(&later->measures[MEASURE_COUNT - 1]);
        }
        uint32_t site = bundle->trails[i].site;
        figures_add_site(&figures, &sites[site], ranker->splitter.values[site]);
    }
    return figures;
}

static struct culprit accuse(struct ranker *ranker, const struct bundle *bundle, int depth)
{
    const struct blame *blame = ranker->splitter.blame;
    const struct site *sites = blame->profile->sites.items;
    struct trail line = heaviest_line(ranker, bundle);
    struct culprit culprit = {.place = line.at.place,
                              .via = depth ? NO_ID : blame_via(blame, sites[line.site].stack),
                              .region = region_around(blame, bundle->heaviest.at),
                              .figures = sum_figures(ranker, bundle)};
    struct bundle followed = *bundle;
    bool may_break_down = dominates(ranker, bundle, depth);
    if (!may_break_down)
        drop_weightless(ranker, &followed);
    struct bundles callers = split_outer_callers(ranker, &followed);
    if (may_break_down && callers_tell_more(ranker, bundle, callers, depth))
        culprit.callers = rank_bundles(ranker, callers, depth + 1);
    else
        follow_chain(ranker, &culprit, callers);
    return culprit;
}

/* Takes over `bundles`. */
static struct ranking rank_bundles(struct ranker *ranker, struct bundles bundles, int depth)
{
    struct ranking ranking = {0};
    size_t room = bundles.count < ranker->limit ? bundles.count : ranker->limit;
    ranking.items = xcalloc(room, sizeof *ranking.items);
    for (size_t i = 0; i < bundles.count && bundles.items[i].value > 0; i++) {
        if (ranking.count < room) {
            ranking.items[ranking.count++] = accuse(ranker, &bundles.items[i], depth);
        } else {
            ranking.hidden_count++;
            ranking.hidden_value += bundles.items[i].value;
        }
    }
    free(bundles.items);
    return ranking;
}

/* libstdc++ keeps 71 KiB for exceptions in every program. That must not outrank a real leak. */
static void demote_runtime_reserves(const struct blame *blame, struct bundles bundles)
{
    size_t end = 0;
    while (end < bundles.count && bundles.items[end].value > 0)
        end++;
    for (size_t i = end; i-- > 0;) {
        struct bundle bundle = bundles.items[i];
        if (bundle.value > RUNTIME_RESERVE_BYTES || !blame->places[bundle.heaviest.at.place].folded)
            continue;
        memmove(&bundles.items[i], &bundles.items[i + 1], (--end - i) * sizeof bundle);
        bundles.items[end] = bundle;
    }
}

struct ranking ranking_build(const struct blame *blame, const struct weights *weights, size_t limit)
{
    struct ranker ranker = {trails_start(blame, weights, true), weights->total, limit,
                            small_entries_matter(weights)};
    struct bundles bundles = trails_split(&ranker.splitter, &ranker.splitter.all);
    if (weights->metric == METRIC_LIVE)
        demote_runtime_reserves(blame, bundles);
    struct ranking ranking = rank_bundles(&ranker, bundles, 0);
    trails_free(&ranker.splitter);
    return ranking;
}

void ranking_free(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->count; i++)
        ranking_free(&ranking->items[i].callers);
    free(ranking->items);
    *ranking = (struct ranking){0};
}

static size_t insert_suspects(const struct ranking *ranking, const struct culprit **suspects,
                              size_t count, size_t limit)
{
    for (const struct culprit *at = ranking->items; at < ranking->items + ranking->count; at++) {
        if (at->callers.count > 0) {
            count = insert_suspects(&at->callers, suspects, count, limit);
            continue;
        }
        size_t slot = count;
        for (; slot > 0 && suspects[slot - 1]->figures.value < at->figures.value; slot--)
            if (slot < limit)
                suspects[slot] = suspects[slot - 1];
        if (slot < limit)
            suspects[slot] = at;
        count += count < limit;
    }
    return count;
}

size_t ranking_suspects(const struct ranking *ranking, const struct culprit **suspects,
                        size_t limit)
{
    return insert_suspects(ranking, suspects, 0, limit);
}
