
#include "analyzer/compare/diff.h"
#include "analyzer/commands/command.h"
#include "analyzer/render/markdown.h"

#define FIELD(name) offsetof(struct diff_options, name)

static const struct option_spec specs[] = {
    {"from", 0, OPTION_INTEGER, FIELD(snapshots[SIDE_OLD]), "N",
     "compare the bytes live at snapshot N of OLD [its last]", 0, INT32_MAX},
    {"to", 0, OPTION_INTEGER, FIELD(snapshots[SIDE_NEW]), "N",
     "with those at snapshot N of NEW, or of OLD if it is the only file [its last]", 0, INT32_MAX},
    {"by", 0, OPTION_CHOICE, FIELD(by), GROUPING_CHOICES, "what the rows are [function]", 0, 0},
    {"json", 0, OPTION_FLAG, FIELD(json), NULL, "write JSON, for scripts", 0, 0},
    MARKDOWN_SPEC(FIELD(markdown)),
    {0},
};

static const struct option_group groups[] = {
    {specs, 0},
    {metric_option_specs, FIELD(selectors)},
    {top_option_specs, FIELD(selectors)},
    {blame_option_specs, FIELD(selectors)},
    {0},
};

static const struct diff_options defaults = {.snapshots = {NOT_GIVEN, NOT_GIVEN},
                                             .selectors = SELECTORS_DEFAULTS};

static int run_diff(const struct invocation *invocation)
{
    const struct diff_options *options = invocation->options;
    struct error error;
    if (!diff_check_options(options, invocation->operand_count, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    if (diff_show(options, invocation->operands, &error))
        return STATUS_OK;
    error_print(&error);
    return STATUS_FAILED;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "show which functions grew and shrank between two profiles or snapshots",
    .example = "massline diff before.json after.json\n"
               "massline diff massline.1234.json --from=10 --to=40",
    .operands = "OLD [NEW]",
    .min_operands = 1,
    .max_operands = 2,
    .groups = groups,
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .run = run_diff,
};
