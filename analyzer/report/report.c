/* Outputs may have any name and be huge, so files are told apart by their first part alone. */
#include "analyzer/report/report.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/base/array.h"
#include "analyzer/formats/files.h"
#include "analyzer/formats/json/outline.h"
#include "analyzer/launch/finish.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/markdown.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/view_json.h"

enum { TWIN_SECONDS = 2 }; /* A run writes its Massif file and its JSON within this time. */

struct candidate {
    char *name;
    double modified;
    bool is_json;
};

struct candidates {
    ARRAY(struct candidate) files;
};

static void consider(struct candidates *candidates, const char *name)
{
    struct stat status;
    if (*name == '.' || stat(name, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct error ignored;
    struct input input;
    bool is_open = input_open(&input, name, &ignored);
    const char *start = is_open ? input.buffer.items + input.position : "";
    start += strspn(start, " \t\r\n");
    bool is_json =
        *start == '{' && (fnmatch("massline.*.json", name, 0) == 0 || json_head_is_ours(&input));
    if (is_json || strncmp(start, "desc: ", 6) == 0)
        array_push(&candidates->files, (struct candidate){xstrdup(name),
                                                          (double)status.st_mtim.tv_sec +
                                                              (double)status.st_mtim.tv_nsec / 1e9 +
                                                              (is_json ? TWIN_SECONDS : 0),
                                                          is_json});
    input_close(&input);
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->modified != b->modified)
        return a->modified > b->modified ? -1 : 1;
    return strverscmp(b->name, a->name);
}

static const char *foremost_of_run(const struct candidates *candidates, int *profile_count)
{
    const struct candidate *files = candidates->files.items;
    const char *foremost = files[0].name;
    struct json_head best;
    *profile_count = 1;
    if (!files[0].is_json || !json_head_read(foremost, NULL, &best))
        return foremost;
    struct id_map pids = {0};
    id_map_intern(&pids, (uint64_t)best.pid, 0);
    for (size_t i = 1; i < candidates->files.count; i++) {
        struct json_head head;
        if (!files[i].is_json || !json_head_read(files[i].name, best.run_id, &head))
            continue;
        /* A process's older files are snapshots of it. */
        size_t seen = pids.count;
        id_map_intern(&pids, (uint64_t)head.pid, 0);
        if (pids.count > seen || !head.is_running)
            ++*profile_count;
        if (matters_more(head.importance, best.importance)) {
            foremost = files[i].name;
            best.importance = head.importance;
        }
        free(head.run_id);
    }
    id_map_free(&pids);
    free(best.run_id);
    return foremost;
}

static char *newest_run_foremost_profile(int *profile_count, struct error *error)
{
    DIR *folder = opendir(".");
    if (!folder) {
        error_set(error, "cannot list this folder: %s", strerror(errno));
        return NULL;
    }
    struct candidates candidates = {0};
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        consider(&candidates, entry->d_name);
    closedir(folder);
    if (!candidates.files.count) {
        error_set(error, "there is no profile in this folder");
        error->hint = "make one with 'massline run PROGRAM', or name a file";
        return NULL;
    }
    qsort(candidates.files.items, candidates.files.count, sizeof(struct candidate),
          compare_newest_first);
    char *name = xstrdup(foremost_of_run(&candidates, profile_count));
    for (size_t i = 0; i < candidates.files.count; i++)
        free(candidates.files.items[i].name);
    array_free(&candidates.files);
    return name;
}

static bool (*const views[])(const struct report *, struct error *) = {
    [VIEW_SUMMARY] = report_summary,     [VIEW_FLAT] = report_flat,
    [VIEW_TOP_DOWN] = report_tree,       [VIEW_BOTTOM_UP] = report_tree,
    [VIEW_CALLERS] = report_callers,     [VIEW_SIZES] = report_sizes,
    [VIEW_SNAPSHOTS] = report_snapshots, [VIEW_RETAINERS] = report_retainers,
    [VIEW_SAVINGS] = report_savings,
};

static char *headline_of(const struct profile *profile)
{
    struct figure peak = profile_peak_figure(profile);
    char *text =
        concat(profile->settings.pages_as_heap ? "peak mapped " : "peak heap ",
               profile_is_sampled(profile) ? "about " : "", text_bytes(peak.value).text, NULL);
    int64_t lost = profile->inspection ? inspection_lost(profile->inspection).bytes : 0;
    if (lost > 0)
        text = reconcat(text, text, ", ", text_bytes(lost).text, " lost", NULL);
    return profile->complete ? text : reconcat(text, text, " (incomplete)", NULL);
}

static bool report_file(struct report *report, const char *path, struct error *error)
{
    struct profile *profile = profile_load(path, error);
    if (!profile ||
        !profile_suppress_by_files(profile, &report->options->suppressions, NULL, error)) {
        profile_free(profile);
        return false;
    }
    report->path = path;
    report->profile = profile;
    report->headline = headline_of(profile);
    report->blame = blame_new(profile, &report->options->selectors);
    blame_tell_matches(report->blame);
    if (report->json) {
        larger_process_notice(profile, path);
        profile_notices(profile, path);
        put_profile(report->json, profile, path);
        put_failures(report);
    }
    bool shown =
        blame_check_focus(report->blame, error) && views[report->options->view](report, error);
    if (!shown)
        error_name_file(error, path);
    blame_free(report->blame);
    profile_free(profile);
    return shown;
}

static bool report_newest_run(struct report *report, struct error *error)
{
    recover_for_folder(".");
    int profile_count = 0;
    char *path = newest_run_foremost_profile(&profile_count, error);
    if (report->options->whole_run && report_running_run(report, path)) {
        free(path);
        return true;
    }
    if (!path)
        return false;
    if (profile_count > 1 && !report->options->whole_run)
        notice("the newest run here has %d profiles, and %s matters most; --whole-run shows "
               "them together",
               profile_count, path);
    bool shown = report->options->whole_run
                     ? report_whole_run(report, (char *[]){path, NULL}, error)
                     : report_file(report, path, error);
    free(path);
    return shown;
}

int report_show(const struct report_options *options, char *const *paths)
{
    struct error error;
    struct markdown markdown;
    struct terminal terminal =
        options->markdown ? markdown_begin(&markdown) : terminal_open(stdout);
    terminal.uncut = !options->selectors.short_names;
    struct report report = {.options = options,
                            .terminal = &terminal,
                            .json = options->json ? json_object_new_object() : NULL};
    bool shown;
    if (!paths[0])
        shown = report_newest_run(&report, &error);
    else if (options->whole_run)
        shown = report_whole_run(&report, paths, &error);
    else if (!paths[1])
        shown = report_file(&report, paths[0], &error);
    else
        shown = report_several(&report, paths, &error);
    if (options->markdown)
        markdown_end(&markdown, !shown               ? NULL
                                : report.headline    ? report.headline
                                : options->whole_run ? "the whole run"
                                                     : "several profiles");
    free(report.headline);
    if (!shown) {
        json_object_put(report.json);
        error_print(&error);
        return STATUS_FAILED;
    }
    if (report.json)
        print_json(report.json);
    return STATUS_OK;
}
