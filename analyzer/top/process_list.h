/* The other processes of a watched target's run, and the list of them that `top` shows. */
#pragma once

#include "analyzer/model/whole_run.h"
#include "analyzer/recording/live.h"
#include "analyzer/render/terminal.h"

struct process_list {
    struct recording *origin; /* Lends its plan. */
    struct run_sampler *sampler;
    struct whole_run *run;        /* As of the latest reading. */
    ARRAY(struct holding) living; /* Largest first. */
    int64_t chosen_pid;           /* Under the list's cursor. */
};

/* Takes a first reading. */
bool process_list_open(struct process_list *process_list, const struct live_target *target,
                       struct error *error);
void process_list_read(struct process_list *process_list);
/* Also takes one that is zeroed. */
void process_list_close(struct process_list *process_list);

void process_list_move_cursor(struct process_list *process_list, int by);

/* A heading, and at most `most` of the process's descendants; nothing if it has none. Returns the
 * number of lines. */
int process_list_print_children(struct terminal *terminal, const struct process_list *process_list,
                                pid_t parent, int most);

/* Line numbers, for a screen to colour by. */
struct process_list_layout {
    int chart, table_heading, cursor;
};

/* The totals, the chart and every process, in `height` lines; 0 is for no limit, and no cursor. */
struct process_list_layout process_list_print(struct terminal *terminal,
                                              const struct process_list *process_list, int height);
