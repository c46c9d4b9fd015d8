/* The options of a run, from the command line or MASSLINE_OPTIONS. */
#pragma once

#include "common/options.h"

enum run_time_unit { RUN_TIME_AUTO, RUN_TIME_MS, RUN_TIME_BYTES, RUN_TIME_INSTRUCTIONS };
enum run_unwinder { UNWINDER_FAST, UNWINDER_LIBUNWIND, UNWINDER_CHECK };
enum run_children { CHILDREN_DEFAULT = -1, CHILDREN_AUTO, CHILDREN_YES, CHILDREN_NO };

/* `full` and `summary` are Valgrind's words, and mean yes. */
enum leak_check { LEAK_CHECK_NO, LEAK_CHECK_YES, LEAK_CHECK_FULL, LEAK_CHECK_SUMMARY };

/* Other commands take these three as well. */
#define LEAK_CHECK_SPEC(offset)                                                                    \
    {                                                                                              \
        "leak-check", 0, OPTION_CHOICE, offset, "no|yes|full|summary",                             \
            "inspect the heap: what is lost, what keeps the rest alive, and what fills RSS [no]",  \
            0, 0                                                                                   \
    }
#define INSPECT_SPEC(offset)                                                                       \
    {                                                                                              \
        "inspect", 0, OPTION_YES_NO, offset, "yes|no",                                             \
            "inspect the heap for types and savings too, but check no child or status [no]", 0, 0  \
    }
#define SUPPRESSIONS_SPEC(offset)                                                                  \
    {                                                                                              \
        "suppressions", 0, OPTION_LIST, offset, "FILE",                                            \
            "hide the leaks that these rules of LeakSanitizer's or memcheck's name; repeatable",   \
            0, 0                                                                                   \
    }

/* When snapshots take themselves. `snapshot` takes these options too. */
struct snapshot_schedule {
    double every_seconds;          /* Negative for never. */
    struct option_list thresholds; /* As typed. */
    int64_t keep;                  /* 0 until it is given or settled. */
};

#define SNAPSHOT_SCHEDULE_DEFAULTS                                                                 \
    {                                                                                              \
        .every_seconds = -1                                                                        \
    }

extern const struct option_spec snapshot_schedule_specs[];

static inline bool snapshot_schedule_is_set(const struct snapshot_schedule *schedule)
{
    return schedule->every_seconds >= 0 || schedule->thresholds.count > 0;
}

/* Call once all words are in, with the names of the files as typed. False with the cause in
 * `message`. */
bool snapshot_schedule_settle(struct snapshot_schedule *schedule, const char *massif_out_file,
                              const char *json_out_file, char message[OPTION_MESSAGE_SIZE]);

struct snapshot_threshold {
    int64_t bytes; /* 0 for a percentage. */
    double percent;
};

bool snapshot_threshold_parse(const char *text, struct snapshot_threshold *threshold);

struct run_options {
    /* Massif's own: these go into the "desc:" line. */
    const char *massif_out_file; /* NULL for the default; "none" for no file. */
    enum run_time_unit time_unit;
    int64_t depth, heap_admin, alignment, detailed_freq, max_snapshots;
    double threshold, peak_inaccuracy;
    bool heap, pages_as_heap, stacks;
    struct option_list alloc_fns, ignore_fns;

    /* Valgrind's core. */
    const char *tool, *log_file;
    int64_t log_fd;
    enum run_children trace_children;
    struct option_list trace_children_skip;        /* Each item: patterns, split by commas. */
    struct option_list trace_children_skip_by_arg; /* Likewise. */
    bool quiet, verbose, demangle, show_below_main, read_inline_info;
    struct option_list fullpath_after;

    /* massline's own. */
    const char *json_out_file, *recording_dir, *allocator;
    enum run_unwinder unwinder; /* "check" runs both, and counts the stacks on which they differ. */
    const char *sample;         /* As typed. */
    int64_t sample_bytes;       /* Settled from that; 0 to record every block. */
    enum leak_check leak_check;
    bool inspect; /* Once settled, a leak check implies it. */
    struct option_list suppressions;
    int64_t error_exitcode;
    struct option_list abort_in;
    bool python, start_paused, debuginfod;
    struct option_list debug_dirs;
    struct snapshot_schedule schedule;
};

extern const struct run_options run_options_defaults;

/* In the order of the struct. */
extern const struct option_group run_option_groups[];
extern const struct option_spec run_massif_specs[], run_core_specs[], run_ignored_specs[],
    run_own_specs[];
#define RUN_OPTION_GROUPS                                                                          \
    {run_massif_specs, 0}, {run_core_specs, 0}, {run_ignored_specs, 0}, {run_own_specs, 0},        \
    {                                                                                              \
        snapshot_schedule_specs, offsetof(struct run_options, schedule)                            \
    }

/* Applies option words on top of `options`. False with the cause in `message`. */
bool run_options_parse(struct run_options *options, char *const *words,
                       char message[OPTION_MESSAGE_SIZE]);

/* What may exclude something else: a way of starting to record, or an option that is in effect. */
enum run_choice {
    WAY_RUN,
    WAY_ATTACH,
    WAY_PRELOAD,
    WITH_ABORT_IN,
    WITH_ALLOCATOR,
    WITH_CHILDREN,
    WITH_ERROR_EXITCODE,
    WITH_IGNORE_FN,
    WITH_INSPECT,
    WITH_LEAK_CHECK,
    WITH_LOG_FD,
    WITH_PAGES,
    WITH_PAUSE,
    WITH_SAMPLE,
    WITH_SCHEDULE,
    WITH_STACKS,
    RUN_CHOICES
};

struct run_conflict {
    enum run_choice option, other;
    const char *reason; /* NULL ends the table. */
};

/* Every pair that does not go together. `make reference` copies the table into docs/limits.md. */
extern const struct run_conflict run_conflicts[];
extern const char *const run_choice_names[RUN_CHOICES];

/* False, with the cause in `message`, if the settled options and the way hold such a pair. */
bool run_options_go_together(const struct run_options *options, enum run_choice way,
                             char message[OPTION_MESSAGE_SIZE]);

/* Call once all words are in. It settles what depends on several options, and refuses another
 * --tool, an alignment that is no power of two, and two options that do not go together. */
bool run_options_settle(struct run_options *options, char message[OPTION_MESSAGE_SIZE]);

/* True for a word that belongs in the "desc:" line. */
bool run_option_is_massifs(const char *word);

/* Expands %p, %n, %q{VAR} and %% in a file name. `environment` holds NAME=VALUE strings. */
bool run_expand_name(const char *pattern, int64_t pid, char *const *environment, char *name,
                     size_t name_size, char message[OPTION_MESSAGE_SIZE]);
