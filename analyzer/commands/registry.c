#include "analyzer/commands/registry.h"

#include <string.h>

extern const struct command run_command __attribute__((weak));
extern const struct command report_command __attribute__((weak));
extern const struct command print_command __attribute__((weak));
extern const struct command diff_command __attribute__((weak));
extern const struct command check_command __attribute__((weak));
extern const struct command export_command __attribute__((weak));
extern const struct command html_command __attribute__((weak));
extern const struct command top_command __attribute__((weak));
extern const struct command snapshot_command __attribute__((weak));
extern const struct command recover_command __attribute__((weak));
extern const struct command symbolize_command __attribute__((weak));

static const struct command *const commands[] = {
    &run_command,      &report_command,  &print_command,     &diff_command,
    &check_command,    &export_command,  &html_command,      &top_command,
    &snapshot_command, &recover_command, &symbolize_command,
};

const struct command *command_at(size_t index)
{
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++)
        if (commands[i] && index-- == 0)
            return commands[i];
    return NULL;
}

const struct command *command_named(const char *name)
{
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++)
        if (!strcmp(command->name, name))
            break;
    return command;
}
