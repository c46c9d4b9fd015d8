/* `massline top`: a screen that keeps itself up to date, or one frame of plain text. */
#pragma once

#include "analyzer/top/frame.h"

struct top_options {
    bool once, whole_run;
    enum top_order order;
    struct option_list debug_dirs;
    struct selectors selectors;
};

/* Returns when the user quits or the target ends, with the terminal restored. A pid of 0 stands for
 * the only target that is running. */
bool top_run(const struct top_options *options, pid_t pid, struct error *error);
