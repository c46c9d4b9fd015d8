/* A command is one of these, in a file of its own, listed in registry.c. */
#pragma once

#include "analyzer/base/error.h"
#include "common/options.h"
#include <stdio.h>

struct invocation {
    void *options;   /* The command's own struct: defaults, then what was parsed. */
    char **operands; /* NULL-terminated. */
    int operand_count;
    char **words; /* All that followed the command's name, as typed. NULL-terminated. */
};

struct command {
    const char *name;
    const char *summary;            /* One line for the list of commands. */
    const char *example;            /* Opens its --help. */
    const char *operands;           /* For the usage line: "FILE...". */
    int min_operands, max_operands; /* A negative maximum sets no limit. */
    bool launches; /* Options end at the first operand, and bad usage gives status 125. */
    bool judges;   /* Status 1 is its verdict, so output that cannot be written gives 2. */
    const struct option_group *groups;
    const char *const *unlisted; /* Options of those groups that are of no use here; or NULL. */
    const void *defaults;
    size_t options_size;
    int (*run)(const struct invocation *invocation); /* Returns the exit status. */
};

/* The commands in the order of the help; NULL past the last. */
const struct command *command_at(size_t index);

/* NULL for a name that is no command's. */
const struct command *command_named(const char *name);

/* --help, from the commands' tables. */

void help_print_overview(FILE *out);
void help_print_command(const struct command *command, FILE *out);

/* False for an option that the command parses only to say that it cannot serve it. */
bool help_lists(const struct command *command, const struct option_spec *spec);

/* What follows an option's "=": "FILE", "yes|no". NULL if it takes no value. */
const char *help_value_name(const struct option_spec *spec);

/* The library's helper under --leak-check; see include/process_layout.h. It is not for users. */

/* Returns the exit status. */
int run_inspect_at_exit(char **words);

/* The library's question under --ignore-fn; see include/verdicts.h. It is not for users. */

/* Returns the exit status. */
int judge_module(char **words);

/* The library's question about an allocator inside a program; see include/patches.h. It is not for
 * users. */

/* Returns the exit status. */
int run_plan_patches(char **words);
