#include "analyzer/launch/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/analysis/bounds.h"
#include "analyzer/analysis/ranking.h"
#include "analyzer/analysis/regions.h"
#include "analyzer/base/safe_path.h"
#include "analyzer/base/text.h"
#include "analyzer/leaks/words.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"
#include "analyzer/whole_run/print.h"
#include "common/elf_inspect.h"

#define STILL_RUNNING "still running, to be written at exit (if killed, by 'massline recover')"

/* Relative to the present folder, where it lies within that. NULL for an empty path. */
static char *short_path(const char *path)
{
    char folder[PATH_MAX];
    size_t length = getcwd(folder, sizeof folder) ? strlen(folder) : 0;
    bool is_within = length > 1 && strncmp(path, folder, length) == 0 && path[length] == '/' &&
                     path[length + 1] != '-';
    return path[0] ? xstrdup(is_within ? path + length + 1 : path) : NULL;
}

static char *describe_figures(const struct profile *profile)
{
    char *text = concat(profile->settings.pages_as_heap ? "peak mapped " : "peak heap ",
                        text_bytes(profile->totals[MEASURE_PEAK_BYTES]).text,
                        text_margin(UNIT_BYTES, profile_peak_margin(profile)).text,
                        profile_is_sampled(profile) ? " (an estimate)" : "", NULL);
    if (profile->attached_rss_bytes != UNMEASURED)
        text = reconcat(text, text, " since the attach", NULL);
    if (profile->peak_rss_bytes != UNMEASURED) {
        char *remark = rss_remark(profile);
        text = reconcat(text, text, ", peak RSS ", text_bytes(profile->peak_rss_bytes).text, " (",
                        remark, ")", NULL);
        free(remark);
    }
    int64_t allocations = profile_total(profile, MEASURE_ALLOCATIONS);
    text = reconcat(text, text, ", ", text_count(allocations).text,
                    allocations == 1 ? " allocation" : " allocations", NULL);
    if (profile->ended.how == ENDED_SIGNAL && sigabbrev_np(profile->ended.signal))
        text = reconcat(text, text, "; ended by SIG", sigabbrev_np(profile->ended.signal), NULL);
    return profile->complete ? text : reconcat(text, text, "; INCOMPLETE", NULL);
}

static char *describe_failure(const struct profile *profile)
{
    const struct failure *failure = failure_most_telling(profile);
    const struct selectors selectors = SELECTORS_DEFAULTS;
    struct blame *blame = blame_new(profile, &selectors);
    uint32_t call_site = blame_first(blame, failure->stack).call_site;
    char *where = blame_location_text(blame, call_site);
    bool is_countable = failure->size_bytes <= INT64_MAX;
    char *text =
        xasprintf("allocation failed: %s%s in %s%s%s, with %s live", is_countable ? "" : "over ",
                  text_bytes(is_countable ? (int64_t)failure->size_bytes : INT64_MAX).text,
                  blame_function_name(blame, call_site), where[0] ? " " : "", where,
                  text_bytes(failure->live_bytes).text);
    if (failure->limit_bytes != UNMEASURED)
        text =
            reconcat(text, text, " under a limit of ", text_bytes(failure->limit_bytes).text, NULL);
    if (failure->tipped_by_massline)
        text = reconcat(text, text, "; massline's own ", text_bytes(failure->own_bytes).text,
                        " may have tipped it over", NULL);
    if (profile->failed_allocations > 1)
        text = reconcat(text, text, " (one of ", text_count(profile->failed_allocations).text,
                        " failures)", NULL);
    free(where);
    blame_free(blame);
    return text;
}

/* What --abort-in stopped the program at, and then the stack; a line for each. */
static void describe_abort(struct finished_process *process, const struct profile *profile,
                           const struct region_calls *calls)
{
    enum { MOST_FRAMES = 30 };
    const struct selectors selectors = SELECTORS_DEFAULTS;
    struct blame *blame = blame_new(profile, &selectors);
    uint32_t via = blame_via(blame, calls->stack);
    array_push(&process->abort_lines,
               xasprintf("--abort-in: %s (pid %" PRId64 ") %s memory%s%s", process->program,
                         process->pid, calls->kind == CALL_FREES ? "freed" : "allocated",
                         via == NO_ID ? "" : " through ", via == NO_ID ? "" : blame->names[via]));
    for (struct cursor at = blame_first(blame, calls->stack); at.call_site != NO_ID;
         at = blame_next(blame, at)) {
        const char *name = blame_function_name(blame, at.call_site);
        char *where = blame_location_text(blame, at.call_site);
        if (blame_function(blame, at.call_site)->kind == FRAME_REGION)
            array_push(&process->abort_lines, concat("  inside the region ", name, NULL));
        else if (process->abort_lines.count <= MOST_FRAMES)
            array_push(&process->abort_lines, concat("  at ", name, "  ", where, NULL));
        free(where);
    }
    blame_free(blame);
}

static char *describe_largest_leak(const struct profile *profile)
{
    const struct selectors selectors = SELECTORS_DEFAULTS;
    struct blame *blame = blame_new(profile, &selectors);
    struct weights weights;
    struct error none;
    weights_of_metric(&weights, blame, METRIC_LOST, &none);
    struct ranking ranking = ranking_build(blame, &weights, 1);
    char *where = blame_location_text(blame, ranking.items->lines.items->call_site);
    char *text = xasprintf("%s of what is lost came from %s%s%s",
                           ranking.items->lines.items->figures.value == weights.total
                               ? "all"
                               : text_bytes(ranking.items->lines.items->figures.value).text,
                           blame_function_name(blame, ranking.items->lines.items->call_site),
                           where[0] ? " " : "", where);
    free(where);
    ranking_free(&ranking);
    weights_free(&weights);
    blame_free(blame);
    return text;
}

struct finished_process finished_process_summarize(const struct profile *profile,
                                                   const struct run_outputs *outputs, bool is_root)
{
    struct finished_process process = {
        .pid = profile->pid,
        .importance = profile_importance(profile),
        .is_root = is_root,
        .program = xstrdup(profile->command.count ? lbasename(profile->command.items[0]) : "?"),
        .figures = describe_figures(profile),
        .failure = profile->failed_allocations > 0 ? describe_failure(profile) : NULL,
        .run_total = profile->whole_run ? run_total_text(profile->whole_run) : NULL,
        .run_victims = profile->whole_run ? run_victims_text(profile->whole_run) : NULL,
        .massif_path = short_path(outputs->massif),
        .json_path = short_path(outputs->json),
    };
    const struct inspection *inspection = profile->inspection;
    struct amount lost = inspection ? inspection_lost(inspection) : (struct amount){0};
    process.lost_blocks = bounds_of_losses(profile, lost.blocks);
    process.lacks_verdict = profile_warning(profile, NO_LEAK_VERDICT) != NULL;
    process.leaks = inspection ? leaks_text(inspection) : NULL;
    process.suppressions = inspection ? suppressions_text(inspection) : NULL;
    if (inspection && profile->ended.how == ENDED_RUNNING)
        process.leaks = reconcat(process.leaks, process.leaks, "; the program was paused for ",
                                 text_duration(inspection->pause_ns).text, NULL);
    if (lost.bytes > 0)
        process.loser = describe_largest_leak(profile);
    const struct region_calls *aborted = regions_find_abort(profile);
    if (aborted)
        describe_abort(&process, profile, aborted);
    for (size_t i = 0; i < profile->warnings.count; i++)
        array_push(&process.warnings, xstrdup(profile->warnings.items[i].message));
    return process;
}

void finished_process_free(struct finished_process *process)
{
    for (size_t i = 0; i < process->warnings.count; i++)
        free(process->warnings.items[i]);
    array_free(&process->warnings);
    for (size_t i = 0; i < process->abort_lines.count; i++)
        free(process->abort_lines.items[i]);
    array_free(&process->abort_lines);
    free(process->program);
    free(process->figures);
    free(process->failure);
    free(process->leaks);
    free(process->suppressions);
    free(process->loser);
    free(process->run_total);
    free(process->run_victims);
    free(process->massif_path);
    free(process->json_path);
}

const struct finished_process *finisher_foremost(const struct finisher *finisher)
{
    const struct finished_process *best = finisher->processes.items;
    for (size_t i = 1; i < finisher->processes.count; i++) {
        const struct finished_process *process = &finisher->processes.items[i];
        if (process->is_root ? !matters_more(best->importance, process->importance)
                             : matters_more(process->importance, best->importance))
            best = process;
    }
    return best;
}

static void print_files(const struct finisher *finisher, const struct finished_process *process)
{
    const char *first = process->massif_path ? process->massif_path : process->json_path;
    char *line = first ? concat("wrote ", first, NULL) : xstrdup("wrote no files");
    if (process->massif_path && process->json_path)
        line = reconcat(line, line, " and ", process->json_path, NULL);
    const struct {
        size_t count;
        const char *what;
    } others[] = {{finisher->processes.count - 1 + finisher->written_by_others, "with files too"},
                  {finisher->dropped, "left out (--trace-children=yes keeps all)"},
                  {finisher->still_running, STILL_RUNNING}};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (others[i].count > 0)
            line = reconcat(line, line, "; ", text_count((int64_t)others[i].count).text,
                            others[i].count == 1 ? " other process " : " other processes ",
                            others[i].what, NULL);
    notice("%s", line);
    free(line);
}

/* The short name if that finds this very program, so that the line works when pasted. */
static char *own_command(void)
{
    char found[PATH_MAX];
    char *own = lrealpath("/proc/self/exe");
    char *other = program_find("massline", getenv("PATH"), found) == 0 ? lrealpath(found) : NULL;
    char *command = other && strcmp(own, other) == 0 ? xstrdup("massline") : short_path(own);
    if (command && !strchr(command, '/') && !(other && strcmp(own, other) == 0))
        command = reconcat(command, "./", command, NULL);
    free(own);
    free(other);
    return command;
}

static void print_next_command(const struct finished_process *process, const char *option)
{
    const char *path = process->json_path ? process->json_path : process->massif_path;
    if (!path || strncmp(path, "/dev/", 5) == 0)
        return;
    char *command = own_command();
    char *command_word = text_shell_word(command), *path_word = text_shell_word(path);
    text_make_printable(command_word);
    text_make_printable(path_word);
    fprintf(stderr, "  %s report %s%s\n", command_word, option, path_word);
    free(command);
    free(command_word);
    free(path_word);
}

static void print_whole_run(const struct finisher *finisher)
{
    for (size_t i = 0; i < finisher->processes.count; i++) {
        const struct finished_process *process = &finisher->processes.items[i];
        if (process->run_victims)
            notice("%s", process->run_victims);
        if (process->run_total)
            notice("%s", process->run_total);
        if (process->run_total && process->json_path)
            print_next_command(process, "--whole-run ");
    }
}

/* Even a quiet run tells of what is lost. */
static void print_leaks(const struct finisher *finisher, const struct finished_process *chosen,
                        bool quiet)
{
    for (size_t i = 0; i < finisher->processes.count; i++) {
        const struct finished_process *process = &finisher->processes.items[i];
        if (process->lacks_verdict && process != chosen && !process->is_root)
            notice("warning: %s (pid %" PRId64 ") has no verdict on leaks", process->program,
                   process->pid);
        if (!process->leaks || (process->lost_blocks.value == 0 && (quiet || process != chosen)))
            continue;
        if (finisher->processes.count == 1)
            notice("leak check: %s", process->leaks);
        else
            notice("leak check of %s (pid %" PRId64 "): %s", process->program, process->pid,
                   process->leaks);
        if (process->loser)
            notice("%s", process->loser);
        if (process->suppressions && process == chosen && !quiet)
            notice("suppressions: %s", process->suppressions);
        if (process != chosen && !quiet)
            print_next_command(process, "");
    }
}

void messages_print_leftovers(const struct finisher *finisher)
{
    for (size_t i = 0; i < finisher->left_behind.count; i++)
        notice("warning: a recording is left behind: %s", finisher->left_behind.items[i]);
}

void messages_print_closing(const struct finisher *finisher, bool quiet)
{
    messages_print_leftovers(finisher);
    if (finisher->processes.count == 0 && finisher->still_running > 0 && !quiet)
        notice("other processes are " STILL_RUNNING);
    if (finisher->processes.count == 0)
        return;
    const struct finished_process *chosen = finisher_foremost(finisher);
    for (size_t i = 0; i < finisher->processes.count; i++) {
        const struct finished_process *process = &finisher->processes.items[i];
        for (size_t w = 0; (process == chosen || process->is_root) && w < process->warnings.count;
             w++) {
            if (finisher->processes.count == 1)
                notice("warning: %s", process->warnings.items[w]);
            else
                notice("warning: %s: %s", process->program, process->warnings.items[w]);
        }
        for (size_t line = 0; line < process->abort_lines.count; line++)
            notice("%s", process->abort_lines.items[line]);
    }
    print_leaks(finisher, chosen, quiet);
    if (quiet)
        return;
    print_whole_run(finisher);
    if (chosen->failure)
        notice("%s", chosen->failure);
    if (finisher->processes.count == 1 && chosen->is_root)
        notice("%s", chosen->figures);
    else
        notice("%s (pid %" PRId64 "): %s", chosen->program, chosen->pid, chosen->figures);
    print_files(finisher, chosen);
    print_next_command(chosen, "");
}

bool redirect_to_log(const struct run_plan *plan, int64_t pid, char *const *environment,
                     struct error *error)
{
    char name[PATH_MAX], message[OPTION_MESSAGE_SIZE];
    if (!plan->options.log_file)
        return true;
    if (!run_expand_name(plan->options.log_file, pid, environment, name, sizeof name, message))
        return error_set(error, "%s", message);
    char *path = name[0] == '/' ? xstrdup(name) : concat(plan->start_dir, "/", name, NULL);
    struct safe_path place;
    int file = safe_path_resolve(&place, path)
                   ? safe_path_open(&place, pid == plan->root_pid ? O_TRUNC : O_APPEND, 0666)
                   : -1;
    safe_path_release(&place);
    bool is_open = file >= 0 && dup2(file, STDERR_FILENO) >= 0;
    if (!is_open)
        error_set(error, "cannot write '%s': %s", path, strerror(errno));
    if (file > STDERR_FILENO)
        close(file);
    free(path);
    return is_open;
}

void redirect_to_log_descriptor(const struct run_options *options)
{
    int wanted = (int)options->log_fd;
    if (wanted == STDERR_FILENO)
        return;
    int file = wanted < 0 ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    /* What the launcher opened for itself closes on exec, and what it was given does not. */
    if (wanted >= 0 && fcntl(wanted, F_GETFD) == 0 &&
        (fcntl(wanted, F_GETFL) & O_ACCMODE) != O_RDONLY)
        file = fcntl(wanted, F_DUPFD_CLOEXEC, 0);
    if (file < 0 || dup2(file, STDERR_FILENO) < 0)
        notice("warning: --log-fd=%d is not open for writing, so messages stay here", wanted);
    if (file >= 0 && file != STDERR_FILENO)
        close(file);
}
