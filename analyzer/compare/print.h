/* A comparison as text, and as JSON. */
#pragma once

#include "analyzer/compare/comparison.h"
#include "analyzer/render/quantities.h"
#include "analyzer/render/terminal.h"

/* "At the peak", or "Snapshots 3 to 12". */
struct short_text comparison_title(const struct comparison *comparison);

/* "+1.5 KiB". */
struct short_text text_change(enum unit unit, int64_t change);

/* "1.0 MiB → 2.0 MiB, +1.0 MiB (+100.0%)". The caller frees it. */
char *change_text(const struct terminal *terminal, enum unit unit, const int64_t values[SIDES]);

/* Prints at most `limit` functions; with `only_growth`, none that just shrank. */
void comparison_print(struct terminal *terminal, const struct comparison *comparison, size_t limit,
                      bool only_growth);

struct json_object;
void put_comparison(struct json_object *object, const struct comparison *comparison, size_t limit);
