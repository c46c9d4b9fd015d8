#include "tests/unit/random_profile.h"

enum { REGIONS = 2, FRAMES = 14, THREADS = 3 };

static uint32_t below(unsigned *seed, size_t limit)
{
    return (uint32_t)((size_t)rand_r(seed) % limit);
}

static void add_frame(struct profile *profile, unsigned *seed, enum frame_kind kind)
{
    static const char *const names[] = {"main",   "_start",       "malloc",      "wrapper",
                                        "f(int)", "a\"b\\c\nd",   "caf\xC3\xA9", "caf\xE9",
                                        "g",      "\xEE\xBE\x80", NULL};
    static const char *const files[] = {"/src/a.c", "/src/\xFF.h", NULL};
    bool code = kind == FRAME_CODE;
    uint32_t id = (uint32_t)profile->frames.count;
    struct frame frame = {.kind = kind,
                          .module = code && below(seed, 5) ? 0 : NO_ID,
                          .offset = code ? 0x1000 + 16 * id : 0,
                          .function_offset = code ? 0x1000 : 0,
                          .first_location = (uint32_t)profile->locations.count,
                          .location_count = code && below(seed, 3) == 0 ? below(seed, 4) : 1};
    for (uint32_t i = 0; i < frame.location_count; i++) {
        struct location location = {.function = id ? "inner region" : "outer region"};
        if (code)
            location =
                (struct location){.function = names[below(seed, sizeof names / sizeof *names)],
                                  .file = files[below(seed, 3)],
                                  .line = below(seed, 99)};
        location.function = profile_text(profile, location.function);
        location.file = profile_text(profile, location.file);
        array_push(&profile->locations, location);
    }
    array_push(&profile->frames, frame);
}

static void add_stacks(struct profile *profile, unsigned *seed)
{
    for (uint32_t id = 0; id < FRAMES; id++)
        add_frame(profile, seed, id < REGIONS ? FRAME_REGION : FRAME_CODE);
    for (uint32_t region = 0; region < REGIONS; region++)
        array_push(&profile->stacks, (struct stack){region, region});
    for (uint32_t count = 5 + below(seed, 150); count > 0; count--) {
        struct stack stack = {below(seed, profile->stacks.count),
                              REGIONS + below(seed, FRAMES - REGIONS)};
        array_push(&profile->stacks, stack);
    }
}

static void add_sites(struct profile *profile, unsigned *seed)
{
    for (int thread = 0; thread < THREADS; thread++)
        array_push(&profile->threads, (struct thread){profile_text(profile, "worker"), thread});
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        profile->totals[measure] = below(seed, 6) ? 0 : UNMEASURED;
    for (uint32_t count = below(seed, 120); count > 0; count--) {
        struct site site = {.stack = REGIONS + 1 + below(seed, profile->stacks.count - REGIONS - 1),
                            .thread = below(seed, THREADS)};
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            if (profile->totals[measure] == UNMEASURED)
                continue;
            site.measures[measure] = (int64_t)below(seed, 1000) << below(seed, 40);
            profile->totals[measure] += site.measures[measure];
        }
        array_push(&profile->sites, site);
    }
}

static void add_snapshots(struct profile *profile, unsigned *seed)
{
    int64_t *site_bytes = xcalloc(profile->sites.count, sizeof *site_bytes);
    int64_t heap_bytes = 0;
    uint32_t count = 1 + below(seed, 12);
    for (int64_t i = 0; i < count; i++) {
        struct snapshot *snapshot = profile_add_snapshot(profile);
        for (uint32_t site = 0; i > 0 && site < profile->sites.count; site++) {
            if (below(seed, 3))
                continue;
            int64_t bytes = below(seed, 4) ? below(seed, 10) << below(seed, 12) : 0;
            array_push(&profile->changes, (struct change){site, bytes - site_bytes[site]});
            heap_bytes += bytes - site_bytes[site];
            site_bytes[site] = bytes;
        }
        snapshot->change_count = profile->changes.count - snapshot->first_change;
        snapshot->time_ns = i * 1500000;
        snapshot->time_bytes = i * 1000;
        snapshot->heap_bytes = heap_bytes;
        snapshot->extra_bytes = heap_bytes / 7;
        snapshot->gauges[below(seed, GAUGE_COUNT)] = below(seed, 1 << 20);
        snapshot->label = below(seed, 4) ? NULL : profile_text(profile, "label");
        snapshot->detailed = below(seed, 3) > 0;
        snapshot->has_sites = true;
    }
    profile->snapshots.items[profile_peak_snapshot(profile)].peak = true;
    free(site_bytes);
}

static void choose_settings(struct profile *profile, unsigned *seed)
{
    static const double thresholds[] = {0, 0.1, 1, 7.5, 100};
    struct settings *settings = &profile->settings;
    settings->time_unit = below(seed, 2) ? TIME_MS : TIME_BYTES;
    settings->depth = 1 + below(seed, 8);
    settings->threshold_percent = thresholds[below(seed, 5)];
    settings->show_below_main = below(seed, 4) == 0;
    settings->read_inline_info = below(seed, 4) > 0;
    if (below(seed, 2))
        array_push(&settings->alloc_fns, profile_text(profile, "wrapper"));
}

struct profile *random_profile(unsigned seed)
{
    struct profile *profile = profile_new();
    array_push(&profile->command, profile_text(profile, "./program"));
    array_push(&profile->command, profile_text(profile, "two\nlines \xF5\x80"));
    array_push(&profile->modules, (struct module){profile_text(profile, "/bin/program"), NULL,
                                                  0x555555554000, 1234, 1700000000123456789});
    profile->ended = (struct ended){.how = ENDED_SIGNAL, .signal = 9};
    profile_warn(profile, "example", 2, "a warning");
    choose_settings(profile, &seed);
    add_stacks(profile, &seed);
    add_sites(profile, &seed);
    add_snapshots(profile, &seed);
    profile->failed_allocations = below(&seed, 2);
    for (int kind = 0; profile->failed_allocations && kind < FAILURE_KINDS; kind++)
        profile->failures[kind] = (struct failure){UINT64_MAX - kind, 4, 1, 5, 6, UNMEASURED, 7, 1};
    if (profile->totals[MEASURE_ALLOCATIONS] != UNMEASURED)
        profile->sizes[below(&seed, SIZE_BUCKETS)] = (struct size_bucket){3, 4};
    return profile;
}
