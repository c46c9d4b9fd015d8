#include <unistd.h>

#include "analyzer/analysis/flat.h"
#include "analyzer/base/output.h"
#include "analyzer/commands/command.h"
#include "analyzer/exports/exports.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"
#include "analyzer/render/subject.h"

enum format {
    FORMAT_NOT_GIVEN = -1,
    FORMAT_FOLDED,
    FORMAT_CALLGRIND,
    FORMAT_PPROF,
    FORMAT_DOT,
    FORMAT_MASSIF
};

#define FORMAT_NAMES "folded|callgrind|pprof|dot|massif"

struct export_options {
    enum format format;
    const char *output;
    struct selectors selectors;
};

#define FIELD(name) offsetof(struct export_options, name)

static const struct option_spec specs[] = {
    {"format", 0, OPTION_CHOICE, FIELD(format), FORMAT_NAMES, "the format to write", 0, 0},
    {"output", 'o', OPTION_TEXT, FIELD(output), "OUT", "write to OUT [standard output]", 0, 0},
    {0},
};

static const struct option_group groups[] = {
    {specs, 0},
    {metric_option_specs, FIELD(selectors)},
    {top_option_specs, FIELD(selectors)},
    {blame_option_specs, FIELD(selectors)},
    {0},
};

static const struct export_options defaults = {.format = FORMAT_NOT_GIVEN,
                                               .selectors = SELECTORS_DEFAULTS};

static void (*const writers[])(const struct blame *, const struct weights *, FILE *) = {
    [FORMAT_FOLDED] = export_folded,
    [FORMAT_CALLGRIND] = export_callgrind,
    [FORMAT_PPROF] = export_pprof,
    [FORMAT_DOT] = export_dot,
};

/* --top keeps the stacks that are blamed on the largest functions. */
static void keep_top_functions(const struct blame *blame, struct weights *weights, size_t limit)
{
    struct flat_table table = flat_table_build(blame, weights, BY_FUNCTION);
    bool *kept = xcalloc(blame->index.functions.count, sizeof *kept);
    for (size_t i = 0; i < table.rows.count && i < limit; i++)
        kept[table.rows.items[i].function] = true;
    int64_t dropped = 0;
    for (size_t i = 0; i < blame->profile->sites.count; i++) {
        uint32_t call_site = blame_first(blame, blame->profile->sites.items[i].stack).call_site;
        if (!kept[blame->call_sites[call_site].function]) {
            dropped += weights->values[i];
            weights->values[i] = 0;
        }
    }
    if (dropped)
        notice("--top=%zu leaves out %s of %s", limit, text_value(weights->unit, dropped).text,
               text_value(weights->unit, weights->total).text);
    weights->total -= dropped;
    free(kept);
    flat_table_free(&table);
}

static bool write_export(const struct subject *subject, const struct export_options *options,
                         struct error *error)
{
    const struct selectors *selectors = &options->selectors;
    bool whole_timeline = options->format == FORMAT_MASSIF && selectors->top <= 0 &&
                          selectors->metric == METRIC_DEFAULT && selectors->snapshot == NOT_GIVEN;
    struct weights weights = {0};
    larger_process_notice(subject->profile, subject->path);
    if (!blame_check_focus(subject->blame, error) ||
        (!whole_timeline && !weights_select(&weights, subject->blame, error)))
        return error_name_file(error, subject->path);
    if (selectors->top > 0 && options->format != FORMAT_DOT)
        keep_top_functions(subject->blame, &weights, (size_t)selectors->top);
    struct output output;
    bool opened = output_open(&output, options->output, error);
    if (opened && options->format == FORMAT_MASSIF)
        export_massif(subject->profile, subject->blame, whole_timeline ? NULL : &weights,
                      output.stream);
    else if (opened)
        writers[options->format](subject->blame, &weights, output.stream);
    weights_free(&weights);
    return opened && output_close(&output, error);
}

static bool check_usage(const struct export_options *options, const char *input,
                        struct error *error)
{
    if (options->format == FORMAT_NOT_GIVEN) {
        error_set(error, "export needs --format=" FORMAT_NAMES);
        return false;
    }
    if (options->format == FORMAT_PPROF && !options->output && isatty(STDOUT_FILENO))
        return error_set(error, "pprof's format is binary: name a file with -o OUT");
    return output_spares_input(options->output, input, error) &&
           selectors_check(&options->selectors, error);
}

static int run_export(const struct invocation *invocation)
{
    const struct export_options *options = invocation->options;
    struct error error;
    if (!check_usage(options, invocation->operands[0], &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    struct subject subject;
    bool done = subject_open(&subject, invocation->operands[0], &options->selectors, &error) &&
                write_export(&subject, options, &error);
    subject_close(&subject);
    if (!done)
        error_print(&error);
    return done ? STATUS_OK : STATUS_FAILED;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a profile for flame graphs, KCachegrind, pprof, Graphviz or Massif's tools",
    .example = "massline export --format=folded massline.1234.json | flamegraph.pl > peak.svg\n"
               "massline export --format=pprof --metric=calls massline.1234.json -o calls.pb.gz",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .run = run_export,
};
