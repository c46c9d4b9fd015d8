/* massline snapshot: write the profile of a running program, up to the present. */
#include <stddef.h>
#include <string.h>

#include "analyzer/commands/command.h"
#include "analyzer/launch/watcher.h"
#include "analyzer/recording/live.h"

static const struct option_spec specs[] = {
    {"massif-out-file", 0, OPTION_TEXT, offsetof(struct snapshot_options, massif_out_file), "FILE",
     "the Massif file, or none [massif.out.PID.N]", 0, 0},
    {"json-out-file", 0, OPTION_TEXT, offsetof(struct snapshot_options, json_out_file), "FILE",
     "the JSON profile, or none [massline.PID.N.json]", 0, 0},
    LEAK_CHECK_SPEC(offsetof(struct snapshot_options, leak_check)),
    INSPECT_SPEC(offsetof(struct snapshot_options, inspect)),
    SUPPRESSIONS_SPEC(offsetof(struct snapshot_options, suppressions)),
    {"quiet", 'q', OPTION_FLAG, offsetof(struct snapshot_options, quiet), NULL,
     "print only warnings", 0, 0},
    {0},
};

static bool is_named(const char *file)
{
    return file && strcmp(file, "none") != 0;
}

static bool settle_schedule(struct snapshot_options *options, struct error *error)
{
    char message[OPTION_MESSAGE_SIZE];
    if (!snapshot_schedule_settle(&options->schedule, options->massif_out_file,
                                  options->json_out_file, message))
        return error_set(error, "%s", message);
    if (!snapshot_schedule_is_set(&options->schedule))
        return true;
    if (is_named(options->massif_out_file) || is_named(options->json_out_file))
        return error_set(error, "snapshots that take themselves are numbered, and go into the "
                                "working folder; a file's option can only be 'none'");
    return !(options->leak_check || options->inspect) ||
           error_set(error,
                     "%s stops the program for a moment, so it goes only with "
                     "a single snapshot",
                     options->leak_check ? "--leak-check" : "--inspect");
}

static int snapshot(const struct invocation *invocation)
{
    struct snapshot_options *options = invocation->options;
    struct error error;
    pid_t pid = 0;
    if ((invocation->operand_count > 0 && !live_parse_pid(invocation->operands[0], &pid, &error)) ||
        !settle_schedule(options, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    return snapshot_schedule_is_set(&options->schedule) ? watcher_run(options, pid)
                                                        : snapshot_write(options, pid);
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "write the profile of a running program, which runs on",
    .example = "massline snapshot 4242\nmassline diff massline.4242.1.json massline.4242.2.json\n"
               "massline snapshot 4242 --snapshot-every=1h --snapshot-at=90%",
    .operands = "[PID]",
    .max_operands = 1,
    .groups = (const struct option_group[]){{specs, 0},
                                            {snapshot_schedule_specs,
                                             offsetof(struct snapshot_options, schedule)},
                                            {0}},
    .defaults = &(const struct snapshot_options){.schedule = SNAPSHOT_SCHEDULE_DEFAULTS},
    .options_size = sizeof(struct snapshot_options),
    .run = snapshot,
};
