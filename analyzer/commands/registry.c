#include "analyzer/commands/command.h"

#include <string.h>

extern const struct command run_command;
extern const struct command attach_command;
extern const struct command report_command;
extern const struct command print_command;
extern const struct command diff_command;
extern const struct command check_command;
extern const struct command export_command;
extern const struct command html_command;
extern const struct command top_command;
extern const struct command snapshot_command;
extern const struct command serve_command;
extern const struct command recover_command;
extern const struct command symbolize_command;

static const struct command *const commands[] = {
    &run_command,   &attach_command,  &report_command,    &print_command, &diff_command,
    &check_command, &export_command,  &html_command,      &top_command,   &snapshot_command,
    &serve_command, &recover_command, &symbolize_command,
};

const struct command *command_at(size_t index)
{
    return index < sizeof commands / sizeof commands[0] ? commands[index] : NULL;
}

const struct command *command_named(const char *name)
{
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++)
        if (!strcmp(command->name, name))
            break;
    return command;
}
