/* The views of `massline report`. Each writes text, or with --json adds to an object instead. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/analysis/flat.h"
#include "analyzer/analysis/summary.h"
#include "analyzer/base/error.h"
#include "analyzer/render/quantities.h"
#include "analyzer/render/ranking_print.h"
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
    VIEW_SAVINGS,
};

struct report_options {
    enum view view;
    int by; /* An enum grouping, or NOT_GIVEN. */
    const char *function;
    double threshold_percent; /* Or NOT_GIVEN. */
    bool json, markdown, whole_run;
    struct option_list suppressions;
    struct selectors selectors;
};

struct report {
    const struct report_options *options;
    const char *path;
    char *headline; /* For --markdown: figures, and no names. NULL until one file is shown. */
    const struct profile *profile;
    struct blame *blame;
    struct terminal *terminal;
    struct json_object *json; /* NULL for text. */
};

/* Shows the files, which end with NULL, or with none the working folder's newest run. Returns the
 * exit status, having printed any error. */
int report_show(const struct report_options *options, char *const *paths);

/* Each fails before it has written anything. */
bool report_summary(const struct report *report, struct error *error);
bool report_flat(const struct report *report, struct error *error);
bool report_tree(const struct report *report, struct error *error);
bool report_callers(const struct report *report, struct error *error);
bool report_sizes(const struct report *report, struct error *error);
bool report_snapshots(const struct report *report, struct error *error);
bool report_retainers(const struct report *report, struct error *error);
bool report_savings(const struct report *report, struct error *error);

/* A table of the processes, and their merged functions. Takes only options, terminal and json from
 * `report`. The paths end with NULL. */
bool report_processes(const struct report *report, char *const *paths, struct error *error);

/* Likewise, for two files or more. If they are snapshots of one process it shows what grew across
 * them, and otherwise it goes on to report_processes. */
bool report_several(const struct report *report, char *const *paths, struct error *error);

/* Likewise, for all processes of the runs of these files, on one clock. */
bool report_whole_run(const struct report *report, char *const *paths, struct error *error);

/* Shows the present state of a run that goes on here. False if there is none, or if the newest
 * profile, which may be NULL, is of a later run. */
bool report_running_run(const struct report *report, const char *newest_path);

/* What several views of the report print. */

/* headings.c */

/* The notices, the failed request, and which process this is. */
void print_opening(const struct report *report);
/* A blank line, the title, and the text after it. */
__attribute__((format(printf, 3, 4))) void
print_heading(struct terminal *terminal, const char *title, const char *format, ...);
/* "At the peak: 1.5 MiB", with what --focus and --hide left out. */
void print_metric_heading(const struct report *report, const struct weights *weights,
                          const char *remark);
/* A command to paste: "massline VERB FILE", with the present selectors if `selected`. */
void suggest_command(const struct report *report, const char *verb, bool selected,
                     const char *more);

/* failures.c */

void print_failures(const struct report *report);
void put_failures(const struct report *report);

/* resident.c: explains a large gap between RSS and the heap, if there is one. */

/* For a profile that has a reading of its pages: when that was, and what its RSS is made of. The
 * caller frees each. */
char *reading_remark(const struct profile *profile);
char *reconciliation_text(const struct profile *profile);

void print_resident_gap(struct terminal *terminal, const struct profile *profile);

/* visits.c */
void print_visits(const struct report *report, size_t limit);
void put_visits(const struct report *report);

/* savings_view.c: the few that matter, if any does. */
void print_first_savings(const struct report *report, const struct savings *savings, size_t limit);

/* pools.c */
void print_pools(const struct report *report, size_t limit);
void put_pools(const struct report *report);

/* hints.c: says which libraries lack names, and how to get them. */

void print_missing_names(const struct report *report);

/* Says how to get the names of interpreted and generated functions. */
void print_run_time_hints(const struct report *report);

/* flat_view.c */

/* The table that the options ask for. Fails if the profile cannot be grouped that way. */
bool select_flat_table(const struct report *report, const struct weights *weights,
                       struct flat_table *table, struct flat_layout *layout, struct error *error);

/* snapshots_view.c */

void print_snapshot_table(struct terminal *terminal, const struct profile *profile,
                          bool labelled_only, size_t limit);
void put_snapshots(struct json_object *array, const struct profile *profile, bool labelled_only);
