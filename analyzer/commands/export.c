#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/commands/command.h"
#include "analyzer/exports/exports.h"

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
    bool done = export_file(options, invocation->operands[0], &error);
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
