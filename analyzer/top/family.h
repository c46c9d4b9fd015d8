/* The other processes of a watched target's run, and the list of them that `top` shows. */
#pragma once

#include "analyzer/model/whole_run.h"
#include "analyzer/recording/live.h"
#include "analyzer/render/terminal.h"

struct family {
    struct recording *origin; /* Lends its plan. */
    struct run_sampler *census;
    struct whole_run *run;        /* As of the latest reading. */
    ARRAY(struct holding) living; /* Largest first. */
    int64_t chosen_pid;           /* Under the list's cursor. */
};

/* Takes a first reading. */
bool family_open(struct family *family, const struct live_target *target, struct error *error);
void family_read(struct family *family);
/* Also takes one that is zeroed. */
void family_close(struct family *family);

void family_move_cursor(struct family *family, int by);

/* A heading, and at most `most` of the process's descendants; nothing if it has none. Returns the
 * number of lines. */
int family_print_children(struct terminal *terminal, const struct family *family, pid_t parent,
                          int most);

/* Line numbers, for a screen to colour by. */
struct family_layout {
    int chart, table_heading, cursor;
};

/* The totals, the chart and every process, in `height` lines; 0 is for no limit, and no cursor. */
struct family_layout family_print(struct terminal *terminal, const struct family *family,
                                  int height);
