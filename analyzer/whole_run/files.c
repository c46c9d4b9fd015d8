#include "analyzer/whole_run/files.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/base/text_set.h"
#include "analyzer/formats/files.h"
#include "analyzer/formats/json/outline.h"
#include "analyzer/model/estimates.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/whole_run/merge.h"
#include "analyzer/whole_run/sampler.h"
#include "analyzer/whole_run/tracker.h"

enum { CLOCK_ERROR_NS = 20000, READING_ERROR_BYTES = 256 << 10 };

struct reading {
    struct run_files *files;
    struct run_merge *merge;
    struct key_set keys;
    struct id_map processes, searched; /* By run and pid; by run and folder. */
    struct text_set run_ids;
    ARRAY(char *) pending;
    int64_t unfiled_bytes[HOLDING_KINDS]; /* The most that processes with no file held. */
    int64_t unfiled_low_bytes;            /* The highest heap that they held for certain. */
    const char *timeless;                 /* A file that does not say when its process started. */
};

bool selectors_suit_whole_run(const struct selectors *selectors, struct error *error)
{
    return (selectors->metric == METRIC_DEFAULT && selectors->snapshot == NOT_GIVEN &&
            selectors->focus.count == 0 && selectors->hide.count == 0) ||
           error_set(
               error,
               "--metric, --snapshot, --focus and --hide are for one process, not for a whole run");
}

static bool is_profile_of(const char *path, const char *run_id)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    struct error ignored;
    struct input input;
    struct json_head head = {0};
    bool is_ours = input_open(&input, path, &ignored) && json_head_is_ours(&input);
    input_close(&input);
    is_ours = is_ours && json_head_read(path, run_id, &head);
    free(head.run_id);
    return is_ours;
}

static void find_others(struct reading *reading, const struct profile *profile, const char *path)
{
    char *folder = xstrndup(path, (size_t)(lbasename(path) - path));
    uint32_t key = key_text(&reading->keys, key_text(&reading->keys, 0, profile->run_id), folder);
    bool is_new = id_map_get(&reading->searched, key) == NO_ID;
    id_map_intern(&reading->searched, key, 0);
    DIR *listing = is_new ? opendir(*folder ? folder : ".") : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *other = concat(folder, entry->d_name, NULL);
        if (entry->d_name[0] != '.' && strcmp(other, path) != 0 &&
            is_profile_of(other, profile->run_id))
            array_push(&reading->pending, other);
        else
            free(other);
    }
    if (listing)
        closedir(listing);
    free(folder);
}

static void list_file(struct run_files *files, int64_t pid, char *path)
{
    if (path)
        array_push(&files->files, (struct run_file){pid, path});
}

static int64_t length_of(const struct profile *profile)
{
    return profile->snapshots.items[profile->snapshots.count - 1].time_ns;
}

/* A first process knows something of those that have no file, and any process of the programs that
 * it ran before its last exec. */
static void count_unfiled(struct reading *reading, const struct profile *first)
{
    const struct whole_run *run = first->whole_run;
    int64_t most[HOLDING_KINDS] = {sane_bytes(first->small_processes_bytes), 0};
    most[HELD_HEAP] += sane_bytes(first->earlier_peak_bytes);
    reading->unfiled_low_bytes =
        larger(reading->unfiled_low_bytes,
               sane_bytes(larger(first->small_processes_low_bytes, first->earlier_peak_bytes)));
    struct id_map filed = {0};
    id_map_intern(&filed, (uint64_t)first->pid, 0);
    for (size_t i = 0; i < first->others.count; i++)
        id_map_intern(&filed, (uint64_t)first->others.items[i].pid, 0);
    for (size_t i = 0; run && i < run->moments.count; i++) {
        const struct moment *moment = &run->moments.items[i];
        for (enum holding_kind kind = 0; kind < HOLDING_KINDS; kind++) {
            int64_t bytes = 0;
            for (size_t j = 0; j < moment->holding_count; j++) {
                const struct holding *at = &run->holdings.items[moment->first_holding + j];
                if (id_map_get(&filed, (uint64_t)run->members.items[at->member].pid) == NO_ID)
                    bytes += at->bytes[kind];
            }
            most[kind] = larger(most[kind], sane_bytes(bytes));
        }
    }
    id_map_free(&filed);
    for (enum holding_kind kind = 0; kind < HOLDING_KINDS; kind++)
        reading->unfiled_bytes[kind] += most[kind];
}

/* Takes over the profile. */
static void add_profile(struct reading *reading, struct profile *profile, const char *path)
{
    struct run_files *files = reading->files;
    uint32_t key = key_text(&reading->keys, 0, profile->run_id ? profile->run_id : path);
    key = key_number(&reading->keys, key, (uint64_t)profile->pid);
    uint32_t fresh = (uint32_t)reading->processes.count;
    uint32_t id = id_map_intern(&reading->processes, key, fresh);
    /* `snapshot` leaves earlier files of the same process. */
    if (!run_merge_add(reading->merge, id, profile)) {
        profile_free(profile);
        return;
    }
    if (id == fresh)
        count_unfiled(reading, profile);
    text_set_add(&reading->run_ids, profile->run_id ? profile->run_id : path);
    list_file(files, profile->pid, xstrdup(path));
    if (profile->started_at_us == UNMEASURED)
        reading->timeless = files->files.items[files->files.count - 1].path;
    if (profile->memory_limit_bytes != UNMEASURED)
        files->limit_bytes = profile->memory_limit_bytes;
    if (files->first && !profile->whole_run &&
        (files->first->whole_run || files->first->started_at_us < profile->started_at_us)) {
        profile_free(profile);
        return;
    }
    profile_free(files->first);
    files->first = profile;
    for (size_t i = 0; i < profile->others.count; i++)
        list_file(files, profile->others.items[i].pid,
                  other_process_path(profile, path, &profile->others.items[i]));
}

static bool read_file(struct reading *reading, const char *path, bool finds_others, bool is_only,
                      struct error *error)
{
    struct profile *profile = profile_load(path, error);
    if (!profile)
        return false;
    size_t pending = reading->pending.count;
    if (finds_others && profile->run_id && !(is_only && profile->whole_run))
        find_others(reading, profile, path);
    if (!profile->massif_source && length_of(profile) != UNMEASURED) {
        add_profile(reading, profile, path);
        return true;
    }
    profile_free(profile);
    error_set(error,
              "%s: processes are put on one clock from their JSON profiles, and this is none",
              path);
    return reading->pending.count > pending;
}

static bool is_watched(const struct reading *reading)
{
    return reading->files->first && reading->files->first->whole_run &&
           reading->run_ids.copies.count == 1;
}

bool run_files_open(struct run_files *files, char *const *paths, bool all, struct error *error)
{
    *files = (struct run_files){.limit_bytes = UNMEASURED};
    struct reading reading = {.files = files, .merge = run_merge_new()};
    bool is_read = true;
    for (char *const *path = paths; is_read && *path; path++)
        is_read = read_file(&reading, *path, all, !paths[1], error);
    for (size_t i = 0; i < reading.pending.count; i++) {
        if (is_read && (paths[1] || !is_watched(&reading)))
            is_read = read_file(&reading, reading.pending.items[i], false, false, error);
        free(reading.pending.items[i]);
    }
    if (is_read && reading.timeless && reading.processes.count > 1)
        is_read = error_set(error,
                            "%s does not say when its process started, so it cannot be put on "
                            "one clock with others: an earlier massline wrote it",
                            reading.timeless);
    if (is_read)
        files->run =
            is_watched(&reading) ? files->first->whole_run : run_merge_result(reading.merge);
    if (is_read && files->run && !is_watched(&reading)) {
        files->run->heap_ceiling_bytes += reading.unfiled_bytes[HELD_HEAP];
        /* Those heaps may all have been resident. */
        files->run->resident_ceiling_bytes +=
            larger(reading.unfiled_bytes[HELD_HEAP], reading.unfiled_bytes[HELD_RESIDENT]);
    }
    if (is_read && files->run) {
        struct whole_run *run = files->run;
        run->heap_floor_bytes = larger(run->heap_floor_bytes, reading.unfiled_low_bytes);
        run->heap_ceiling_bytes = larger(run->heap_ceiling_bytes, reading.unfiled_low_bytes);
    }
    run_merge_free(reading.merge);
    array_free(&reading.pending);
    key_set_free(&reading.keys);
    id_map_free(&reading.processes);
    id_map_free(&reading.searched);
    text_set_free(&reading.run_ids);
    return is_read;
}

static void seek_running(const char *path, void *context)
{
    struct recording **newest = context;
    struct error ignored;
    struct recording *recording = recording_open(path, &ignored);
    bool is_newer = recording && recording->pid == recording->plan->root_pid &&
                    !recording_has_ended(recording) &&
                    (!*newest || recording->header->start_ns > (*newest)->header->start_ns);
    recording_close(is_newer ? *newest : recording);
    *newest = is_newer ? recording : *newest;
}

static bool is_of_later_run(const char *path, const struct recording *first)
{
    struct stat status;
    return stat(path, &status) == 0 && !is_profile_of(path, first->plan->id) &&
           status.st_mtim.tv_sec * 1000000 + status.st_mtim.tv_nsec / 1000 >
               unix_time_us(first->header->start_ns);
}

bool run_files_open_running(struct run_files *files, const char *rival)
{
    struct recording *first = NULL;
    discovery_visit_for_folder(".", seek_running, &first);
    if (!first || (rival && is_of_later_run(rival, first))) {
        recording_close(first);
        return false;
    }
    struct run_sampler *sampler = run_sampler_new(first->plan);
    run_sampler_read(sampler);
    *files = (struct run_files){.run = run_sampler_result(sampler),
                                .first = profile_new(),
                                .is_running = true,
                                .limit_bytes = run_sampler_limit_bytes(sampler)};
    for (char **word = first->command.items; *word; word++)
        array_push(&files->first->command, profile_text(files->first, *word));
    /* What each process knows of its own past says nothing of the present. */
    struct whole_run *run = files->run;
    run->heap_floor_bytes = run->heap_ceiling_bytes = run->moments.items->bytes[HELD_HEAP];
    run->resident_floor_bytes = run->resident_ceiling_bytes = UNMEASURED;
    for (size_t i = 0; i < run->members.count; i++)
        run->members.items[i].peak_rss_bytes = UNMEASURED;
    run_sampler_free(sampler);
    recording_close(first);
    return true;
}

void run_files_close(struct run_files *files)
{
    if (files->first && files->run != files->first->whole_run)
        whole_run_free(files->run);
    profile_free(files->first);
    for (size_t i = 0; i < files->files.count; i++)
        free(files->files.items[i].path);
    array_free(&files->files);
}

const char *run_files_path(const struct run_files *files, uint32_t member)
{
    for (size_t i = files->files.count; i-- > 0;)
        if (files->files.items[i].pid == files->run->members.items[member].pid)
            return files->files.items[i].path;
    return NULL;
}

/* What the process itself had allocated. `inherited_bytes` gets the rest. */
static struct weights weigh_own(const struct blame *blame, size_t snapshot,
                                int64_t *inherited_bytes)
{
    const struct profile *profile = blame->profile;
    uint32_t inherited = profile_inherited_thread(profile);
    int64_t *values = profile_site_bytes(profile, snapshot);
    for (size_t i = 0; i < profile->sites.count && inherited != NO_ID; i++)
        values[i] = profile->sites.items[i].thread == inherited ? 0 : values[i];
    struct weights weights = weights_adopt(blame, METRIC_PEAK, values);
    weights.snapshot = (int64_t)snapshot;
    *inherited_bytes = profile->snapshots.items[snapshot].heap_bytes - weights.total;
    return weights;
}

/* The launcher takes a snapshot at the run's peak, unless the one before still holds; a peak
 * between its readings is the process's own. A snapshot whose heap is not the one that was read is
 * of another phase, so there may be none: then the weights have no values. */
static struct weights weigh_at(const struct blame *blame, double time_ns, int64_t bytes)
{
    const struct profile *profile = blame->profile;
    size_t before = 0, peak = 0, last = profile->snapshots.count - 1;
    for (size_t i = 0; i <= last; i++) {
        before =
            (double)profile->snapshots.items[i].time_ns <= time_ns + CLOCK_ERROR_NS ? i : before;
        peak = profile->snapshots.items[i].peak ? i : peak;
    }
    size_t choices[] = {before, before + (before < last), peak};
    struct weights best = {0};
    int64_t best_error = bytes / (profile_is_sampled(profile) ? 2 : 8) + READING_ERROR_BYTES;
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        int64_t inherited;
        struct weights weights = weigh_own(blame, choices[i], &inherited);
        int64_t error =
            weights.total > bytes ? weights.total - bytes : bytes - weights.total - inherited;
        bool is_better = error < best_error && (i < 2 || error <= READING_ERROR_BYTES);
        weights_free(is_better ? &best : &weights);
        best = is_better ? weights : best;
        best_error = is_better ? error : best_error;
        if (is_better && error <= READING_ERROR_BYTES)
            break;
    }
    return best;
}

static void take_entries(struct holding_functions *functions, const struct blame *blame,
                         const struct ranking *ranking, int64_t least)
{
    const struct ranking_entry *top[MOST_HOLDING_FUNCTIONS];
    size_t count = ranking_top_entries(ranking, top, MOST_HOLDING_FUNCTIONS);
    for (size_t i = 0; i < count && top[i]->figures.value > least; i++) {
        functions->items[i].name = xstrdup(blame_function_name(blame, top[i]->call_site));
        functions->items[i].where = blame_location_text(blame, top[i]->call_site);
        functions->items[i].bytes = top[i]->figures.value;
        functions->count++;
    }
}

struct holding_functions run_files_functions(const struct run_files *files,
                                             const struct selectors *selectors,
                                             const struct moment *moment,
                                             const struct holding *holding)
{
    struct holding_functions functions = {0};
    const char *path = run_files_path(files, holding->member);
    struct error ignored; /* The totals stand without it. */
    struct stat status;
    bool is_there = path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    struct profile *profile = is_there ? profile_load(path, &ignored) : NULL;
    if (profile && profile->pid == files->run->members.items[holding->member].pid) {
        struct blame *blame = blame_new(profile, selectors);
        double lag_ns = (double)(profile->started_at_us - files->run->started_at_us) * 1e3;
        int64_t bytes = holding->bytes[HELD_HEAP];
        struct weights weights = weigh_at(blame, (double)moment->time_ns - lag_ns, bytes);
        if (weights.values) {
            struct ranking ranking = ranking_build(blame, &weights, MOST_HOLDING_FUNCTIONS);
            functions.snapshot = weights.snapshot;
            take_entries(&functions, blame, &ranking, bytes / 20);
            ranking_free(&ranking);
        }
        weights_free(&weights);
        blame_free(blame);
    }
    profile_free(profile);
    return functions;
}

void holding_functions_free(struct holding_functions *functions)
{
    for (size_t i = 0; i < functions->count; i++) {
        free(functions->items[i].name);
        free(functions->items[i].where);
    }
}
