#pragma once

#include "analyzer/commands/command.h"

/* The commands in the order of the help; NULL past the last. */
const struct command *command_at(size_t index);

/* NULL for a name that is no command's. */
const struct command *command_named(const char *name);
