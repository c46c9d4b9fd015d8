/* --help, from the commands' tables. */
#pragma once

#include <stdio.h>

#include "analyzer/commands/command.h"

void help_print_overview(FILE *out);
void help_print_command(const struct command *command, FILE *out);

/* False for an option that the command parses only to say that it cannot serve it. */
bool help_lists(const struct command *command, const struct option_spec *spec);

/* What follows an option's "=": "FILE", "yes|no". NULL if it takes no value. */
const char *help_value_name(const struct option_spec *spec);
