/* massline recover: finish a recording that nobody lived to finish. */
#include <stddef.h>

#include "analyzer/commands/command.h"
#include "analyzer/launch/recover.h"

static const struct option_spec specs[] = {
    {"massif-out-file", 0, OPTION_TEXT, offsetof(struct recover_options, massif_out_file), "FILE",
     "write the Massif file here, not where the run would have", 0, 0},
    {"json-out-file", 0, OPTION_TEXT, offsetof(struct recover_options, json_out_file), "FILE",
     "likewise for the JSON profile", 0, 0},
    {"quiet", 'q', OPTION_FLAG, offsetof(struct recover_options, quiet), NULL,
     "print only warnings", 0, 0},
    {"at-exit", 0, OPTION_FLAG, offsetof(struct recover_options, at_exit), NULL,
     "for the library's use: end the run as a launcher would", 0, 0},
    {0},
};

static int recover(const struct invocation *invocation)
{
    return recover_recordings(invocation->options, invocation->operands);
}

const struct command recover_command = {
    .name = "recover",
    .summary = "write the files of a recording that nobody lived to finish",
    .example = "massline recover    # all that are meant for this folder",
    .operands = "[FILE.rec...]",
    .max_operands = -1,
    .groups = (const struct option_group[]){{specs, 0}, {0}},
    .defaults = &(const struct recover_options){0},
    .options_size = sizeof(struct recover_options),
    .run = recover,
};
