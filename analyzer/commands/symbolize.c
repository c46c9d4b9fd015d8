/* massline symbolize: adds names to a profile once its debug files are at hand. */

#include "analyzer/symbolize/symbolize.h"
#include "analyzer/commands/command.h"

#define FIELD(name) offsetof(struct symbolize_options, name)

static const struct option_spec specs[] = {
    {"output", 'o', OPTION_TEXT, FIELD(output), "OUT",
     "write the JSON profile here, and leave FILE as it is", 0, 0},
    {"massif-out-file", 0, OPTION_TEXT, FIELD(massif_out_file), "FILE",
     "also write a Massif file with the new names", 0, 0},
    {"debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR",
     "also look for debug files here; repeatable", 0, 0},
    {"debuginfod", 0, OPTION_FLAG, FIELD(debuginfod), NULL,
     "fetch missing debug files from the servers in DEBUGINFOD_URLS", 0, 0},
    {0},
};

static int run_symbolize(const struct invocation *invocation)
{
    return symbolize_file(invocation->options, invocation->operands[0]);
}

const struct command symbolize_command = {
    .name = "symbolize",
    .summary = "add names to a profile after debug files were installed",
    .example = "massline symbolize massline.1234.json --debug-dir=symbols",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .groups = (const struct option_group[]){{specs, 0}, {0}},
    .defaults = &(const struct symbolize_options){0},
    .options_size = sizeof(struct symbolize_options),
    .run = run_symbolize,
};
