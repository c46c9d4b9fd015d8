#include "analyzer/recording/live.h"

#include <stdio.h>

#include "analyzer/base/text.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/recording/observe.h"
#include "analyzer/recording/read.h"
#include "common/epochs.h"

static char *command_line(const struct recording *recording)
{
    char *line = xstrdup("");
    for (char *const *word = recording->command.items; *word; word++) {
        char *quoted = text_shell_word(*word);
        line = reconcat(line, line, line[0] ? " " : "", quoted, NULL);
        free(quoted);
    }
    text_make_printable(line);
    return line;
}

static struct recording *find_the_only_one(struct error *error)
{
    recording_list found = discovery_open_running();
    struct recording *only = found.count == 1 ? found.items[0] : NULL;
    for (size_t i = 0; found.count > 1 && i < found.count; i++) {
        char *line = command_line(found.items[i]);
        fprintf(stderr, "%8d  %s\n", (int)found.items[i]->header->pid, line);
        free(line);
        recording_close(found.items[i]);
    }
    error_set(error, found.count ? "several processes are being profiled"
                                 : "no process is being profiled");
    error->hint =
        found.count ? "name one of them by its PID" : "start one with 'massline run PROGRAM'";
    array_free(&found);
    return only;
}

bool live_parse_pid(const char *text, pid_t *pid, struct error *error)
{
    char *end;
    long number = strtol(text, &end, 10);
    *pid = (pid_t)number;
    return (!*end && number > 0 && number == *pid) ||
           error_set(error, "'%s' is not a process id", text);
}

struct live_target *live_target_open(pid_t pid, struct error *error)
{
    struct recording *recording =
        pid ? discovery_open_process(pid, error) : find_the_only_one(error);
    if (!recording)
        return NULL;
    struct live_target target = {recording->header->pid, command_line(recording), recording};
    return xmemdup(&target, sizeof target, sizeof target);
}

void live_target_close(struct live_target *target)
{
    if (!target)
        return;
    recording_close(target->recording);
    free(target->command);
    free(target);
}

void live_target_read_gauges(struct live_target *target)
{
    if (recording_process_runs(target->recording))
        recording_observe(target->recording, RESIDENCY_LAST_CHANCE);
}

struct profile *live_target_read(struct live_target *target, struct symbolizer *symbolizer,
                                 struct error *error)
{
    live_target_read_gauges(target);
    return recording_read(target->recording, READ_AS_IT_IS, symbolizer, error);
}
