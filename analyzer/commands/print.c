/* massline print: ms_print, for Massif and JSON files. */
#include "analyzer/commands/command.h"
#include "analyzer/formats/files.h"
#include "analyzer/formats/massif/massif.h"
#include "analyzer/render/massif_print.h"
#include "analyzer/render/notices.h"

#define FIELD(name) offsetof(struct massif_print_options, name)

static const struct option_spec specs[] = {
    {"threshold", 0, OPTION_PERCENT, FIELD(threshold_percent), "PERCENT",
     "hide tree nodes below this share of the total [1.0]", 0, 100},
    {"x", 0, OPTION_INTEGER, FIELD(columns), "N", "width of the chart, in columns [72]", 4, 1000},
    {"y", 0, OPTION_INTEGER, FIELD(rows), "N", "height of the chart, in rows [20]", 4, 1000},
    {0},
};

static const struct option_group groups[] = {{specs, 0}, {0}};

static const struct massif_print_options defaults = {
    .threshold_percent = 1, .columns = 72, .rows = 20};

static int run_print(const struct invocation *invocation)
{
    const char *path = invocation->operands[0];
    struct error error;
    struct profile *profile = profile_load(path, &error);
    if (!profile) {
        error_print(&error);
        return STATUS_FAILED;
    }
    if (invocation->operand_count > 1)
        notice("printing only the first file, '%s', as ms_print does", path);
    /* This shows every snapshot as it is, so no tree stands in for the peak's. */
    profile_drop_warning(profile, MASSIF_PEAK_WITHOUT_TREE);
    larger_process_notice(profile, path);
    profile_notices(profile, path);
    struct massif_print_options *options = invocation->options;
    options->arguments = invocation->words;
    massif_print(profile, options, stdout);
    profile_free(profile);
    return STATUS_OK;
}

const struct command print_command = {
    .name = "print",
    .summary = "show the chart, snapshots and trees, exactly as ms_print does",
    .example = "massline print --threshold=5 massif.out.1234 | less",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = -1,
    .groups = groups,
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .run = run_print,
};
