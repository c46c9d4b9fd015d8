/* massline snapshot: write the profile of a running program, up to the present. */
#include <stddef.h>

#include "analyzer/commands/command.h"
#include "analyzer/launch/recover.h"
#include "analyzer/recording/live.h"

static const struct option_spec specs[] = {
    {"massif-out-file", 0, OPTION_TEXT, offsetof(struct snapshot_options, massif_out_file), "FILE",
     "the Massif file, or none [massif.out.PID.N]", 0, 0},
    {"json-out-file", 0, OPTION_TEXT, offsetof(struct snapshot_options, json_out_file), "FILE",
     "the JSON profile, or none [massline.PID.N.json]", 0, 0},
    LEAK_CHECK_SPEC(offsetof(struct snapshot_options, leak_check)),
    SUPPRESSIONS_SPEC(offsetof(struct snapshot_options, suppressions)),
    {"quiet", 'q', OPTION_FLAG, offsetof(struct snapshot_options, quiet), NULL,
     "print only warnings", 0, 0},
    {0},
};

static int snapshot(const struct invocation *invocation)
{
    const struct snapshot_options *options = invocation->options;
    struct error error;
    pid_t pid = 0;
    if (invocation->operand_count > 0 && !live_parse_pid(invocation->operands[0], &pid, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    return snapshot_write(options, pid);
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "write the profile of a running program, which runs on",
    .example = "massline snapshot 4242\nmassline diff massline.4242.1.json massline.4242.2.json",
    .operands = "[PID]",
    .max_operands = 1,
    .groups = (const struct option_group[]){{specs, 0}, {0}},
    .defaults = &(const struct snapshot_options){0},
    .options_size = sizeof(struct snapshot_options),
    .run = snapshot,
};
