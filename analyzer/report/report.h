/* The views of `massline report`. Each writes text, or with --json adds to an object instead. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/analysis/flat.h"
#include "analyzer/render/terminal.h"

enum view {
    VIEW_NOT_GIVEN = -1,
    VIEW_SUMMARY,
    VIEW_FLAT,
    VIEW_TOP_DOWN,
    VIEW_BOTTOM_UP,
    VIEW_CALLERS,
    VIEW_SIZES,
    VIEW_SNAPSHOTS,
    VIEW_RETAINERS,
};

struct report_options {
    enum view view;
    int by; /* An enum grouping, or NOT_GIVEN. */
    const char *function;
    double threshold_percent; /* Or NOT_GIVEN. */
    bool json, whole_run;
    struct option_list suppressions;
    struct selectors selectors;
};

struct report {
    const struct report_options *options;
    const char *path;
    const struct profile *profile;
    struct blame *blame;
    struct terminal *terminal;
    struct json_object *json; /* NULL for text. */
};

/* Each fails before it has written anything. */
bool report_summary(const struct report *report, struct error *error);
bool report_flat(const struct report *report, struct error *error);
bool report_tree(const struct report *report, struct error *error);
bool report_callers(const struct report *report, struct error *error);
bool report_sizes(const struct report *report, struct error *error);
bool report_snapshots(const struct report *report, struct error *error);
bool report_retainers(const struct report *report, struct error *error);

/* A table of the processes, and their merged functions. Takes only options, terminal and json from
 * `report`. The paths end with NULL. */
bool report_processes(const struct report *report, char *const *paths, struct error *error);

/* Likewise, for all processes of the runs of these files, on one clock. */
bool report_whole_run(const struct report *report, char *const *paths, struct error *error);
