/* The Massif and JSON readers, which share their way in. Each is fuzzed from its own seeds. Views
 * trust the model, so they run on whatever the readers let through. */
#include "analyzer/commands/command.h"
#include "analyzer/formats/files.h"
#include "tests/fuzz/exercise.h"

static void run_command(const char *name, char *option, const char *path)
{
    const struct command *command = command_named(name);
    char *words[] = {option, (char *)path, NULL};
    void *options = xmemdup(command->defaults, command->options_size, command->options_size);
    char message[OPTION_MESSAGE_SIZE];
    if (!option_parse(command->groups, options, words, message))
        abort();
    command->run(&(struct invocation){options, words + 1, 1, words});
    free(options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *name;
        char *option;
    } views[] = {
        {"report", "--metric=peak"},   {"report", "--json"},
        {"report", "--view=top-down"}, {"report", "--view=bottom-up"},
        {"export", "--format=pprof"},  {"export", "--format=callgrind"},
        {"check", "--max-peak=1"},     {"html", "--output=/dev/null"},
    };
    const char *path = fuzz_file(data, size);
    struct error error;
    struct profile *profile = profile_load(path, &error);
    size_t view = size % (sizeof views / sizeof *views);
    if (profile)
        run_command(views[view].name, views[view].option, path);
    if (!fuzz_exercise(profile))
        abort();
    return 0;
}
