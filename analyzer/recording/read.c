#include "analyzer/recording/read.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/model/python_frames.h"
#include "analyzer/recording/reader.h"
#include "analyzer/symbols/symbolizer.h"
#include "analyzer/types/stack_types.h"
#include "common/epochs.h"
#include "common/system_call.h"

enum { LONGEST_WAIT_NS = 1000000000, WAIT_MICROSECONDS = 5000 };

#define COPY_LIST(profile, to, from)                                                               \
    for (size_t i = 0; i < (from).count; i++)                                                      \
    array_push(&(to), profile_text(profile, (from).items[i]))
#include "common/keep_policy.h"

static const char *describe_options(struct profile *profile, char *const *words)
{
    char *line = NULL;
    for (; *words; words++)
        if (run_option_is_massifs(*words))
            line = line ? reconcat(line, line, " ", *words, NULL) : xstrdup(*words);
    const char *description = profile_text(profile, line ? line : "(none)");
    free(line);
    return description;
}

static void read_settings(struct profile *profile, const struct run_plan *plan)
{
    const struct run_options *options = &plan->options;
    struct settings *settings = &profile->settings;
    settings->description = describe_options(profile, plan->option_words);
    settings->depth = options->depth;
    settings->threshold_percent = options->threshold;
    settings->heap = options->heap;
    settings->pages_as_heap = options->pages_as_heap;
    settings->stacks = options->stacks;
    settings->demangle = options->demangle;
    settings->show_below_main = options->show_below_main;
    settings->read_inline_info = options->read_inline_info;
    COPY_LIST(profile, settings->alloc_fns, options->alloc_fns);
    COPY_LIST(profile, settings->ignore_fns, options->ignore_fns);
    COPY_LIST(profile, settings->fullpath_after, options->fullpath_after);
}

static void read_identity(struct profile *profile, const struct recording *recording)
{
    const struct rec_header *header = recording->header;
    for (char *const *word = recording->command.items; *word; word++)
        array_push(&profile->command, profile_text(profile, *word));
    profile->pid = figure(header->pid);
    profile->parent_pid = figure(header->parent_pid);
    profile->started_at_us = unix_time_us(header->start_ns);
    profile->run_id = profile_text(profile, recording->plan->id);
    profile->allocator = profile_text(profile, recording->allocator);
    profile->peak_shortfall_bytes = figure((int64_t)header->peak_shortfall_bytes);
    profile->peak_rss_bytes = header->peak_rss ? figure((int64_t)header->peak_rss) : UNMEASURED;
    if (header->reaped_peak_rss > header->latest.own_rss &&
        (header->exit.how == REC_RUNNING || header->reaped.how == REC_SIGNALLED))
        profile->peak_rss_high_bytes =
            figure((int64_t)(header->reaped_peak_rss - header->latest.own_rss));
    if (header->earlier_peak_bytes >= KEEP_POLICY_BYTES)
        profile->earlier_peak_bytes = figure(header->earlier_peak_bytes);
    profile->inherited_bytes = figure(header->inherited_bytes);
    if (header->attached_rss) {
        profile->attached_rss_bytes = figure((int64_t)header->attached_rss);
        profile->attached_anonymous_bytes = figure((int64_t)header->attached_anonymous);
    }
    profile->fallback_stacks = figure((int64_t)header->counts[REC_FALLBACK_STACKS]);
}

static void sum_totals(struct profile *profile)
{
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        profile->totals[measure] = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        int64_t *measures = profile->sites.items[i].measures;
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            int64_t total = figure(profile->totals[measure] + figure(measures[measure]));
            measures[measure] = total - profile->totals[measure];
            profile->totals[measure] = total;
        }
    }
}

/* Each cut takes an epoch and its part of the log. Snapshots may be taken for months, so after the
 * first thousand they get one only as rarely as other epochs close. */
static bool can_afford_a_cut(const struct recording *recording)
{
    enum { FREE_CUTS = 1000 };
    const struct rec_header *header = recording->header;
    uint32_t last = header->cuts_end - 1, resolution = header->resolution;
    uint64_t now_ns = monotonic_ns() - header->start_ns;
    return header->cut_count < FREE_CUTS || last >= recording->epoch_capacity ||
           now_ns >= recording->epochs[last].time_ns + now_ns / (resolution ? resolution : 1);
}

static void choose_last_moment(struct reader *reader, enum reading reading)
{
    struct recording *recording = reader->recording;
    struct rec_header *header = recording->header;
    int closed = reader->given_cut;
    if (closed < 0 && reader->is_running && reading == READ_AT_A_CUT && recording->is_writable &&
        header->epoch_capacity == recording->epoch_capacity && can_afford_a_cut(recording))
        closed = epoch_cut(header, monotonic_ns() - header->start_ns);
    reader->is_cut = closed >= 0;
    uint32_t last = reader->is_cut ? (uint32_t)closed : epoch_now(header);
    reader->last_moment = (last < recording->epoch_capacity ? last : recording->epoch_capacity) + 1;
}

/* Only a process that recorded its own end has added all its threads' pending bytes to the total.
 */
static int64_t usable_peak(const struct rec_header *header)
{
    if (header->live_is_estimated || header->inherited_bytes >= 0 ||
        header->exit.how == REC_RUNNING)
        return UNMEASURED;
    return figure(figure(header->live_bytes > header->high_water.high ? header->live_bytes
                                                                      : header->high_water.high) +
                  figure((int64_t)header->peak_shortfall_bytes) + header->peak_step_bytes);
}

/* A thread that was caught in a call soon ends it, unless it is stopped, or has jumped out. */
static bool read_rows_that_agree(struct reader *reader, struct error *error)
{
    struct recording *recording = reader->recording;
    for (uint64_t end_ns = monotonic_ns() + LONGEST_WAIT_NS;; usleep(WAIT_MICROSECONDS)) {
        bool is_last_try = monotonic_ns() > end_ns;
        if (!recording_refresh(recording, error))
            return false;
        reader->profile->sampling =
            (struct sampling){.interval_bytes = recording->plan->options.sample_bytes,
                              .usable_peak_bytes = usable_peak(recording->header)};
        read_rows(reader);
        reader->peak_is_whole = reader->high_water.peaks == recording->header->high_water.peaks;
        if (!recording_refresh(recording, error))
            return false;
        if (!reader->is_cut || read_counts_at_cut(reader) || is_last_try)
            return true;
        forget_rows(reader);
        reader->profile->sites.count = 0;
        memset(reader->profile->sizes, 0, sizeof reader->profile->sizes);
    }
}

static void find_origins(struct reader *reader)
{
    const struct profile *profile = reader->profile;
    struct id_map sites = {0};
    for (uint32_t i = 0; reader->origin_count > 0 && i < profile->sites.count; i++)
        id_map_intern(&sites,
                      id_pair(profile->sites.items[i].stack, profile->sites.items[i].thread), i);
    for (size_t i = 0; i < reader->origin_count; i++)
        reader->origins[i].site =
            id_map_get(&sites, id_pair(reader->origins[i].node, reader->origins[i].thread));
    id_map_free(&sites);
}

static bool read_all(struct reader *reader, enum reading reading, struct symbolizer *symbolizer,
                     struct error *error)
{
    struct recording *recording = reader->recording;
    struct profile *profile = reader->profile;
    reader->is_running = recording_process_runs(recording);
    reader->high_water = recording->header->high_water;
    choose_last_moment(reader, reading);
    if (!read_rows_that_agree(reader, error))
        return false;
    find_origins(reader);
    read_settings(profile, recording->plan);
    read_identity(profile, recording);
    if (!read_mappings(reader, error))
        return false;
    if (!read_stacks(reader))
        return error_set(error, "the recording '%s' is damaged", recording->path);
    read_mapping_notes(reader);
    struct stat status;
    if (recording->perf_map.pid)
        perf_map_name_frames(profile, &recording->perf_map);
    else if (fstat(recording->file, &status) == 0)
        perf_map_name_frames(profile, &(struct perf_map_origin){-1, profile->pid, status.st_uid,
                                                                profile->started_at_us});
    if (symbolizer && reader->is_running)
        symbolizer_look_into(symbolizer, recording->pid);
    if (symbolizer) {
        symbolizer_name_frames(symbolizer, profile);
        stack_types_assign(symbolizer, profile);
    }
    profile_detach_greenlets(profile);
    read_history(reader);
    sum_totals(profile);
    read_notes(reader);
    if (reading == READ_AT_A_CUT && reader->is_running && !reader->is_cut &&
        (reader->unmatched_allocations || reader->unmatched_frees))
        profile_warn(profile, "not_one_instant", 1,
                     "the program allocated as this snapshot was read, so its stacks are from "
                     "slightly different instants");
    return true;
}

static struct profile *read_with(struct reader reader, enum reading reading,
                                 struct symbolizer *symbolizer, struct error *error)
{
    reader.profile = profile_new();
    if (!read_all(&reader, reading, symbolizer, error)) {
        profile_free(reader.profile);
        reader.profile = NULL;
    }
    forget_rows(&reader);
    return reader.profile;
}

struct profile *recording_read(struct recording *recording, enum reading reading,
                               struct symbolizer *symbolizer, struct error *error)
{
    return read_with((struct reader){.recording = recording, .given_cut = -1}, reading, symbolizer,
                     error);
}

struct profile *recording_read_inspected(struct recording *recording, int cut,
                                         struct origin *origins, size_t origin_count,
                                         struct symbolizer *symbolizer, struct error *error)
{
    return read_with((struct reader){.recording = recording,
                                     .given_cut = cut,
                                     .origins = origins,
                                     .origin_count = origin_count},
                     READ_AT_A_CUT, symbolizer, error);
}
