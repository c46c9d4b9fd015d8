/* What is said of a whole run, wherever it is shown. The caller frees each text. */
#pragma once

#include "analyzer/model/whole_run.h"

/* "PSS", or "RSS" if no launcher watched the run. */
const char *run_resident_name(const struct whole_run *run);

/* Sentences on how exact the highest total of that kind is. */
char *run_exactness_text(const struct whole_run *run, enum holding_kind kind);

/* "The OOM killer ended worker 3 (pid 1234)"; or NULL. */
char *run_victims_text(const struct whole_run *run);

/* The highest totals, for the closing lines; NULL unless two processes at once held
 * enough to matter. */
char *run_total_text(const struct whole_run *run);
