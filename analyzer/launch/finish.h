/* Turns recordings into Massif and JSON files: names those, writes them, and removes the recording.
 * The monitor does this as a run ends; without one, `recover` or `report` does. */
#pragma once

#include "analyzer/model/figure.h"
#include "analyzer/recording/read.h"

struct finished_process {
    int64_t pid;
    struct importance importance;
    bool is_root;
    char *program;
    char *figures;                      /* "peak heap ..." */
    char *failure;                      /* Or NULL. */
    char *leaks, *suppressions, *loser; /* Likewise. */
    struct figure lost_blocks;          /* Unbounded without a verdict. */
    bool lacks_verdict;                 /* Although one was asked for. */
    char *run_total, *run_victims;      /* Each NULL unless it is the first of several. */
    ARRAY(char *) warnings;
    ARRAY(char *) abort_lines;     /* Where --abort-in stopped it. */
    char *massif_path, *json_path; /* Each NULL when turned off. */
};

/* A process other than its run's first, and where its files are or will be. */
struct sibling {
    char run_id[sizeof((struct run_plan *)0)->id], program[NAME_MAX + 1];
    int64_t pid, added_bytes, lost_bytes;
    struct run_outputs outputs;
};

struct finisher {
    struct symbolizer *symbolizer;               /* Made when first needed, unless given. */
    const char *massif_out_file, *json_out_file; /* In place of the run's own; or NULL. */
    const struct run_plan *plan; /* Names the files, whatever a recording says; or NULL. */
    const struct option_list *suppressions; /* If given, a snapshot inspects the heap. */
    struct run_sampler *sampler;            /* The launcher's, which this takes over; or NULL. */
    const struct perf_map_origin
        *perf_map; /* From before an attach, as the process may end at once. */
    ARRAY(struct finished_process) processes;
    ARRAY(struct sibling) siblings; /* Those that this finisher has met. */
    ARRAY(char *) kept;             /* The paths of recordings whose files could not be written. */
    ARRAY(char *) left_behind;      /* For each other recording that stays, the cause. */
    size_t still_running, dropped, written_by_others;
    bool has_failed;
};

/* Frees this process from the soft limits that were meant for the target. */
void finishing_prepare_process(void);

struct symbolizer *symbolizer_for_run(const struct run_options *options);

/* Writes the files of a process that has ended, and removes its recording. If another command is
 * doing so, it waits for that. Failures are printed, and leave the recording in place. */
void finisher_finish(struct finisher *finisher, struct recording *recording);

/* Where the process's files go. */
bool name_outputs(const struct finisher *finisher, struct recording *recording,
                  struct run_outputs *outputs, struct error *error);

/* Writes the files of a running process, up to the present. */
void finisher_snapshot(struct finisher *finisher, struct recording *recording);

/* True unless it is certain that no process of the run has lost a block. */
bool finisher_fails_leak_check(const struct finisher *finisher);

void finisher_free(struct finisher *finisher);

/* True if the process gets files: the first always does, and by default only the larger others. */
bool recording_is_wanted(const struct recording *recording);

static inline bool recording_is_first(const struct recording *recording)
{
    return recording->header->pid == recording->plan->root_pid;
}

/* Each finishes the run's recordings that have ended, and counts those that have not. The first
 * process's profile lists the others, so it comes last. */
void finisher_finish_others(struct finisher *finisher, const struct run_plan *plan);
void finisher_finish_first(struct finisher *finisher, const struct run_plan *plan);

/* Finishes every recording for this output folder whose process has ended. Reports its work on
 * stderr. */
void recover_for_folder(const char *folder);
