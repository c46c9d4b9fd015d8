/* A whole run, read from the files of its processes. */
#pragma once

#include "analyzer/analysis/ranking.h"
#include "analyzer/model/whole_run.h"

struct run_file {
    int64_t pid;
    char *path;
};

struct run_files {
    struct whole_run *run;
    struct profile *first; /* Of the process that started first. */
    ARRAY(struct run_file) files;
    bool is_running;     /* Then the run is one reading of the present, and there are no files. */
    int64_t limit_bytes; /* The cgroup's, or UNMEASURED. */
};

/* Refuses those that choose among stacks or metrics: a whole run has only totals. */
bool selectors_suit_whole_run(const struct selectors *selectors, struct error *error);

/* Takes the processes of these files, which end with NULL; with `all`, also the others of their
 * runs, whose JSON files lie beside them. Close it in any case. */
bool run_files_open(struct run_files *files, char *const *paths, bool all, struct error *error);

/* Reads the newest run that still goes on and will write its files to this folder. False, with
 * nothing to close, if there is none, or if the JSON file `rival` is of a later run. */
bool run_files_open_running(struct run_files *files, const char *rival);

void run_files_close(struct run_files *files);

/* The process's JSON file, or NULL. */
const char *run_files_path(const struct run_files *files, uint32_t member);

enum { MOST_HOLDING_FUNCTIONS = 3 };

/* The functions behind a holding, from its process's snapshot of that moment. */
struct holding_functions {
    int64_t snapshot;
    size_t count;
    struct {
        char *name, *where;
        int64_t bytes;
    } items[MOST_HOLDING_FUNCTIONS];
};

/* There are none if the process has no file, or no such snapshot. */
struct holding_functions run_files_functions(const struct run_files *files,
                                             const struct selectors *selectors,
                                             const struct moment *moment,
                                             const struct holding *holding);
void holding_functions_free(struct holding_functions *functions);
