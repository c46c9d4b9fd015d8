/* A whole run in text, and in the JSON of views. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/analysis/process_groups.h"
#include "analyzer/render/terminal.h"

/* The processes, stacked, and a line of legend: CHART_FRAME_LINES + 1 lines besides the rows. */
void run_chart_print(struct terminal *terminal, const struct whole_run *run, enum holding_kind kind,
                     int rows);

/* The columns of the rows below. */
void holders_print_heading(struct terminal *terminal, const struct whole_run *run);
/* One process. The line is left open. */
void holding_print(struct terminal *terminal, const struct whole_run *run,
                   const struct holding *holding, int indent);

/* Who held what at the highest total of that kind: at most `limit` groups, each with its largest
 * processes. */
void holders_print(struct terminal *terminal, const struct whole_run *run, enum holding_kind kind,
                   size_t limit);

/* Likewise, as "time_ns", the totals and "groups". */
void put_holders(struct json_object *object, const struct whole_run *run, enum holding_kind kind);
