/* --help, from the commands' tables. */
#pragma once

#include <stdio.h>

#include "analyzer/commands/command.h"

void help_print_overview(FILE *out);
void help_print_command(const struct command *command, FILE *out);

/* What follows an option's "=": "FILE", "yes|no". NULL if it takes no value. */
const char *help_value_name(const struct option_spec *spec);
