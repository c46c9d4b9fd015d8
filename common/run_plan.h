/* What all the processes of one run agree on. The launcher makes it, or else the library in the
 * first process; it reaches the others as text in MASSLINE_RUN. Nothing here allocates. */
#pragma once

#include <limits.h>
#include <linux/limits.h>

#include "common/run_options.h"

#define RUN_PLAN_VARIABLE "MASSLINE_RUN"

enum { RUN_PLAN_TEXT_SIZE = 1 << 16, RUN_PLAN_MAX_WORDS = 2048 };

/* Large, and it points into itself: keep it in static or heap storage, and never copy it. */
struct run_plan {
    char id[20];
    int64_t root_pid, launcher_pid; /* launcher_pid is 0 when there is none. */
    uint64_t launched_ns;           /* Monotonic; only the launcher knows it. */
    bool is_attach;                 /* Likewise. It is set before run_plan_make. */
    const char *start_dir;          /* Relative names start here. */
    const char *output_dir;
    const char *recording_dir;
    const char
        *link_dir; /* Holds each recording, or a link to it, for `massline report` to find. */
    struct run_options options;
    char **option_words;

    char *words[RUN_PLAN_MAX_WORDS];
    char storage[RUN_PLAN_TEXT_SIZE];
    char dirs[4][PATH_MAX];
};

/* Parses the options, checks that the outputs can be written, and picks the folders. The caller
 * sets the process ids. */
bool run_plan_make(struct run_plan *plan, const char *option_text, char *const *environment,
                   char message[OPTION_MESSAGE_SIZE]);

/* Writes "MASSLINE_RUN=...". False if it does not fit. */
bool run_plan_format(const struct run_plan *plan, char variable[RUN_PLAN_TEXT_SIZE]);

/* Takes the variable's value. */
bool run_plan_parse(struct run_plan *plan, const char *text, char message[OPTION_MESSAGE_SIZE]);

/* Absolute paths; an empty one is turned off. */
struct run_outputs {
    char massif[PATH_MAX], json[PATH_MAX];
};

bool run_plan_outputs(const struct run_plan *plan, int64_t pid, char *const *environment,
                      struct run_outputs *outputs, char message[OPTION_MESSAGE_SIZE]);

/* `path` may be relative to the start folder, and is made absolute. */
bool run_plan_check_writable(const struct run_plan *plan, char path[PATH_MAX],
                             char message[OPTION_MESSAGE_SIZE]);

/* True if an output may be a name for a descriptor, which must then be kept open. */
bool run_plan_names_descriptor(const struct run_plan *plan);

/* Returns the place of "NAME=VALUE" in the list, or NULL. Shells replace getenv, so use this. */
char *const *environment_find(char *const *environment, const char *name);

/* Returns the value, or NULL. */
const char *environment_value(char *const *environment, const char *name);
