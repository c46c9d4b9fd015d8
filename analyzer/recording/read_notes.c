/* How the process ended, and all that the recorder missed. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/model/estimates.h"
#include "analyzer/model/python_frames.h"
#include "analyzer/recording/reader.h"
#include "include/verdicts.h"

static const struct {
    enum rec_count count;
    const char *code;
    const char *one, *many, *rest; /* The message: the count, one of the two, and the rest. */
} counted_warnings[] = {
    {REC_UNKNOWN_FREES, "unknown_frees", "block was", "blocks were",
     "freed, but never seen to be allocated (dlmopen can do this)"},
    {REC_STALE_BLOCKS, "unseen_frees", "block was", "blocks were",
     "freed unseen, and counted as live until the address was used again"},
    {REC_SKIPPED_CALLS, "skipped_calls", "call was", "calls were",
     "not recorded, because a signal handler interrupted another call"},
    {REC_UNJUDGED_STACKS, "ignore_fn_unapplied", "allocation was", "allocations were",
     "counted in spite of --ignore-fn: no names could be had while the program ran (it was in a "
     "sandbox, could not run the massline command, or its file was gone)"},
    {REC_UNWINDER_MISMATCHES, "unwinder_mismatch", "stack", "stacks",
     "differed between the fast unwinder and libunwind"},
    {REC_UNBALANCED_LEAVES, "unbalanced_region", "call", "calls",
     "to massline_leave_region had no region to leave"},
    {REC_POOL_MISUSES, "pool_misuse", "call about a pool was", "calls about pools were",
     "amiss: a piece that was freed was none of that pool's, or a new one overlapped another or "
     "the end of its block"},
    {REC_POOL_CALLS_IGNORED, "pools_ignored", "or more calls about pools were",
     "or more calls about pools were", "ignored, as they are under --sample and --pages-as-heap"},
    {REC_NULL_NAMES, "null_name", "label or region name was", "labels or region names were",
     "null"},
    {REC_DEEP_REGIONS, "deep_regions", "region lay inside 64 others, and is",
     "regions lay inside 64 others, and are", "not shown"},
};

static void read_ending(const struct reader *reader)
{
    struct rec_ending ending = rec_ending(reader->recording->header);
    struct ended *ended = &reader->profile->ended;
    if (ending.how == REC_EXITED || ending.how == REC_EXITED_ABRUPTLY)
        *ended = (struct ended){ENDED_EXIT, .status = ending.status & 0xFF,
                                .destructors_ran = ending.how == REC_EXITED};
    else if (ending.how == REC_SIGNALLED)
        *ended = (struct ended){ENDED_SIGNAL, .signal = ending.status & 0x7F};
    else
        ended->how =
            reader->is_running || ending.how == REC_DETACHED ? ENDED_RUNNING : ENDED_UNKNOWN;
}

static void note_incompleteness(const struct reader *reader)
{
    static const char *const causes[] = {
        [REC_NO_MEMORY] = "massline could get no more memory; raise the limit (ulimit -v)",
        [REC_NO_SPACE] = "the disk was full; free some space, or use --recording-dir",
        [REC_FILE_LIMIT] = "the recording reached the limit on file size (ulimit -f)",
        [REC_SANDBOXED] =
            "the program entered seccomp's strict mode, or a filter that forbids managing memory",
        [REC_OUT_OF_REACH] = ("the recording could not be lengthened: it was moved, or the program "
                              "lost the right to write it"),
    };
    const struct rec_header *header = reader->recording->header;
    struct profile *profile = reader->profile;
    uint32_t stop = header->stop;
    if (stop > REC_NOT_STOPPED && stop < REC_STOPS)
        profile_warn(profile, "recording_stopped", 1, "recording stopped early: %s", causes[stop]);
    if (header->bypassed_by[0])
        profile_warn(profile, "allocator_bypassed", 1,
                     "'%.255s' has its own malloc (as a sanitizer does), or is bound straight to "
                     "one (RTLD_DEEPBIND, dlmopen), so its blocks are missing; link the allocator "
                     "as a shared library, rebuild without -fsanitize, or use --pages-as-heap=yes",
                     header->bypassed_by);
    if (header->unpatched[0])
        profile_warn(
            profile, "allocator_bypassed", 1,
            "the program has its own malloc or another allocator, which cannot be patched, so "
            "its blocks are missing: %.199s",
            header->unpatched);
    bool is_replaced = header->exec != REC_NO_EXEC && !reader->is_running;
    /* Another process's last image may simply have been too small to be kept. */
    bool is_lost = is_replaced && header->exec == REC_EXEC_FOLLOWED &&
                   header->pid == reader->recording->plan->root_pid;
    if (is_lost)
        profile_warn(
            profile, "exec_not_followed", 1,
            "the process went on to run '%.255s' unprofiled: that is static, set-ID or with "
            "file capabilities, 32-bit or sanitized, lost LD_PRELOAD in a raw exec, or may not "
            "write the recording; run it under massline directly",
            header->exec_path);
    else if (is_replaced)
        profile_warn(profile, "replaced_by_exec", 1,
                     "this profile ends where the process ran '%.255s'", header->exec_path);
    profile->complete =
        stop == REC_NOT_STOPPED && !is_lost && !header->counts[REC_UNJUDGED_STACKS] &&
        ((!header->bypassed_by[0] && !header->unpatched[0]) || profile->settings.pages_as_heap);
}

static void note_process(const struct reader *reader)
{
    const struct rec_header *header = reader->recording->header;
    const struct run_options *options = &reader->recording->plan->options;
    int64_t lost = figure((int64_t)header->lost_children);
    if (lost > 0)
        profile_warn(reader->profile, "lost_children", lost,
                     "%s child process%s ran unprofiled: static, set-ID or with file capabilities, "
                     "32-bit or sanitized, under a seccomp filter, or "
                     "unable to create a recording%s",
                     text_count(lost).text, lost == 1 ? "" : "es",
                     options->leak_check && options->trace_children == CHILDREN_AUTO
                         ? "; or too small for --trace-children=auto to check for leaks"
                         : "");
    int64_t unlockable = figure((int64_t)header->unlockable_bytes);
    if (unlockable > 0)
        profile_warn(reader->profile, "mlockall_failed", 1,
                     "the program's mlockall failed, perhaps because massline's mappings counted "
                     "towards its limit; allow for those with 'ulimit -l %" PRId64 "'",
                     unlockable / 1024);
}

static void note_cut_stacks(struct profile *profile)
{
    uint32_t note = NO_ID;
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        if (frame->kind == FRAME_NOTE &&
            strcmp(profile->locations.items[frame->first_location].function, REC_NOTE_CUT) == 0)
            note = i;
    }
    if (note == NO_ID)
        return;
    bool *is_cut = xcalloc(profile->stacks.count, sizeof *is_cut);
    for (size_t i = 1; i < profile->stacks.count; i++)
        is_cut[i] =
            profile->stacks.items[i].frame == note || is_cut[profile->stacks.items[i].caller];
    int64_t allocations = 0, peak_bytes = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        allocations += is_cut[site->stack] ? site->measures[MEASURE_ALLOCATIONS] : 0;
        peak_bytes += is_cut[site->stack] ? site->measures[MEASURE_PEAK_BYTES] : 0;
    }
    free(is_cut);
    if (allocations || peak_bytes)
        profile_warn(
            profile, "cut_stacks", allocations,
            "outer frames are missing from %s allocation%s, holding %s at the peak: the stack was "
            "over %d deep, or met code with no unwind tables",
            text_count(allocations).text, allocations == 1 ? "" : "s", text_bytes(peak_bytes).text,
            REC_MAX_DEPTH);
}

static bool has_visited(const struct profile *profile, const char *region)
{
    for (size_t i = 0; i < profile->region_visits.count; i++) {
        const struct region_visits *visits = &profile->region_visits.items[i];
        const struct frame *frame =
            &profile->frames.items[profile->stacks.items[visits->stack].frame];
        if (visits->visits > 0 && frame->kind == FRAME_REGION &&
            strcmp(profile->locations.items[frame->first_location].function, region) == 0)
            return true;
    }
    return false;
}

static void note_options(const struct reader *reader)
{
    const struct recording *recording = reader->recording;
    const struct run_options *options = &recording->plan->options;
    struct profile *profile = reader->profile;
    if (options->time_unit == RUN_TIME_INSTRUCTIONS)
        profile_warn(
            profile, "time_unit", 1,
            "--time-unit=i needs Valgrind to count instructions; the time unit is B instead");
    if (options->stacks)
        profile_warn(profile, "stacks_high_water", 1,
                     "--stacks counts the stack pages touched so far, so the figure never falls; "
                     "Massif follows the stack pointer");
    /* A helper process that never calls the function would only repeat this. */
    for (size_t i = 0; i < options->ignore_fns.count; i++)
        if (recording->header->pid == recording->plan->root_pid &&
            !(recording->header->used_ignore_fns & verdict_bit(i)) &&
            !recording->header->counts[REC_UNJUDGED_STACKS])
            profile_warn(profile, "ignore_fn_unmatched", 1,
                         "--ignore-fn=%s matches no function that allocated in this process, so it "
                         "changed nothing; name the one that calls malloc or an --alloc-fn",
                         options->ignore_fns.items[i]);
    for (size_t i = 0; i < options->abort_in.count; i++)
        if (recording->header->pid == recording->plan->root_pid &&
            profile->ended.how == ENDED_EXIT && !has_visited(profile, options->abort_in.items[i]))
            profile_warn(profile, "abort_in_unmatched", 1,
                         "--abort-in=%s names no region that this process entered",
                         options->abort_in.items[i]);
    int64_t dropped = figure((int64_t)recording->header->counts[REC_LABELS]) - REC_MAX_LABELS;
    if (dropped > 0)
        profile_warn(profile, "too_many_labels", dropped,
                     "only the first %d labelled snapshots were taken", REC_MAX_LABELS);
    if (reader->last_moment > recording->epoch_capacity)
        profile_warn(
            profile, "timeline_full", 1,
            "the recording had no room for more snapshots; the peak and the end are exact");
}

static void note_python(const struct reader *reader)
{
    const struct rec_header *header = reader->recording->header;
    if (header->python == REC_PYTHON_REFUSED)
        profile_warn(reader->profile, PYTHON_UNSUPPORTED, 1,
                     "stacks have no Python frames, and small objects are missing: --python reads "
                     "ordinary builds of CPython 3.10 to 3.14, and this is another version, or a "
                     "debug build, or a free-threaded one before 3.14 (%.*s)",
                     (int)sizeof header->python_version, header->python_version);
    else if (header->python != REC_PYTHON_READ && reader->recording->plan->options.python &&
             profile_ran_python(reader->profile))
        profile_warn(reader->profile, PYTHON_UNSUPPORTED, 1,
                     "stacks have no Python frames, and small objects are missing: the interpreter "
                     "does not export CPython's functions; if it is linked statically, add "
                     "-rdynamic");
}

static void note_sampling(const struct reader *reader)
{
    struct profile *profile = reader->profile;
    if (!profile_is_sampled(profile))
        return;
    int64_t peak = profile->totals[MEASURE_PEAK_BYTES], margin = profile_peak_margin(profile);
    int64_t size =
        profile->sampling.usable_peak_bytes > 0 ? profile->sampling.usable_peak_bytes : peak;
    /* A few hundred samples give a margin of a tenth. */
    int64_t better = interval_for_margin(size, 20, 1);
    if (margin * 2 >= peak && better < profile->sampling.interval_bytes)
        profile_warn(profile, "too_small_to_sample", 1,
                     "this heap is too small to be sampled every %s; use --sample=%s",
                     text_bytes(profile->sampling.interval_bytes).text,
                     sample_option_text(better).text);
    if (reader->recording->header->live_is_estimated)
        profile_warn(
            profile, "peak_of_estimates", 1,
            "the peak is the highest of many estimates, and so tends to be too high: recording was "
            "paused or attached, or the allocator does not tell the sizes of its blocks, as "
            "Python's does not");
}

static void add_regrowths(struct reader *reader, const struct rec_totals *totals)
{
    for (int i = 0; i < REC_REGROWTHS; i++) {
        struct rec_regrowth each = totals->regrowths[i];
        uint32_t site = each.row < reader->row_count ? reader->rows[each.row].site : 0;
        if (site && each.outgrown_bytes > 0)
            array_push(&reader->profile->regrowths,
                       (struct regrowth){site - 1, figure(each.outgrown_bytes),
                                         figure(each.largest_bytes)});
    }
}

static void read_regrowths(struct reader *reader)
{
    const struct recording *recording = reader->recording;
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);)
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_THREADS && (record = chunk_take_record(recording, &chunk));)
            if (record->kind == REC_TOTALS)
                add_regrowths(reader, (const struct rec_totals *)record);
}

void read_notes(struct reader *reader)
{
    read_regrowths(reader);
    read_ending(reader);
    note_incompleteness(reader);
    for (size_t i = 0; i < sizeof counted_warnings / sizeof *counted_warnings; i++) {
        int64_t count =
            figure((int64_t)reader->recording->header->counts[counted_warnings[i].count]);
        if (count > 0)
            profile_warn(reader->profile, counted_warnings[i].code, count, "%s %s %s",
                         text_count(count).text,
                         count == 1 ? counted_warnings[i].one : counted_warnings[i].many,
                         counted_warnings[i].rest);
    }
    note_process(reader);
    note_cut_stacks(reader->profile);
    note_options(reader);
    note_python(reader);
    note_sampling(reader);
}
