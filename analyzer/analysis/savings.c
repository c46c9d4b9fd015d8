#include "analyzer/analysis/savings.h"

#include <math.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/model/estimates.h"

enum {
    SMALLEST_SAVING_BYTES = 4 << 10,
    MATTERING_BYTES = 1 << 20,
    MATTERING_FRACTION = 10,
    LARGEST_SMALL_CLASS =
        16 << 10, /* The rest of a larger one is never touched, and costs nothing. */
};

const char *const saving_kind_names[SAVING_KINDS] = {
    [SAVING_REGROWTH] = "regrowth",     [SAVING_UNUSED_CAPACITY] = "unused_capacity",
    [SAVING_DUPLICATES] = "duplicates", [SAVING_UNTOUCHED] = "untouched",
    [SAVING_PINNED] = "pinned",         [SAVING_ROUNDING] = "rounding",
};

struct finder {
    const struct blame *blame;
    const struct profile *profile;
    struct savings savings;
    struct id_map ids;
    bool *has_unused_capacity; /* By site. */
};

/* Sums the sites of one line and type. */
static void add_saving(struct finder *finder, uint32_t site_id, struct saving saving)
{
    const struct blame *blame = finder->blame;
    const struct site *site = &finder->profile->sites.items[site_id];
    if (saving.bytes <= 0 || !blame->included[site_id])
        return;
    saving.call_site = blame_first(blame, site->stack).call_site;
    saving.type = site_type(finder->profile, site);
    if (blame->call_sites[saving.call_site].folded) /* There is no line of the user's to change. */
        return;
    uint64_t key = id_pair(blame->call_sites[saving.call_site].line_id,
                           site->type * SAVING_KINDS + saving.kind);
    uint32_t id = id_map_intern(&finder->ids, key, (uint32_t)finder->savings.list.count);
    if (id == finder->savings.list.count) {
        array_push(&finder->savings.list, saving);
        return;
    }
    struct saving *sum = &finder->savings.list.items[id];
    if (saving.kind == SAVING_ROUNDING ? saving.bytes > sum->bytes
                                       : saving.target_bytes > sum->target_bytes) {
        sum->target_bytes = saving.target_bytes;
        sum->block_bytes = saving.block_bytes;
    }
    sum->bytes += saving.bytes;
}

static void add_plain(struct finder *finder, uint32_t site, enum saving_kind kind, int64_t bytes)
{
    add_saving(finder, site, (struct saving){kind, .bytes = bytes, .target_bytes = UNMEASURED});
}

/* True if one of the folded functions that the site's line called has one of these in its name. */
static bool passes_through(const struct blame *blame, const struct site *site,
                           const char *const *names)
{
    const uint32_t *first = blame->index.by_frame.first;
    uint32_t blamed = blame_first(blame, site->stack).call_site;
    for (uint32_t stack = site->stack; stack; stack = blame->profile->stacks.items[stack].caller) {
        uint32_t frame = blame->profile->stacks.items[stack].frame;
        for (uint32_t at = first[frame]; at < first[frame + 1]; at++) {
            if (at == blamed)
                return false;
            const char *function = blame_function_name(blame, at);
            /* Beyond these, the calls are those of an outer container that holds this one. */
            if (strstr(function, "construct") || strstr(function, "Construct") ||
                strstr(function, "clone"))
                return false;
            for (const char *const *name = names; *name; name++)
                if (strstr(function, *name))
                    return true;
        }
    }
    return false;
}

/* True if the library, and not the site's line, chose the size: it made room for more elements. */
static bool grows_by_itself(const struct finder *finder, const struct site *site)
{
    static const char *const vector_growers[] = {"_M_realloc_insert", "_M_realloc_append",
                                                 "_back_slow_path",   "grow_one",
                                                 "reserve_for_push",  NULL};
    static const char *const string_growers[] = {"_M_mutate", "__grow_by", "push_back", "append",
                                                 NULL};
    const struct type *type = site_type(finder->profile, site);
    return type && (type->kind == TYPE_VECTOR || type->kind == TYPE_STRING) &&
           passes_through(finder->blame, site,
                          type->kind == TYPE_VECTOR ? vector_growers : string_growers);
}

/* Every standard library doubles a vector that has no room for one more element. So a vector that
 * took k blocks asked for 2^k - 1 times its first size, and the site's mean request gives k. */
static bool add_doubling_vector(struct finder *finder, uint32_t id, int64_t first_bytes)
{
    const int64_t *measures = finder->profile->sites.items[id].measures;
    double calls = (double)measures[MEASURE_ALLOCATIONS];
    double asked = (double)measures[MEASURE_ALLOCATED_BYTES];
    double mean = asked / calls / (double)first_bytes, steps = 1;
    if (!(mean >= 2))
        return false;
    while ((exp2(steps + 1.0 / 16) - 1) / (steps + 1.0 / 16) <= mean * (1 + 1e-9))
        steps += 1.0 / 16;
    double vectors = calls / steps, last_bytes = exp2(steps - 1) * (double)first_bytes;
    /* Vectors that were reserved too small start larger, and so take fewer steps than it seems. */
    if (vectors < 1)
        last_bytes = asked / (2 - exp2(1 - calls));
    add_saving(finder, id,
               (struct saving){SAVING_REGROWTH,
                               .bytes = (int64_t)((asked - vectors * (double)first_bytes) / 2),
                               .target_bytes = llround(last_bytes)});
    return true;
}

/* A string doubles too, but one append may also be all that it ever gets. So the site's totals must
 * show the halving series: its outgrown blocks come to as much as its last ones. */
static bool add_doubling_string(struct finder *finder, uint32_t id, int64_t highest_bytes)
{
    enum { FEWEST_STEPS = 4 };
    const int64_t *measures = finder->profile->sites.items[id].measures;
    int64_t asked = measures[MEASURE_ALLOCATED_BYTES], calls = measures[MEASURE_ALLOCATIONS];
    int64_t strings = measures[MEASURE_LIVE_BLOCKS] ? measures[MEASURE_LIVE_BLOCKS] : 1;
    int64_t held = measures[MEASURE_LIVE_BLOCKS] ? measures[MEASURE_LIVE_BYTES] : highest_bytes;
    if (calls / strings < FEWEST_STEPS || asked - held < held / 4 || asked / 21 > held / 10 ||
        (double)calls > (double)strings * log2((double)asked))
        return false;
    add_saving(finder, id,
               (struct saving){SAVING_REGROWTH, .bytes = asked / 2,
                               .target_bytes =
                                   measures[MEASURE_LIVE_BLOCKS] ? held / strings : asked / 2});
    return true;
}

static int64_t first_capacity_bytes(const struct type *type)
{
    int64_t element = type->element_bytes;
    bool is_rust = strncmp(type->name, "std::", strlen("std::")) != 0;
    return element * (!is_rust || element > 1024 ? 1 : element == 1 ? 8 : 4);
}

static int64_t *highest_site_bytes(const struct profile *profile)
{
    int64_t *bytes = xcalloc(profile->sites.count, sizeof *bytes);
    int64_t *highest = xcalloc(profile->sites.count, sizeof *highest);
    for (size_t i = 0; i < profile->changes.count; i++) {
        struct change change = profile->changes.items[i];
        bytes[change.site] += change.bytes;
        if (bytes[change.site] > highest[change.site])
            highest[change.site] = bytes[change.site];
    }
    free(bytes);
    return highest;
}

static void find_regrowth(struct finder *finder)
{
    const struct profile *profile = finder->profile;
    bool *is_estimated = xcalloc(profile->sites.count, sizeof *is_estimated);
    int64_t *counted = xcalloc(profile->sites.count, sizeof *counted), *highest = NULL;
    for (size_t i = 0; i < profile->regrowths.count; i++)
        counted[profile->regrowths.items[i].site] += profile->regrowths.items[i].outgrown_bytes;
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        const struct type *type = site_type(profile, site);
        /* Rust's vectors grow by realloc. Where most of that was counted, it needs no estimate. */
        if (!type || site->measures[MEASURE_ALLOCATIONS] <= 0 ||
            counted[i] > site->measures[MEASURE_ALLOCATED_BYTES] / 20 * 9)
            continue;
        if (type->kind == TYPE_VECTOR && type->element_bytes > 0 &&
            type->element_bytes < INT32_MAX && grows_by_itself(finder, site)) {
            is_estimated[i] = add_doubling_vector(finder, i, first_capacity_bytes(type));
        } else if (type->kind == TYPE_STRING && strcmp(type->name, "String") != 0 &&
                   grows_by_itself(finder, site)) {
            highest = highest ? highest : highest_site_bytes(profile);
            is_estimated[i] = add_doubling_string(finder, i, highest[i]);
        }
    }
    for (size_t i = 0; i < profile->regrowths.count; i++) {
        const struct regrowth *regrowth = &profile->regrowths.items[i];
        if (!is_estimated[regrowth->site])
            add_saving(finder, regrowth->site,
                       (struct saving){SAVING_REGROWTH, .bytes = regrowth->outgrown_bytes,
                                       .target_bytes = regrowth->largest_bytes});
    }
    free(is_estimated);
    free(counted);
    free(highest);
}

/* The same bytes can be untouched, unused capacity and part of a duplicate, so each stack counts
 * under the one that saves most. Unused capacity says best what to do, and so gets a head start. */
static void find_idle_bytes(struct finder *finder)
{
    const struct profile *profile = finder->profile;
    const struct site *sites = profile->sites.items;
    const struct residency *residency = profile->residency;
    const struct inspection *inspection = profile->inspection;
    int64_t *leads = xcalloc(profile->stacks.count, sizeof *leads); /* Of untouched bytes. */
    for (size_t i = 0; residency && i < residency->sites.count; i++) {
        const struct site_residency *row = &residency->sites.items[i];
        /* RSS is often highest just as a vector moves, and the empty half is then yet to fill. */
        if (row->untouched_bytes > 0 && !grows_by_itself(finder, &sites[row->site]))
            leads[sites[row->site].stack] += row->untouched_bytes;
    }
    for (size_t i = 0; inspection && i < inspection->wastes.count; i++) {
        const struct waste *waste = &inspection->wastes.items[i];
        leads[sites[waste->site].stack] -= waste->unused_bytes >= waste->duplicate_bytes
                                               ? waste->unused_bytes + waste->unused_bytes / 8
                                               : waste->duplicate_bytes;
    }
    for (size_t i = 0; inspection && i < inspection->wastes.count; i++) {
        const struct waste *waste = &inspection->wastes.items[i];
        if (leads[sites[waste->site].stack] > 0)
            continue;
        finder->has_unused_capacity[waste->site] = waste->unused_bytes >= waste->duplicate_bytes;
        if (finder->has_unused_capacity[waste->site])
            add_plain(finder, waste->site, SAVING_UNUSED_CAPACITY, waste->unused_bytes);
        else
            add_plain(finder, waste->site, SAVING_DUPLICATES, waste->duplicate_bytes);
    }
    for (size_t i = 0; residency && i < residency->sites.count; i++) {
        const struct site_residency *row = &residency->sites.items[i];
        if (leads[sites[row->site].stack] > 0)
            add_plain(finder, row->site, SAVING_UNTOUCHED, row->untouched_bytes);
    }
    free(leads);
}

/* The class that serves a request, and the largest request that the class below serves. */
struct size_class {
    int64_t bytes, step, fit_below;
};

static struct size_class glibc_class(int64_t size)
{
    enum { HEADER = 8, STEP = 16, SMALLEST = 32 };
    int64_t chunk = (size + HEADER + STEP - 1) / STEP * STEP;
    return chunk <= SMALLEST ? (struct size_class){0}
                             : (struct size_class){chunk, STEP, chunk - STEP - HEADER};
}

/* jemalloc and mimalloc have four classes to each doubling, 16 bytes apart at the least. */
static struct size_class quartered_class(int64_t size)
{
    int64_t step = 16;
    while (step * 8 < size)
        step *= 2;
    int64_t bytes = (size + step - 1) / step * step;
    return (struct size_class){bytes, step, bytes - step};
}

/* The size of all the site's blocks, if its totals agree on one; else 0. */
static int64_t only_size(const int64_t *measures)
{
    int64_t calls = measures[MEASURE_ALLOCATIONS];
    int64_t size = calls > 0 ? measures[MEASURE_ALLOCATED_BYTES] / calls : 0;
    return size > 0 && size <= LARGEST_SMALL_CLASS &&
                   size * calls == measures[MEASURE_ALLOCATED_BYTES] &&
                   measures[MEASURE_PEAK_BYTES] % size == 0 &&
                   measures[MEASURE_LIVE_BYTES] == size * measures[MEASURE_LIVE_BLOCKS]
               ? size
               : 0;
}

static void find_rounding(struct finder *finder)
{
    const struct profile *profile = finder->profile;
    const char *allocator = profile->allocator ? profile->allocator : "";
    bool is_glibc = strcmp(allocator, "glibc") == 0;
    if (profile_is_sampled(profile) || profile->settings.pages_as_heap ||
        (!is_glibc && strcmp(allocator, "jemalloc") != 0 && strcmp(allocator, "mimalloc") != 0))
        return;
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        int64_t size = only_size(site->measures);
        /* The pieces of a pool, and Python's small objects, have no callee. */
        if (!size || !profile_callee(profile, site->stack))
            continue;
        if (finder->has_unused_capacity[i]) /* Shrinking them is promised already. */
            continue;
        struct size_class class = is_glibc ? glibc_class(size) : quartered_class(size);
        int64_t over = size - class.fit_below;
        const struct type *type = site_type(profile, site);
        if (type && type->element_bytes > over) /* It would have to lose a whole element. */
            continue;
        /* A whole word too much is worth a mention only where the step is a large part. */
        if (class.fit_below > 0 &&
            (over <= class.step / 4 || (over <= 8 && class.step * 5 >= class.bytes)))
            add_saving(
                finder, i,
                (struct saving){SAVING_ROUNDING,
                                .bytes = site->measures[MEASURE_PEAK_BYTES] / size * class.step,
                                .target_bytes = class.fit_below, .block_bytes = size});
    }
}

static int compare_savings(const void *left, const void *right)
{
    const struct saving *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->call_site != b->call_site
               ? (a->call_site > b->call_site) - (a->call_site < b->call_site)
               : (int)a->kind - (int)b->kind;
}

struct savings savings_find(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    struct finder finder = {blame, .profile = profile,
                            .has_unused_capacity = xcalloc(profile->sites.count, sizeof(bool))};
    find_regrowth(&finder);
    find_idle_bytes(&finder);
    find_rounding(&finder);
    for (size_t i = 0; profile->inspection && i < profile->inspection->pins.count; i++)
        add_plain(&finder, profile->inspection->pins.items[i].site, SAVING_PINNED,
                  profile->inspection->pins.items[i].bytes);
    struct savings savings = finder.savings;
    if (savings.list.count > 0)
        qsort(savings.list.items, savings.list.count, sizeof *savings.list.items, compare_savings);
    while (savings.list.count > 0 &&
           savings.list.items[savings.list.count - 1].bytes < SMALLEST_SAVING_BYTES)
        savings.list.count--;
    id_map_free(&finder.ids);
    free(finder.has_unused_capacity);
    return savings;
}

void savings_free(struct savings *savings)
{
    array_free(&savings->list);
}

bool saving_matters(const struct profile *profile, const struct saving *saving)
{
    enum measure whole =
        saving->kind == SAVING_REGROWTH ? MEASURE_ALLOCATED_BYTES : MEASURE_PEAK_BYTES;
    return saving->bytes >= MATTERING_BYTES &&
           saving->bytes >= profile->totals[whole] / MATTERING_FRACTION;
}

char *saving_advice(const struct saving *saving)
{
    const struct type *type = saving->type;
    const char *name = type ? type->name : "block";
    switch (saving->kind) {
    case SAVING_REGROWTH:
        if (type && type->element_bytes > 0)
            return xasprintf("Reserve room for about %s elements before filling this %s, which is "
                             "copied each time that it grows.",
                             text_count(saving->target_bytes / type->element_bytes).text, name);
        return xasprintf("Reserve %s for this %s at once, in place of growing it step by step.",
                         text_bytes(saving->target_bytes).text, name);
    case SAVING_UNUSED_CAPACITY:
        return xasprintf("Reserve less for this %s, or call shrink_to_fit once it is filled.",
                         name);
    case SAVING_DUPLICATES:
        return xasprintf("Share one copy of each %s, as these have the same contents as others.",
                         name);
    case SAVING_UNTOUCHED:
        return xstrdup("Ask for less, or later: these bytes had not been written when most was "
                       "resident, and take only address space.");
    case SAVING_PINNED:
        return xstrdup("Allocate these blocks together, apart from short-lived ones: few of them "
                       "keep many pages from being returned.");
    default:
        return xasprintf("Shrink this %s from %s to %s bytes, to fit the allocator's next smaller "
                         "class.",
                         name, text_count(saving->block_bytes).text,
                         text_count(saving->target_bytes).text);
    }
}
