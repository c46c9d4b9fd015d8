/* A stack as memcheck and LeakSanitizer would name it, since their rules are written for that. */
#pragma once

#include "analyzer/model/profile.h"

enum { MOST_ALIASES = 3 };

/* A function of a stack, inlined or not. What is unknown is NULL. */
struct call {
    const char *symbols[MOST_ALIASES]; /* memcheck's versions and options may give any of these. */
    const char *function, *qualified;  /* Demangled. */
    const char *file, *module, *resolved_module;
    uint32_t line;
    bool is_optional;  /* Only some of memcheck's stacks have it. */
    bool is_replaced;  /* memcheck runs its own function in this one's place. */
    bool is_region;    /* memcheck's stacks have none. */
    bool lacks_symbol; /* The profile is an older one, with demangled names only. */
};

struct stack_names {
    struct profile *profile;
    const char **resolved_modules;
    ARRAY(struct call) calls; /* Innermost first. A replaced call with no symbol may be any. */
    /* Past the loader's entry point, memcheck takes the program's arguments for unknown frames. */
    bool ends_in_loader;
};

/* Fills in `calls`. Start with all but `profile` zeroed. */
void stack_names_list(struct stack_names *names, uint32_t stack);
void stack_names_free(struct stack_names *names);
