#include "analyzer/model/profile.h"

#include <stdarg.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/model/whole_run.h"

struct adopted {
    void *object;
    void (*release)(void *object);
};

struct profile_storage {
    struct text_set texts;
    ARRAY(struct adopted) adopted;
};

struct profile *profile_new(void)
{
    struct profile *profile = xmalloc(sizeof *profile);
    *profile = (struct profile){
        .pid = UNMEASURED,
        .parent_pid = UNMEASURED,
        .started_at_us = UNMEASURED,
        .small_processes_bytes = UNMEASURED,
        .small_processes_low_bytes = UNMEASURED,
        .peak_rss_high_bytes = UNMEASURED,
        .earlier_peak_bytes = UNMEASURED,
        .memory_limit_bytes = UNMEASURED,
        .complete = true,
        .settings = {.description = "(none)",
                     .depth = 30,
                     .threshold_percent = 1,
                     .heap = true,
                     .demangle = true,
                     .read_inline_info = true},
        .sampling = {.peak_low_bytes = UNMEASURED, .peak_high_bytes = UNMEASURED},
        .peak_shortfall_bytes = UNMEASURED,
        .peak_rss_bytes = UNMEASURED,
        .inherited_bytes = UNMEASURED,
        .fallback_stacks = UNMEASURED,
        .attached_rss_bytes = UNMEASURED,
        .attached_anonymous_bytes = UNMEASURED,
        .failed_allocations = UNMEASURED,
        .mapped = {.peak_bytes = UNMEASURED, .resident_bytes = UNMEASURED},
        .storage = xcalloc(1, sizeof *profile->storage),
    };
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        profile->totals[measure] = UNMEASURED;
    array_push(&profile->stacks, (struct stack){.caller = 0, .frame = NO_ID});
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    struct profile_storage *storage = profile->storage;
    for (size_t i = 0; i < storage->adopted.count; i++)
        storage->adopted.items[i].release(storage->adopted.items[i].object);
    text_set_free(&storage->texts);
    free(storage->adopted.items);
    free(storage);
    free(profile->command.items);
    free(profile->settings.alloc_fns.items);
    free(profile->settings.ignore_fns.items);
    free(profile->settings.fullpath_after.items);
    free(profile->others.items);
    whole_run_free(profile->whole_run);
    inspection_free(profile->inspection);
    residency_free(profile->residency);
    free(profile->mapped.changes.items);
    free(profile->warnings.items);
    free(profile->modules.items);
    free(profile->locations.items);
    free(profile->frames.items);
    free(profile->stacks.items);
    free(profile->threads.items);
    free(profile->pools.items);
    free(profile->types.items);
    id_map_free(&profile->type_numbers);
    free(profile->region_visits.items);
    free(profile->region_calls.items);
    free(profile->sites.items);
    free(profile->regrowths.items);
    free(profile->snapshots.items);
    free(profile->changes.items);
    free(profile);
}

const char *profile_text(struct profile *profile, const char *text)
{
    return text_set_add(&profile->storage->texts, text);
}

uint32_t profile_add_note_frame(struct profile *profile, const char *text)
{
    array_push(&profile->frames,
               (struct frame){.kind = FRAME_NOTE,
                              .module = NO_ID,
                              .first_location = (uint32_t)profile->locations.count,
                              .location_count = 1});
    array_push(&profile->locations, (struct location){.function = profile_text(profile, text)});
    return (uint32_t)profile->frames.count - 1;
}

void profile_adopt(struct profile *profile, void *object, void (*release)(void *object))
{
    array_push(&profile->storage->adopted, (struct adopted){object, release});
}

void profile_warn(struct profile *profile, const char *code, int64_t count, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = xvasprintf(format, arguments);
    va_end(arguments);
    array_push(&profile->warnings, (struct warning){profile_text(profile, code),
                                                    profile_text(profile, message), count});
    free(message);
}

const char *profile_warning(const struct profile *profile, const char *code)
{
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (strcmp(profile->warnings.items[i].code, code) == 0)
            return profile->warnings.items[i].message;
    return NULL;
}

void profile_drop_warning(struct profile *profile, const char *code)
{
    size_t kept = 0;
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (strcmp(profile->warnings.items[i].code, code) != 0)
            profile->warnings.items[kept++] = profile->warnings.items[i];
    profile->warnings.count = kept;
}

struct snapshot *profile_add_snapshot(struct profile *profile)
{
    struct snapshot snapshot = {.time_ns = UNMEASURED,
                                .time_bytes = UNMEASURED,
                                .blocks = UNMEASURED,
                                .highest_bytes = UNMEASURED,
                                .first_change = profile->changes.count};
    for (int gauge = 0; gauge < GAUGE_COUNT; gauge++)
        snapshot.gauges[gauge] = UNMEASURED;
    array_push(&profile->snapshots, snapshot);
    return &profile->snapshots.items[profile->snapshots.count - 1];
}

static bool outranks(const struct snapshot *later, const struct snapshot *earlier)
{
    if (later->peak || earlier->peak)
        return later->peak;
    return later->heap_bytes > earlier->heap_bytes;
}

size_t profile_peak_snapshot(const struct profile *profile)
{
    size_t best = 0;
    for (size_t i = 1; i < profile->snapshots.count; i++)
        if (outranks(&profile->snapshots.items[i], &profile->snapshots.items[best]))
            best = i;
    return best;
}

size_t profile_nearest_tree(const struct profile *profile, size_t snapshot)
{
    const struct snapshot *snapshots = profile->snapshots.items;
    size_t best = snapshot, least = snapshots[snapshot].has_sites ? 0 : SIZE_MAX;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        size_t distance = i < snapshot ? snapshot - i : i - snapshot;
        if (snapshots[i].has_sites && snapshots[i].heap_bytes > 0 &&
            (distance < least ||
             (distance == least && snapshots[i].heap_bytes > snapshots[best].heap_bytes))) {
            best = i;
            least = distance;
        }
    }
    return best;
}

uint32_t profile_inherited_thread(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->threads.count; i++)
        if (profile->threads.items[i].tid == UNMEASURED &&
            strcmp(profile->threads.items[i].name, INHERITED_THREAD_NAME) == 0)
            return i;
    return NO_ID;
}

void profile_apply_changes(const struct profile *profile, size_t snapshot, int64_t *site_bytes)
{
    const struct snapshot *taken = &profile->snapshots.items[snapshot];
    for (size_t i = 0; i < taken->change_count; i++) {
        const struct change *change = &profile->changes.items[taken->first_change + i];
        site_bytes[change->site] += change->bytes;
    }
}

int64_t *profile_site_bytes(const struct profile *profile, size_t snapshot)
{
    int64_t *site_bytes = xcalloc(profile->sites.count, sizeof *site_bytes);
    for (size_t i = 0; i <= snapshot; i++)
        profile_apply_changes(profile, i, site_bytes);
    return site_bytes;
}

bool ended_abruptly(const struct profile *profile)
{
    return profile_tells_ending(profile) && !profile->ended.destructors_ran;
}

struct importance profile_importance(const struct profile *profile)
{
    return importance_of(profile->snapshots.items[profile_peak_snapshot(profile)].heap_bytes,
                         profile->inherited_bytes, profile->failed_allocations,
                         profile->mapped.resident_bytes);
}

const struct other_process *profile_larger_process(const struct profile *profile)
{
    const struct other_process *largest = profile->others.items;
    return profile->others.count > 0 &&
                   largest->added_bytes > profile_importance(profile).added_bytes
               ? largest
               : NULL;
}
