/* massline snapshot: write the profile of a running program, up to the present. */
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/commands/command.h"
#include "analyzer/launch/finish.h"
#include "analyzer/launch/messages.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/recording/live.h"

struct snapshot_options {
    const char *massif_out_file, *json_out_file;
    enum leak_check leak_check;
    struct option_list suppressions;
    bool quiet;
};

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

struct names {
    char *massif, *json;
    char *claim; /* A file that keeps other commands off the two names; or NULL. */
};

static void release_names(struct names *names)
{
    if (names->claim) {
        temporary_forget(names->claim);
        unlink(names->claim);
    }
    free(names->massif);
    free(names->json);
    free(names->claim);
}

/* Numbered, so that neither another snapshot nor the run's own files are ever replaced. */
static struct names choose_free_names(pid_t pid)
{
    for (int number = 1;; number++) {
        struct names names = {xasprintf("massif.out.%d.%d", (int)pid, number),
                              xasprintf("massline.%d.%d.json", (int)pid, number),
                              xasprintf(".massline.snapshot.%d.%d.tmp", (int)pid, number)};
        int claim = temporary_create(AT_FDCWD, names.claim, 0600);
        bool is_claimed_by_another = claim < 0 && errno == EEXIST;
        if (claim >= 0) {
            close(claim);
        } else {
            free(names.claim);
            names.claim = NULL;
        }
        if (!is_claimed_by_another && access(names.massif, F_OK) != 0 &&
            access(names.json, F_OK) != 0)
            return names;
        release_names(&names);
    }
}

static int snapshot(const struct invocation *invocation)
{
    const struct snapshot_options *options = invocation->options;
    struct error error;
    pid_t pid = 0;
    if (invocation->operand_count > 0 && !live_parse_pid(invocation->operands[0], &pid, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    struct live_target *target =
        profile_suppress_by_files(NULL, &options->suppressions, NULL, &error)
            ? live_target_open(pid, &error)
            : NULL;
    if (!target) {
        error_print(&error);
        return STATUS_FAILED;
    }
    struct names names = choose_free_names(target->pid);
    bool json_follows_massif =
        options->massif_out_file && strcmp(options->massif_out_file, "none") != 0;
    struct finisher finisher = {
        .suppressions = options->leak_check ? &options->suppressions : NULL,
        .massif_out_file = options->massif_out_file ? options->massif_out_file : names.massif,
        .json_out_file =
            options->json_out_file || json_follows_massif ? options->json_out_file : names.json};
    finishing_prepare_process();
    target->recording->header->arenas_due_ns = 0;
    live_target_read_gauges(target);
    finisher_snapshot(&finisher, target->recording);
    messages_print_closing(&finisher, options->quiet);
    int status = finisher.has_failed ? STATUS_FAILED : STATUS_OK;
    finisher_free(&finisher);
    live_target_close(target);
    release_names(&names);
    return status;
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
