/* A command is one of these, in a file of its own, listed in registry.c. */
#pragma once

#include "analyzer/base/status.h"
#include "common/options.h"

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
