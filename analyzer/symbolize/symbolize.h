/* `massline symbolize`: adds names to a stored profile, and says how many it found. */
#pragma once

#include "common/options.h"

struct symbolize_options {
    const char *output, *massif_out_file;
    struct option_list debug_dirs;
    bool debuginfod;
};

/* Returns the exit status, having printed any error. */
int symbolize_file(const struct symbolize_options *options, const char *path);
