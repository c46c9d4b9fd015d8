/* What is said of a whole run, wherever it is shown. The caller frees each text. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/model/whole_run.h"
#include "analyzer/render/terminal.h"
#include "analyzer/whole_run/groups.h"

/* "PSS", or "RSS" if no launcher watched the run. */
const char *run_resident_name(const struct whole_run *run);

/* Sentences on how exact the highest total of that kind is. */
char *run_exactness_text(const struct whole_run *run, enum holding_kind kind);

/* "The OOM killer probably ended worker 3 (pid 1234)"; or NULL. */
char *run_victims_text(const struct whole_run *run);

/* The highest totals, for the closing lines; NULL unless two processes at once held
 * enough to matter. */
char *run_total_text(const struct whole_run *run);

/* A whole run in text, and in the JSON of views. */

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
