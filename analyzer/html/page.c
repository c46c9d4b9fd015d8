#include "analyzer/html/page.h"

#include <string.h>

#include "analyzer/base/output.h"
#include "analyzer/base/text.h"
#include "analyzer/html/page_data.h"
#include "analyzer/html/series.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/subject.h"
#include "analyzer/whole_run/groups.h"
#include "analyzer/whole_run/print.h"
#include "common/version.h"

#define SOURCE(name) ".incbin \"analyzer/html/page/" name "\"\n"
#define EMBED(symbol, sources)                                                                     \
    extern const char(symbol)[] __attribute__((visibility("hidden")));                             \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" sources                     \
            ".byte 0\n.popsection")

EMBED(page_markup, SOURCE("page.html"));
EMBED(page_style, SOURCE("page.css"));

#define COMMON_SCRIPT                                                                              \
    SOURCE("header.js") SOURCE("format.js") SOURCE("dom.js") SOURCE("view.js") SOURCE("chart.js")

EMBED(profile_body, SOURCE("profile.html"));
EMBED(profile_script,
      COMMON_SCRIPT SOURCE("data.js") SOURCE("state.js") SOURCE("selection.js")
          SOURCE("stack_view.js") SOURCE("legend.js") SOURCE("timeline.js") SOURCE("line_tree.js")
              SOURCE("flame.js") SOURCE("calls.js") SOURCE("table.js") SOURCE("main.js"));
EMBED(run_body, SOURCE("run.html"));
EMBED(run_script, COMMON_SCRIPT SOURCE("run.js"));

/* Writes the markup up to the mark, and returns what follows that. */
static const char *write_until(const char *markup, const char *mark, FILE *out)
{
    const char *end = strstr(markup, mark);
    fwrite(markup, 1, (size_t)(end - markup), out);
    return end + strlen(mark);
}

/* With no '<' in it, no name can close the script element or open a comment. */
static void write_data(struct json_object *data, FILE *out)
{
    const char *text = json_object_to_json_string_ext(data, JSON_C_TO_STRING_PLAIN |
                                                                JSON_C_TO_STRING_NOSLASHESCAPE);
    for (; *text; text++) {
        if (*text == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(*text, out);
    }
}

/* Releases the data. */
static void write_page(const char *body, struct json_object *data, const char *script, FILE *out)
{
    const char *markup = write_until(page_markup, "@STYLE@", out);
    fputs(page_style, out);
    markup = write_until(markup, "@BODY@", out);
    fputs(body, out);
    markup = write_until(markup, "@DATA@", out);
    write_data(data, out);
    markup = write_until(markup, "@SCRIPT@", out);
    fputs(script, out);
    fputs(markup, out);
    json_object_put(data);
}

void page_write(const struct page_request *request, FILE *out)
{
    write_page(profile_body, page_data_build(request), profile_script, out);
}

static void page_write_run(const struct run_files *files, const struct selectors *selectors,
                           FILE *out)
{
    write_page(run_body, run_page_data(files, selectors), run_script, out);
}

/* The data of a whole run's page; page/run.js has the types. */

enum { MOST_SINGLE_BANDS = 9, MOST_EXPLAINED = 10 };

static const char *const kind_keys[HOLDING_KINDS] = {"heap", "resident"};

static void put_owned_text(struct json_object *object, const char *key, char *text)
{
    put_text(object, key, text);
    free(text);
}

static void put_names(struct json_object *list, const struct process_groups *groups)
{
    for (size_t i = 0; i < groups->groups.count; i++)
        put_text(list, NULL, groups->groups.items[i].name);
}

static struct json_object *put_processes(struct json_object *data, const struct run_files *files)
{
    const struct whole_run *run = files->run;
    struct process_groups groups = process_groups_build(run);
    struct process_groups bands = process_bands_build(run, MOST_SINGLE_BANDS);
    put_names(put_array(data, "groups"), &groups);
    put_names(put_array(data, "bands"), &bands);
    struct json_object *list = put_array(data, "processes");
    for (uint32_t i = 0; i < run->members.count; i++) {
        const struct member *member = &run->members.items[i];
        const char *path = run_files_path(files, i);
        struct json_object *process = put_object(list, NULL);
        put_figure(process, "pid", member->pid);
        put_text(process, "name", member->name);
        put_figure(process, "peak", member->peak_bytes);
        put_number(process, "group", groups.of_member[i]);
        put_number(process, "band", bands.of_member[i]);
        put_text(process, "file", path ? lbasename(path) : NULL);
    }
    process_groups_free(&bands);
    process_groups_free(&groups);
    return list;
}

static void put_functions(struct json_object *processes, const struct run_files *files,
                          const struct selectors *selectors)
{
    const struct moment *peak = whole_run_peak(files->run, HELD_HEAP);
    struct process_groups groups = process_groups_build(files->run);
    struct holders holders = holders_at(files->run, &groups, peak, HELD_HEAP);
    int explained = 0;
    for (size_t i = 0; i < holders.list.count; i++) {
        for (size_t j = 0; j < holders.list.items[i].count && explained < MOST_EXPLAINED; j++) {
            const struct holding *holding = &holders.list.items[i].holdings[j];
            struct holding_functions found = run_files_functions(files, selectors, peak, holding);
            struct json_object *list =
                put_array(json_object_array_get_idx(processes, holding->member), "functions");
            for (size_t k = 0; k < found.count; k++) {
                struct json_object *function = put_object(list, NULL);
                put_text(function, "name", found.items[k].name);
                put_text(function, "place", found.items[k].where);
                put_number(function, "bytes", found.items[k].bytes);
            }
            explained += found.count > 0;
            holding_functions_free(&found);
        }
    }
    holders_free(&holders);
    process_groups_free(&groups);
}

static void put_measure(struct json_object *measure, const struct whole_run *run,
                        enum holding_kind kind)
{
    struct series_table series_table = series_table_new(run->members.count);
    for (size_t i = 0; i < run->moments.count; i++) {
        for (size_t j = 0; j < run->moments.items[i].holding_count; j++) {
            const struct holding *at =
                &run->holdings.items[run->moments.items[i].first_holding + j];
            series_add(&series_table, at->member, at->bytes[kind]);
        }
        series_close(&series_table);
    }
    put_text(measure, "title", kind == HELD_HEAP ? "heap" : run_resident_name(run));
    put_number(measure, "peak", whole_run_peak(run, kind) - run->moments.items);
    put_owned_text(measure, "exactness", run_exactness_text(run, kind));
    json_object_object_add(measure, "figures", series_table_json(&series_table, NO_ID));
    series_table_free(&series_table);
}

struct json_object *run_page_data(const struct run_files *files, const struct selectors *selectors)
{
    const struct whole_run *run = files->run;
    struct json_object *data = json_object_new_object();
    put_owned_text(data, "command", command_text(files->first));
    put_text(data, "version", MASSLINE_VERSION);
    put_number(data, "processCount", run->process_count);
    put_figure(data, "limit", files->limit_bytes);
    put_flag(data, "complete", run->complete);
    put_owned_text(data, "victims", run_victims_text(run));
    struct json_object *moments = put_array(data, "moments");
    for (size_t i = 0; i < run->moments.count; i++) {
        struct json_object *moment = put_object(moments, NULL);
        put_number(moment, "time", run->moments.items[i].time_ns);
        put_text(moment, "when", text_duration(run->moments.items[i].time_ns).text);
    }
    for (enum holding_kind kind = 0; kind < HOLDING_KINDS; kind++)
        put_measure(put_object(data, kind_keys[kind]), run, kind);
    put_functions(put_processes(data, files), files, selectors);
    return data;
}

/* A Massif file with no tree at all still has a timeline to show, so only what was asked for must
 * be there. */
static bool has_selection(const struct subject *subject, struct error *error)
{
    const struct selectors *selectors = subject->blame->selectors;
    struct weights weights;
    if (selectors->metric == METRIC_DEFAULT && selectors->snapshot == NOT_GIVEN)
        return true;
    if (!weights_select(&weights, subject->blame, error))
        return error_name_file(error, subject->path);
    weights_free(&weights);
    return true;
}

static bool save_page(struct subject subjects[SIDES], const char *path, struct error *error)
{
    const struct subject *baseline = &subjects[SIDE_OLD];
    const struct subject *subject = &subjects[SIDE_NEW];
    subjects_spell_alike(subjects);
    larger_process_notice(subject->profile, subject->path);
    bool focus_in_baseline = baseline->blame && !baseline->blame->unmatched_focus;
    struct output output;
    if (!(focus_in_baseline || blame_check_focus(subject->blame, error)) ||
        !has_selection(subject, error) || !output_open(&output, path, error))
        return false;
    page_write(
        &(struct page_request){{baseline->blame, subject->blame}, {baseline->path, subject->path}},
        output.stream);
    return output_close(&output, error);
}

bool page_save(const struct html_options *options, const char *input, struct error *error)
{
    struct subject subjects[SIDES] = {0};
    const struct selectors *selectors = &options->selectors;
    bool saved = (!options->baseline ||
                  subject_open(&subjects[SIDE_OLD], options->baseline, selectors, error)) &&
                 subject_open(&subjects[SIDE_NEW], input, selectors, error) &&
                 save_page(subjects, options->output, error);
    subject_close(&subjects[SIDE_OLD]);
    subject_close(&subjects[SIDE_NEW]);
    return saved;
}

bool page_save_run(const struct html_options *options, char *const *inputs, struct error *error)
{
    struct run_files files;
    struct output output;
    bool saved = run_files_open(&files, inputs, options->whole_run, error);
    for (size_t i = 0; saved && i < files.files.count; i++)
        saved = output_spares_input(options->output, files.files.items[i].path, error);
    saved = saved && output_open(&output, options->output, error);
    if (saved) {
        page_write_run(&files, &options->selectors, output.stream);
        saved = output_close(&output, error);
    }
    run_files_close(&files);
    return saved;
}
