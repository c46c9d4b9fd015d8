/* Runs the massline command from inside the program, which sees no child and no SIGCHLD, and keeps
 * its descriptors as they are. */
#pragma once

#include "preload/os/basics.h"
#include <stddef.h>

enum { HELPER_STACK_SIZE = 32 << 10, HELPER_MAX_WORDS = 8, HELPER_MAX_VARIABLES = 8 };

/* Too large for a stack. One thread at a time may use it. */
struct helper {
    const char *words[HELPER_MAX_WORDS]; /* The first is filled in; a NULL ends them. */
    char *variable;                      /* One more for the command's environment, or NULL. */

    /* These run in the calling thread's stead, but with a copy of the descriptors, which the
     * command inherits: the first before it starts, and the second, if any, while it runs. */
    void (*before)(void), (*meanwhile)(void);

    char *variables[HELPER_MAX_VARIABLES + 1];
    volatile int status;
    alignas(16) char stacks[2][HELPER_STACK_SIZE];
};

/* Notes where the command is, while that can be found out. */
void helper_prepare(void);

/* The command gets those variables of `environment` that it heeds. True if it ran and succeeded. */
bool helper_run(struct helper *helper, char *const *environment);

/* Runs one that gets the run's plan, and answers on its standard output. `reader` takes that in
 * with helper_read. */
void helper_ask(struct helper *helper, void (*reader)(void));
bool helper_read(void *buffer, size_t size);
